"""Tells a fault of the runtime from one of the file, by a second runtime and by switching its fusions off."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align import noise
from opconform.conformance.verify.align.alignment import Alignment
from opconform.conformance.verify.align.matching import distance, unmasked_rms
from opconform.conformance.verify.explain.fault import Fault, difference_grids
from opconform.conformance.verify.explain.stretch import Stretch
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import Values, outputs_of

_MARGIN = 8  # by which the optimized run may be further from the source than the plain one
_SWITCH_OFF = "switch off the runtime's graph optimizations or its delegate, and report it"


def right_on_a_second_runtime(stretch: Stretch) -> Iterator[Fault]:
    export, graph, steps = stretch.alignment.export, stretch.graph, stretch.measure.steps
    try:
        second = export.on_a_second_runtime()
        other = graph.with_values(second.run(steps, stretch.alignment.given, outputs_of(steps)))
    except Exception:  # It is not installed, or lacks an op, and so says nothing.
        return
    if stretch.name in other.values and stretch.is_right(other.real(stretch.name)):
        share = stretch.limit / (stretch.measure.size or 1)
        names = [name for name in outputs_of(stretch.ours) if name in other.values and name in graph.values]
        differing = (x for x in names if distance(graph.real(x), other.real(x)) > share * unmasked_rms(other.real(x)))
        step = graph.producers[next(differing, stretch.name)]
        cause = f"{export.backend} computes it otherwise than {second.backend}, on which it gives the source's result"
        remedy = f"this node of the file is right: use another runtime, or report it to the makers of {export.backend}"
        yield replace(stretch.fault(cause, remedy, step), kind="runtime")


def refusal_fault(export: Export, feeds: Values, refusal: str) -> Fault:
    """Explains why the runtime refuses a file, by running its nodes without the shapes that it declares."""
    steps = export.graph.steps_for(export.graph.outputs)

    def runs(fused: bool) -> bool:
        try:
            export.run(steps, feeds, export.graph.outputs, fused)
        except Exception:  # Each runtime has errors of its own.
            return False
        return True

    if runs(fused=True):
        cause = f"its nodes run, but the runtime refuses the file as it is: {refusal}"
        return Fault(None, "optimizer", cause, "check the shapes and the types that the file declares")
    if runs(fused=False):
        cause = f"its nodes run, but the runtime refuses them once it optimizes the graph: {refusal}"
        return Fault(None, "optimizer", cause, _SWITCH_OFF)
    return Fault(None, "output", f"the runtime refuses the file: {refusal}", "try another runtime", confirmed=False)


def optimizer_faults(alignment: Alignment) -> list[Fault]:
    """Finds by halving the first value that is wrong once optimized, in an export whose every stretch is right."""
    export, graph = alignment.export, alignment.graph
    try:
        untouched = graph.with_values(export.run_untouched(alignment.inputs))
    except Exception:  # Each runtime has errors of its own.
        return []
    paired = [name for name in outputs_of(graph.steps) if name in alignment.pairs]
    tensors = {name for name, each in untouched.values.items() if isinstance(each, np.ndarray)}
    outputs = tensors & alignment.own_outputs.keys() & alignment.pairs.keys()
    if not any(_departs(alignment, name, untouched.real(name), alignment.own_outputs[name]) for name in outputs):
        return []

    def run(name: str, fused: bool) -> Array:
        return graph.with_values(export.run(graph.steps_for([name]), alignment.inputs, [name], fused)).real(name)

    place = bisect_left(paired, True, key=lambda name: _departs(alignment, name, run(name, True), run(name, False)))
    cause = "each node is right, but the result is wrong once the runtime optimizes the graph"
    if place == len(paired):
        return [Fault(None, "optimizer", cause, _SWITCH_OFF)]
    name, cause = paired[place], f"{cause}, from this node on"
    grids = difference_grids(run(name, False), run(name, True), 0, export.dialect == "tf")
    return [Fault(graph.producers[name], "optimizer", cause, _SWITCH_OFF, alignment.layer_of(name), grids=grids)]


def _departs(alignment: Alignment, name: str, fused: Array, plain: Array) -> bool:
    right, measure = alignment.expected(name), alignment.pairs[name].measure
    roundoff = measure.roundoff if measure else noise.SINGLE
    floor = max(measure.allowed if measure else 0, noise.margin(roundoff) * roundoff * unmasked_rms(right))
    return distance(fused, right) > _MARGIN * (distance(plain, right) + floor)
