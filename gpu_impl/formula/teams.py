"""Chooses how threads share runs: the chunks that they load, and the teams of teams.cuh."""

from math import prod
from typing import NamedTuple

from opconform.gpu_impl.formula.program import Tensor
from opconform.gpu_impl.formula.runs import Loop, Places, Runs, Tensors
from opconform.gpu_impl.runtime.fields import Divisor, Field
from opconform.gpu_impl.runtime.job import BLOCK, TILED_FROM, ceil_div

WARP = 32
MULTIPROCESSORS = 132  # of a large GPU; asking the GPU would make the bits depend on it
_SHORTEST_RAGGED_RUN = 48  # elements; in a shorter one, too many are at its edges
_LANES_ACROSS = 4  # at most, since each has a summary in registers
_PARAMETERS = (2, 3)  # the roles of the weight and the bias


class Chunks(NamedTuple):
    """Adjacent elements that one instruction moves. They lie along a run, or across that many runs."""

    lanes: int
    across: bool
    lane: Places = Places()  # the step from one to the next

    @property
    def along(self) -> int:
        return 1 if self.across else self.lanes

    def widest(self, runs: Runs) -> int:
        """Returns how many teams can lie side by side."""
        return min(power_of_two_from(runs.loops[0].extent // self.lanes), WARP) if runs.lie_across else 1

    def teams_for(self, runs: Runs) -> int:
        return runs.number // self.lanes if self.across else runs.number

    def loops(self, loops: list[Loop]) -> list[Loop]:
        """Returns the loops from chunk to chunk, given those from run to run."""
        if not self.across or self.lanes == 1:
            return loops
        return [Loop(loops[0].extent // self.lanes, loops[0].step.times(self.lanes)), *loops[1:]]


SINGLE = Chunks(1, across=True)


def choose_chunks(tensors: Tensors, runs: Runs, reduces: bool = False) -> Chunks:
    """Returns the widest chunks that the layouts allow. If it `reduces`, a run has only one element of the output."""
    if prod(tensors.lead.shape) < TILED_FROM:
        return SINGLE
    itemsize = tensors.lead.itemsize
    if runs.lie_across:
        chunks = Chunks(min(16 // itemsize, _LANES_ACROSS), True, runs.loops[0].step)
        return chunks if _fit_across(tensors, runs, chunks.lanes) else SINGLE
    lane = runs.run.step if runs.repeat == 1 else runs.run.step._replace(weight=0, bias=0)
    chunks = Chunks(16 // itemsize, False, lane)
    return chunks if _fit_along(tensors._replace(output=None) if reduces else tensors, runs, chunks) else SINGLE


def _skews(tensor: Tensor, role: int, loops: list[Loop], lanes: int) -> list[int]:
    """Returns how far from a multiple of `lanes` the first element is, and how far each loop moves it from one."""
    first = tensor.operand.misalignment // tensor.operand.itemsize + tensor.start
    return [first % lanes, *(loop.step[role] % lanes for loop in loops)]


def _fit_across(tensors: Tensors, runs: Runs, lanes: int) -> bool:
    side_by_side, others = runs.loops[0], [runs.run, *runs.loops[1:]]

    def fits(role: int, tensor: Tensor) -> bool:
        if role in _PARAMETERS:  # they must be fixed along the run, or the same for all the lanes
            return not (runs.run.step.weight or runs.run.step.bias) or side_by_side.step[role] == 0
        return side_by_side.step[role] == 1 and not any(_skews(tensor, role, others, lanes))

    return side_by_side.extent % lanes == 0 and all(fits(role, each) for role, each in enumerate(tensors) if each)


def _fit_along(tensors: Tensors, runs: Runs, chunks: Chunks) -> bool:
    """Runs need not be aligned, so long as all the tensors that move along them are skewed alike."""
    moving = [(k, each) for k, each in enumerate(tensors) if each and (k not in _PARAMETERS or chunks.lane[k])]
    if any(chunks.lane[role] != 1 for role, _ in moving):
        return False
    if tensors.bias and chunks.lane.bias != chunks.lane.weight:  # the kernel reads the two in one way
        return False
    first, *others = (_skews(tensor, role, runs.loops, chunks.lanes) for role, tensor in moving)
    if any(each != first for each in others):
        return False
    if runs.repeat > 1:
        return not any(first) and runs.repeat % chunks.lanes == 0
    return runs.run.extent >= _SHORTEST_RAGGED_RUN or not (any(first) or runs.run.extent % chunks.lanes)


class Teams(NamedTuple):
    members: int
    width: int  # how many teams lie side by side
    threads: int  # of a block

    @classmethod
    def of(cls, members: int, width: int, count: int, block: int = BLOCK) -> "Teams":
        """Returns `count` teams of at least so many members, in blocks of about `block` threads or of one group."""
        span = max(members, 1) * width
        span = power_of_two_from(span) if span <= WARP else ceil_div(span, WARP) * WARP
        groups = max(min(block // span, ceil_div(count, width)), 1)
        return cls(span // width, width, ceil_div(groups * span, WARP) * WARP)

    @property
    def per_block(self) -> int:
        return self.threads // self.members

    def fields(self, count: int) -> list[Field]:
        """Returns the number of blocks for so many teams, and then the fields of Teams."""
        span, sideways = self.members * self.width, self.width - 1
        lanes = min(span, WARP), min(power_of_two_from(span // WARP * self.width), WARP)
        fields: list[Field] = [ceil_div(count, self.per_block), self.threads, self.per_block, self.members]
        return [*fields, sideways.bit_length(), *((each - 1) & ~sideways for each in lanes), Divisor(span)]

    @property
    def slots(self) -> int:
        """Returns how many values combine_members keeps in shared memory."""
        return self.threads // WARP * self.width if self.members * self.width > WARP else 0


def power_of_two_from(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()
