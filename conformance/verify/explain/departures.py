"""Says why a stretch with no oracle departs from the source. A cause is given only if its remedy removes the error."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.alignment import Alignment
from opconform.conformance.verify.align.matching import distance
from opconform.conformance.verify.explain import attributes, constants, runtime, structure, weights
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import Stretch
from opconform.conformance.verify.load.graph import is_real
from opconform.reports.text import listed

_FEWEST_TO_SORT = 8  # Fewer elements may be the same set by chance.
_ON_INTEGERS = re.compile(r"Q[A-Z].*|DynamicQuantize(LSTM|MatMul)|.*(Integer|NBits|Bnb4).*")
_MOST_BY_ROUNDING = 0.25  # of the result's size


def explain_departure(alignment: Alignment, name: str) -> Fault:
    """Each check yields the faults that it can confirm, and the first of all is taken."""
    stretch = Stretch(alignment, name)
    checks = (
        _refused_step,
        runtime.right_on_a_second_runtime,
        attributes.normalization_in_training_mode,
        structure.skipped_step,
        structure.wrong_input,
        attributes.wrong_attributes,
        attributes.wrong_choice,
        weights.wrong_parameters,
        structure.inputs_in_wrong_order,
        attributes.wrong_fused_activation,
        structure.extra_step,
        structure.missing_last_step,
        structure.wrongly_fused_pad,
        structure.replaced_step,
        constants.wrong_scalars,
        constants.wrong_constant,
        constants.wrong_scalar_by_fitting,
        _elements_in_wrong_order,
        _infinity_or_nan,
        _possible_rounding,
    )
    return next((fault for check in checks for fault in check(stretch)), None) or _unexplained(stretch)


def _refused_step(stretch: Stretch) -> Iterator[Fault]:
    for step in stretch.measure.steps:
        if said := stretch.alignment.failed.get(step):
            cause = f"the runtime cannot run it on the source's values: {said}"
            yield stretch.fault(cause, remedy_for_a_refusal(said), step)


def remedy_for_a_refusal(said: str) -> str:
    if re.search("shape|dimension|broadcast|bounds", said, re.IGNORECASE):
        return "if tracing fixed a size or an index, export with dynamic shapes"
    if re.search("type|implement", said, re.IGNORECASE):
        return "use a dtype and an opset in which the runtime has this op, or another runtime"
    return "check its operands and attributes against the runtime's message"


def _elements_in_wrong_order(stretch: Stretch) -> Iterator[Fault]:
    got, right = stretch.got, stretch.expected
    limit = min(stretch.measure.allowed, stretch.measure.error / 20)
    if not got.size == right.size >= _FEWEST_TO_SORT or distance(np.sort(got, None), np.sort(right, None)) > limit:
        return
    active = stretch.graph.on_activations(stretch.measure.steps)
    step = next((each for each in active if each.kind == "concatenation" or "perm" in each.attributes), None)
    if step and step.kind == "concatenation":
        yield stretch.fault("it joins the right elements, but in another order", "check its inputs and its axis", step)
    yield stretch.fault("it gives the source's elements, but in another order", "check its axes, and the layout", step)


def _infinity_or_nan(stretch: Stretch) -> Iterator[Fault]:
    values = stretch.graph.values
    if np.isfinite(stretch.expected).all() and _has_non_finite(stretch.got):
        for step in (each for each in stretch.ours for name in each.outputs if _has_non_finite(values.get(name))):
            cause = f"its result in {values[step.outputs[0]].dtype} is infinite or NaN, where the source's is finite"
            yield stretch.fault(cause, "check its operands", step)


def _possible_rounding(stretch: Stretch) -> Iterator[Fault]:
    for step in stretch.ours:
        if _ON_INTEGERS.fullmatch(step.op) and stretch.measure.error <= _MOST_BY_ROUNDING * stretch.measure.size:
            unknown = "it is not known if by rounding, since it could not be run in float32"
            cause = f"it departs from the source, and {unknown}"
            fault = stretch.fault(cause, "quantize the model without this node, and verify that", step)
            yield replace(fault, confirmed=False, may_be_rounding=True)


def _unexplained(stretch: Stretch) -> Fault:
    got, right = stretch.got, stretch.expected
    cause, remedy = "it departs from the source, for an unknown cause", "compare it with the source's layer"
    if got.shape != right.shape:
        cause = f"its result has the shape {list(got.shape)}, but the source's has {list(right.shape)}"
        remedy = "check its sizes and its padding against the source"
    if len(stretch.ours) > 1:
        cause += f"; the fault may lie in any of {listed((step.name for step in stretch.ours), 5)}"
    return replace(stretch.fault(cause, remedy), confirmed=False)


def _has_non_finite(array: Array | None) -> bool:
    return array is not None and is_real(array) and not np.isfinite(array).all()
