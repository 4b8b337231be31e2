"""The interval in which a sum must lie, and the ruling on a result. docs/intervals.md derives it.

A plain sum is a weighted sum whose weights are 1. Adding `n` terms in any order, in a format of unit roundoff `u`, errs
by at most `(n - 1) * u * sum(|term|)` unless it overflows (Jeannerod and Rump, 2013). Rounding is monotonic, so the
stored result lies between the two ends of that interval, each rounded.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import NamedTuple

from opconform.oracle.ball import Ball, Number
from opconform.oracle.dtypes import DType
from opconform.oracle.precision import DEFAULT_PRECISION, Precision, roundoffs

_GAIN = Fraction(3, 2)  # no filter's weights along one axis add up to more, in size
_OVERSHOOT = Fraction(1, 4)  # nor its negative ones
TRANSFORM_GAIN = 2**10  # unit roundoffs that a Winograd or FFT convolution may lose, of the largest sum in a plane


class Ruling(Enum):
    RIGHT = "right"
    UNDECIDED = "undecided"  # legal kernels differ here by more than rounding, and some give this
    WRONG = "wrong"


class Term(NamedTuple):
    weight: Ball
    value: float
    factor: float | None = None  # a second operand's element, where the op multiplies two

    @property
    def product(self) -> float:
        return self.value if self.factor is None else self.value * self.factor

    @property
    def has_nan(self) -> bool:
        return math.isnan(self.value) or math.isnan(self.factor or 0)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value) and math.isfinite(self.factor or 0)


class Scheme(NamedTuple):
    """What the bound needs to know of how a plan may be computed."""

    passes: int  # axes that are weighted
    interpolates: bool = False  # so `a + t * (b - a)` is a legal form, which makes NaN of an infinity
    overshoots: bool = False  # has negative weights
    gain: int = 1  # a bound on each weight's size, where that is above about 1
    multiplies: bool = False  # two operands, which legal kernels may do before or after they add
    unweighted: bool = False  # the terms are added as they are, so small integers give an exact sum in any order
    truncates: bool = False  # an addition may truncate, as those of tensor cores do


PLAIN_SUM = Scheme(passes=0, unweighted=True)


class Totals(NamedTuple):
    """Sums over the finite terms of one element, or of every element at once."""

    mid: Number  # w * x
    size: Number  # |w| * |x|
    magnitude: Number  # (|w| + radius) * |x|
    count: Number  # of the terms that are not zero
    reach: Number  # |x|, plus the sizes of its two factors if it is a product
    fractional: Number = 0  # the count of the terms with a value, a factor or a weight that is not whole


def radius(totals: Totals, scheme: Scheme, dtype: DType, precision: Precision, real: Number = Fraction) -> Number:
    """Returns how far a legal kernel's sum may lie from `totals.mid`, before it is stored."""
    u, growth, tiny, fixed = _constants(scheme, dtype, precision, real)
    additions = totals.count - (totals.count > 0)
    each_addition = 2 * u if scheme.truncates else u
    arithmetic = (growth - 1 + additions * (each_addition * growth)) * totals.magnitude
    bound = totals.magnitude - totals.size + arithmetic + tiny * (totals.count + totals.reach) + fixed
    if not scheme.unweighted:
        return bound
    rounds = (totals.fractional > 0) | (totals.magnitude > 2 ** _narrowest_format(dtype, precision).precision)
    return bound * rounds


@lru_cache(maxsize=1024)
def _constants(scheme: Scheme, dtype: DType, precision: Precision, real: Number) -> tuple[Number, ...]:
    """Returns the unit roundoff, the growth by all roundings but the additions, and two absolute errors."""
    u = roundoffs(precision, dtype, real).arithmetic
    # Each pass multiplies once, and once more rounds a product of weights, a reciprocal or a quotient.
    roundings = 2 * scheme.passes
    # Intermediates are stored between two passes, or once for the parts of a product's sum.
    between = scheme.passes if scheme.unweighted else max(scheme.passes - 1, 0)
    growth = (1 + u) ** roundings
    tiny = roundings * real(Fraction(2) ** precision.accumulator(dtype).least_exponent)
    if precision.subnormals == "flush" and dtype.inexact:
        tiny += (roundings + 1) * real(Fraction(2) ** (dtype.least_exponent + dtype.precision - 1))
    fixed = 0
    if (kept := precision.intermediate(dtype)) and kept.inexact:
        growth *= (1 + real(Fraction(1, 2**kept.precision))) ** between
        tiny += between * real(Fraction(2) ** kept.least_exponent)
    elif kept:
        fixed = between * real(_GAIN / (1 if precision.store == "truncate" else 2))
    return u, growth, 2 * scheme.gain * tiny, fixed


def transform_error(terms: int, dtype: DType, precision: Precision) -> tuple[float, float]:
    """Returns what a Winograd or FFT convolution may lose: a share of its plane's largest sum, and an underflow."""
    narrow = precision.operand_format(dtype)
    u = 2.0 ** -(narrow.precision if narrow else max(precision.accumulator(dtype).precision, 24))
    smallest_normal = 2.0 ** (dtype.least_exponent + dtype.precision - 1)
    flushed = smallest_normal if precision.subnormals == "flush" else 2.0 ** precision.accumulator(dtype).least_exponent
    return (TRANSFORM_GAIN + 2 * terms) * u, TRANSFORM_GAIN * terms * flushed


def clipping(scheme: Scheme, dtype: DType, precision: Precision, least: float, most: float) -> Fraction:
    """Returns what integer intermediates can lose by being clamped, if the values lie from `least` to `most`."""
    kept = precision.intermediate(dtype)
    if kept is None or kept.inexact or not scheme.overshoots:
        return Fraction(0)
    overshoot = _OVERSHOOT * Fraction(most - least)
    beyond = max(Fraction(most - kept.largest), Fraction(kept.lowest - least)) + overshoot
    return max(beyond, Fraction(0)) * _GAIN * (scheme.passes - 1)


def overflow_from(scheme: Scheme, dtype: DType, precision: Precision) -> float:
    """Returns the reach past which some legal form, such as a sum before its division, may overflow."""
    formats = [each for each in (precision.accumulator(dtype), precision.intermediate(dtype)) if each and each.inexact]
    return min(each.largest for each in formats) / (2 * scheme.gain)


def _narrowest_format(dtype: DType, precision: Precision) -> DType:
    """Returns the floating format with the fewest bits in which a partial sum may be held."""
    formats = [each for each in (precision.accumulator(dtype), precision.intermediate(dtype)) if each and each.inexact]
    return min(formats, key=lambda each: each.precision)


def totals_of(terms: Sequence[Term]) -> Totals:
    totals = [Fraction(0)] * len(Totals._fields)
    for (weight, value, factor), times in Counter(term for term in terms if term.is_finite).items():
        factors = [Fraction(value)] if factor is None else [Fraction(value), Fraction(factor)]
        x = math.prod(factors[1:], start=factors[0])
        own = Totals(
            mid=(mid := weight.mid * x),
            size=abs(mid),
            magnitude=weight.magnitude * abs(x),
            count=x != 0,
            reach=abs(x) if factor is None else sum(abs(each) for each in (x, *factors)),
            fractional=bool(weight.radius) or any(each.denominator > 1 for each in (weight.mid, *factors)),
        )
        totals = [total + (each * times if times > 1 else each) for total, each in zip(totals, own, strict=True)]
    return Totals(*totals)


def rounded(dtype: DType, value: Fraction) -> float:
    """Rounds a value to a dtype. An overflow gives an infinity, even where the format has none."""
    stored = dtype.decode(dtype.encode(value))
    return stored if math.isfinite(stored) else math.inf if value > 0 else -math.inf


def stored_range(dtype: DType, low: Fraction, high: Fraction, precision: Precision) -> tuple[float, float]:
    """Returns the least and the greatest value that a result from `low` to `high` may be stored as."""
    if dtype.inexact:
        least, most = rounded(dtype, low), rounded(dtype, high)
        if precision.store == "truncate":
            least = dtype.decode(dtype.encode(least) - 1) if least > low > 0 else least
            most = dtype.decode(dtype.encode(most) - 1) if most < high < 0 else most
        return least, most
    # An integer result may round its ties either way, and saturates.
    least, most = math.ceil(low - Fraction(1, 2)), math.floor(high + Fraction(1, 2))
    if precision.store == "truncate":
        least, most = min(least, math.floor(low)), max(most, math.trunc(high))
    return min(max(least, dtype.lowest), dtype.largest), max(min(most, dtype.largest), dtype.lowest)


class Special(NamedTuple):
    """The results of a sum that are legal, although its finite terms do not give them by rounding."""

    values: list[float]
    required: bool = False  # the result has to be one of them
    certain: float | None = None  # the one that is right, and not merely undecided


@dataclass(frozen=True)
class Sum:
    """One element of a result, as its terms and the arithmetic that a kernel may use on them."""

    terms: Sequence[Term]
    scheme: Scheme
    dtype: DType
    precision: Precision = DEFAULT_PRECISION
    extra: Fraction = Fraction(0)  # widens its interval

    @cached_property
    def totals(self) -> Totals:
        return totals_of(self.terms)

    @cached_property
    def radius(self) -> Number:
        return radius(self.totals, self.scheme, self.dtype, self.precision) + self.extra

    @cached_property
    def legal_range(self) -> tuple[float, float]:
        """The least and the greatest result that its finite terms may give."""
        return stored_range(self.dtype, self.totals.mid - self.radius, self.totals.mid + self.radius, self.precision)

    @cached_property
    def special(self) -> Special:
        non_finite = [term for term in self.terms if not term.is_finite]
        # A kernel may leave out a term whose weight may be 0.
        counted = [term for term in non_finite if abs(term.weight.mid) > term.weight.radius]
        total = sum(_sign(term.weight.mid) * term.product for term in counted)
        scheme, required = self.scheme, bool(counted)
        # A product of 0 and an infinity need not be NaN where a kernel may add before it multiplies.
        makes_nan = math.isnan(total) and not (scheme.interpolates or scheme.multiplies)
        if makes_nan or any(term.has_nan for term in counted):
            return Special([math.nan], required, math.nan)
        if scheme.unweighted:
            others = [each + total for each in self._overflows() if each != total]
            if spare := [term for term in non_finite if term not in counted]:
                others += [math.nan, math.inf, -math.inf] if any(term.weight.radius for term in spare) else [math.nan]
            return Special([*others, total], required, total) if required else Special(others)
        if (non_finite and scheme.multiplies) or self.totals.reach > overflow_from(scheme, self.dtype, self.precision):
            return Special([math.nan, math.inf, -math.inf], required)
        ends = {_sign(t.weight.mid + side * t.weight.radius) * t.product for t in non_finite for side in (-1, 1)}
        values = [end for end in (math.inf, -math.inf) if end in ends]
        if any(map(math.isnan, ends)) or len(values) == 2 or (non_finite and scheme.interpolates):
            return Special([math.nan, *values], required)
        return Special(values, required, values[0] if required else None)

    def exact(self) -> int:
        """Returns the bits of the exact result, rounded once."""
        values, required, _ = self.special
        if required:
            return self.dtype.encode(values[-1] if len(values) < 3 or self.scheme.unweighted else math.nan)
        dtype, total = self.dtype, self.totals.mid
        return dtype.encode(total if dtype.inexact else min(max(round(total), dtype.lowest), dtype.largest))

    def rule_on(self, got: float) -> Ruling:
        values, required, certain = self.special
        low, high = self.legal_range
        if (not required and low <= got <= high) or _same(got, certain):
            return Ruling.RIGHT
        return Ruling.UNDECIDED if any(_same(got, each) for each in values) else Ruling.WRONG

    def _overflows(self) -> list[float]:
        """Returns what an overflow may give. No partial sum exceeds the sum of the finite terms of one sign."""
        totals, accumulator = self.totals, _narrowest_format(self.dtype, self.precision)
        largest = {sign: (totals.magnitude + sign * totals.mid) / 2 + self.radius for sign in (1, -1)}
        gain = self.scheme.gain
        reached = [sign * math.inf for sign, size in largest.items() if math.isinf(rounded(accumulator, size * gain))]
        if self.dtype.has_infinity or not self.dtype.inexact:
            return [*reached, math.nan] if len(reached) == 2 else reached
        # A format with no infinity has no agreed overflow: it gives NaN, or it saturates.
        reached += [end for end in self.legal_range if math.isinf(end)]
        return [math.nan, *(math.copysign(self.dtype.largest, end) for end in reached)] if reached else []


def _same(got: float, value: float | None) -> bool:
    return got == value or (got != got and value != value)


def _sign(number: Number) -> int:
    return int(number > 0) - int(number < 0)
