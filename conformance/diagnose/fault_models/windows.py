"""A pooling case's windows as rows, for rules that choose another winner. `real` marks the taps that count."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.judge.expected import following

Choice = Callable[[Array, Array], Array]  # from each window's values and real taps, the winning tap


class Windows(NamedTuple):
    case: Case
    taps: Array
    values: Array
    real: Array

    @classmethod
    def of(cls, case: Case, elements: Array | None = None) -> "Windows":
        taps = vectorized.taps(case.base)
        return cls(
            case, taps, numbers(raw(case.primary) if elements is None else elements, case.dtype)[taps], taps >= 0
        )

    def results(self, columns: Array) -> dict[str, Any]:
        return following(self.case, self.case.base, vectorized.picked(self.taps, columns))


def winners(values: Array, real: Array) -> Array:
    """For each row, the last NaN, or else the first maximum, among the real taps."""
    nans = real_nans(values, real)
    return np.where(nans.any(axis=1), vectorized.last_true(nans), maximal(values, real).argmax(axis=1))


def maximal(values: Array, real: Array) -> Array:
    """Marks the real taps that equal the maximum of their row, NaNs aside."""
    floor = -np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).min
    best = values.max(axis=1, where=real & (values == values), initial=floor, keepdims=True)
    result: Array = real & (values == best)
    return result


def real_nans(values: Array, real: Array) -> Array:
    result: Array = real & (values != values)
    return result
