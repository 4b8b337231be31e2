"""Launches filter_tiles.cu."""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

from opconform.gpu_impl.checks import Ints
from opconform.gpu_impl.job import Field, Launch, Operand, ceil_div, launch, number_type
from opconform.gpu_impl.taps import Table, Weights, identity, most_taps, tabulated_alike
from opconform.gpu_impl.tiles import (
    MOST_ITEMS,
    MOST_SHARED,
    MOST_THREADS,
    SECTOR,
    Reach,
    channels_of_a_tile,
    dense,
    radix,
    reaches,
    threads_for,
    tiled,
)

_CHANNEL_BYTES = 64


class Share(NamedTuple):
    sums: int  # of a thread: its lanes times its planes
    abreast: int  # the taps that one load takes, where the rows allow it
    staged: bool  # whether results go through shared memory
    kib: int
    threads: int = 128  # strips are shortened until there is work for so many


def filter_in_tiles(input: Operand, weights: Sequence[Weights], real: str) -> Launch | None:
    """None if the input is not dense, or if no tile fits."""
    rank = len(weights)
    row_major = input.order(rank)[-1] == len(input.shape) - 1
    share, adaptive = _share(input, weights, row_major), weights[0].adaptive
    abreast = gcd(share.abreast, weights[-1].inputs, 16 // input.itemsize) if row_major and not adaptive else 1
    tables = tabulated_alike(weights, real, abreast)
    axes = reaches(input, [_reach(table, each.step) for table, each in zip(tables, weights, strict=True)])
    if axes is None:
        return None
    channels = channels_of_a_tile(axes[0].inputs, input.itemsize, _CHANNEL_BYTES)
    lanes = gcd(channels, share.sums, 16 // input.itemsize)
    planes = share.sums // lanes if axes[4].inputs >= share.sums // lanes else 1

    def room(extents: Ints, boxes: Ints) -> int:
        # Results that are not staged take no room, but a tiny source must still make many tiles.
        elements = prod(extents) + prod(boxes) if share.staged else max(prod(extents) // 4, prod(boxes))
        return elements * input.itemsize

    def work(extents: Ints, boxes: Ints) -> float:
        return prod(boxes) // boxes[1] * extents[1] * (tables[-1].taps + 1) * 0.6

    # The signals of a tile share the cost of finding their weights.
    stack = planes * min(axes[4].inputs // planes, 16 // planes) if rank == 1 else planes
    tiling = tiled(axes, channels, input.itemsize, room, work, share.kib, stack)
    if tiling is None:
        return None
    source, result, (_, columns, rows, layers, stacked) = tiling.source(), tiling.result(), tiling.extents
    d, h, w = [identity(real)] * (3 - rank) + tables
    both_pitches = source.pitches, result.pitches if share.staged else dense(result.sizes)
    groups, pitches = stacked // planes, [each[2] for each in both_pitches]
    if rank == 1:
        rows, groups, pitches = groups, 1, [planes * each[4] for each in both_pitches]
    walks = channels // lanes * columns * layers * groups
    # Each strip sums the rows above it again, so it is a window and a half long at least.
    shortest = ceil_div(3 * (h.taps - 1) * h.outputs, 2 * h.inputs) or 1
    strip = ceil_div(rows, max(min(share.threads // walks, rows // shortest), 1))
    items, shared = walks * ceil_div(rows, strip), (source.room + result.room * share.staged) * input.itemsize
    if items > MOST_ITEMS or shared > MOST_SHARED:
        return None

    threads = max(threads_for(items, MOST_THREADS), 64)
    fields: list[Field] = [*tiling.fields(), *source.fields(threads), *result.fields(threads)]
    fields += [int(share.staged), source.room * input.itemsize, items, rows, strip, *pitches]
    fields += [*radix(columns), *radix(groups), *radix(layers)]
    fields += [len(w.data), len(w.data) + len(h.data)]
    taps, table = [0] * (3 - rank) + [each.taps for each in tables], w.data + h.data + d.data
    constants = [number_type(input.dtype), channels, lanes, planes, *taps, abreast]
    made = launch("filter_tiles.cu", "FilterTiles", constants, fields, len(table), 128)
    return made.in_tiles(MOST_THREADS, shared, threads)._replace(table=table)


def _reach(table: Table, step: float) -> Reach:
    return Reach(table.inputs, table.outputs, step, table.taps, table.first.take, (table.first + table.taps - 1).take)


def _share(input: Operand, weights: Sequence[Weights], row_major: bool) -> Share:
    """Results are staged where storing them is most of the work, unless their rows are whole sectors."""
    taps, step = most_taps(weights), weights[-1].step
    grows, shrinks = step < 0.95, step > 1.2
    if len(weights) == 1:
        abreast = 1 if taps <= 2 else 2 if taps < 8 else 4
        return Share(2, abreast, True, 26) if grows else Share(8 if taps <= 3 else 4, abreast, False, 12)
    abreast = 2 if taps > 4 or (taps > 2 and shrinks) else 1
    if grows:
        row_bytes = weights[-1].outputs * input.itemsize * (1 if row_major else input.shape[1])
        staged = row_bytes % SECTOR > 0
        return Share(4 if taps <= 4 else 2, abreast, staged, 26 if staged or step > 0.6 else 18)
    if taps <= 2:
        return Share(4, abreast, True, 26) if input.itemsize > 2 else Share(4, abreast, False, 18)
    if len(weights) == 3:
        return Share(2, abreast, False, 36)
    sums = 4 if taps <= 4 else 1 if taps >= 8 and shrinks and row_major else 2
    return Share(sums, abreast, False, 26, 256)
