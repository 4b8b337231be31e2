"""Why a stretch with no oracle departs from the source. A cause is given only if its remedy removes the error."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.alignment import Alignment
from opconform.conformance.verify.align.matching import distance
from opconform.conformance.verify.explain import attributes, constants, parameters, runtime, steps, wiring
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import Stretch
from opconform.conformance.verify.load.graph import is_real

_FEWEST_TO_SORT = 8  # Fewer elements may be the same set by chance.
_ON_INTEGERS = re.compile(r"Q[A-Z].*|DynamicQuantize(LSTM|MatMul)|.*(Integer|NBits|Bnb4).*")
_MOST_BY_ROUNDING = 0.25  # of the result's size


def departure(alignment: Alignment, name: str) -> Fault:
    stretch = Stretch(alignment, name)
    checks: Sequence[Callable[[Stretch], Fault | None]] = (
        _does_not_run,
        runtime.right_on_a_second_runtime,
        attributes.normalizes_as_in_training,
        wiring.skips_a_step,
        wiring.wired_otherwise,
        attributes.mended_by_an_attribute,
        attributes.mended_by_another_choice,
        parameters.mended_by_parameters,
        wiring.has_its_inputs_in_another_order,
        steps.has_another_fused_activation,
        steps.has_an_extra_step,
        steps.lacks_the_last_step,
        steps.pads_by_itself,
        steps.has_another_step,
        constants.other_constants,
        constants.mended_by_a_constant,
        constants.mended_by_a_fitted_number,
        _rearranged,
        _is_not_finite,
        _may_be_rounding,
    )
    return next(filter(None, (check(stretch) for check in checks)), None) or _unexplained(stretch)


def _does_not_run(stretch: Stretch) -> Fault | None:
    if step := next((step for step in stretch.measure.steps if step in stretch.alignment.failed), None):
        said = stretch.alignment.failed[step]
        cause = f"the runtime cannot run it on the source's values: {said}"
        return stretch.fault(cause, remedy_for_a_refusal(said), step)
    return None


def remedy_for_a_refusal(said: str) -> str:
    if re.search("shape|dimension|broadcast|bounds", said, re.IGNORECASE):
        return "if tracing fixed a size or an index, export with dynamic shapes"
    if re.search("type|implement", said, re.IGNORECASE):
        return "use a dtype and an opset in which the runtime has this op, or another runtime"
    return "check its operands and attributes against the runtime's message"


def _rearranged(stretch: Stretch) -> Fault | None:
    got, right = stretch.got, stretch.right
    limit = min(stretch.measure.allowed, stretch.measure.error / 20)
    if not got.size == right.size >= _FEWEST_TO_SORT or distance(np.sort(got, None), np.sort(right, None)) > limit:
        return None
    active = stretch.graph.active(stretch.measure.steps)
    step = next((each for each in active if each.kind == "concatenation" or "perm" in each.attributes), None)
    if step and step.kind == "concatenation":
        return stretch.fault("it joins the right elements, but in another order", "check its inputs and its axis", step)
    return stretch.fault("it gives the source's elements, but in another order", "check its axes, and the layout", step)


def _is_not_finite(stretch: Stretch) -> Fault | None:
    wild = (step for step in stretch.ours for name in step.outputs if _is_wild(stretch.graph.values.get(name)))
    if np.isfinite(stretch.right).all() and _is_wild(stretch.got) and (step := next(wild, None)):
        dtype = stretch.graph.values[step.outputs[0]].dtype
        cause = f"its result in {dtype} is infinite or NaN, where the source's is finite"
        return stretch.fault(cause, "check its operands", step)
    return None


def _may_be_rounding(stretch: Stretch) -> Fault | None:
    step = next((each for each in stretch.ours if _ON_INTEGERS.fullmatch(each.op)), None)
    if step is None or not stretch.measure.error <= _MOST_BY_ROUNDING * stretch.measure.size:
        return None
    cause = "it departs from the source, and it is not known if by rounding, since it could not be run in float32"
    fault = stretch.fault(cause, "quantize the model without this node, and verify that", step)
    return replace(fault, confirmed=False, may_be_rounding=True)


def _unexplained(stretch: Stretch) -> Fault:
    got, right = stretch.got, stretch.right
    others = stretch.suspects
    if got.shape != right.shape:
        cause = f"its result has the shape {list(got.shape)}, but the source's has {list(right.shape)}"
        fault = stretch.fault(cause + others, "check its sizes and its padding against the source")
    else:
        cause = f"it departs from the source, for an unknown cause{others}"
        fault = stretch.fault(cause, "compare it with the source's layer")
    return replace(fault, confirmed=False)


def _is_wild(array: Array | None) -> bool:
    return array is not None and is_real(array) and not np.isfinite(array).all()
