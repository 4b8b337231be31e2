"""Runs the untouched export, since looking at the values between its nodes switches the runtime's fusions off."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import first_line
from opconform.conformance.verify.align import noise
from opconform.conformance.verify.align.alignment import Alignment
from opconform.conformance.verify.align.matching import distance, rms
from opconform.conformance.verify.explain.fault import Fault, picture
from opconform.conformance.verify.load.exported import Exported
from opconform.conformance.verify.load.graph import Values

_MARGIN = 8  # by which the optimized run may be further from the source than the plain one
_SWITCH_OFF = "switch off the runtime's graph optimizations or its delegate, and report it"


def untouched_run(alignment: Alignment) -> tuple[dict[str, Array], str]:
    """The outputs as reals, or why there are none."""
    try:
        graph = replace(alignment.graph, values=alignment.export.run_untouched(alignment.inputs))
    except Exception as error:  # each runtime has errors of its own
        return {}, first_line(error)
    return {name: graph.real(name) for name, each in graph.values.items() if isinstance(each, np.ndarray)}, ""


def refusal_fault(export: Exported, feeds: Values, refusal: str) -> Fault:
    """For a file that the runtime refuses. Its nodes are run again without the shapes and types that it declares."""
    steps = export.graph.steps_for(export.graph.outputs)

    def runs(fused: bool) -> bool:
        try:
            export.run(steps, feeds, export.graph.outputs, fused)
        except Exception:  # each runtime has errors of its own
            return False
        return True

    if runs(fused=True):
        cause = f"its nodes run, but the runtime refuses the file as it is: {refusal}"
        return Fault(None, "optimizer", cause, "check the shapes and the types that the file declares")
    if runs(fused=False):
        cause = f"its nodes run, but the runtime refuses them once it optimizes the graph: {refusal}"
        return Fault(None, "optimizer", cause, _SWITCH_OFF)
    return Fault(None, "output", f"the runtime refuses the file: {refusal}", "try another runtime", confirmed=False)


def optimizer_fault(alignment: Alignment, outputs: dict[str, Array]) -> Fault | None:
    """For an export whose every stretch is right. The first value that is wrong when optimized is found by halving."""
    graph = alignment.graph
    plain = {name: each for name, each in alignment.unaided.items() if name in outputs and name in alignment.pairs}
    if not any(_departs(alignment, name, outputs[name], each) for name, each in plain.items()):
        return None
    paired = [name for step in graph.steps for name in step.outputs if name in alignment.pairs]

    def both(name: str) -> list[Array]:
        runs = (
            alignment.export.run(graph.steps_for([name]), alignment.inputs, [name], fused) for fused in (True, False)
        )
        return [replace(graph, values=each).real(name) for each in runs]

    place = bisect_left(paired, True, key=lambda name: _departs(alignment, name, *both(name)))
    cause = "each node is right, but the result is wrong once the runtime optimizes the graph"
    if place == len(paired):
        return Fault(None, "optimizer", cause, _SWITCH_OFF)
    name, (fused, unfused) = paired[place], both(paired[place])
    grids = picture(unfused, fused, 0, alignment.export.dialect == "tf")
    source = alignment.source.producers.get(alignment.pairs[name].view.name)
    return Fault(graph.producers[name], "optimizer", f"{cause}, from this node on", _SWITCH_OFF, source, grids=grids)


def _departs(alignment: Alignment, name: str, fused: Array, plain: Array) -> bool:
    right, measure = alignment.right(name), alignment.pairs[name].measure
    roundoff = measure.roundoff if measure else noise.SINGLE
    floor = max(measure.allowed if measure else 0, noise.margin(roundoff) * roundoff * rms(right))
    return distance(fused, right) > _MARGIN * (distance(plain, right) + floor)
