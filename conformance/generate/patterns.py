"""Patterns of values. Each turns random bytes into raw elements."""

import math
from collections.abc import Callable
from enum import StrEnum
from functools import cache
from hashlib import shake_128

import numpy as np

from opconform.conformance.core.arrays import Array, raw_type
from opconform.conformance.generate.draw import Seeded
from opconform.oracle import DType, Op

_POOL = shake_128(b"noise").digest(2**19)  # all noise is cut from this, since a generator takes long to start
_BYTE = np.dtype(np.uint8)


class Pattern(StrEnum):
    """A kind of values. Its own value is what a report calls it."""

    ORDINARY = "ordinary values"
    TIES = "ties"
    NEGATIVE = "negative values"
    LOWEST = "lowest values"
    LAST_BIT = "last-bit neighbours"
    EXTREMES = "extremes"
    RANDOM_BITS = "random bits"
    SPECIALS = "NaN and infinities"
    ZEROS = "both zeros"
    SUBNORMALS = "subnormals"
    NAN_FIRST = "NaN first"
    NAN_LAST = "NaN last"
    NAN_TWICE = "NaN twice"
    INTEGERS = "exact integers"
    SIGNS = "plus and minus ones"
    WIDE_INTEGERS = "integers of many bits"
    SAME_SIGN = "same-sign terms"
    IMPULSES = "impulses"
    RAMPS = "ramps"
    MID_RANGE = "mid-range values"
    PATCHWORK = "patches of every pattern"
    LARGE_MEAN = "a large mean"
    TINY_SPREAD = "a tiny variance"
    LARGE = "large values"
    VERY_NEGATIVE = "very negative values"
    LATE_PEAK = "a maximum that comes late"
    SPIKES = "one element that carries its row"
    MASKED = "masked blocks and rows"


class Noise:
    """Each method draws `count` raw real elements. `bits` and `octets` give read-only arrays."""

    def __init__(self, draw: Seeded, dtype: DType, count: int) -> None:
        self.draw, self.dtype, self.count = draw, dtype, count

    def bits(self) -> Array:
        return self._cut(raw_type(self.dtype))

    def octets(self) -> Array:
        return self._cut(_BYTE)

    def among(self, values: tuple[float, ...] | range) -> Array:
        return palette(self.dtype, values).take(self.octets())

    def mixed(self, rare: Array, common: Array, one_in: int) -> Array:
        return np.where(self.octets() <= 255 // one_in, rare, common)

    def _cut(self, word: np.dtype[np.generic]) -> Array:
        size = self.count * word.itemsize
        if size > len(_POOL) // 2:  # repeating the pool could hide an index that is off by its length
            return np.frombuffer(shake_128(b"%d" % self.draw.integer(0, 2**31)).digest(size), word)
        return np.frombuffer(_POOL, word, self.count, self.draw.integer(0, len(_POOL) - size) // 8 * 8)


@cache
def palette(dtype: DType, values: tuple[float, ...] | range) -> Array:
    """Returns a raw element for each value of a byte."""
    # To the cache the two zeros are one, so no two palettes may differ in that alone.
    bits = [bool(value) if dtype.kind == "bool" else dtype.encode(value) for value in values]
    return np.resize(np.array(bits, raw_type(dtype)), 256)


def _ordinary(noise: Noise) -> Array:
    """Draws floats of either sign between 1/4 and 4, with every fraction bit in use, or integers of up to 8 bits."""
    dtype = noise.dtype
    if dtype.kind == "bool":
        return noise.among((0, 1))
    if dtype.kind != "float":
        return noise.among(range(-125, 126) if dtype.kind == "int" else range(251))
    kept, quarter = _ordinary_bits(dtype)
    return np.asarray((noise.bits() & kept) + quarter)


@cache
def _ordinary_bits(dtype: DType) -> tuple[Array, Array]:
    kept = dtype.sign_bit | ((1 << (dtype.precision + 1)) - 1)
    return np.array(kept, raw_type(dtype)), np.array(dtype.encode(0.25), raw_type(dtype))


def _negative(noise: Noise) -> Array:
    if noise.dtype.kind == "float":
        return _ordinary(noise) | noise.dtype.sign_bit
    return noise.among(range(-100, 0))


def _lowest(noise: Noise) -> Array:
    floor = -math.inf if noise.dtype.has_infinity else noise.dtype.lowest
    floors = noise.draw.choice((7, 22, 0))
    return noise.among((noise.dtype.lowest, 1, *[floor] * floors) if floors else (floor,))


def _specials(noise: Noise) -> Array:
    infinities = [math.inf, -math.inf] if noise.dtype.has_infinity else []
    return noise.mixed(noise.among((math.nan, 0.0, -0.0, *infinities)), _ordinary(noise), noise.draw.choice((1, 3, 9)))


def _subnormal(noise: Noise) -> Array:
    dtype = noise.dtype
    return noise.bits() & (dtype.sign_bit | ((1 << (dtype.precision - noise.draw.choice((0, 1, 1)))) - 1))


def _last_bit(noise: Noise) -> Array:
    dtype = noise.dtype
    centres = [1.5, -3, 100] if dtype.kind == "float" else [dtype.largest - 3, dtype.lowest, dtype.largest // 2 - 1]
    return np.asarray(noise.among((noise.draw.choice(centres),)) + noise.octets() % 3)


def _extremes(noise: Noise) -> Array:
    dtype = noise.dtype
    return noise.mixed(noise.among((dtype.largest, dtype.lowest, dtype.largest // 2 + 1)), _ordinary(noise), 2)


def _ramps(noise: Noise) -> Array:
    """Along a ramp, an interpolated value shows the coordinate that it was taken at."""
    period = noise.draw.choice((7, 31, 127))
    return np.resize(palette(noise.dtype, range(period))[:period], noise.count)


Maker = Callable[[Noise], Array]
_FOR_ALL: dict[Pattern, Maker] = {
    Pattern.ORDINARY: _ordinary,
    Pattern.TIES: lambda noise: noise.among(noise.draw.choice(((1, 2), (0, 1, 2), (3,)))),
}
_FOR_NUMBERS: dict[Pattern, Maker] = {
    Pattern.NEGATIVE: _negative,
    Pattern.LOWEST: _lowest,
    Pattern.LAST_BIT: _last_bit,
    Pattern.EXTREMES: _extremes,
    Pattern.RANDOM_BITS: lambda noise: noise.bits() ^ noise.bits(),  # any pattern, and not only the pool's
}
_FOR_FLOATS: dict[Pattern, Maker] = {
    Pattern.SPECIALS: _specials,
    Pattern.ZEROS: lambda noise: noise.among((0.0, -0.0, 0.0, -0.0, -1)),
    Pattern.SUBNORMALS: _subnormal,
}
NAN_TAPS = {Pattern.NAN_FIRST: [0], Pattern.NAN_LAST: [-1], Pattern.NAN_TWICE: [0, -1]}
_FOR_SUMS: dict[Pattern, Maker] = {
    Pattern.INTEGERS: lambda noise: noise.among((1, 2, 3, 4, 5, 6, 7, -1, -2, -3, -5, 0)),
    Pattern.SAME_SIGN: lambda noise: noise.among((1,)) if noise.draw.chance(0.5) else _negative(noise),
}
_FOR_WEIGHTS: dict[Pattern, Maker] = {
    Pattern.IMPULSES: lambda noise: noise.mixed(_ordinary(noise), noise.among((0,)), noise.draw.choice((4, 9, 30))),
    Pattern.RAMPS: _ramps,
    Pattern.MID_RANGE: lambda noise: noise.among(range(48, 128)),
}
_FOR_PRODUCTS: dict[Pattern, Maker] = {
    Pattern.SIGNS: lambda noise: noise.among((1, -1)),
    Pattern.WIDE_INTEGERS: lambda noise: noise.among(range(-127, 128)),
}
MAKERS = (
    _FOR_ALL
    | _FOR_NUMBERS
    | _FOR_FLOATS
    | _FOR_SUMS
    | _FOR_WEIGHTS
    | _FOR_PRODUCTS
    | dict.fromkeys(NAN_TAPS, _ordinary)
)


def plainest_pattern(op: Op) -> Pattern:
    """Returns the pattern in which a wrong element is surest to show."""
    return Pattern.INTEGERS if op.combines in ("sum", "product") else Pattern.ORDINARY


@cache
def patterns_for(op: Op, dtype: DType) -> tuple[Pattern, ...]:
    """Returns the patterns to draw from. Plain ones come often, since they show best where an element is from."""
    if op.is_formula:
        aimed = [Pattern.LARGE_MEAN, Pattern.TINY_SPREAD, Pattern.LARGE, Pattern.LATE_PEAK, Pattern.SPIKES]
        rare = [Pattern.VERY_NEGATIVE, Pattern.MASKED, Pattern.SPECIALS, Pattern.INTEGERS, Pattern.SAME_SIGN]
        return (*[Pattern.ORDINARY] * 4, *aimed, *rare, *aimed, Pattern.TIES, Pattern.EXTREMES)
    if op.multiplies:
        exact = [Pattern.INTEGERS] * 4 + [Pattern.ORDINARY] * 2 + [Pattern.SAME_SIGN, Pattern.EXTREMES]
        if not dtype.inexact:
            return (*exact, Pattern.ORDINARY, Pattern.TIES)
        wide = [Pattern.WIDE_INTEGERS, Pattern.IMPULSES, Pattern.SPECIALS] * 2
        return (*exact, *wide, Pattern.SIGNS, Pattern.SUBNORMALS)
    if op.weighs:
        sharp = [Pattern.IMPULSES] * 3 + [Pattern.ORDINARY] * 4 + [Pattern.RAMPS]
        if not dtype.inexact:
            exact = [Pattern.RANDOM_BITS] * 4 + [Pattern.EXTREMES, Pattern.NEGATIVE]  # for rounding and overflow
            return (*sharp, *[Pattern.MID_RANGE] * 4, Pattern.TIES, *(exact if op.dialect == "tf" else ()))
        return (*sharp, *_FOR_SUMS, *_FOR_SUMS, Pattern.SPECIALS, Pattern.SUBNORMALS, Pattern.EXTREMES)
    if op.sums:
        plain = [Pattern.INTEGERS] * 5 + [Pattern.ORDINARY] * 4 + [Pattern.SAME_SIGN] * 2
        return (*plain, *_FOR_FLOATS, Pattern.EXTREMES)
    names = [Pattern.ORDINARY] * (2 if op.selects else 6) + [Pattern.TIES] * (2 if op.selects else 1)
    if dtype.kind != "bool":
        names += _FOR_NUMBERS
    if dtype.inexact:
        names += [*_FOR_FLOATS, *(NAN_TAPS if op.selects else ())]
    return (*names, Pattern.PATCHWORK)
