"""An exported model, any part of which can be run on any values."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import first_line
from opconform.conformance.verify.load.graph import Graph, Step, Values, outputs_of


class InputSpec(NamedTuple):
    """An input, as its model describes it."""

    name: str
    dtype: np.dtype[Any]
    shape: Sequence[int | None]
    alias: str = ""  # what applications call it, where that is not its name in the graph

    @property
    def label(self) -> str:
        return self.alias or self.name


class Export(ABC):
    dialect: str
    backend: str  # the built-in backend that has the kernels of its runtime, and their known divergences
    route: str = ""
    graph: Graph
    declared: Sequence[InputSpec]
    output_labels: Mapping[str, str]  # for each output in the graph, in order, what applications call it
    axis_names: Mapping[tuple[str, int], str] = MappingProxyType({})  # by an input and the number of its axis
    signature: str = ""
    other_signatures: Sequence[str] = ()

    @abstractmethod
    def run(self, steps: Sequence[Step], given: Values, wanted: Sequence[str], fused: bool = False) -> dict[str, Array]:
        """Runs some steps. One reads a given value even if another computes it. With `fused` they are optimized."""

    @abstractmethod
    def run_untouched(self, inputs: Values) -> dict[str, Array]:
        """Runs the file itself, as an application would."""

    @abstractmethod
    def on_a_second_runtime(self) -> "Export":
        """Returns the same model on kernels that were written apart from this runtime's."""

    @abstractmethod
    def with_attributes(self, step: Step, changes: Mapping[str, Any]) -> Step:
        """Returns a copy of a step that can be run in its place. Attributes go by their names in ONNX."""

    @abstractmethod
    def narrow_types(self, steps: Sequence[Step]) -> set[str]:
        """Returns the dtypes narrower than float32 in which these steps hold real numbers."""

    def record(self, steps: Sequence[Step], given: Values) -> tuple[dict[str, Array], Mapping[Step, str]]:
        """Returns every value that can be computed, and the runtime's message for each step that cannot run."""
        failed: dict[Step, str] = {}
        while isinstance(result := self._attempt(steps, given), str):
            count = bisect_left(range(1, len(steps)), True, key=partial(self._start_fails, steps, given))
            failed[steps[count]] = str(self._attempt(steps[: count + 1], given))
            steps = _without_dependents(steps, steps[count], given)
        return result, failed

    def _start_fails(self, steps: Sequence[Step], given: Values, count: int) -> bool:
        return isinstance(self._attempt(steps[:count], given), str)

    def _attempt(self, steps: Sequence[Step], given: Values) -> dict[str, Array] | str:
        try:
            return self.run(steps, given, outputs_of(steps)) if steps else {}
        except Exception as error:  # Each runtime has errors of its own.
            return first_line(error)


def _without_dependents(steps: Sequence[Step], failing: Step, given: Values) -> list[Step]:
    kept, missing = [], set[str]()
    for step in steps:
        if step is failing or not missing.isdisjoint(step.inputs):
            missing.update(name for name in step.outputs if name not in given)
        else:
            kept.append(step)
    return kept
