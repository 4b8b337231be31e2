"""Finds the weights, the bias or the constant of a node that differ from the source's."""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import distance, rms
from opconform.conformance.verify.align.weights import weight_difference
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import SAME_CHECKPOINT, Stretch, is_close
from opconform.conformance.verify.load.graph import WEIGHTED, Graph, Step, is_real

_MOST_TRIALS = 12
# The places of the weights and of their zero point.
_INTEGER_WEIGHTS = {"MatMulInteger": (1, 3), "ConvInteger": (1, 3)} | dict.fromkeys(
    ("QLinearConv", "QLinearMatMul", "QGemm"), (3, 5)
)


def other_weights(stretch: Stretch) -> Fault | None:
    for step, other in (each for each in stretch.twins if each[0].kind in WEIGHTED and stretch.weighs_as_often):
        ours, theirs = _weights(stretch.graph, step), _weights(stretch.source, other)
        if (
            ours is not None
            and theirs is not None
            and (said := weight_difference(ours, theirs, stretch.measure.roundoff))
        ):
            return stretch.fault(said[0], said[1] or SAME_CHECKPOINT, step, other)
    return None


def other_constants(stretch: Stretch) -> Fault | None:
    for step, other in stretch.twins:
        ours, theirs = _numbers(stretch.graph, step), _numbers(stretch.source, other)
        if step.kind == "mul" and ("div" in step.op.lower()) != ("div" in other.op.lower()):
            theirs = [1 / each for each in theirs if each]
        if ours and len(ours) == len(theirs) and not is_close(ours, theirs, stretch.measure.roundoff):
            has, needs = (" and ".join(f"{each:.6g}" for each in some) for some in (ours, theirs))
            return stretch.fault(f"its constant is {has}, but the source's is {needs}", f"use {needs}", step, other)
    return None


def mended_by_a_constant(stretch: Stretch) -> Fault | None:
    """The stretch is run again with one of the source's in its place, so this cause is confirmed."""
    for step, name, other, theirs in islice(_unequal_constants(stretch), _MOST_TRIALS):
        ours, right = stretch.graph.values[name], stretch.source.values[theirs]
        if not stretch.passes_with({name: right.reshape(ours.shape).astype(ours.dtype)}):
            continue
        is_bias = other.kind in (*WEIGHTED, "add") and right.ndim == 1
        what = "bias differs" if is_bias else "weights differ" if other.kind in WEIGHTED else "constant differs"
        share = distance(ours.ravel(), right.ravel()) / (max(rms(ours), rms(right)) or 1)
        cause = f"its {what} from the source's, by {share:.2g} of the size"
        makers = stretch.source.passive(stretch.source.steps_for([theirs]))
        if spatial := next((each for each in makers if each.call), None):
            remedy = f"check how the exporter works out the {spatial.op}, and that the weights are the same"
            return stretch.fault(f"{cause}; the source gets it from {spatial.op}", remedy, step, spatial)
        return stretch.fault(cause, SAME_CHECKPOINT, step, other)
    return None


def mended_by_unsigned_weights(stretch: Stretch) -> Fault | None:
    """Without VNNI, x86 adds pairs of uint8 by int8 products in 16 bits. Weights in uint8 take another kernel."""
    for step in stretch.ours:
        names = [step.inputs[k] for k in _INTEGER_WEIGHTS.get(step.op, ()) if k < len(step.inputs)]
        signed = {
            name: each
            for name in names
            if (each := stretch.graph.values.get(name)) is not None and each.dtype == np.int8
        }
        if len(signed) == 2 and stretch.passes_with(
            {name: each.view(np.uint8) ^ 0x80 for name, each in signed.items()}
        ):
            cause = "the kernel saturates on int8 weights on this CPU; with the same weights in uint8 it is right"
            return stretch.fault(cause, "quantize with reduce_range=True, or with uint8 weights", step)
    return None


def _unequal_constants(stretch: Stretch) -> Iterator[tuple[Step, str, Step, str]]:
    """Each of the export's, with each of the source's that has as many elements. Both come with their readers."""
    ours = stretch.graph.real_constants(stretch.ours) if stretch.alignment.export.dialect == "onnx" else []
    for (step, name), (other, theirs) in product(ours, stretch.source.real_constants(stretch.theirs)):
        got, right = stretch.graph.values[name].ravel(), stretch.source.values[theirs].ravel()
        if got.size == right.size and not np.array_equal(got, right.astype(got.dtype)):
            yield step, name, other, theirs


def _weights(graph: Graph, step: Step) -> Array | None:
    """Of a quantized one, only the integers are needed, since a scale for each channel is allowed for."""
    return graph.real(name) if (name := graph.weights(step)) else None


def _numbers(graph: Graph, step: Step) -> list[float]:
    names = [name for name in graph.constants(step) if is_real(graph.values[name]) or name in graph.grids]
    return [graph.real(name).item() for name in names if graph.values[name].size == 1 and step.kind not in WEIGHTED]
