"""Launches scan.cu. A few long rows are cut into parts, whose totals are taken and scanned first."""

from opconform.gpu_impl.formula.program import Program, Tensor, arithmetic_of
from opconform.gpu_impl.formula.runs import Tensors, choose_run, loop_fields, reach_of
from opconform.gpu_impl.formula.sweep import TOTAL, Sweep
from opconform.gpu_impl.formula.teams import MULTIPROCESSORS, WARP, Teams, choose_chunks
from opconform.gpu_impl.runtime.dtypes import ITEMSIZES, number_type
from opconform.gpu_impl.runtime.fields import make_launch
from opconform.gpu_impl.runtime.job import ceil_div, even_share

_BLOCK = 512  # threads, at most
_FEWEST_THREADS = 2**15  # with which whole rows beat parts, which read the input twice
_BATCHES_OF_PART, _MOST_BATCHES = 2, 8


def add_scan(program: Program, input: Tensor, output: Tensor, axes: tuple[int, ...], reverse: bool) -> None:
    """Adds running sums along one axis, or none for a scalar."""
    tensors, dtype = Tensors(input, output=output), input.operand.dtype
    totals = Sweep(program, TOTAL, tensors, axes)
    runs = totals.numbered_runs(choose_run(tensors, axes))
    chunks, length = choose_chunks(tensors, runs), runs.run.extent
    held, rows = 8 if chunks.across else 4, chunks.teams_for(runs)

    # An unaligned row has a chunk more than its length suggests.
    is_ragged = any(each % chunks.along for each in (length, *(loop.step.input for loop in runs.loops)))
    spare = (chunks.along - 1) * (is_ragged or input.operand.misalignment > 0)
    needed = ceil_div(length + spare, held * chunks.along)
    teams = _teams_for(rows, needed, chunks.widest(runs), chunks.lanes * tensors.itemsize)

    part_length, parts, carries = length, 1, None
    if rows * teams.members < _FEWEST_THREADS and needed > _MOST_BATCHES * teams.members:
        teams = Teams.of(_BLOCK // 2 // teams.width, teams.width, rows)
        part_length = (_BATCHES_OF_PART * teams.members * held - bool(spare)) * chunks.along
        sums, parts = totals.summarise(tensors, runs, part_length)
        carries = program.scratch(arithmetic_of(dtype), sums.operand.shape)
        add_scan(program, sums, carries, (1,), reverse)

    count, batches = rows * parts, ceil_div(part_length + spare, teams.members * held * chunks.along)
    fields = [*teams.fields(count), count, length, part_length, parts, batches, -1 if reverse else 1]
    fields += [*runs.run.step, *chunks.lane, *loop_fields(chunks.loops(runs.with_parts(part_length)), tensors)]
    arguments = [number_type(dtype), chunks.lanes, held, int(chunks.across), int(reverse and not chunks.across)]
    launch = make_launch("formula/scan.cu", "Scan", arguments, fields, reach_of(tensors))
    sums_bytes = (chunks.lanes if chunks.across else held) * ITEMSIZES[arithmetic_of(dtype)]
    program.add(launch.in_tiles(_BLOCK, 2 * teams.slots * sums_bytes, teams.threads), *tensors, carries)


def _teams_for(rows: int, needed: int, widest: int, chunk_bytes: int) -> Teams:
    """Returns teams whose blocks either all run at once or come in many waves, since a block stays for a whole row.

    A team of the `needed` size would take its row in one batch.
    """
    many = 5 * MULTIPROCESSORS
    width = widest if rows >= many * widest else min(widest, max(128 // chunk_bytes, 8))
    groups = ceil_div(rows, width)
    if groups >= many:
        span = _BLOCK if width == 1 else _BLOCK // 2
    else:
        span = min(2 * _BLOCK // ceil_div(groups, MULTIPROCESSORS) // WARP * WARP, _BLOCK)
    return Teams.of(even_share(needed, span // width), width, rows)
