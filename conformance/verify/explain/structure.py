"""Finds a step that only one of the models has, or a node that reads the wrong value, by running the stretch mended."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, permutations, product

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import View, distance, layouts, unmasked_rms
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import Stretch
from opconform.conformance.verify.load.graph import WEIGHTED, Graph, Step, outputs_of
from opconform.reports.text import listed, plural

_LACKS = "the source has {} {} it, which the export lacks"
_MOST_TRIALS, _MOST_INPUTS = 24, 4
_ORDER_MATTERS = ("concatenation", "sub", "mul", "matmul", "pow", "where")
_SAME_INPUT = 0.05  # of its size, which leaves room for rounding to 8 bits


def skipped_step(stretch: Stretch) -> Iterator[Fault]:
    """Replaces each start by each value that the source computes within the stretch, the last first."""
    origin = stretch.alignment.matcher.origin
    changing = [step for step in stretch.theirs[:-1] if origin(step.outputs[0]) == step.outputs[0]]
    places = product(changing[::-1], sorted(stretch.measure.starts))
    trials = ((step, start, each) for step, start in places for each in _stand_ins(stretch, start, step.outputs[0]))
    for step, start, array in islice(trials, _MOST_TRIALS):
        if stretch.passes_with({start: array}):
            yield replace(_skipped_step_fault(stretch, start, step), source=step, lacks_source=True)


def _stand_ins(stretch: Stretch, start: str, name: str) -> Iterator[Array]:
    """Yields a value of the source in each layout in which it may take the place of a start."""
    view = stretch.alignment.pairs[start].view
    array, own = stretch.source.values[name], stretch.source.values[view.name]
    if array.size == own.size:
        orders = [view.order] if array.shape == own.shape else layouts(array.ndim)
        yield from (stretch.alignment.stored(start, View(name, order, view.shape)) for order in orders)


def _skipped_step_fault(stretch: Stretch, start: str, step: Step) -> Fault:
    before, op = stretch.graph.producers.get(start), f"{'an' if step.op[0] in 'aeiou' else 'a'} {step.op}"
    if before and before.attributes.get("activation") == "NONE" and step.kind in ("relu", "clip"):
        return stretch.fault(_LACKS.format(op, "after"), "set its fused activation", before)
    remedy = f"put the {step.op} back"
    if (count := sum(each.kind != "copy" for each in stretch.alignment.source_steps_to(step.outputs[0]))) > 1:
        remedy += f", and the source's {plural(count - 1, 'step')} before that"
    while before and before.kind == "copy" and before.op != "Identity":
        before = stretch.graph.producers.get(before.inputs[0])
    if before and before.op == "Identity":
        return stretch.fault(f"it passes its input on, but the source has {op} here", remedy, before)
    reader = next((each for each in stretch.ours if start in each.inputs), stretch.ours[0])
    return stretch.fault(_LACKS.format(op, "before"), remedy, reader)


def missing_last_step(stretch: Stretch) -> Iterator[Fault]:
    if len(stretch.theirs) > 1 and (last := stretch.theirs[-1]) in stretch.unmatched_theirs:
        inputs = (each for name in _activations(stretch.source, last) for each in stretch.source_layouts(name))
        if any(distance(stretch.got, each) <= stretch.limit for each in inputs):
            cause = _LACKS.format(f"a {last.op}", "after")
            yield stretch.fault(cause, f"put the {last.op} back", stretch.ours[-1], last)


def wrong_input(stretch: Stretch) -> Iterator[Fault]:
    """Replaces each start by each value that only the source reads."""
    alignment, source, origin = stretch.alignment, stretch.source, stretch.alignment.matcher.origin
    ours = set(map(alignment.origin_of, stretch.measure.starts))
    made = set(map(origin, outputs_of(alignment.source_steps(stretch.name))))
    theirs = {origin(name) for step in stretch.theirs for name in _activations(source, step)}

    def maker(name: str) -> str:
        return source.producers[name].name if name in source.producers else "an input"

    for start, name in islice(product(sorted(stretch.measure.starts), sorted(theirs - made - ours)), _MOST_TRIALS):
        if any(stretch.passes_with({start: each}) for each in _stand_ins(stretch, start, name)):
            own = maker(alignment.origin_of(start))
            cause = f"it reads the result of {own}, where the source reads the result of {maker(name)}"
            reader = next((each for each in stretch.ours if start in each.inputs), None)
            yield stretch.fault(cause, "connect it as in the source", reader)


def inputs_in_wrong_order(stretch: Stretch) -> Iterator[Fault]:
    for step in stretch.ours:
        if step.kind in _ORDER_MATTERS and 1 < len(set(step.inputs)) <= _MOST_INPUTS:
            for order in islice(permutations(step.inputs), 1, None):
                if stretch.passes_with(dict(zip(step.inputs, map(stretch.value, order), strict=True))):
                    verb = "joins" if step.kind == "concatenation" else "reads"
                    cause = f"it {verb} the right tensors, but in another order"
                    yield stretch.fault(cause, "order its inputs as the source does", step)


def extra_step(stretch: Stretch) -> Iterator[Fault]:
    if stretch.theirs:
        for step in (each for each in stretch.unmatched_ours if each.kind not in WEIGHTED):
            names = _activations(stretch.graph, step)
            if names and stretch.passes_if_it_gives(step, stretch.real(names[0])):
                yield stretch.fault("the source has no such step here", "remove it", step)
    # The source's value is the stretch's own input. Only a match by noise could have paired the two wrongly.
    elif stretch.alignment.pairs[stretch.name].basis != "data" or stretch.name in stretch.graph.outputs:
        first, *others = stretch.ours
        if first.kind == "slice":
            cause = "it cuts this value, and the source does not cut it at this size"
            yield stretch.fault(cause, "remove it, or keep tracing from fixing its ends", first)
        nor = f", nor {listed(step.name for step in others)}" if others else ""
        yield stretch.fault(f"the source has no such step here{nor}", "remove it", first)


def replaced_step(stretch: Stretch) -> Iterator[Fault]:
    if len(stretch.unmatched_ours) != 1 or len(stretch.unmatched_theirs) != 1:
        return
    (step,), (other,) = stretch.unmatched_ours, stretch.unmatched_theirs
    ours, theirs = _activations(stretch.graph, step), _activations(stretch.source, other)
    if not ours or not theirs or step.kind in WEIGHTED or other.kind in WEIGHTED:
        return
    input = stretch.real(ours[0])
    gap = min(distance(input, each) for each in stretch.source_layouts(theirs[0]))
    results = stretch.source_layouts(other.outputs[0])
    if gap <= _SAME_INPUT * unmasked_rms(input) and any(stretch.passes_if_it_gives(step, each) for each in results):
        cause = f"it computes {step.op}, and that does not give what the source's {other.op} does on the same input"
        yield stretch.fault(cause, f"replace it by what {other.op} exports to", step, other)


def wrongly_fused_pad(stretch: Stretch) -> Iterator[Fault]:
    """Gives a node the source's padded input in place of its own padding, which cannot do what every Pad does."""
    pads = [each for each in stretch.theirs if each.is_spatial and "pad" in each.op.lower()]
    for other, step in product(pads, (each for each in stretch.ours if any(each.attributes.get("pads", ())))):
        name, no_pads = step.inputs[0], {"pads": [0] * len(step.attributes["pads"])}
        for padded in stretch.source_layouts(other.outputs[0]):
            if stretch.passes_with_attributes(step, no_pads, {name: padded.astype(stretch.value(name).dtype)}):
                own = "it pads with zeros" if step.kind in WEIGHTED else "it has a padding of its own"
                cause = f"{own}, but the source has a {other.op} before it"
                yield stretch.fault(cause, "pad in a node of its own, in the source's mode", step, other)


def _activations(graph: Graph, step: Step) -> list[str]:
    return [name for name in step.inputs if name in graph.activations]
