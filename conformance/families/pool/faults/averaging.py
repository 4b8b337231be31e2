"""Faults of average and adaptive pooling: the divisor and the window."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import (
    FaultModel,
    Predictor,
    by_plan,
    changed_axes,
    defined_in,
    window_along,
)
from opconform.conformance.diagnose.fault_models.reweighting import with_axes
from opconform.conformance.judge.answers import ExpectedResults
from opconform.oracle import Op
from opconform.oracle.axes import Axis, Mean, averaged, windows
from opconform.oracle.registry import family_of

_adapts = defined_in("torch.adaptive_pool")


def _pools(op: Op) -> bool:
    return op.weighs and op.parameter("window") is not None


def _averages(op: Op) -> bool:
    return op.weighs and family_of(op) == "pool"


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
]
