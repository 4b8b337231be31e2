"""Launches max_pool_tiles.cu."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from opconform.gpu_impl.common.tiles import (
    MOST_SHARED,
    TileAxis,
    channels_per_tile,
    choose_tiling,
    dense_strides,
    radix_fields,
    tile_axes,
)
from opconform.gpu_impl.common.windows import Window
from opconform.gpu_impl.runtime.checks import Ints
from opconform.gpu_impl.runtime.dtypes import number_type
from opconform.gpu_impl.runtime.fields import Field, make_launch
from opconform.gpu_impl.runtime.job import Launch, Operand, ceil_div

_CHANNEL_BYTES = 32


class Tuning(NamedTuple):
    across: int  # a thread's run of windows along a row; an odd one spreads a warp over the banks
    down: int
    block: int
    kib: int
    deep: int = 1


def pool_in_tiles(input: Operand, windows: Sequence[Window], indices: int) -> Launch | None:
    """Takes an undilated window for each spatial axis. Returns None if the input is not dense, or no tile fits."""
    spatial = [TileAxis(w.inputs, w.outputs, w.step, w.taps, w.first_input, w.last_input) for w in windows]
    axes = tile_axes(input, spatial)
    if axes is None:
        return None
    tuning, placed = _tuning(windows, axes[0].inputs), max(2 * input.itemsize, 4)

    def maxima(extents: Ints, boxes: Ints) -> int:
        return prod(boxes) // boxes[1] * extents[1] * placed

    def room(extents: Ints, boxes: Ints) -> int:
        return prod(boxes) * input.itemsize + maxima(extents, boxes)

    channels = channels_per_tile(axes[0].inputs, input.itemsize, _CHANNEL_BYTES)
    tiling = choose_tiling(axes, channels, input.itemsize, room, maxima, tuning.kib)
    if tiling is None:
        return None
    source, boxes = tiling.source(), tiling.boxes
    _, columns, rows, layers, planes = tiling.extents
    shared = source.room * input.itemsize + maxima(tiling.extents, boxes)
    if shared > MOST_SHARED:
        return None

    d, h, w = [Window()] * (3 - len(windows)) + list(windows)
    row_runs, column_runs = ceil_div(columns, tuning.across), ceil_div(rows, tuning.down)
    layer_runs = ceil_div(layers, tuning.deep)
    outputs = [axis.outputs for axis in axes]
    fields: list[Field] = [*tiling.fields(), *source.fields(tuning.block), source.room * input.itemsize]
    fields += [w.inputs, h.inputs * w.inputs, *dense_strides(outputs)]
    fields += [channels * row_runs * prod(boxes[2:]), *radix_fields(row_runs, boxes[2], boxes[3])]
    fields += [channels * columns * column_runs * layer_runs * planes, *radix_fields(columns, column_runs, layer_runs)]
    runs = (d, tuning.deep), (h, tuning.down), (w, tuning.across)
    sides = [f"Side<{each.taps},{each.step},{each.padding},{run}>" for each, run in runs]
    constants = [number_type(input.dtype), indices, channels, *sides]
    launch = make_launch("pool/max_pool_tiles.cu", "PoolTiles", constants, fields, prod(outputs), 80)
    return launch.in_tiles(tuning.block, shared)


def _tuning(windows: Sequence[Window], channels: int) -> Tuning:
    slides = windows[-1].step == 1
    across, down = (9, 10) if slides else (5, 4)
    if len(windows) == 1:
        return Tuning(across, 1, 256, 44)
    if len(windows) == 3:
        return Tuning(7, 4, 128, 46, deep=4) if slides else Tuning(7, 7, 128, 44)
    return Tuning(across, down, 256 if slides and channels < 8 else 128, 44 if slides or channels >= 8 else 36)
