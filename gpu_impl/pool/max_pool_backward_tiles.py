"""Launches max_pool_backward_tiles.cu."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from opconform.gpu_impl.common.tiles import (
    MOST_ITEMS,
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
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import Launch, Operand, ceil_div

SOURCE = "pool/max_pool_backward_tiles.cu"
_WINDOW_COST = 12  # bytes: its index, and as many again as could move while its vote is filed


class Tuning(NamedTuple):
    together: int  # the windows that a thread takes in one round; 0 if there are no rounds
    block: int
    kib: int


def backward_in_tiles(gradient: Operand, indices: Operand, windows: Sequence[Window]) -> Launch | None:
    """Takes a window for each spatial axis. Returns None unless both tensors are dense and alike, and a tile fits."""
    # The result is the pool's input here, so each axis maps inputs to the windows over them.
    spatial = [TileAxis(w.outputs, w.inputs, w.per_input, w.overlap, w.first_over, w.last_over) for w in windows]
    axes, rank = tile_axes(gradient, spatial), len(windows)
    if axes is None or not indices.is_dense(gradient.order(rank)):
        return None
    # Along each axis, the windows from one voter to the next.
    apart = [min(axis.span, axis.inputs) for axis in axes]
    tuning = _tuning(windows, prod(apart))
    if tuning.together:
        apart[1] = ceil_div(min(apart[1] + tuning.together - 1, axes[1].inputs), tuning.together) * tuning.together
    total_size, vote_size = max(gradient.itemsize, 4), max(2 * gradient.itemsize, 4) if tuning.together else 0

    def room(extents: Ints, boxes: Ints) -> int:
        vote_room = prod(map(ceil_div, boxes, apart)) * prod(apart) * vote_size
        return max(prod(extents) * total_size + vote_room, prod(boxes))

    def work(extents: Ints, boxes: Ints) -> int:
        return _WINDOW_COST * prod(boxes)

    channels = channels_per_tile(axes[0].inputs, gradient.itemsize, 32)
    tiling = choose_tiling(axes, channels, gradient.itemsize, room, work, tuning.kib)
    if tiling is None:
        return None
    result, boxes = tiling.result(), tiling.boxes
    voters = list(map(ceil_div, boxes, apart))
    ballot = voters[0] * (prod(voters[1:]) | 1)  # an odd multiple spreads a row of votes over the banks
    votes = ceil_div((16 + result.room) * total_size, 16) * 16
    shared = votes + ceil_div(prod(apart) * ballot * vote_size, 16) * 16
    if shared > MOST_SHARED or prod(boxes) > MOST_ITEMS:
        return None

    weights = dense_strides([axis.outputs for axis in axes[1:4]])
    inputs = 1 + sum((extent - 1) * weight for extent, weight in zip(tiling.extents[1:4], weights, strict=True))
    fields: list[Field] = [*tiling.fields(), *result.fields(tuning.block), *(Divisor(axes[a].outputs) for a in (1, 2))]
    fields += [inputs, prod(boxes), prod(apart) // (tuning.together or 1), prod(voters), ballot, votes, shared]
    strides = dense_strides([axis.inputs for axis in axes])
    pitches = zip(strides, dense_strides(apart), dense_strides(voters), strict=True)
    for a, (stride, turn, voter) in enumerate(pitches):
        fields += [*radix_fields(boxes[a], apart[a]), stride, voters[a], turn * ballot, voter]
    constants = [number_type(gradient.dtype), rank, int(channels > 1), tuning.together]
    launch = make_launch(SOURCE, "PoolGradientTiles", constants, fields, 2 * gradient.max_offset)
    return launch.in_tiles(tuning.block, shared)


def _tuning(windows: Sequence[Window], rounds: int) -> Tuning:
    # Where tiles overlap much, larger ones repeat less. Smaller ones leave more of the cache to the loads.
    together = 0 if rounds == 1 and windows[-1].taps else 4 if windows[-1].overlap > 4 else 1
    if len(windows) == 1:
        return Tuning(together, 64, 8) if rounds <= 4 else Tuning(together, 128, 18)
    if len(windows) == 3 and rounds > 1:
        return Tuning(together, 128, 40)
    return (
        Tuning(together, 256, 46)
        if rounds > 9
        else Tuning(together, 128, 18 if rounds <= 4 and windows[-1].taps else 26)
    )
