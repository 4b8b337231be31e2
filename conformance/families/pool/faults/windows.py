"""Faults in where a pool's windows lie, in any dialect."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import floor

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import raw_element
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor, by_plan, changed_axes, defined_in
from opconform.conformance.judge.answers import Exact, ExpectedResults, OneOf
from opconform.conformance.judge.expected import expected_selection
from opconform.oracle.axes import Axis, Window, averaged, windows
from opconform.oracle.plan import IndexMap, Max, Plan

Change = Callable[[Window, Axis], tuple[Window, int]]  # to another window, and the number of them


def _replanned(case: Case, change: Change) -> Plan | None:
    axes = list(case.base.axes)
    for k in changed_axes(case):
        old = axes[k].form
        assert isinstance(old, Window)
        window, count = change(old, axes[k])
        if (window, count) != (old, axes[k].length):
            size = axes[k].size
            read = size + min(window.after, 0) * case.op.weighs  # a mean stops where its padding does
            axes[k] = _like(case, windows(read, max(count, 0), window)._replace(size=size), window)
    if axes == list(case.base.axes):
        return None
    return replace(case.base, axes=axes, output=IndexMap(tuple(axis.length for axis in axes)))


def _like(case: Case, axis: Axis, window: Window) -> Axis:
    if not case.op.weighs:
        return axis
    counts_padding = case.params.get("count_include_pad")
    return averaged(axis, lambda o: max(window.padded_taps(axis.size, o) if counts_padding else len(axis.reads(o)), 1))


def _moved(change: Change, applies: Callable[[Case], bool] = lambda case: True) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        plan = _replanned(case, change) if applies(case) else None
        return by_plan(case, plan) if plan else None

    return predict


def _automatic(*modes: str) -> Callable[[Case], bool]:
    return lambda case: str(case.params.get("auto_pad", case.params.get("padding"))).startswith(modes)


def _rounded_up(window: Window, axis: Axis) -> tuple[Window, int]:
    return window, -((window.span - window.before - axis.size - window.after) // window.stride) + 1


def _extra_window(case: Case) -> ExpectedResults | None:
    """What the extra window holds is open, since it has no tap."""
    plan = _replanned(case, _rounded_up) if case.params.get("ceil_mode") else None
    if not isinstance(plan, Max):
        return by_plan(case, plan) if plan else None
    sources = vectorized.sources(plan, case.operands)
    answers = expected_selection(case, plan, sources)
    return {
        name: replace(each, free=(sources < 0) | (np.False_ if each.free is None else each.free))
        for name, each in answers.items()
        if isinstance(each, Exact | OneOf)
    }


def _same(
    case: Case, dilates: bool, crops: bool, recounts: bool, rounded: Callable[[float], int] = int
) -> ExpectedResults | None:
    """SAME, with or without regard to the dilation, and with or without a floor of 0 on its padding."""

    def change(window: Window, axis: Axis) -> tuple[Window, int]:
        total = (axis.length - 1) * window.stride + (window.span if dilates else window.kernel) - axis.size
        total = total if crops else max(total, 0)
        before = rounded((total + (case.params.get("auto_pad") == "SAME_LOWER")) / 2)
        padded = window._replace(before=before, after=total - before)
        return padded, padded.count(axis.size, case.params.get("ceil_mode", False)) if recounts else axis.length

    return _moved(change, _SAME)(case)


def _undilated_start(case: Case) -> ExpectedResults | None:
    """Only the leading pad is wrong, so a divisor that counts padding is still the whole kernel."""

    def change(window: Window, axis: Axis) -> tuple[Window, int]:
        total = max((axis.length - 1) * window.stride + window.kernel - axis.size, 0)
        before = (total + (case.params["auto_pad"] == "SAME_LOWER")) // 2
        return window._replace(before=before, after=window.before + window.after - before), axis.length

    return _moved(change, _SAME)(case)


def _lower_floors(window: Window, axis: Axis) -> tuple[Window, int]:
    count = axis.size // window.stride
    total = (count - 1) * window.stride + window.span - axis.size
    return window._replace(before=total // 2, after=total - total // 2), count


def _overhang_shared(window: Window, axis: Axis) -> tuple[Window, int]:
    overhang = max((axis.length - 1) * window.stride + window.span - window.before - axis.size - window.after, 0)
    return window._replace(before=window.before + overhang // 2, after=window.after + overhang), axis.length


def _emptied_by_overhang(case: Case) -> ExpectedResults | None:
    """A window that is moved wholly into the padding averages nothing, which is NaN."""
    plan = _replanned(case, _overhang_shared) if case.params.get("ceil_mode") and case.weighs else None
    moved = plan and by_plan(case, plan)
    if not plan or not moved or (has_taps := (vectorized.taps(plan) >= 0).any(axis=1)).all():
        return None
    nan = raw_element(case.dtype.encode(np.nan), case.dtype)
    return {
        name: Exact(each.dtype, each.shape, np.where(has_taps, each.typical(), nan)) for name, each in moved.items()
    }


_has_same = defined_in("onnx.pool", "tf.pool")

_SAME = _automatic("SAME")
FAULT_MODELS = [
    FaultModel(
        "extra-ceil-window",
        "ceil_mode keeps a last window that starts past the input",
        [_extra_window],
        defined_in("torch.max_pool", "onnx.pool", backward=False),
    ),
    FaultModel(
        "same-odd-pad-misplaced",
        "SAME puts its odd pad at the wrong end",
        [_moved(lambda w, axis: (w._replace(before=w.after, after=w.before), axis.length), _SAME)],
        _has_same,
    ),
    FaultModel(
        "same-pads-half-the-kernel",
        "SAME pads half the kernel at the start, whatever the size and the stride",
        [_moved(lambda w, axis, k=k: (w._replace(before=(w.span - k) // 2), axis.length), _SAME) for k in (1, 0)],  # type: ignore[misc]
        _has_same,
    ),
    FaultModel(
        "same-pads-only-the-end",
        "SAME puts all of its padding at the end",
        [_moved(lambda w, axis: (w._replace(before=0, after=w.before + w.after), axis.length), _SAME)],
        _has_same,
    ),
    FaultModel(
        "same-ignores-dilation",
        "SAME works out its padding as if there were no dilation",
        [
            *(
                partial(_same, dilates=False, crops=crops, recounts=recounts)
                for crops in (True, False)
                for recounts in (True, False)
            ),
            _undilated_start,
        ],
        defined_in("onnx.pool"),
    ),
    FaultModel(
        "same-pads-negative",
        "where the stride is longer than the window, SAME's padding goes below 0 and crops the start",
        [partial(_same, dilates=True, crops=True, recounts=False, rounded=each) for each in (int, floor)],
        _has_same,
    ),
    FaultModel(
        "same-size-rounded-down",
        "SAME gives `n / stride` windows rounded down, not up",
        [_moved(lambda w, axis: (w, max(axis.size // w.stride, 1)), _SAME)],
        _has_same,
    ),
    FaultModel(
        "same-lower-floors",
        "SAME_LOWER rounds the number of windows down, and then pads as SAME_UPPER does",
        [_moved(_lower_floors, _automatic("SAME_LOWER"))],
        defined_in("onnx.pool"),
    ),
    FaultModel(
        "overhang-at-both-ends",
        "what ceil_mode adds is shared between the two ends of an axis",
        [_moved(_overhang_shared, lambda case: case.params.get("ceil_mode", False)), _emptied_by_overhang],
        _has_same,
    ),
    FaultModel(
        "valid-size-rounded-up",
        "VALID keeps a last window that does not fit, as ceil_mode would",
        [
            _moved(lambda w, axis: (w, w.count(axis.size, True)), applies)
            for applies in (
                _automatic("VALID"),
                lambda case: _automatic("VALID")(case) and case.params.get("ceil_mode", False),
            )
        ],
        _has_same,
    ),
]
