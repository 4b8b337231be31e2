"""Tells a fault of the runtime from one of the file, by running a stretch on a second runtime."""

from dataclasses import replace

from opconform.conformance.verify.align.matching import distance, rms
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import Stretch


def right_on_a_second_runtime(stretch: Stretch) -> Fault | None:
    export, steps = stretch.alignment.export, stretch.measure.steps
    try:
        second = export.on_a_second_runtime()
        results = second.run(steps, stretch.alignment.given, [name for step in steps for name in step.outputs])
    except Exception:  # It is not installed, or lacks an op, and so says nothing.
        return None
    other = replace(stretch.graph, values=results)
    if stretch.name not in results or not stretch.is_right(other.real(stretch.name)):
        return None
    noise = stretch.limit / (stretch.measure.size or 1)
    names = [name for step in stretch.ours for name in step.outputs if name in results and name in stretch.graph.values]
    differing = (x for x in names if distance(stretch.graph.real(x), other.real(x)) > noise * rms(other.real(x)))
    step = stretch.graph.producers[next(differing, stretch.name)]
    cause = f"{export.backend} computes it otherwise than {second.backend}, on which it gives the source's result"
    remedy = f"this node of the file is right: use another runtime, or report it to the makers of {export.backend}"
    return replace(stretch.fault(cause, remedy, step), kind="runtime")
