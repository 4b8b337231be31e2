"""Sums of gradients: the exact answer, and every answer that a legal order of addition can give.

Adding `n` terms in any order, in a format of unit roundoff `u`, errs by at most `(n - 1) * u * sum(|term|)`
unless it overflows (Jeannerod and Rump, 2013). Rounding is monotonic, so the stored result lies between the
two ends of that interval, each rounded.
"""

import math
from collections.abc import Iterable, Sequence
from enum import Enum
from fractions import Fraction

from opconform.oracle.dtypes import DType


class Ruling(Enum):
    RIGHT = "right"
    UNDECIDED = "undecided"  # some order of addition overflows, and this is what it gives
    WRONG = "wrong"


def rounded_sum(dtype: DType, terms: Sequence[int]) -> int:
    """The bits of the exact sum, rounded once. A lone term is moved untouched."""
    if len(terms) <= 1:
        return terms[0] if terms else 0
    totals = []
    for part in zip(*map(dtype.split, terms), strict=True):
        finite, infinite = _separate([dtype.part.decode(bits) for bits in part])
        totals.append(dtype.part.encode(infinite or _exact_sum(finite)))
    return dtype.join(*totals)


def legal_range(dtype: DType, terms: Sequence[float], accumulator: DType) -> tuple[float, float]:
    """The least and the greatest sum of `terms`, added in `accumulator` or wider and stored in a real `dtype`."""
    finite, infinite = _separate(terms)
    if infinite:
        return infinite, infinite
    total, slack = _exact_sum(finite), _slack(finite, accumulator)
    return rounded(dtype, total - slack), rounded(dtype, total + slack)


def rule_on(dtype: DType, terms: Sequence[float], got: float, accumulator: DType) -> Ruling:
    low, high = legal_range(dtype, terms, accumulator)
    if low <= got <= high or (math.isnan(got) and math.isnan(low)):
        return Ruling.RIGHT

    finite, infinite = _separate(terms)
    total, magnitude, slack = _exact_sum(finite), _exact_sum(map(abs, finite)), _slack(finite, accumulator)
    # No partial sum exceeds the sum of the terms of one sign.
    overflows = [
        sign * math.inf
        for sign in (1, -1)
        if math.isinf(rounded(accumulator, Fraction(magnitude + sign * total, 2) + slack))
    ]
    reachable = [overflow + infinite for overflow in overflows]
    if len(overflows) == 2:
        reachable.append(sum(overflows))
    if not dtype.has_infinity:  # such a format has no agreed overflow: it gives NaN, or it saturates
        reachable += [end for end in (low, high) if math.isinf(end)]
        reachable += [math.nan] if reachable else []
        reachable += [math.copysign(dtype.largest, end) for end in reachable if math.isinf(end)]
    if any(got == value or (math.isnan(got) and math.isnan(value)) for value in reachable):
        return Ruling.UNDECIDED
    return Ruling.WRONG


def _slack(terms: Sequence[float], accumulator: DType) -> Fraction:
    magnitude, limit = _exact_sum(map(abs, terms)), 2**accumulator.precision
    exact_in_every_order = magnitude <= limit and all(term % 1 == 0 for term in terms)
    return Fraction(0 if exact_in_every_order else (len(terms) - 1) * magnitude, limit)


def _separate(terms: Sequence[float]) -> tuple[list[float], float]:
    """The finite terms but zeros, and the sum of the infinities and NaNs."""
    finite = [term for term in terms if term and math.isfinite(term)]
    return finite, sum(term for term in terms if not math.isfinite(term))


def _exact_sum(terms: Iterable[float]) -> Fraction:
    ratios = [term.as_integer_ratio() for term in terms]
    common = max([denominator for _, denominator in ratios], default=1)  # each is a power of two
    return Fraction(sum([numerator * (common // denominator) for numerator, denominator in ratios]), common)


def rounded(dtype: DType, value: Fraction | int) -> float:
    """`value` rounded to `dtype`, with infinity for an overflow even where the format has none."""
    rounded = dtype.decode(dtype.encode(value))
    return rounded if math.isfinite(rounded) else math.inf if value > 0 else -math.inf
