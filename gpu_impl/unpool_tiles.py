"""Launches unpool_tiles.cu."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from opconform.gpu_impl.checks import Ints
from opconform.gpu_impl.job import Divisor, Field, Launch, Operand, ceil_div, launch, number_type
from opconform.gpu_impl.tiles import MOST_ITEMS, MOST_SHARED, Reach, channels_of_a_tile, dense, radix, reaches, tiled
from opconform.gpu_impl.windows import Window

_WINDOW_COST = 12  # bytes: its index, and as many again as could move while its vote is filed


class Share(NamedTuple):
    together: int  # the windows that a thread takes in one round; 0 if there are no rounds
    block: int
    kib: int


def unpool_in_tiles(gradient: Operand, indices: Operand, windows: Sequence[Window]) -> Launch | None:
    """`windows` has one for each spatial axis. None unless both tensors are dense and alike, and a tile fits."""
    spatial = [Reach(w.outputs, w.inputs, w.per_input, w.over_an_input, w.first_over, w.last_over) for w in windows]
    axes, rank = reaches(gradient, spatial), len(windows)
    if axes is None or not indices.is_dense(gradient.order(rank)):
        return None
    # Along each axis, the windows from one voter to the next.
    apart = [min(axis.span, axis.inputs) for axis in axes]
    share = _share(windows, prod(apart))
    if share.together:
        apart[1] = ceil_div(min(apart[1] + share.together - 1, axes[1].inputs), share.together) * share.together
    total_size, vote_size = max(gradient.itemsize, 4), max(2 * gradient.itemsize, 4) * bool(share.together)

    def room(extents: Ints, boxes: Ints) -> int:
        return max(
            prod(extents) * total_size + prod(map(ceil_div, boxes, apart)) * prod(apart) * vote_size, prod(boxes)
        )

    channels = channels_of_a_tile(axes[0].inputs, gradient.itemsize, 32)
    tiling = tiled(axes, channels, gradient.itemsize, room, lambda _, boxes: _WINDOW_COST * prod(boxes), share.kib)
    if tiling is None:
        return None
    result, boxes = tiling.result(), tiling.boxes
    voters = list(map(ceil_div, boxes, apart))
    ballot = voters[0] * (prod(voters[1:]) | 1)  # an odd multiple spreads a row of votes over the banks
    votes = ceil_div((16 + result.room) * total_size, 16) * 16
    shared = votes + ceil_div(prod(apart) * ballot * vote_size, 16) * 16
    if shared > MOST_SHARED or prod(boxes) > MOST_ITEMS:
        return None

    weights = dense([axis.outputs for axis in axes[1:4]])
    inputs = 1 + sum((extent - 1) * weight for extent, weight in zip(tiling.extents[1:4], weights, strict=True))
    fields: list[Field] = [*tiling.fields(), *result.fields(share.block), *(Divisor(axes[a].outputs) for a in (1, 2))]
    fields += [inputs, prod(boxes), prod(apart) // (share.together or 1), prod(voters), ballot, votes, shared]
    pitches = zip(dense([axis.inputs for axis in axes]), dense(apart), dense(voters), strict=True)
    for a, (stride, turn, voter) in enumerate(pitches):
        fields += [*radix(boxes[a]), *radix(apart[a]), stride, voters[a], turn * ballot, voter]
    constants = [number_type(gradient.dtype), rank, int(channels > 1), share.together]
    made = launch("unpool_tiles.cu", "UnpoolTiles", constants, fields, 2 * gradient.reach)
    return made.in_tiles(share.block, shared)


def _share(windows: Sequence[Window], rounds: int) -> Share:
    """Where tiles overlap much, larger ones repeat less. Smaller ones leave more of the cache to the loads."""
    together = 0 if rounds == 1 and windows[-1].taps else 4 if windows[-1].over_an_input > 4 else 1
    if len(windows) == 1:
        return Share(together, 64, 8) if rounds <= 4 else Share(together, 128, 18)
    if len(windows) == 3 and rounds > 1:
        return Share(together, 128, 40)
    return Share(together, 128, 18 if rounds <= 4 else 26 if rounds <= 9 else 44)
