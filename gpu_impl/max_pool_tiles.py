"""Launches max_pool_tiles.cu."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from opconform.gpu_impl.checks import Ints
from opconform.gpu_impl.job import Field, Launch, Operand, ceil_div, launch, number_type
from opconform.gpu_impl.tiles import MOST_SHARED, Reach, channels_of_a_tile, dense, radix, reaches, tiled
from opconform.gpu_impl.windows import Window

_CHANNEL_BYTES = 32


class Share(NamedTuple):
    across: int  # a thread's run of windows along a row; an odd one spreads a warp over the banks
    down: int
    block: int
    kib: int


def pool_in_tiles(input: Operand, windows: Sequence[Window], indices: int) -> Launch | None:
    """`windows` are undilated, one for each spatial axis. None if the input is not dense, or if no tile fits."""
    axes = reaches(input, [Reach(w.inputs, w.outputs, w.step, w.taps, w.first_input, w.last_input) for w in windows])
    if axes is None:
        return None
    share, placed = _share(windows, axes[0].inputs), max(2 * input.itemsize, 4)

    def maxima(extents: Ints, boxes: Ints) -> int:
        return prod(boxes) // boxes[1] * extents[1] * placed

    def room(extents: Ints, boxes: Ints) -> int:
        return prod(boxes) * input.itemsize + maxima(extents, boxes)

    channels = channels_of_a_tile(axes[0].inputs, input.itemsize, _CHANNEL_BYTES)
    tiling = tiled(axes, channels, input.itemsize, room, maxima, share.kib)
    if tiling is None:
        return None
    source, (_, columns, rows, layers, planes), boxes = tiling.source(), tiling.extents, tiling.boxes
    shared = source.room * input.itemsize + maxima(tiling.extents, boxes)
    if shared > MOST_SHARED:
        return None

    d, h, w = [Window()] * (3 - len(windows)) + list(windows)
    row_runs, column_runs = ceil_div(columns, share.across), ceil_div(rows, share.down)
    outputs = [axis.outputs for axis in axes]
    fields: list[Field] = [*tiling.fields(), *source.fields(share.block), source.room * input.itemsize]
    fields += [w.inputs, h.inputs * w.inputs, *dense(outputs)]
    fields += [channels * row_runs * prod(boxes[2:]), *radix(row_runs), *radix(boxes[2]), *radix(boxes[3])]
    fields += [channels * columns * column_runs * layers * planes, *radix(columns), *radix(column_runs), *radix(layers)]
    runs = (d, 1), (h, share.down), (w, share.across)
    sides = [f"Side<{each.taps},{each.step},{each.padding},{run}>" for each, run in runs]
    constants = [number_type(input.dtype), indices, channels, *sides]
    return launch("max_pool_tiles.cu", "PoolTiles", constants, fields, prod(outputs), 80).in_tiles(share.block, shared)


def _share(windows: Sequence[Window], channels: int) -> Share:
    slides = windows[-1].step == 1
    across, down = (9, 10) if slides else (5, 4)
    if len(windows) == 1:
        return Share(across, 1, 256, 18)
    if channels >= 8:
        return Share(across, down, 128, 44)
    return Share(across, down, 256, 44) if slides else Share(across, down, 128, 36)
