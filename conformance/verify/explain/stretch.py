"""The nodes between paired values whose result departs, beside the source's steps for the same."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.alignment import Alignment
from opconform.conformance.verify.align.matching import distance, layouts
from opconform.conformance.verify.align.noise import SINGLE
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.load.graph import WEIGHTED, Step, Values

SAME_CHECKPOINT = "have the source load the weights that were exported, or export it again, in eval mode"


class Stretch:
    """`ours` are the export's steps, and `theirs` the source's. Plain copies are left out of both."""

    def __init__(self, alignment: Alignment, name: str) -> None:
        self.alignment, self.name = alignment, name
        self.graph, self.source = alignment.graph, alignment.source
        self.measure, self.expected = alignment.measure_of(name), alignment.expected(name)
        active = self.graph.on_activations(self.measure.steps)
        self.ours = [step for step in active if step.kind != "copy"] or active
        self.theirs = [step for step in alignment.source_steps(name) if step.kind != "copy"]
        self.matched_steps = match_by_kind(self.ours, self.theirs)
        self.unmatched_ours = [step for step in self.ours if step not in self.matched_steps]
        self.unmatched_theirs = [step for step in self.theirs if step not in self.matched_steps.values()]
        self.source_ops = " and ".join(dict.fromkeys(step.op for step in self.theirs))
        # A remedy has to remove most of the error, and not just tip it over the line.
        self.limit = min(self.measure.allowed, self.measure.error / 2)

    @cached_property
    def got(self) -> Array:
        return self.graph.real(self.name)

    def is_right(self, result: Array | None) -> bool:
        return result is not None and distance(result, self.expected) <= self.limit

    def value(self, name: str) -> Array:
        """Returns what the stretch's nodes read under a name."""
        return self.alignment.given[name] if name in self.measure.starts else self.graph.values[name]

    def real(self, name: str) -> Array:
        return self.alignment.expected(name) if name in self.measure.starts else self.graph.real(name)

    def source_layouts(self, name: str) -> list[Array]:
        """Returns a value of the source in each layout that the export may have it in."""
        array = self.source.real(name)
        return [array.transpose(order) for order in layouts(array.ndim)]

    def result_with(self, values: Mapping[str, Array], steps: Sequence[Step] = ()) -> Array | None:
        """Runs the stretch again, on other values or with other steps. Returns None if it does not run."""
        given = {**self.alignment.given, **values}
        try:
            results = self.alignment.export.run(steps or self.measure.steps, given, [self.name])
        except Exception:  # Each runtime has errors of its own.
            return None
        return self.graph.with_values(results).real(self.name) if results else None

    def passes_with(self, values: Values) -> bool:
        return self.is_right(self.result_with(values))

    def passes_if_it_gives(self, step: Step, real: Array) -> bool:
        name = step.outputs[0]
        return self.is_right(real) if name == self.name else self.passes_with({name: self.graph.stored(name, real)})

    def passes_with_attributes(self, step: Step, changes: Mapping[str, Any], values: Values | None = None) -> bool:
        changed = self.alignment.export.with_attributes(step, changes)
        steps = [changed if each is step else each for each in self.measure.steps]
        return self.is_right(self.result_with(values or {}, steps))

    def fault(self, cause: str, remedy: str, step: Step | None = None, source: Step | None = None) -> Fault:
        step = step or _likeliest_at_fault(self.ours)
        source = source or self.matched_steps.get(step) or (_likeliest_at_fault(self.theirs) if self.theirs else None)
        return Fault(step, "measured", cause, remedy, source)


def match_by_kind(ours: Sequence[Step], theirs: Sequence[Step]) -> dict[Step, Step]:
    """Pairs each of our steps with the next of theirs that is of its kind."""
    found: dict[Step, Step] = {}
    for step in ours:
        if other := next((each for each in theirs if each.kind == step.kind and each not in found.values()), None):
            found[step] = other
    return found


def _likeliest_at_fault(steps: Sequence[Step]) -> Step:
    return min(steps, key=lambda step: (step.kind not in WEIGHTED, not step.is_spatial))


def is_close(ours: Any, theirs: Any, roundoff: float = SINGLE) -> bool:
    if isinstance(ours, str) or isinstance(theirs, str) or np.shape(ours) != np.shape(theirs):
        return bool(np.array_equal(ours, theirs))
    return bool(np.allclose(ours, theirs, rtol=4 * roundoff, atol=0))
