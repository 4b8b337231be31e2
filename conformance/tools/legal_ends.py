"""The least and the greatest legal value of each element of a result, for a check that has no oracle."""

from collections.abc import Iterator
from math import inf, isnan, prod

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.judge.answers import Expected, Ranges
from opconform.conformance.judge.finishing import before_fill_or_clamp
from opconform.conformance.judge.formulas import Enclosed
from opconform.conformance.judge.sums import Sums
from opconform.oracle import DType
from opconform.oracle.precision import DEFAULT_PRECISION


def legal_ends(case: Case, answer: Expected) -> tuple[Array, Array]:
    """Returns both ends as bits. Where the legal values are no single range, the greatest is below the least."""
    count = prod(answer.shape)
    if isinstance(answer, Enclosed):
        return _ends_of_balls(answer)
    if not (case.op.multiplies and count):
        return _ends_by_the_oracle(answer, range(count))
    # Asking the oracle for every element would take a step of Python for each term of a product.
    sums = before_fill_or_clamp(answer)
    if not isinstance(sums, Sums):
        return _accepted_neighbour(answer, -1), _accepted_neighbour(answer, 1)
    with np.errstate(all="ignore"):
        mid, radius = sums.interval(DEFAULT_PRECISION)
        ends = np.clip([mid - radius, mid + radius], *(case.plan.clamp or (-inf, inf)))
        low, high = (_bits(each.astype(float), answer.dtype) for each in ends)
        wild = np.flatnonzero(sums.is_wild())
    low[wild], high[wild] = _ends_by_the_oracle(answer, wild.tolist())
    return low, high


def _ends_of_balls(answer: Enclosed) -> tuple[Array, Array]:
    balls = answer.balls(DEFAULT_PRECISION)
    with np.errstate(all="ignore"):
        low, high = np.where(balls.is_open, 1, balls.low), np.where(balls.is_open, 0, balls.high)
        return _bits(low.astype(float), answer.dtype), _bits(high.astype(float), answer.dtype)


def _bits(values: Array, dtype: DType) -> Array:
    return raw(cast(from_numpy(values), dtype)).copy()


def _accepted_neighbour(answer: Expected, step: int) -> Array:
    """Moves each rescaled integer by one step, where that is legal too. Roundings differ by no more."""
    dtype, typical = answer.dtype, answer.typical()
    moved = np.clip(numbers(typical, dtype).astype(np.int64) + step, int(dtype.lowest), int(dtype.largest))
    neighbour = cast(from_numpy(moved.reshape(answer.shape)), dtype)
    return np.where(answer.check(neighbour, DEFAULT_PRECISION)[0], typical, raw(neighbour))


def _ends_by_the_oracle(answer: Expected, elements: range | list[int]) -> tuple[Array, Array]:
    lanes = [ranges for k in elements for ranges in answer.allowed(k, DEFAULT_PRECISION)]
    ends = np.array([list(_range_ends(ranges, answer.dtype.part)) for ranges in lanes], np.uint64).reshape(-1, 2)
    return ends[:, 0], ends[:, 1]


def _range_ends(ranges: Ranges, part: DType) -> Iterator[int]:
    distinct = {(inf, -inf) if isnan(low) else (low, high) for low, high in ranges}
    storable = len(distinct) == 1 and (part.has_infinity or isnan(ranges[0][0]) or inf not in map(abs, ranges[0]))
    return map(part.encode, ranges[0] if storable else (1, 0))
