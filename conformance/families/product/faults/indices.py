"""Faults in which elements a product multiplies: its windows, its groups, its batch and the order of its axes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from opconform.conformance.diagnose.fault_models.model import Predictor, misreads
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.families.product.faults.computation import Computation, editing, editing_the_forward
from opconform.oracle.product import Access, Index
from opconform.oracle.tensor import row_major_strides


class Slide(NamedTuple):
    """How windows move along one axis."""

    stride: int
    dilation: int
    before: int
    after: int  # the padding that the last window reaches into


Reslide = Callable[[Slide, Sequence[Slide], int], Slide]  # given that of an axis, those of all, and its place
_AXES = (None, -1, -2)  # along which a fault may lie: all, or one


def _sliding(change: Reslide, only: int | None, of: Computation) -> Computation | None:
    plan = of.plan

    def changed(access: Access) -> Access:
        if not plan.is_windowed(access):
            return access
        axes = [next(k for k, index in enumerate(access.indices) if tap in index.steps) for tap in plan.slides]
        slides, indices = [], list(access.indices)
        for axis, (tap, position) in zip(axes, plan.slides.items(), strict=True):
            index = indices[axis]
            last = index.at({loop: plan.loops[loop] - 1 for loop in index.steps})
            slides.append(
                Slide(index.steps[position], index.steps[tap], -index.offset, max(last + 1 - access.shape[axis], 0))
            )
        for k, (tap, position) in enumerate(plan.slides.items()):
            if only in (None, k - len(axes)):
                stride, dilation, before, _ = change(slides[k], slides, k)
                indices[axes[k]] = Index({position: stride, tap: dilation}, -before)
        return access._replace(indices=indices)

    return of.with_accesses(changed)


def _slides(*changes: Reslide) -> list[Predictor]:
    return editing(*(partial(_sliding, change, only) for only in _AXES for change in changes))


def _from_another_axis(*parts: str) -> list[Predictor]:
    def taking(other: Callable[[int], int], own: Slide, slides: Sequence[Slide], k: int) -> Slide:
        return own._replace(**{part: getattr(slides[other(k)], part) for part in parts})

    others: list[Callable[[int], int]] = [lambda k: -1 - k, lambda k: 0, lambda k: -1]
    return editing(*(partial(_sliding, partial(taking, other), None) for other in others))


def _first_phase(of: Computation) -> Computation | None:
    """Keeps only the taps that lie a whole number of strides from the first."""
    plan, k = of.plan, of.holder_of(list(of.plan.slides))
    if not plan.is_windowed(plan.result) or k is None:
        return None
    kept = np.ones(len(of.factors[k]), bool)
    for tap, position in plan.slides.items():
        steps = next(index.steps for index in plan.result.indices if tap in index.steps)
        kept &= of.numbered(plan.factors[k], [tap]) * steps[tap] % steps[position] == 0
    return None if kept.all() else of.with_factor(k, np.where(kept, of.factors[k], 0))


def _flipped(only: int | None, of: Computation) -> Computation | None:
    taps = [tap for k, tap in enumerate(of.plan.slides, -len(of.plan.slides)) if only in (None, k)]
    flipped = {tap: Index({tap: -1}, of.plan.loops[tap] - 1) for tap in taps if of.plan.loops[tap] > 1}

    def changed(access: Access) -> Access:
        indices = [next((flipped[loop] for loop in index.steps if loop in flipped), index) for index in access.indices]
        return access._replace(indices=indices) if of.plan.is_kernel(access) else access

    return of.with_accesses(changed)


def _padded_by(mode: Literal["edge", "wrap"], of: Computation) -> Computation | None:
    plan, access = of.plan, of.plan.factors[0]
    ends = [index.at({loop: plan.loops[loop] - 1 for loop in index.steps}) + 1 for index in access.indices]
    pads = [(-index.offset, max(end - n, 0)) for index, end, n in zip(access.indices, ends, access.shape, strict=True)]
    if not plan.is_windowed(access) or not 0 < max(map(max, pads)) < 100:
        return None
    values = np.pad(of.factors[0].reshape(access.shape), pads, mode)
    padded = Access(access.tensor, values.shape, [index._replace(offset=0) for index in access.indices])
    return replace(of.with_factor(0, values.ravel()), plan=replace(plan, factors=[padded, *plan.factors[1:]]))


def _rows_run_on(of: Computation) -> Computation | None:
    """Joins the last two spatial axes, so that a tap past the end of a row lies in the next."""

    def changed(access: Access) -> Access:
        axis = next(
            (k for k, index in enumerate(access.indices) if {"position[-2]", "tap[-2]"} <= {*index.steps}), None
        )
        if axis is None:
            return access
        (down, across), (height, width) = access.indices[axis : axis + 2], access.shape[axis : axis + 2]
        steps = {loop: step * width for loop, step in down.steps.items()} | {**across.steps}
        indices = [
            *access.indices[:axis],
            Index(steps, down.offset * width + across.offset),
            *access.indices[axis + 2 :],
        ]
        return Access(access.tensor, (*access.shape[:axis], height * width, *access.shape[axis + 2 :]), indices)

    return of.with_accesses(changed) if not of.plan.is_windowed(of.plan.result) else None


def _pixels_in_order(of: Computation) -> Computation | None:
    """Takes a 1x1 convolution for a matrix product: output pixel `i` reads input pixel `i`, in row-major order."""
    plan, access = of.plan, of.plan.factors[0]
    axes = [k for k, index in enumerate(access.indices) if {*index.steps} & {*plan.slides}]
    if not plan.is_windowed(access) or any(plan.loops[tap] > 1 for tap in plan.slides):
        return None
    positions, first, last = list(plan.slides.values()), axes[0], axes[-1] + 1
    steps = dict(zip(positions, row_major_strides(tuple(plan.loops[each] for each in positions)), strict=True))
    shape = (*access.shape[:first], prod(access.shape[first:last]), *access.shape[last:])
    flat = Access(access.tensor, shape, [*access.indices[:first], Index(steps), *access.indices[last:]])
    return replace(of, plan=replace(plan, factors=[flat, *plan.factors[1:]]))


def _without_loops(tensors: Sequence[str], names: tuple[str, ...], of: Computation) -> Computation | None:
    """Keeps some loops at their start, wherever they index some tensors."""

    def changed(access: Access) -> Access:
        stuck = [loop for loop in access.loops if loop.startswith(names) and of.plan.loops[loop] > 1]
        if access.tensor not in tensors or access is of.plan.result:
            return access
        indices = [
            x._replace(steps={k: step * (k not in stuck) for k, step in x.steps.items()}) for x in access.indices
        ]
        return access._replace(indices=indices)

    return of.with_accesses(changed)


def _stuck(names: tuple[str, ...], *tensors: str) -> list[Predictor]:
    return editing(partial(_without_loops, tensors, names))


def _interleaved(within: str, of: Computation) -> Computation | None:
    """Takes the channels to go round the groups in turn, and not to lie in a block for each."""
    groups = of.plan.loops.get("group", 1)
    if groups == 1 or of.plan.loops[within] == 1:
        return None

    def changed(access: Access) -> Access:
        turns = Index({"group": 1, within: groups})
        return access._replace(indices=[turns if {*x.steps} == {"group", within} else x for x in access.indices])

    return of.with_accesses(changed)


def _by_flat_batch_index(mode: Literal["wrap", "clip"], of: Computation) -> Computation | None:
    """Broadcasts an operand by the number of a matrix in the whole batch, held within the operand's own count."""
    batch = [loop for loop in of.plan.result.loops if loop.startswith("batch")]
    if len(batch) < 2 or not all(of.plan.loops.values()):
        return None
    accesses, factors = [], []
    for access, values in zip(of.plan.factors, of.factors, strict=True):
        kept = [k for k, index in enumerate(access.indices) if {*index.steps} & {"M", "K", "N"}]
        shape = (*(of.plan.loops[loop] for loop in batch), *(access.shape[k] for k in kept))
        accesses.append(Access.of(access.tensor, shape, [*batch, *(access.indices[k] for k in kept)]))
        matrices = values.reshape(-1, prod(shape[len(batch) :]))
        factors.append(matrices.take(np.arange(prod(shape[: len(batch)])), 0, mode=mode).ravel())
    return replace(of, plan=replace(of.plan, factors=accesses), factors=factors)


def _read_in_order(
    tensors: Sequence[str], order_of: Callable[[list[int]], list[int]], of: Computation
) -> Computation | None:
    """Reads an operand's memory as if its axes lay in another order."""
    for k, access in enumerate(of.plan.factors):
        if access.tensor in tensors and len(access.shape) > 1:
            order = order_of(list(range(len(access.shape))))
            values = of.factors[k].reshape([access.shape[axis] for axis in order]).transpose(np.argsort(order)).ravel()
            return None if np.array_equal(values, of.factors[k]) else of.with_factor(k, values)
    return None


def _in_order(tensors: Sequence[str], *orders: Callable[[list[int]], list[int]]) -> list[Predictor]:
    return editing(*(partial(_read_in_order, tensors, each) for each in orders))


def _last_two_swapped(axes: list[int]) -> list[int]:
    return [*axes[:-2], axes[-1], axes[-2]]


_SECOND = "weight", "other"
_PARTS: dict[str, Any] = {"stride": "stride", "dilation": "dilation", "before": "padding"}
FAULT_MODELS = Table()
add = FAULT_MODELS.adder(lambda op: op.multiplies and op.is_on_images)
add(
    "taps-undilated",
    "the taps lie side by side: the dilation is ignored, along one axis or all",
    *_slides(lambda s, *_: s._replace(dilation=1)),
)
add(
    "windows-unstrided",
    "the windows lie side by side: the stride is ignored, along one axis or all",
    *_slides(lambda s, *_: s._replace(stride=1)),
)
add(
    "windows-unpadded",
    "the first window starts at 0: the padding is ignored, along one axis or all",
    *_slides(lambda s, *_: s._replace(before=0)),
)
_swapped = _slides(lambda s, *_: s._replace(stride=s.dilation, dilation=s.stride))
add("stride-for-dilation", "the stride and the dilation are swapped", *_swapped)
_multiplied = _slides(lambda s, *_: s._replace(dilation=s.dilation * s.stride))
add("dilation-times-stride", "the taps lie `dilation * stride` apart", *_multiplied)
_multiplied = _slides(lambda s, *_: s._replace(dilation=s.dilation**2))
add("dilation-twice", "the dilation is applied twice: the taps lie `dilation * dilation` apart", *_multiplied)
_multiplied = _slides(lambda s, *_: s._replace(stride=s.dilation * s.stride))
add("stride-times-dilation", "the windows lie `dilation * stride` apart", *_multiplied)
for _part in ("stride", "dilation"):
    _multiplied = _slides(partial(lambda part, s, *_: s._replace(before=s.before * getattr(s, part)), _part))
    add(f"padding-times-{_part}", f"the padding is multiplied by the {_part}", *_multiplied)
add(
    "padding-from-the-end",
    "the padding of the end is used at the start",
    *_slides(lambda s, *_: s._replace(before=s.after)),
)
add(
    "windows-one-early",
    "each window starts one element early, along one axis or all",
    *_slides(lambda s, *_: s._replace(before=s.before + 1)),
)
add(
    "windows-one-late",
    "each window starts one element late, along one axis or all",
    *_slides(lambda s, *_: s._replace(before=s.before - 1)),
)
for _part, _name in _PARTS.items():
    add(f"{_name}-of-another-axis", f"the windows take their {_name} from another axis", *_from_another_axis(_part))
add(
    "kernel-flipped",
    "the kernel is flipped: its taps are in reverse order, along one axis or all",
    *editing(*(partial(_flipped, only) for only in _AXES)),
)
_by_edge, _by_wrap = (editing_the_forward(partial(_padded_by, mode)) for mode in ("edge", "wrap"))
add("padding-repeats-edge", "a tap in the padding reads the nearest element, and not zero", *_by_edge)
add("padding-wraps", "a tap in the padding reads the other end of its axis, and not zero", *_by_wrap)
add("padding-reads-next-row", "a tap in the padding along W reads the neighbouring row", *editing(_rows_run_on))
add("first-phase-only", "only the taps count that lie a whole number of strides from the first", *editing(_first_phase))
_OTHER_END = {"SAME_UPPER": "SAME_LOWER", "SAME_LOWER": "SAME_UPPER"}
add(
    "same-ends-swapped",
    "SAME_UPPER and SAME_LOWER are swapped, so an odd pad is at the wrong end",
    misreads(lambda params: {"auto_pad": _OTHER_END.get(params["auto_pad"], params["auto_pad"])})[0],
    applies=lambda op: op.multiplies and op.is_on_images and op.dialect == "onnx",
)
_AS_MATRICES = (
    "a 1x1 convolution is taken for a matrix product: output pixel i reads input pixel i, whatever the window"
)
add("pixels-in-order", _AS_MATRICES, *editing(_pixels_in_order))
add(
    "first-group-s-input",
    "every group reads the channels of the first",
    *_stuck(("group",), "input"),
    *_stuck(("group",), "grad_output"),
)
add("first-group-s-weight", "every group uses the weights of the first", *_stuck(("group",), "weight"))
_OUTPUTS_IN_TURN = "output channel o belongs to group o % groups, so in a depthwise layer it reads input channel o % C"
add("output-groups-interleaved", _OUTPUTS_IN_TURN, *editing(partial(_interleaved, "filter")))
add(
    "input-groups-interleaved",
    "input channel c belongs to group c % groups",
    *editing(partial(_interleaved, "channel")),
)
add(
    "first-filter-s-weight",
    "every output channel of a group uses the weights of its first",
    *_stuck(("filter",), "weight"),
)
_swapped = _in_order(_SECOND, lambda axes: [axes[1], axes[0], *axes[2:]], lambda axes: [axes[-1], *axes[1:-1], axes[0]])
add("weight-channels-swapped", "the weight is read with its input and output channels swapped", *_swapped)
_swapped = _in_order(
    _SECOND, _last_two_swapped, lambda axes: [axes[0], axes[2], axes[1], *axes[3:]] if axes[2:] else axes
)
add("weight-taps-transposed", "the weight is read with two of its inner axes swapped", *_swapped)
_swapped = _in_order(_SECOND, lambda axes: [axes[0], *axes[2:], axes[1]], lambda axes: [axes[0], axes[-1], *axes[1:-1]])
add("weight-layout", "the weight is stored as one of OIHW and OHWI, and read as the other", *_swapped)

add = FAULT_MODELS.adder(lambda op: op.multiplies)
for _id, _tensors in (("first", ("input",)), ("second", _SECOND)):
    _said = f"every sample of the batch reads the {_id} operand's first"
    add(f"{_id}-operand-s-batch-stuck", _said, *_stuck(("sample", "batch"), *_tensors))
add = FAULT_MODELS.adder(lambda op: op.multiplies and not op.is_on_images)
for _id, _tensors in (("first", ("input",)), ("second", _SECOND)):
    add(
        f"{_id}-operand-transposed",
        f"the {_id} operand is read as if it were stored transposed",
        *_in_order(_tensors, _last_two_swapped),
    )
add = FAULT_MODELS.adder(lambda op: op.multiplies and op.signature.broadcasts != "")
_FLAT = "a broadcast operand's matrix is found from the flat batch index, "
add("batch-index-modulo", _FLAT + "modulo its own count", *editing_the_forward(partial(_by_flat_batch_index, "wrap")))
add("batch-index-clamped", _FLAT + "held to its last", *editing_the_forward(partial(_by_flat_batch_index, "clip")))
