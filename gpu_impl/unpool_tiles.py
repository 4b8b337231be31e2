"""Launches unpool_tiles.cu."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from opconform.gpu_impl.checks import Ints
from opconform.gpu_impl.job import Divisor, Field, Launch, Operand, ceil_div, launch, number_type
from opconform.gpu_impl.tiles import Reach, Tiling, dense, radices, radix, reaches, tiled
from opconform.gpu_impl.windows import Window


class Election(NamedTuple):
    """How the windows over a tile make up rounds. See unpool_tiles.cu."""

    apart: Ints  # along each axis, the windows from one voter to the next
    voters: Ints
    ballot: int
    start: int  # of the votes, in bytes
    end: int

    @classmethod
    def of(cls, tiling: Tiling, overlaps: Ints, together: int) -> "Election":
        apart = [min(n, cut.box) for n, cut in zip(overlaps, tiling.cuts, strict=True)]
        apart[1] = ceil_div(min(overlaps[1] + together - 1, tiling.cuts[1].box), together) * together
        voters = [ceil_div(cut.box, n) for cut, n in zip(tiling.cuts, apart, strict=True)]
        ballot = voters[0] * (prod(voters[1:]) | 1)  # an odd multiple spreads a row of votes over the banks
        start = ceil_div((16 + tiling.result.room) * max(tiling.itemsize, 4), 16) * 16
        size = prod(apart) * ballot * max(2 * tiling.itemsize, 4)
        return cls(apart, voters, ballot, start, start + ceil_div(size, 16) * 16)


def unpool_in_tiles(gradient: Operand, indices: Operand, windows: Sequence[Window]) -> Launch | None:
    """`windows` has one for each spatial axis. None unless both tensors are dense and alike, and a tile fits."""
    axes = reaches(gradient, [Reach(w.outputs, w.inputs, w.per_input, w.first_over, w.last_over) for w in windows])
    if axes is None or not indices.is_dense(gradient.order(len(windows))):
        return None
    overlaps = [1, *(each.over_an_input for each in windows[::-1]), *[1] * (4 - len(windows))]
    together = 4 if overlaps[1] > 4 else 1
    block, kib, loads, registers = _share(len(windows), prod(overlaps))
    tiling = tiled(axes, gradient.itemsize, lambda each: Election.of(each, overlaps, together).end, kib)
    if tiling is None:
        return None

    apart, voters, ballot, start, end = Election.of(tiling, overlaps, together)
    boxes, weights = [cut.box for cut in tiling.cuts], dense([axis.outputs for axis in axes[1:4]])
    inputs = 1 + sum((cut.extent - 1) * weight for cut, weight in zip(tiling.cuts[1:4], weights, strict=True))
    fields: list[Field] = [*tiling.fields(), *tiling.result.fields(), *(Divisor(axes[a].outputs) for a in (1, 2))]
    fields += [inputs, prod(boxes), prod(apart) // together, prod(voters), ballot, start, end]
    strides = dense([axis.inputs for axis in axes])
    for a, (digit, turn, voter) in enumerate(zip(radices(boxes), dense(apart), dense(voters), strict=True)):
        fields += [*digit, *radix(apart[a], voters[a] == 1), strides[a], turn * ballot, voter]
    turns = ceil_div(prod(boxes), block * loads)
    constants = [number_type(gradient.dtype), together, ceil_div(prod(boxes), block * turns)]
    made = launch("unpool_tiles.cu", "UnpoolTiles", constants, fields, 2 * gradient.reach, registers)
    return made.in_tiles(block, end)


def _share(rank: int, rounds: int) -> tuple[int, int, int, int]:
    """A block's threads and KiB, and a thread's loads in flight and registers.

    Where tiles overlap much, larger ones repeat less. Smaller ones leave more of the cache to the loads.
    """
    if rank == 1:
        return 128, 12, 12, 80
    return (128, 16, 8, 64) if rounds == 1 else (128, 20, 8, 64) if rounds <= 9 else (256, 47, 8, 64)
