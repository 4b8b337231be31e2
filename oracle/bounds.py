"""The interval in which a weighted sum must lie, and the ruling on a result. docs/intervals.md derives it."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from opconform.oracle.ball import Ball, Number
from opconform.oracle.dtypes import DType
from opconform.oracle.precision import Precision, roundoffs
from opconform.oracle.sums import Ruling, rounded

_GAIN = Fraction(3, 2)  # no filter's weights along one axis add up to more, in size
_OVERSHOOT = Fraction(1, 4)  # nor its negative ones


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


class Totals(NamedTuple):
    """Sums over the finite terms of one element, or of every element at once."""

    mid: Number  # w * x
    size: Number  # |w| * |x|
    magnitude: Number  # (|w| + radius) * |x|
    count: Number  # of the terms that are not zero
    reach: Number  # |x|, or the largest of a product and its two factors


def radius(totals: Totals, scheme: Scheme, dtype: DType, precision: Precision, real: Number = Fraction) -> Number:
    u, growth, tiny, fixed = _constants(scheme, dtype, precision, real)
    additions = totals.count - (totals.count > 0)
    arithmetic = (growth - 1 + additions * (u * growth)) * totals.magnitude
    return totals.magnitude - totals.size + arithmetic + tiny * (totals.count + totals.reach) + fixed


@lru_cache(maxsize=1024)
def _constants(scheme: Scheme, dtype: DType, precision: Precision, real: Number) -> tuple[Number, ...]:
    """The unit roundoff, the growth by all roundings but the additions, and two absolute errors."""
    u, accumulator = roundoffs(precision, dtype, real).arithmetic, precision.accumulator(dtype)
    # Each pass multiplies once, and once more rounds a product of weights, a reciprocal or a quotient.
    roundings, between = 2 * scheme.passes, max(scheme.passes - 1, 0)
    growth, tiny = (1 + u) ** roundings, roundings * real(Fraction(2) ** accumulator.least_exponent)
    if precision.subnormals == "flush" and dtype.inexact:
        tiny += (roundings + 1) * real(Fraction(2) ** (dtype.least_exponent + dtype.precision - 1))
    fixed = 0
    if (kept := precision.intermediate(dtype)) and kept.inexact:
        growth *= (1 + real(Fraction(1, 2**kept.precision))) ** between
        tiny += between * real(Fraction(2) ** kept.least_exponent)
    elif kept:
        fixed = between * real(_GAIN / (1 if precision.store == "truncate" else 2))
    return u, growth, 2 * scheme.gain * tiny, fixed


def clipping(scheme: Scheme, dtype: DType, precision: Precision, least: float, most: float) -> Fraction:
    """What integer intermediates can lose by being clamped, in a tensor whose values lie from `least` to `most`."""
    kept = precision.intermediate(dtype)
    if kept is None or kept.inexact or not scheme.overshoots:
        return Fraction(0)
    overshoot = _OVERSHOOT * Fraction(most - least)
    beyond = max(Fraction(most - kept.largest), Fraction(kept.lowest - least)) + overshoot
    return max(beyond, Fraction(0)) * _GAIN * (scheme.passes - 1)


def overflow_from(scheme: Scheme, dtype: DType, precision: Precision) -> float:
    """The reach past which some legal form, such as a sum before its division, may overflow."""
    formats = [each for each in (precision.accumulator(dtype), precision.intermediate(dtype)) if each and each.inexact]
    return min(each.largest for each in formats) / (2 * scheme.gain)


def totals_of(terms: Sequence[Term]) -> Totals:
    rows = []
    for weight, value, factor in (term for term in terms if term.is_finite):
        x = Fraction(value) if factor is None else Fraction(value) * Fraction(factor)
        product = weight.mid * x
        rows.append((product, abs(product), weight.magnitude * abs(x), x != 0))
    mid, size, magnitude, count = (sum((row[k] for row in rows), Fraction(0)) for k in range(4))
    return Totals(mid, size, magnitude, count, _reach(terms))


def _reach(terms: Sequence[Term]) -> Fraction:
    def size(value: float, factor: float | None) -> Fraction:
        x = abs(Fraction(value))
        return x if factor is None else max(x * abs(Fraction(factor)), x, abs(Fraction(factor)))

    operands = Counter((term.value, term.factor) for term in terms if term.is_finite)
    return sum((size(*each) * times for each, times in operands.items()), Fraction(0))


def stored_range(dtype: DType, low: Fraction, high: Fraction, precision: Precision) -> tuple[float, float]:
    """The least and the greatest value that a result from `low` to `high` may be stored as."""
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


def legal_range(
    terms: Sequence[Term], scheme: Scheme, dtype: DType, precision: Precision, extra: Fraction = Fraction(0)
) -> tuple[float, float]:
    """Of the finite terms. `extra` widens it."""
    totals = totals_of(terms)
    slack = radius(totals, scheme, dtype, precision) + extra
    return stored_range(dtype, totals.mid - slack, totals.mid + slack, precision)


def not_finite(terms: Sequence[Term], scheme: Scheme, dtype: DType, precision: Precision) -> tuple[list[float], bool]:
    """The results that are legal and not finite, and whether the result has to be one of them."""
    wild = [(term.weight, term.product) for term in terms if not term.is_finite]
    certain = [_sign(w.mid) * x for w, x in wild if abs(w.mid) > w.radius]
    # A product of 0 and an infinity need not be NaN, since a kernel may add before it multiplies.
    reads_nan = any(term.has_nan and abs(term.weight.mid) > term.weight.radius for term in terms if not term.is_finite)
    if reads_nan or (math.isnan(sum(certain)) and not (scheme.interpolates or scheme.multiplies)):
        return [math.nan], True
    if (wild and scheme.multiplies) or _reach(terms) > overflow_from(scheme, dtype, precision):
        return [math.nan, math.inf, -math.inf], bool(certain)
    ends = {_sign(w.mid + step) * x for w, x in wild for step in (-w.radius, w.radius)}
    nan = any(map(math.isnan, ends)) or (bool(wild) and (scheme.interpolates or {math.inf, -math.inf} <= ends))
    return [math.nan] * nan + [end for end in (math.inf, -math.inf) if end in ends], bool(certain)


def rule_on(
    terms: Sequence[Term], got: float, scheme: Scheme, dtype: DType, precision: Precision, extra: Fraction = Fraction(0)
) -> Ruling:
    others, required = not_finite(terms, scheme, dtype, precision)
    low, high = legal_range(terms, scheme, dtype, precision, extra)
    if not required and low <= got <= high:
        return Ruling.RIGHT
    if any(got == each or (got != got and each != each) for each in others):
        return Ruling.RIGHT if required and len(others) == 1 else Ruling.UNDECIDED
    return Ruling.WRONG


def _sign(number: Number) -> int:
    return int(number > 0) - int(number < 0)
