"""One result element at a time: for tensors too big to hold, and to say where a value came from."""

from collections.abc import Mapping
from functools import cached_property
from itertools import product

from opconform.oracle.evaluate import NOWHERE, winner
from opconform.oracle.plan import Plan
from opconform.oracle.tensor import Tensor


class Pointwise:
    """All positions are row-major offsets."""

    def __init__(self, plan: Plan, inputs: Mapping[str, Tensor]) -> None:
        self.plan = plan
        self.inputs = inputs

    def window(self, position: int) -> list[int]:
        """The input elements that an output element reads."""
        plan = self.plan
        along = [
            [source.offset(i) for i in axis.reads(target.position(position))]
            for axis, source, target in zip(plan.axes, plan.input.places, plan.output.places, strict=True)
        ]
        return [sum(offsets) for offsets in product(*along)]

    def source(self, position: int) -> int:
        """The input element that an output element is a copy of, or NOWHERE."""
        window = self.window(position)
        if len(window) <= 1:
            return window[0] if window else NOWHERE
        input = self.inputs["input"]
        return winner(window, {tap: input.dtype.decode(input.at(tap)) for tap in window})

    def terms(self, position: int) -> list[int]:
        """The gradient elements that sum to an element of `grad_input`."""
        plan = self.plan
        along = [
            [target.offset(o) for o in readers.get(source.position(position), ())]
            for readers, source, target in zip(self._readers, plan.input.places, plan.output.places, strict=True)
        ]
        candidates = [sum(offsets) for offsets in product(*along)]
        if "indices" not in self.inputs:
            return candidates
        return [each for each in candidates if self.inputs["indices"].at(each) == position % plan.plane]

    @cached_property
    def _readers(self) -> list[dict[int, list[int]]]:
        """For each axis, the output positions that read each input position."""
        tables: list[dict[int, list[int]]] = [{} for _ in self.plan.axes]
        for table, axis in zip(tables, self.plan.axes, strict=True):
            for o in range(axis.length):
                for i in axis.reads(o):
                    table.setdefault(i, []).append(o)
        return tables
