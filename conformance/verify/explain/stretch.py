"""The nodes between paired values whose result departs, beside the source's steps for the same."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.alignment import Alignment
from opconform.conformance.verify.align.matching import distance, layouts
from opconform.conformance.verify.align.noise import SINGLE
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.load.graph import WEIGHTED, Step, is_real
from opconform.reports.text import listed

SAME_CHECKPOINT = "export again from the same weights, with the model in eval mode"


class Stretch:
    def __init__(self, alignment: Alignment, name: str) -> None:
        self.alignment, self.name, self.graph, self.source = alignment, name, alignment.graph, alignment.source
        pair = alignment.pairs[name]
        assert pair.measure is not None
        self.measure, self.right = pair.measure, alignment.right(name)
        active = self.graph.active(self.measure.steps)
        self.ours = [step for step in active if step.kind != "copy"] or active
        self.theirs = [step for step in alignment.source_steps(name) if step.kind != "copy"]
        self.main = _main(self.ours)

    @cached_property
    def got(self) -> Array:
        return self.graph.real(self.name)

    @cached_property
    def twins(self) -> list[tuple[Step, Step]]:
        return _twins(self.ours, self.theirs)

    @cached_property
    def constant_twins(self) -> list[tuple[Step, Step]]:
        """Of the steps that only work on weights."""
        return _twins(self.graph.passive(self.measure.steps), self.alignment.source_constant_steps(self.name))

    @property
    def only_ours(self) -> list[Step]:
        return [step for step in self.ours if step not in dict(self.twins)]

    @property
    def only_theirs(self) -> list[Step]:
        return [step for step in self.theirs if step not in dict(self.twins).values()]

    @property
    def suspects(self) -> str:
        """The end of a cause that does not single out one node."""
        names = [step.name for step in self.ours]
        return f"; the fault may lie in any of {listed(names, 5)}" if len(names) > 1 else ""

    @property
    def limit(self) -> float:
        """The most error that a remedy may leave. It has to remove most of it, and not just tip it over the line."""
        return min(self.measure.allowed, self.measure.error / 2)

    def is_right(self, result: Array | None) -> bool:
        return result is not None and distance(result, self.right) <= self.limit

    def value(self, name: str) -> Array:
        """Returns what the stretch's nodes read under a name."""
        return self.alignment.given[name] if name in self.measure.starts else self.graph.values[name]

    def real(self, name: str) -> Array:
        return self.alignment.right(name) if name in self.measure.starts else self.graph.real(name)

    def laid_out(self, name: str) -> list[Array]:
        """Returns a value of the source in each layout that the export may have it in."""
        array = self.source.real(name)
        return [array.transpose(order) for order in layouts(array.ndim)]

    def result_with(self, values: Mapping[str, Array], steps: Sequence[Step] = ()) -> Array | None:
        """Runs it again, on other values or with other steps."""
        given = {**self.alignment.given, **values}
        try:
            results = self.alignment.export.run(steps or self.measure.steps, given, [self.name])
        except Exception:  # each runtime has errors of its own
            return None
        return replace(self.graph, values=results).real(self.name) if results else None

    def passes_with(self, values: Mapping[str, Array], steps: Sequence[Step] = ()) -> bool:
        return self.is_right(self.result_with(values, steps))

    def passes_if_it_gives(self, step: Step, real: Array) -> bool:
        name = step.outputs[0]
        if name == self.name:
            return self.is_right(real)
        own, grid = self.graph.values[name], self.graph.grids.get(name)
        return self.passes_with({name: grid.stored(real) if grid and not is_real(own) else real.astype(own.dtype)})

    def with_attributes(self, step: Step, changes: Mapping[str, Any]) -> list[Step]:
        """Returns its steps, with one of them changed."""
        changed = self.alignment.export.with_attributes(step, changes)
        return [changed if each is step else each for each in self.measure.steps]

    def fault(self, cause: str, remedy: str, step: Step | None = None, source: Step | None = None) -> Fault:
        step = step or self.main
        source = source or dict(self.twins).get(step) or (_main(self.theirs) if self.theirs else None)
        return Fault(step, "measured", cause, remedy, source)


def _twins(ours: Sequence[Step], theirs: Sequence[Step]) -> list[tuple[Step, Step]]:
    """The steps of one kind, in their order."""
    left, found = list(theirs), []
    for step in ours:
        if other := next((each for each in left if each.kind == step.kind), None):
            left.remove(other)
            found.append((step, other))
    return found


def _main(steps: Sequence[Step]) -> Step:
    """The likeliest to be at fault."""
    return min(steps, key=lambda step: (step.kind not in WEIGHTED, not step.call))


def is_close(ours: Any, theirs: Any, roundoff: float = SINGLE) -> bool:
    if isinstance(ours, str) or isinstance(theirs, str) or np.shape(ours) != np.shape(theirs):
        return bool(np.array_equal(ours, theirs))
    return bool(np.allclose(ours, theirs, rtol=4 * roundoff, atol=0))
