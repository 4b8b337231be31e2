"""Weighted sums of integers that an op defines to the bit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from math import floor

from opconform.oracle.axes import Axis, Weighting
from opconform.oracle.ball import Ball
from opconform.oracle.dtypes import f32
from opconform.oracle.plan import Linear, Operands
from opconform.oracle.precision import DEFAULT_PRECISION, Roundoffs, roundoffs

Pair = tuple[tuple[int, float], tuple[int, float]]  # two input positions, each with its weight


@dataclass(frozen=True, eq=False)
class TwoTaps(Weighting):
    """Each output position mixes two inputs, which may be the same one, by weights that are exact as given."""

    pair: Callable[[int], Pair]

    def axis(self, size: int, length: int) -> Axis:
        return Axis(size, length, lambda o: sorted({position for position, _ in self.pair(o)}), self)

    def taps(self, axis: Axis, position: int, u: Roundoffs) -> Sequence[tuple[int, Ball]]:
        return [(each, Ball(u.real(Fraction(weight)))) for each, weight in self.pair(position)]


@dataclass(frozen=True, eq=False)
class Rounded(Linear):
    """An output element is the exact sum, rounded to the nearest integer. Ties go away from zero."""

    def integer(self, position: int, operands: Operands) -> int:
        terms = self.terms(position, operands, roundoffs(DEFAULT_PRECISION, operands.data.dtype))
        total = sum(term.weight.mid * int(term.value) for term in terms)
        return int(floor(abs(total) + Fraction(1, 2)) * (1 if total > 0 else -1))


@dataclass(frozen=True, eq=False)
class RoundedInFloat32(Rounded):
    """A sum over two axes of `TwoTaps`, all in float32. The terms go column by column, then 0.5 is added."""

    def integer(self, position: int, operands: Operands) -> int:
        start, pairs = 0, []
        for axis, source, target in self.placed_axes():
            if isinstance(axis.weighting, TwoTaps):
                pairs.append([(source.offset(i), w) for i, w in axis.weighting.pair(target.position(position))])
            else:
                start += source.offset(target.position(position))
        total = 0.0
        for (column, across), (row, down) in product(pairs[1], pairs[0]):
            total = f32(total + f32(f32(operands.data.value(start + row + column) * down) * across))
        return int(f32(total + 0.5))
