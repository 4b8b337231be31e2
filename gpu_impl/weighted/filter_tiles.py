"""Launches filter_tiles.cu."""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

from opconform.gpu_impl.common.tiles import (
    MOST_ITEMS,
    MOST_SHARED,
    MOST_THREADS,
    SECTOR,
    TileAxis,
    block_size_for,
    channels_per_tile,
    choose_tiling,
    dense_strides,
    radix_fields,
    tile_axes,
)
from opconform.gpu_impl.runtime.checks import Ints
from opconform.gpu_impl.runtime.dtypes import number_type
from opconform.gpu_impl.runtime.fields import Field, make_launch
from opconform.gpu_impl.runtime.job import Launch, Operand, ceil_div
from opconform.gpu_impl.weighted.taps import Table, Weights, identity_table, most_taps, tabulate_alike

_CHANNEL_BYTES = 64


class Tuning(NamedTuple):
    sums: int  # of a thread: its lanes times its planes
    abreast: int  # the taps that one load takes, where the rows allow it
    staged: bool  # whether results go through shared memory
    kib: int
    threads: int = 256  # strips are shortened until there is work for so many


def filter_in_tiles(input: Operand, weights: Sequence[Weights], real: str) -> Launch | None:
    """Returns None if the input is not dense, or if no tile fits."""
    rank = len(weights)
    row_major = input.order(rank)[-1] == len(input.shape) - 1
    tuning, adaptive = _tuning(input, weights, row_major), weights[0].adaptive
    abreast = gcd(tuning.abreast, weights[-1].inputs, 16 // input.itemsize) if row_major and not adaptive else 1
    tables = tabulate_alike(weights, real, abreast)
    axes = tile_axes(input, [_tile_axis(table, each.step) for table, each in zip(tables, weights, strict=True)])
    if axes is None:
        return None
    channels = channels_per_tile(axes[0].inputs, input.itemsize, _CHANNEL_BYTES)
    lanes = gcd(channels, tuning.sums, 16 // input.itemsize)
    planes = tuning.sums // lanes if axes[4].inputs >= tuning.sums // lanes else 1

    def room(extents: Ints, boxes: Ints) -> int:
        # Results that are not staged take no room, but a tiny source must still make many tiles.
        elements = prod(extents) + prod(boxes) if tuning.staged else max(prod(extents) // 4, prod(boxes))
        return elements * input.itemsize

    def work(extents: Ints, boxes: Ints) -> float:
        return prod(boxes) // boxes[1] * extents[1] * (tables[-1].taps + 1) * 0.6

    # The signals of a tile share the cost of finding their weights.
    stack = planes * min(axes[4].inputs // planes, 16 // planes) if rank == 1 else planes
    tiling = choose_tiling(axes, channels, input.itemsize, room, work, tuning.kib, stack)
    if tiling is None:
        return None
    source, result = tiling.source(), tiling.result()
    _, columns, rows, layers, stacked = tiling.extents
    d, h, w = [identity_table(real)] * (3 - rank) + tables
    both_pitches = source.pitches, result.pitches if tuning.staged else dense_strides(result.sizes)
    groups, pitches = stacked // planes, [each[2] for each in both_pitches]
    if rank == 1:
        rows, groups, pitches = groups, 1, [planes * each[4] for each in both_pitches]
    walks = channels // lanes * columns * layers * groups
    # Each strip sums the rows above it again, so it is a window and a half long at least.
    shortest = ceil_div(3 * (h.taps - 1) * h.outputs, 2 * h.inputs) or 1
    strip = ceil_div(rows, max(min(tuning.threads // walks, rows // shortest), 1))
    staged_room = result.room if tuning.staged else 0
    items, shared = walks * ceil_div(rows, strip), (source.room + staged_room) * input.itemsize
    if items > MOST_ITEMS or shared > MOST_SHARED:
        return None

    threads = max(block_size_for(items, MOST_THREADS), 64)
    fields: list[Field] = [*tiling.fields(), *source.fields(threads), *result.fields(threads)]
    fields += [int(tuning.staged), source.room * input.itemsize, items, rows, strip, *pitches]
    fields += radix_fields(columns, groups, layers)
    fields += [len(w.data), len(w.data) + len(h.data)]
    taps, table = [0] * (3 - rank) + [each.taps for each in tables], w.data + h.data + d.data
    constants = [number_type(input.dtype), channels, lanes, planes, *taps, abreast]
    # Small windows need few enough registers for a fourth block to fit.
    registers = 64 if rank == 2 and h.taps <= 4 and w.taps <= 6 and real == "float32" else 128
    launch = make_launch("weighted/filter_tiles.cu", "FilterTiles", constants, fields, len(table), registers)
    return launch.in_tiles(MOST_THREADS, shared, threads)._replace(table=table)


def _tile_axis(table: Table, step: float) -> TileAxis:
    last = table.first + table.taps - 1
    return TileAxis(table.inputs, table.outputs, step, table.taps, table.first.take, last.take)


def _tuning(input: Operand, weights: Sequence[Weights], row_major: bool) -> Tuning:
    taps, step = most_taps(weights), weights[-1].step
    if len(weights) == 1:
        return _tuning_of_signals(taps, step)
    abreast = 2 if taps > 4 or (taps > 2 and step > 1.2) else 1
    # Results are staged where storing them is much of the work, and their rows would fill only parts of sectors.
    row_bytes = weights[-1].outputs * input.itemsize * (1 if row_major else input.shape[1])
    is_ragged, is_short = row_bytes % SECTOR > 0, row_bytes < 2 * SECTOR
    if step < 0.95:
        staged = is_ragged and (input.itemsize < 4 or taps < 4 or row_bytes < 16 * SECTOR)
        return Tuning(4 if taps <= 4 else 2, abreast, staged, 36 if is_ragged else 18)
    if taps <= 2 or (step <= 1.45 and is_short):
        return Tuning(4, abreast, is_ragged and is_short, 36 if is_short else 26, 256 if taps <= 2 else 128)
    if len(weights) == 3:
        return Tuning(2, abreast, False, 18 if step > 1.2 else 44)
    # The more an image shrinks, the fewer results a tile has to share out among its threads.
    if step <= 1.45:
        return Tuning(4 if taps <= 4 else 2, abreast, False, 44 if taps >= 12 else 26)
    if taps > 10:
        return Tuning(1, abreast, False, 36, 128)
    return Tuning(2 if taps <= (7 if step <= 2.5 else 4) else 1, abreast, False, 26)


def _tuning_of_signals(taps: int, step: float) -> Tuning:
    abreast = 1 if taps <= 2 else 2 if taps < 8 else 4
    if step < 0.95 or (step <= 1.2 and taps <= 4):
        return Tuning(2, abreast, True, 36) if taps > 1 else Tuning(2, abreast, True, 26, 128)
    return Tuning(4, abreast, False, 18 if taps <= 4 else 26)
