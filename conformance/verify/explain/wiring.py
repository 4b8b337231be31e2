"""Finds a node that reads another value than the source's step does, by running it again on that one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, permutations, product

from opconform.conformance.verify.align.matching import View, layouts
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import Stretch
from opconform.conformance.verify.load.graph import Step
from opconform.reports.text import listed, plural

_MOST_TRIALS, _MOST_INPUTS = 24, 4
_ORDERED = ("concatenation", "sub", "mul", "matmul", "pow", "where")


def skips_a_step(stretch: Stretch) -> Fault | None:
    for start, step, view in islice(_later_values(stretch), _MOST_TRIALS):
        if stretch.passes_with({start: stretch.alignment.stored(start, view)}):
            return replace(_lacking(stretch, start, step), source=step, lacks_source=True)
    return None


def _later_values(stretch: Stretch) -> Iterator[tuple[str, Step, View]]:
    """What the source computes within the stretch, the last first, laid out as each start that it may replace."""
    alignment = stretch.alignment
    changing = [step for step in stretch.theirs[:-1] if alignment.matcher.origin(step.outputs[0]) == step.outputs[0]]
    for step, start in product(changing[::-1], sorted(stretch.measure.starts)):
        yield from ((start, step, view) for view in _views_for(stretch, start, step.outputs[0]))


def _views_for(stretch: Stretch, start: str, name: str) -> Iterator[View]:
    """Yields the ways in which a value of the source may take the place of a start."""
    view = stretch.alignment.pairs[start].view
    array, own = stretch.source.values[name], stretch.source.values[view.name]
    if array.shape == own.shape:
        yield view._replace(name=name)
    elif array.size == own.size:
        yield from (View(name, order, view.shape) for order in layouts(array.ndim))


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

    # Each start is tried with a value that only the source reads in its place.
    alignment = stretch.alignment
    for start, name in islice(product(sorted(stretch.measure.starts), missing), _MOST_TRIALS):
        for view in _views_for(stretch, start, name):
            if stretch.passes_with({start: alignment.stored(start, view)}):
                own = named([alignment.origin_of(start)])
                cause = f"it reads the result of {own}, where the source reads the result of {named([name])}"
                step = next((each for each in stretch.ours if start in each.inputs), None)
                return stretch.fault(cause, "connect it as in the source", step)
    return None


def has_its_inputs_in_another_order(stretch: Stretch) -> Fault | None:
    for step in (each for each in stretch.ours if each.kind in _ORDERED and 1 < len(set(each.inputs)) <= _MOST_INPUTS):
        for order in islice(permutations(step.inputs), 1, None):
            if stretch.passes_with(dict(zip(step.inputs, map(stretch.value, order), strict=True))):
                verb = "joins" if step.kind == "concatenation" else "reads"
                cause = f"it {verb} the right tensors, but in another order"
                return stretch.fault(cause, "order its inputs as the source does", step)
    return None
