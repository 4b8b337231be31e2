"""Why a stretch with no oracle departs from the source. These are measurements, and not proofs."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.models.alignment import Alignment
from opconform.conformance.models.attributes import mended_by_an_attribute, other_attributes
from opconform.conformance.models.constants import (
    mended_by_a_constant,
    mended_by_unsigned_weights,
    other_constants,
    other_weights,
)
from opconform.conformance.models.fault import Fault
from opconform.conformance.models.graph import WEIGHTED, is_real
from opconform.conformance.models.matching import distance, rms
from opconform.conformance.models.noise import BYTE
from opconform.conformance.models.stretch import SAME_CHECKPOINT, Stretch
from opconform.conformance.models.wiring import skips_a_step, wired_otherwise
from opconform.reports.model import listed

_ACTIVATIONS = (
    "relu",
    "clip",
    "leakyrelu",
    "sigmoid",
    "tanh",
    "softmax",
    "logsoftmax",
    "elu",
    "hardswish",
    "hardsigmoid",
)


def departure(alignment: Alignment, name: str) -> Fault:
    stretch = Stretch(alignment, name)
    checks: Sequence[Callable[[Stretch], Fault | None]] = (
        _does_not_run,
        skips_a_step,
        wired_otherwise,
        mended_by_an_attribute,
        mended_by_unsigned_weights,
        other_weights,
        _rearranged,
        _other_steps,
        other_attributes,
        other_constants,
        mended_by_a_constant,
        _overflows,
        _off_by_channel,
    )
    return next(filter(None, (check(stretch) for check in checks)), None) or _unexplained(stretch)


def _does_not_run(stretch: Stretch) -> Fault | None:
    if step := next((step for step in stretch.measure.steps if step in stretch.alignment.failed), None):
        cause = f"the runtime cannot run it on the source's values: {stretch.alignment.failed[step]}"
        traced = re.search("shape|dimension|broadcast", cause, re.IGNORECASE)
        remedy = "if tracing fixed a size, export with dynamic shapes" if traced else "avoid this op in this dtype"
        return stretch.fault(cause, remedy, step)
    return None


def _rearranged(stretch: Stretch) -> Fault | None:
    got, right = stretch.got, stretch.right
    limit = min(stretch.measure.allowed, stretch.measure.error / 20)
    if got.size != right.size or distance(np.sort(got, None), np.sort(right, None)) > limit:
        return None
    active = stretch.graph.active(stretch.measure.steps)
    step = next((each for each in active if each.kind == "concatenation" or "perm" in each.attributes), None)
    if step and step.kind == "concatenation":
        return stretch.fault(
            "it joins the right tensors, but in another order", "order its inputs as the source does", step
        )
    return stretch.fault("it gives the source's elements, but in another order", "check its axes, and the layout", step)


def _other_steps(stretch: Stretch) -> Fault | None:
    """Only an activation is sure to be a step of its own in both models, or else a fused one."""
    fused = [step.attributes.get("activation", "NONE") for step in stretch.ours]
    ours = [step for step in stretch.ours if step not in dict(stretch.twins)]
    theirs = [step for step in stretch.theirs if step not in dict(stretch.twins).values()]
    if not stretch.theirs:
        return stretch.fault("the source has no such step here", "remove it", stretch.ours[0])
    if not stretch.weighs_as_often:
        return None
    extra, missing = ([step for step in steps if step.kind in _ACTIVATIONS or step.call] for steps in (ours, theirs))
    own = next((each for each in fused if each != "NONE"), "")
    if own and not any(step.kind in ("relu", "clip") for step in stretch.theirs):
        return stretch.fault(f"it ends in a fused {own}, which the source lacks", "remove the fused activation")
    if own and (clipped := _clipped(stretch)):
        return stretch.fault(f"its fused {own} {clipped}", "use the source's activation")
    missing = [step for step in missing if not (own and step.kind in ("relu", "clip"))]
    if ours and theirs and (extra or missing) and len(ours) == len(theirs) == 1:
        cause = f"it computes {ours[0].op}, but the source computes {theirs[0].op}"
        return stretch.fault(cause, f"replace it by what {theirs[0].op} exports to", ours[0], theirs[0])
    if missing and not ours and not (missing[0].call and any(step.attributes.get("pads") for step in stretch.ours)):
        where = (
            "before"
            if stretch.twins and stretch.source.order[missing[0]] < stretch.source.order[stretch.twins[0][1]]
            else "after"
        )
        where = where if stretch.twins else "here, around"
        cause = f"the source has a {missing[0].op} {where} it, which the export lacks"
        return stretch.fault(cause, f"put the {missing[0].op} back", source=missing[0])
    if missing and missing[0].call and not ours:
        cause = f"it pads with zeros, but the source has a {missing[0].op} before it"
        return stretch.fault(cause, "pad in a node of its own, in the source's mode", source=missing[0])
    if extra and not theirs:
        return stretch.fault("the source has no such step here", "remove it", extra[0])
    return None


def _clipped(stretch: Stretch) -> str:
    low, high = float(stretch.got.min()), float(stretch.got.max())
    alike = distance(stretch.got, np.clip(stretch.right, low, high)) <= stretch.measure.allowed
    return f"holds it within {low:.4g} and {high:.4g}, and the source does not" if alike else ""


def _overflows(stretch: Stretch) -> Fault | None:
    wild = (step for step in stretch.ours for name in step.outputs if _is_wild(stretch.graph.values.get(name)))
    if np.isfinite(stretch.right).all() and (step := next(wild, None)):
        dtype = stretch.graph.values[step.outputs[0]].dtype
        cause = f"its result in {dtype} is infinite or NaN, where the source's is finite"
        return stretch.fault(cause, "keep this node in float32" if dtype.itemsize < 4 else "check its operands", step)
    return None


def _off_by_channel(stretch: Stretch) -> Fault | None:
    """Where an activation hides some elements, the others are fitted."""
    if stretch.got.shape != stretch.right.shape or stretch.got.ndim < 2:
        return None
    axis = -1 if stretch.alignment.export.dialect == "tf" or stretch.main.kind == "matmul" else 1
    got, right = (
        np.moveaxis(each, axis, 0).reshape(each.shape[axis], -1).astype(float) for each in (stretch.got, stretch.right)
    )
    seen = (got != 0) & (right != 0)
    counts = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    ours, theirs = (
        np.where(seen, each - (each * seen).sum(axis=1, keepdims=True) / counts, 0) for each in (got, right)
    )
    # Any error fits so few elements. But with exact and equal weights, only the bias is left.
    only_the_bias = stretch.main.kind in WEIGHTED and stretch.measure.roundoff < BYTE
    if (counts.max() < 8 and not only_the_bias) or not seen.any():
        return None
    limit = min(stretch.measure.allowed, stretch.measure.error / 4)  # a fit has to explain most of the error
    if rms(ours - theirs) <= limit:
        what = "bias" if stretch.main.kind in (*WEIGHTED, "normalization") else "constant"
        sure = "its weights agree, but " * (stretch.main.kind in WEIGHTED)
        return stretch.fault(f"{sure}each channel is off by a constant: the {what} differs", SAME_CHECKPOINT)
    slopes = (ours * theirs).sum(axis=1, keepdims=True) / np.maximum(
        np.square(theirs).sum(axis=1, keepdims=True), 1e-300
    )
    if rms(ours - slopes * theirs) > limit:
        return None
    live = slopes[seen.sum(axis=1) > 1]
    if not any(
        step.kind == "normalization" or "norm" in step.name.lower() for step in (*stretch.ours, *stretch.theirs)
    ):
        cause = f"it is the source's result times {_span(live)}: a scale differs"
        return stretch.fault(cause + _suspects(stretch), SAME_CHECKPOINT)
    cause = f"each channel is scaled, by {_span(live)}: the normalization's statistics, scale or epsilon differ"
    return stretch.fault(cause, f"{SAME_CHECKPOINT}, and check the epsilon")


def _unexplained(stretch: Stretch) -> Fault:
    got, right = stretch.got, stretch.right
    others = _suspects(stretch)
    if got.shape != right.shape:
        cause = f"its result has the shape {list(got.shape)}, but the source's has {list(right.shape)}"
        return stretch.fault(cause + others, "check its sizes and its padding against the source")
    return stretch.fault(
        f"it departs from the source, for an unknown cause{others}", "compare it with the source's layer"
    )


def _suspects(stretch: Stretch) -> str:
    names = [step.name for step in stretch.ours]
    return f"; the fault may lie in any of {listed(names, 5)}" if len(names) > 1 else ""


def _is_wild(array: Array | None) -> bool:
    return array is not None and is_real(array) and not np.isfinite(array).all()


def _span(factors: Array) -> str:
    ends = (f"{each:.5g}" for each in (factors.min(initial=np.inf), factors.max(initial=-np.inf)))
    return " to ".join(dict.fromkeys(ends))
