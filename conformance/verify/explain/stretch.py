"""The nodes between paired values whose result departs, beside the source's steps for the same."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.alignment import Alignment
from opconform.conformance.verify.align.matching import distance
from opconform.conformance.verify.align.noise import SINGLE
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.load.graph import WEIGHTED, Step, count_weighted
from opconform.reports.model import listed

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
    def weighs_as_often(self) -> bool:
        """If not, there is no telling which of the source's convolutions or products a node stands for."""
        return count_weighted(self.ours) == count_weighted(self.theirs)

    @property
    def suspects(self) -> str:
        """The end of a cause that does not single out one node."""
        names = [step.name for step in self.ours]
        return f"; the fault may lie in any of {listed(names, 5)}" if len(names) > 1 else ""

    def passes_with(self, values: Mapping[str, Array], steps: Sequence[Step] = ()) -> bool:
        """Runs it again, on other values or with other steps."""
        results = self.alignment.export.record(steps or self.measure.steps, self.alignment.given | dict(values))[0]
        graph = replace(self.graph, values=results)
        return self.name in results and distance(graph.real(self.name), self.right) <= self.measure.allowed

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
