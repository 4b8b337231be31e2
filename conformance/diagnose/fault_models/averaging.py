"""Faults of average and adaptive pooling, and of any weighted sum: its divisor, its window and its terms."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from opconform.conformance.core.arrays import Array, numbers
from opconform.conformance.core.buffers import UNWRITTEN
from opconform.conformance.core.case import Case
from opconform.conformance.core.weights import Taps
from opconform.conformance.diagnose.fault_models.model import (
    FaultModel,
    Predictor,
    by_plan,
    changed_axes,
    family,
    window_along,
)
from opconform.conformance.diagnose.fault_models.reweighting import from_interval, keeping, stored, with_axes
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import Op
from opconform.oracle.axes import Axis, Mean, averaged, windows

_adapts = family("adaptive_pool")


def _pools(op: Op) -> bool:
    return op.weighs and op.parameter("window") is not None


def _averages(op: Op) -> bool:
    return op.weighs and (_pools(op) or _adapts(op) or op.family == "global_pool")


def _dividing(divisor: Callable[[Case, int, Axis, int], int]) -> Predictor:
    """`divisor(case, k, axis, o)` is for output `o` of the axis numbered `k`."""

    def change(case: Case, k: int, axis: Axis) -> Axis | None:
        return None if case.params.get("divisor_override") else averaged(axis, lambda o: divisor(case, k, axis, o))

    return with_axes(change)


def _whole_window(case: Case, k: int, axis: Axis, o: int) -> int:
    return window_along(case, k).kernel


def _if_padding_counts(predict: Predictor) -> Predictor:
    return lambda case: predict(case) if case.params.get("count_include_pad") else None


def _one_side_of_the_padding(leading: bool) -> Predictor:
    def divisor(case: Case, k: int, axis: Axis, o: int) -> int:
        size, step, before, after, gap = window_along(case, k)
        taps = range(o * step - before, o * step - before + size * gap, gap)
        return bisect_left(taps, axis.size + after * (not leading)) - bisect_left(taps, -before * leading)

    return _dividing(divisor)


def _unpadded(case: Case, k: int, axis: Axis) -> Axis | None:
    window = window_along(case, k)
    return (
        axis._replace(reads=windows(axis.size, axis.length, window._replace(before=0)).reads) if window.before else None
    )


def _windows(bounds: Callable[[int, int, int], tuple[int, int]]) -> Predictor:
    """`bounds(o, n, size)` are the start and the end of an adaptive window."""

    def changed(axis: Axis) -> Axis:
        def reads(o: int) -> Sequence[int]:
            start, end = bounds(o, axis.size, axis.length)
            start = min(start, axis.size - 1)
            return range(start, min(max(end, start + 1), axis.size))

        return averaged(axis._replace(reads=reads)) if axis.weighting else axis._replace(reads=reads)

    def predict(case: Case) -> ExpectedResults | None:
        if max(case.shape) * max(case.output_shape) > 10**7:  # a wrong window may take in the whole axis
            return None
        axes, first = case.base.axes, len(case.base.axes) - (case.op.rank or 0)
        return by_plan(case, replace(case.base, axes=[*axes[:first], *map(changed, axes[first:])]))

    return predict


def _fixed(o: int, n: int, size: int) -> tuple[int, int]:
    return o * (n // size), o * (n // size) + n - (size - 1) * (n // size)


def _in_float32(o: int, n: int, size: int) -> tuple[int, int]:
    step = np.float32(n) / np.float32(size)
    return int(np.floor(np.float32(o) * step)), int(np.ceil(np.float32(o + 1) * step))


def _last_of_each(keys: Array) -> Array:
    kept = np.zeros(len(keys), bool)
    kept[len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]] = True
    return kept


def _first_of_each(keys: Array) -> Array:
    return _last_of_each(keys[::-1])[::-1]


def _all_but_the_last(taps: Taps) -> Array:
    return ~_last_of_each(taps.outputs) | _first_of_each(taps.outputs)


def _all_but_the_first(taps: Taps) -> Array:
    return ~_first_of_each(taps.outputs) | _last_of_each(taps.outputs)


def _last_for_each_tap(taps: Taps) -> Array:
    """As `total[indices] += terms` does in NumPy, once for each tap of the window."""
    numbers = np.arange(len(taps.outputs)) - np.searchsorted(taps.outputs, taps.outputs)
    return _last_of_each(taps.inputs * (numbers.max(initial=0) + 1) + numbers)


def _onto_garbage(case: Case, answer: Weighted, mid: Array, radius: Array) -> tuple[Array, Array]:
    garbage = float(numbers(np.full(case.dtype.size, UNWRITTEN, np.uint8).view(f"u{case.dtype.size}"), case.dtype)[0])
    slack = radius + garbage * 2.0 ** (3 - case.dtype.precision)
    return stored(garbage + mid - slack, case.dtype), stored(garbage + mid + slack, case.dtype)


OVERWRITTEN = [
    keeping(lambda taps: _last_of_each(taps.inputs)),
    keeping(lambda taps: _first_of_each(taps.inputs)),
    keeping(_last_for_each_tap),
]
NOT_CLEARED = from_interval(_onto_garbage)
FAULT_MODELS = [
    FaultModel(
        "divisor-counts-overhang",
        "the divisor is always the whole window, even what ceil_mode adds past the padding",
        [_if_padding_counts(_dividing(_whole_window)), _dividing(_whole_window)],
        lambda op: _pools(op) and op.dialect == "torch",
    ),
    FaultModel(
        "divisor-counts-padding",
        "the divisor counts the padding",
        [_dividing(_whole_window)],
        lambda op: _pools(op) and op.dialect == "tf",
    ),
    FaultModel(
        "divisor-counts-one-side",
        "the divisor counts the padding on one side only",
        [
            each
            for lead in (True, False)
            for one in [_one_side_of_the_padding(lead)]
            for each in (_if_padding_counts(one), one)
        ],
        _pools,
    ),
    FaultModel(
        "windows-not-moved-by-padding",
        "the windows lie as if there were no padding, though the divisors are right",
        [with_axes(_unpadded)],
        _pools,
    ),
    FaultModel(
        "not-divided",
        "the sum is not divided",
        [with_axes(lambda case, k, axis: axis._replace(weighting=Mean(lambda o: 1)))],
        _averages,
    ),
    FaultModel(
        "divisor-of-one-axis",
        "the divisor counts along one axis only",
        [
            with_axes(lambda case, k, axis: averaged(axis, lambda o: 1) if k else None),
            with_axes(lambda case, k, axis: averaged(axis, lambda o: 1) if k + 1 < len(changed_axes(case)) else None),
        ],
        _averages,
    ),
    FaultModel(
        "divisor-of-usual-window",
        "every adaptive window is divided by the same size",
        [
            _dividing(lambda case, k, axis, o: -(-axis.size // axis.length)),
            _dividing(lambda case, k, axis, o: max(axis.size // axis.length, 1)),
        ],
        lambda op: op.weighs and _adapts(op),
    ),
    FaultModel(
        "adaptive-as-fixed", "the windows have one size and one stride, as in a plain pool", [_windows(_fixed)], _adapts
    ),
    FaultModel(
        "adaptive-end-floored",
        "a window's end is rounded down, so windows never overlap",
        [_windows(lambda o, n, size: (o * n // size, (o + 1) * n // size))],
        _adapts,
    ),
    FaultModel(
        "adaptive-end-past",
        "a window's end is one past the floor, which is too far where the size divides",
        [_windows(lambda o, n, size: (o * n // size, (o + 1) * n // size + 1))],
        _adapts,
    ),
    FaultModel(
        "adaptive-in-float32",
        "the windows' ends are found in float32, not in integers",
        [_windows(_in_float32)],
        _adapts,
    ),
    FaultModel(
        "tap-dropped",
        "the first or the last tap of each axis is left out",
        [keeping(_all_but_the_last), keeping(_all_but_the_first)],
        lambda op: op.weighs,
    ),
]
