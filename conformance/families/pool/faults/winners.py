"""A pooling case's windows as rows, for rules that choose another winner. `real` marks the taps that count."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.judge.expected import expected_copies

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
        sources = vectorized.pick_per_row(self.taps, columns)
        results: dict[str, Any] = expected_copies(self.case, self.case.base, sources)
        if not getattr(self.case.base, "any_winner", False):
            return results
        # The op leaves ties and NaN open, so a rule is silent on them.
        best = vectorized.pick_per_row(self.values, columns)
        tied = np.count_nonzero(self.real & (self.values == best[:, None]), axis=1) > 1
        wild = real_nans(self.values, self.real).any(axis=1) | (best == -np.inf)
        return {
            name: replace(each, free=wild | (tied & ((best == 0) | (name == self.case.op.index_result))))
            for name, each in results.items()
        }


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
