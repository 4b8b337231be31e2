"""The input nearest to a coordinate, where a specification gives the formula and not the arithmetic."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil, floor, lcm
from typing import NamedTuple

from opconform.oracle.axes import Axis
from opconform.oracle.plan import Inside

_ROUNDOFF = 2.0**-24


class Coordinates(NamedTuple):
    """Output `o` samples at `o * step + start`. In float32 it is off by as much as in `Filter`."""

    step: Fraction
    start: Fraction
    exact: bool = False  # in every usual form of the arithmetic
    cancels: float = 0

    def radius(self, x: float) -> float:
        return 0 if self.exact else _ROUNDOFF * (5 * abs(x + 0.5) + 1 + self.cancels)

    def nearest(self, size: int, length: int, shift: Fraction, up: bool) -> Axis:
        """Rounds `x + shift` down, or `up`. An output reads that input first, then any that rounding could give."""
        unit = lcm(self.step.denominator, (self.start + shift).denominator)
        step, start, offset = int(self.step * unit), int((self.start + shift) * unit), float(shift)

        def reads(o: int) -> Sequence[int]:
            scaled = o * step + start
            found = [(scaled + (unit - 1) * up) // unit]
            if not self.exact and (o or self.start or self.cancels):
                y = scaled / unit
                radius = self.radius(y - offset)
                found += range(floor(y - radius) + up, floor(y + radius) + up + 1)
            return list(dict.fromkeys([0 if i < 0 else i if i < size else size - 1 for i in found]))

        return Axis(size, length, reads)

    def inside(self, size: int, length: int) -> Inside:
        doubt = Fraction(self.radius(size))
        return Inside(*(self._between(-margin, size - 1 + margin, length) for margin in (Fraction(0), -doubt, doubt)))

    def _between(self, low: Fraction, high: Fraction, length: int) -> range:
        if not self.step or low > high:
            return range(length * (low <= self.start <= high))
        first, last = sorted((end - self.start) / self.step for end in (low, high))
        return range(max(ceil(first), 0), min(floor(last) + 1, length))


def is_power_of_two(value: Fraction) -> bool:
    n = abs(value.numerator) * value.denominator
    return n & (n - 1) == 0
