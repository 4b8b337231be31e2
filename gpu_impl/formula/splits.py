"""Deals the runs of a sweep out to teams. The numbers were chosen by timing on an H100."""

from typing import NamedTuple

from opconform.gpu_impl.formula.runs import Runs, Tensors
from opconform.gpu_impl.formula.teams import SINGLE, WARP, Chunks, Teams, choose_chunks, power_of_two_from
from opconform.gpu_impl.runtime.job import ceil_div, even_share

MOST_THREADS = 1024  # of a block
_GROUP = 256  # threads, where no more are needed to hold a run

# These suit a large GPU. Asking the GPU would make the bits depend on it.
_ENOUGH_THREADS = 2**17  # to keep its memory busy
_CACHED_RUN = 2**20  # bytes; the L2 cache still has much of a run like this when it is read again


class Split(NamedTuple):
    chunks: Chunks
    held: int  # how many chunks a member has in registers at a time
    teams: Teams
    part_length: int
    registers: int = 64

    @property
    def block(self) -> int:
        """Returns the most threads that a block of its kernel may have."""
        return _GROUP if self.chunks.across and self.chunks != SINGLE else MOST_THREADS


def to_hold(tensors: Tensors, runs: Runs) -> Split | None:
    """Returns a team for each whole run, unless they would leave the GPU idle or read everything twice anyway."""
    chunks = choose_chunks(tensors, runs)
    length, count = runs.run.extent // chunks.along, chunks.teams_for(runs)
    held, registers = _held(tensors, chunks)
    if not chunks.across and not tensors.gradient:  # there is room for more, which spares narrow elements some merging
        is_long = length > MOST_THREADS
        held = 8 if is_long and not tensors.weight else 6 if is_long or tensors.itemsize < 4 else 4
    members, width, most = _enough_members(runs, length, held), 1, MOST_THREADS
    if runs.lie_across:
        # Fewer teams side by side leave room for more members, but read shorter stretches.
        most, least = (2 * _GROUP, WARP) if chunks == SINGLE else (_GROUP, 8)
        fitting = WARP // power_of_two_from(members) if members <= 4 else max(most // power_of_two_from(members), least)
        width = min(fitting, chunks.widest(runs))
    teams = Teams.of(min(members, most // width), width, count)
    step_bytes = width * chunks.lanes * tensors.itemsize * (2 if tensors.gradient else 1)
    enough = _ENOUGH_THREADS * (1 if length * step_bytes <= _CACHED_RUN else 4)
    if members > 2 * teams.members and count * teams.members < enough:
        return None
    return Split(chunks, held, teams, runs.run.extent, registers)


def to_summarise(tensors: Tensors, runs: Runs, reduces: bool) -> Split:
    """Returns parts that are as long as they can be while there are many. A whole run needs no second launch."""
    chunks = choose_chunks(tensors, runs, reduces)
    length, count, width = runs.run.extent // chunks.along, chunks.teams_for(runs), chunks.widest(runs)
    held, registers = _held(tensors, chunks)
    if not tensors.gradient and not chunks.across:
        held *= 2
    threads = _ENOUGH_THREADS * (2 if runs.lie_across else 4)  # so many that it matters little which finish last
    wanted = max(ceil_div(threads, count), 1 if runs.lie_across else WARP)
    teams = Teams.of(min(_enough_members(runs, length, held), wanted, _GROUP // width), width, count)
    batch, fewest_batches = teams.members * held * chunks.along, 4 if runs.lie_across else 2
    parts = min(ceil_div(threads, count * teams.members), runs.run.extent // (batch * fewest_batches))
    if count * teams.members >= _ENOUGH_THREADS * (1 if reduces else 2) or not parts:
        parts = 1
    return Split(chunks, held, teams, ceil_div(runs.run.extent or 1, parts * batch) * batch, registers)


def to_merge(summaries: int, rows: int) -> Split:
    return Split(SINGLE, 8, Teams.of(min(ceil_div(summaries, 4), MOST_THREADS), 1, rows), summaries)


def to_apply(tensors: Tensors, runs: Runs) -> Split:
    """Returns parts of one batch each, for a launch that merges nothing."""
    chunks = choose_chunks(tensors, runs)
    held = 4 if tensors.gradient and chunks != SINGLE else _held(tensors, chunks)[0]
    width, members = chunks.widest(runs), _enough_members(runs, ceil_div(runs.run.extent, chunks.along), held)
    teams = Teams.of(even_share(members, _GROUP // width), width, runs.number * runs.run.extent)
    return Split(chunks, held, teams, teams.members * held * chunks.along)


def _held(tensors: Tensors, chunks: Chunks) -> tuple[int, int]:
    """Returns how many chunks a member usually holds, and its registers."""
    if chunks == SINGLE:
        return 8, 64
    if not chunks.across:
        return 4, 64
    return 8 if tensors.itemsize < 4 else 4, 80 if tensors.gradient else 64


def _enough_members(runs: Runs, chunks: int, held: int) -> int:
    """Returns how many can hold a run. Four along it read whole sectors together."""
    return max(ceil_div(chunks, held), 1 if runs.lie_across else min(chunks, 4), 1)
