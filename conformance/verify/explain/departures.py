"""Why a stretch with no oracle departs from the source. These are measurements, and not proofs."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.alignment import Alignment
from opconform.conformance.verify.align.matching import distance
from opconform.conformance.verify.explain.attributes import mended_by_an_attribute, other_attributes
from opconform.conformance.verify.explain.channels import off_by_channel
from opconform.conformance.verify.explain.constants import (
    mended_by_a_constant,
    mended_by_unsigned_weights,
    other_constants,
    other_weights,
)
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import Stretch
from opconform.conformance.verify.explain.wiring import skips_a_step, wired_otherwise
from opconform.conformance.verify.load.graph import is_real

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
        off_by_channel,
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


def _unexplained(stretch: Stretch) -> Fault:
    got, right = stretch.got, stretch.right
    others = stretch.suspects
    if got.shape != right.shape:
        cause = f"its result has the shape {list(got.shape)}, but the source's has {list(right.shape)}"
        return stretch.fault(cause + others, "check its sizes and its padding against the source")
    return stretch.fault(
        f"it departs from the source, for an unknown cause{others}", "compare it with the source's layer"
    )


def _is_wild(array: Array | None) -> bool:
    return array is not None and is_real(array) and not np.isfinite(array).all()
