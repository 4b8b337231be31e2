"""Finds a node that reads another value than the source's step does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

from opconform.conformance.verify.align.matching import View, layouts
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import Stretch
from opconform.conformance.verify.load.graph import Step
from opconform.reports.model import listed, plural

_MOST_TRIALS = 24


def skips_a_step(stretch: Stretch) -> Fault | None:
    """The stretch is run again on a later value of the source's, so this cause is confirmed."""
    for start, step, view in islice(_later_values(stretch), _MOST_TRIALS):
        if stretch.passes_with({start: stretch.alignment.stored(start, view)}):
            return replace(_lacking(stretch, start, step), source=step, lacks_source=True)
    return None


def _later_values(stretch: Stretch) -> Iterator[tuple[str, Step, View]]:
    """What the source computes within the stretch, the last first, laid out as each start that it may replace."""
    alignment, values = stretch.alignment, stretch.source.values
    changing = [step for step in stretch.theirs[:-1] if alignment.matcher.origin(step.outputs[0]) == step.outputs[0]]
    for step, start in product(changing[::-1], sorted(stretch.measure.starts)):
        name, view = step.outputs[0], alignment.pairs[start].view
        array, own = values[name], values[view.name]
        if array.shape == own.shape:
            yield start, step, view._replace(name=name)
        elif array.size == own.size:
            yield from ((start, step, View(name, order, view.shape)) for order in layouts(array.ndim))


def _lacking(stretch: Stretch, start: str, step: Step) -> Fault:
    before, op = stretch.graph.producers.get(start), f"{'an' if step.op[0] in 'aeiou' else 'a'} {step.op}"
    if before and before.attributes.get("activation") == "NONE" and step.kind in ("relu", "clip"):
        cause = f"the source has {op} after it, which the export lacks"
        return stretch.fault(cause, "set its fused activation", before)
    branch = stretch.alignment.source_steps_to(step.outputs[0])
    others = sum(each.kind != "copy" for each in branch) - 1
    remedy = f"put the {step.op} back" + f", and the source's {plural(others, 'step')} before that" * (others > 0)
    while before and before.kind == "copy" and before.op != "Identity":
        before = stretch.graph.producers.get(before.inputs[0])
    if before and before.op == "Identity":
        return stretch.fault(f"it passes its input on, but the source has {op} here", remedy, before)
    reader = next((each for each in stretch.ours if start in each.inputs), stretch.ours[0])
    return stretch.fault(f"the source has {op} before it, which the export lacks", remedy, reader)


def wired_otherwise(stretch: Stretch) -> Fault | None:
    origin, source = stretch.alignment.matcher.origin, stretch.source
    ours = set(map(stretch.alignment.origin_of, stretch.measure.starts))
    made = {origin(name) for step in stretch.alignment.source_steps(stretch.name) for name in step.outputs}
    theirs = {origin(name) for step in stretch.theirs for name in step.inputs if name in source.activations} - made
    if not (missing := sorted(theirs - ours)):
        return None

    def named(names: Sequence[str]) -> str:
        return listed(source.producers[each].name if each in source.producers else "an input" for each in names)

    instead = f"it reads the result of {named(extra)}, where" if (extra := sorted(ours - theirs)) else "unlike it,"
    step = next((step for step in stretch.ours[::-1] if len(stretch.graph.activations & {*step.inputs}) > 1), None)
    return stretch.fault(
        f"{instead} the source reads the result of {named(missing)}", "connect it as in the source", step
    )
