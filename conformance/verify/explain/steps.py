"""Finds a step that only one of the two models has, by running the stretch again without it or with the other's."""

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import distance, rms
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import Stretch
from opconform.conformance.verify.load.graph import WEIGHTED, Step
from opconform.reports.text import listed

_FUSED = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")
_SAME_INPUT = 0.05  # of its size, which leaves room for rounding to 8 bits


def has_an_extra_step(stretch: Stretch) -> Fault | None:
    if not stretch.theirs:
        # The source's value is the stretch's own input. Only a match by noise could have paired the two wrongly.
        if stretch.alignment.pairs[stretch.name].basis == "data" and stretch.name not in stretch.graph.outputs:
            return None
        if stretch.ours[0].kind == "slice":
            cause = "it cuts this value, and the source does not cut it at this size"
            return stretch.fault(cause, "remove it, or keep tracing from fixing its ends", stretch.ours[0])
        others = f", nor {listed(step.name for step in stretch.ours[1:])}" * (len(stretch.ours) > 1)
        return stretch.fault(f"the source has no such step here{others}", "remove it", stretch.ours[0])
    for step in (each for each in stretch.only_ours if each.kind not in WEIGHTED):
        before = _input_of(stretch, step)
        if before is not None and stretch.passes_if_it_gives(step, before):
            return stretch.fault("the source has no such step here", "remove it", step)
    return None


def has_another_step(stretch: Stretch) -> Fault | None:
    if len(stretch.only_ours) != 1 or len(stretch.only_theirs) != 1:
        return None
    (step,), (other,) = stretch.only_ours, stretch.only_theirs
    before = _input_of(stretch, step)
    theirs = next((name for name in other.inputs if name in stretch.source.activations), None)
    if before is None or theirs is None or step.kind in WEIGHTED or other.kind in WEIGHTED:
        return None
    same_input = any(distance(before, each) <= _SAME_INPUT * rms(before) for each in stretch.laid_out(theirs))
    if same_input and any(stretch.passes_if_it_gives(step, each) for each in stretch.laid_out(other.outputs[0])):
        cause = f"it computes {step.op}, and that does not give what the source's {other.op} does on the same input"
        return stretch.fault(cause, f"replace it by what {other.op} exports to", step, other)
    return None


def lacks_the_last_step(stretch: Stretch) -> Fault | None:
    last = stretch.theirs[-1] if len(stretch.theirs) > 1 else None
    if last not in stretch.only_theirs or last is None:
        return None
    inputs = (each for name in last.inputs if name in stretch.source.activations for each in stretch.laid_out(name))
    if any(distance(stretch.got, each) <= stretch.limit for each in inputs):
        cause = f"the source has a {last.op} after it, which the export lacks"
        return stretch.fault(cause, f"put the {last.op} back", stretch.ours[-1], last)
    return None


def pads_by_itself(stretch: Stretch) -> Fault | None:
    """A node's own padding is not that of every Pad that may have been fused into it."""
    for other in (each for each in stretch.theirs if each.call and "pad" in each.op.lower()):
        for step in (each for each in stretch.ours if any(each.attributes.get("pads", ()))):
            unpadded = stretch.with_attributes(step, {"pads": [0] * len(step.attributes["pads"])})
            dtype = stretch.value(step.inputs[0]).dtype
            padded = ({step.inputs[0]: each.astype(dtype)} for each in stretch.laid_out(other.outputs[0]))
            if any(stretch.passes_with(each, unpadded) for each in padded):
                own = "it pads with zeros" if step.kind in WEIGHTED else "it has a padding of its own"
                cause = f"{own}, but the source has a {other.op} before it"
                return stretch.fault(cause, "pad in a node of its own, in the source's mode", step, other)
    return None


def has_another_fused_activation(stretch: Stretch) -> Fault | None:
    for step in (each for each in stretch.ours if "activation" in each.attributes):
        own = step.attributes["activation"]
        for needed in (each for each in _FUSED if each != own):
            if stretch.passes_with({}, stretch.with_attributes(step, {"activation": needed})):
                if needed == "NONE":
                    cause = f"it ends in a fused {own}, which the source lacks"
                    return stretch.fault(cause, "remove the fused activation", step)
                cause = f"its fused activation is {own}, but the source has a {needed.capitalize()} after it"
                return stretch.fault(cause, f"set its fused activation to {needed}", step)
    return None


def _input_of(stretch: Stretch, step: Step) -> Array | None:
    name = next((each for each in step.inputs if each in stretch.graph.activations), None)
    return stretch.real(name) if name else None
