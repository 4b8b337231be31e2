"""Cuts tensors into runs: one loop that a team of threads goes along, and the loops that lead from run to run."""

from collections.abc import Collection, Iterable, Sequence
from math import inf, prod
from typing import NamedTuple

from opconform.gpu_impl.formula.program import Tensor
from opconform.gpu_impl.runtime.fields import Divisor, Field
from opconform.gpu_impl.runtime.job import Operand, ceil_div

_MOST_LOOPS = 12  # as in teams.cuh
_LONG_RUN = 512  # elements; an innermost loop of so many is the run even if another loop is longer


class Tensors(NamedTuple):
    """Views that all have one shape, in their roles. The weight and the bias are read through the cache."""

    input: Tensor | None = None
    gradient: Tensor | None = None
    weight: Tensor | None = None
    bias: Tensor | None = None
    output: Tensor | None = None

    @property
    def lead(self) -> Operand:
        tensor = self.input or self.output
        assert tensor
        return tensor.operand

    @property
    def itemsize(self) -> int:
        return self.lead.itemsize


class Places(NamedTuple):
    """How far one step goes, as in teams.cuh."""

    input: int = 0
    gradient: int = 0
    weight: int = 0
    bias: int = 0
    output: int = 0
    row: int = 0
    part: int = 0

    def times(self, factor: int) -> "Places":
        return Places(*(factor * each for each in self))


class Loop(NamedTuple):
    extent: int
    step: Places
    axes: tuple[int, ...] = ()

    @property
    def distance(self) -> float:
        """Returns how far apart in memory its steps are. Loops are ordered by this."""
        return abs(self.step.input or self.step.output) or inf


class Runs(NamedTuple):
    run: Loop
    loops: list[Loop]  # innermost first
    repeat: int = 1  # how many elements of a run share a weight and a bias

    @property
    def number(self) -> int:
        return prod(loop.extent for loop in self.loops)

    @property
    def lie_across(self) -> bool:
        """Returns whether the next run is nearer in memory than the next element."""
        return bool(self.loops) and self.loops[0].distance < self.run.distance

    def with_parts(self, part_length: int) -> list[Loop]:
        """Returns the loops with one more, over the parts of a run, in its place by distance."""
        parts = ceil_div(self.run.extent, part_length) if part_length else 1
        nearer = sum(loop.distance < self.run.distance for loop in self.loops)
        return [*self.loops[:nearer], *[Loop(parts, Places(part=1))] * (parts > 1), *self.loops[nearer:]]


def axis_loops(tensors: Tensors, axes: Iterable[int]) -> list[Loop]:
    shape = tensors.lead.shape
    steps = [Places(*(each.operand.strides[axis] if each else 0 for each in tensors)) for axis in range(len(shape))]
    return [Loop(shape[axis], steps[axis], (axis,)) for axis in axes]


def merged(loops: Iterable[Loop]) -> list[Loop]:
    """Returns the fewest loops that go through the same places, innermost first."""
    return merged_in_order(sorted(loops, key=lambda loop: loop.distance))


def merged_in_order(loops: Iterable[Loop]) -> list[Loop]:
    result: list[Loop] = []
    for loop in loops:
        if loop.extent == 1:
            continue
        if result and loop.step == result[-1].step.times(result[-1].extent):
            inner = result.pop()
            loop = Loop(inner.extent * loop.extent, inner.step, inner.axes + loop.axes)
        result.append(loop)
    return result


def choose_run(tensors: Tensors, axes: Collection[int]) -> Loop:
    """Returns the best loop for a team to go along, of those that these axes merge into."""
    candidates = merged(axis_loops(tensors, axes)) or [Loop(1, Places())]
    if any(loop.extent == 0 for loop in candidates):
        return Loop(0, Places(), tuple(axes))
    return candidates[0] if candidates[0].extent >= _LONG_RUN else max(candidates, key=lambda loop: loop.extent)


def numbered(loops: Sequence[Loop]) -> list[Loop]:
    """Returns the loops with the steps of a row number, in which the last of them counts fastest."""
    steps = [prod(loop.extent for loop in loops[k + 1 :]) for k in range(len(loops))]
    return [loop._replace(step=loop.step._replace(row=step)) for loop, step in zip(loops, steps, strict=True)]


def loop_fields(loops: Sequence[Loop], tensors: Iterable[Tensor | None]) -> list[Field]:
    """Returns the fields of the Loops of teams.cuh."""
    if len(loops) > _MOST_LOOPS:
        raise NotImplementedError(f"at most {_MOST_LOOPS} axes may be left once those that are adjacent are merged")
    fields: list[Field] = [len(loops), *Places(*(each.start if each else 0 for each in tensors))]
    for loop in [*loops, *[Loop(1, Places())] * (_MOST_LOOPS - len(loops))]:
        fields += [Divisor(loop.extent or 1), *loop.step]
    return fields


def reach_of(tensors: Iterable[Tensor | None]) -> int:
    return max(max(each.operand.max_offset + each.start, prod(each.operand.shape)) for each in tensors if each)
