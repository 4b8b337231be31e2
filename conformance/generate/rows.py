"""Values for formulas. Each pattern is aimed at a row: the elements that one reduction combines.

They are made by exact arithmetic on random bytes, so that they are the same on every machine.
"""

from collections.abc import Callable, Sequence
from math import inf, nan, prod

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.patterns import MAKERS, Noise, Pattern
from opconform.oracle import DTYPES, DType, Shape, Tensor

_FLOAT64 = DTYPES["float64"]
_BLOCKS = tuple(2**k for k in range(1, 17))


class Rows:
    """Draws arrays of float64 with the shape `[count, length]`."""

    def __init__(self, draw: Seeded, dtype: DType, count: int, length: int) -> None:
        self.draw, self.dtype, self.count, self.length = draw, dtype, count, length
        self.positions = np.arange(length)

    def plain(self, pattern: Pattern = Pattern.ORDINARY) -> Array:
        noise = Noise(self.draw, _FLOAT64, self.count * self.length)
        return numbers(MAKERS[pattern](noise), _FLOAT64).reshape(self.count, self.length)

    def chance(self, one_in: int) -> Array:
        """Marks about one element in so many, up to 256."""
        return Noise(self.draw, _FLOAT64, self.count * self.length).octets().reshape(self.count, -1) < 256 // one_in

    def for_each_row(self, options: Sequence[float]) -> Array:
        """Returns a column. The rows take the options in turn, so that a few rows already meet several."""
        return np.resize(np.roll(options, self.draw.integer(0, len(options) - 1)), (self.count, 1))

    def block_edges(self) -> Array:
        """Returns a position for each row: one of its ends, or one beside the start of its second or last block."""
        n = self.length
        starts = [self.draw.choice((block, (n - 1) // block * block)) for block in _BLOCKS if block < n]
        beside = [start - self.draw.integer(0, 1) for start in starts]
        inner = self.draw.shuffled([0, self.draw.integer(0, n - 1), *beside])
        return self.for_each_row([each for place in inner for each in (n - 1, place, self.draw.choice(inner))])

    def kept(self) -> Array:
        """Marks what a mask keeps: a row's start, its end, one stretch, scattered elements, one element or none."""
        way, edge, other = self.for_each_row((0, 1, 2, 3, 1, 4, 0, 1, 5)), self.block_edges(), self.block_edges()
        between = (self.positions >= np.minimum(edge, other)) & (self.positions <= np.maximum(edge, other))
        ways = [self.positions <= edge, self.positions >= edge, between, ~self.chance(3), self.positions == edge]
        return np.asarray(np.select([way == k for k in range(len(ways))], ways, False))


def _large_mean(rows: Rows) -> Array:
    """The spread stays several steps of the dtype wide. A one-pass variance fails where the mean is 100 times that."""
    reach = {8: (6, 24, 60), 11: (12, 100, 400), 24: (40, 300, 1000, 5000)}.get(rows.dtype.precision, (300, 1e5, 1e7))
    return rows.for_each_row([sign * mean for mean in reach for sign in (1, -1)]) + rows.plain() / 2


def _tiny_spread(rows: Rows) -> Array:
    return rows.plain() * rows.for_each_row([2.0**-k for k in (9, 12, 6, 10, 15, 8)])


def _large(rows: Rows) -> Array:
    """These overflow an exponential in float32, and a square or a sum in float16."""
    return rows.plain() * rows.for_each_row((3, 40, 8, 300, 100, 4000))


def _very_negative(rows: Rows) -> Array:
    levels = (-120, -1000, -30, -3e4) if rows.dtype.largest < 1e5 else (-120, -1000, -30, -3e4, -2e5, -4e9, -1e31)
    return rows.for_each_row(levels) + rows.plain()


def _late_peak(rows: Rows) -> Array:
    """The values climb all the way, or step up at a block's edge."""
    climbing, stepped = rows.positions / rows.length, rows.positions >= rows.block_edges()
    shape = np.where(rows.for_each_row((0, 1)), climbing, stepped)
    return np.asarray(shape * rows.for_each_row((3, 12, 130)) + rows.plain() / 4)


def _spikes(rows: Rows) -> Array:
    return np.where(rows.positions == rows.block_edges(), 24 + rows.plain(), rows.plain() / 64)


def _specials(rows: Rows) -> Array:
    """Most rows stay finite, so that a NaN shows where it leaks, and where it is lost."""
    special, values = rows.for_each_row((nan, 0, inf, 0, -inf, nan, 0, -0.0)), rows.plain()
    values = np.where(rows.positions == rows.block_edges(), special, values)
    return np.where(rows.chance(8), special, values) if rows.draw.chance(0.3) else values


def _same_sign(rows: Rows) -> Array:
    return np.ones((rows.count, rows.length)) if rows.draw.chance(0.5) else np.abs(rows.plain())


def _ties(rows: Rows) -> Array:
    """A row is constant, or has two values."""
    return np.asarray(rows.for_each_row((0, 3, -1.5, 0.1)) + rows.for_each_row((0, 0, 1)) * rows.chance(2))


def _extremes(rows: Rows) -> Array:
    top = rows.dtype.largest
    levels = (2.0**-20, top / 8, 2000) if top < 1e5 else (2.0**-70, top / 8, 2.0**40, 2.0**17, 2.0**-30)
    return rows.plain() * rows.for_each_row(levels)


_MAKERS: dict[Pattern, Callable[[Rows], Array]] = {
    Pattern.LARGE_MEAN: _large_mean,
    Pattern.TINY_SPREAD: _tiny_spread,
    Pattern.LARGE: _large,
    Pattern.VERY_NEGATIVE: _very_negative,
    Pattern.LATE_PEAK: _late_peak,
    Pattern.SPIKES: _spikes,
    Pattern.MASKED: lambda rows: np.where(rows.kept(), rows.plain(), -inf),
    Pattern.SPECIALS: _specials,
    Pattern.SAME_SIGN: _same_sign,
    Pattern.TIES: _ties,
    Pattern.EXTREMES: _extremes,
}


def row_maker(pattern: Pattern) -> Callable[[Rows], Array]:
    return _MAKERS.get(pattern, lambda rows: rows.plain(pattern))


def along(shape: Shape, axes: Sequence[int], make: Callable[[Rows], Array], draw: Seeded, dtype: DType) -> Array:
    """Returns an array whose rows run along `axes`."""
    if 0 in shape:
        return np.zeros(shape)
    order = [*(axis for axis in range(len(shape)) if axis not in axes), *axes]
    length = prod(shape[axis] for axis in axes)
    values = make(Rows(draw, dtype, prod(shape) // length, length))
    return values.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def holding(tensor: Tensor, values: Array) -> Tensor:
    """Returns the tensor with the nearest values that its dtype has."""
    return cast(from_numpy(np.asarray(values, np.float64).reshape(tensor.shape)), tensor.dtype)
