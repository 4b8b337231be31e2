"""Cuts a call into the tiles of tiles.cuh. Every sequence here has five axes: channels, width, height, depth, planes.

A model may see a new shape at every step, so a plan takes a few dozen estimates and no search.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from math import ceil, inf, prod
from operator import mul
from typing import NamedTuple

import numpy as np

from opconform.gpu_impl.runtime.checks import Ints
from opconform.gpu_impl.runtime.fields import Divisor, Field
from opconform.gpu_impl.runtime.job import Array, Operand, ceil_div, even_share

MOST_ITEMS = 2**15  # of one phase
MOST_SHARED = 48 * 1024  # bytes
MOST_THREADS = 256  # of a block
SECTOR = 32  # bytes; a store that fills a part of one costs as much as a whole one
_LINE_COST = 128  # bytes; the ends of a line waste a part of a sector
_FEWEST_MOVERS = 8  # of one line

# Both take the extents of a tile and those of its box.
Room = Callable[[Ints, Ints], int]  # the bytes of shared memory that the tile needs
Work = Callable[[Ints, Ints], float]  # what it does besides copying, as the bytes that would take as long


class TileAxis(NamedTuple):
    """What the outputs along one axis depend on. `first` and `last` map outputs to inputs, and never decrease."""

    inputs: int
    outputs: int
    step: float = 1
    span: int = 1  # the most inputs under one output
    first: Callable[[Array], Array] = np.asarray
    last: Callable[[Array], Array] = np.asarray

    def estimated_box(self, extent: int) -> int:
        inputs, outputs, step, span, _, _ = self
        return inputs if extent == outputs else min(ceil((extent - 1) * step) + span, inputs)


class Cut(NamedTuple):
    """One axis in tiles of `extent` outputs, each with a box of `box` inputs. See tiles.cuh."""

    axis: TileAxis
    extent: int
    box: int
    ratio: int = 0
    back: int = 0

    @classmethod
    def of(cls, axis: TileAxis, extent: int) -> "Cut":
        if extent == axis.outputs or axis.first is np.asarray:
            return cls(axis, extent, axis.estimated_box(extent), 2**16)
        starts = np.minimum(np.arange(0, axis.outputs, extent), axis.outputs - extent)
        ratio = round(axis.step * 2**16)
        scaled = starts * ratio >> 16
        back = int((scaled - axis.first(starts)).max())
        box = int((axis.last(starts + extent - 1) - scaled).max()) + back + 1
        return cls(axis, extent, min(max(box, 1), axis.inputs), ratio, back)

    @property
    def tiles(self) -> int:
        return ceil_div(self.axis.outputs, self.extent)

    def fields(self) -> list[Field]:
        last, last_source = self.axis.outputs - self.extent, self.axis.inputs - self.box
        return [Divisor(self.tiles), self.extent, last, self.box, self.ratio, self.back, last_source]


class Box(NamedTuple):
    """A part of a tensor in shared memory, laid out in lines as tiles.cuh explains."""

    sizes: Ints
    extents: Ints
    line_axis: int
    pitches: Ints
    itemsize: int

    @classmethod
    def of(cls, sizes: Ints, extents: Ints, itemsize: int) -> "Box":
        strides, vector, axis = dense_strides(sizes), 16 // itemsize, _line_axis(sizes, extents)
        # The gap after a line keeps the chunks at its ends clear of the next one. Channels are cut in whole chunks.
        pitches, least = strides[: axis + 1], extents[axis] * strides[axis] + (vector - 1) * (axis > 0)
        for a in range(axis + 1, 5):
            pitches.append(least + (strides[a] - least) % vector)
            least = extents[a] * pitches[a]
        return cls(sizes, extents, axis, pitches, itemsize)

    @property
    def room(self) -> int:
        """Returns how many elements of shared memory the box can take up."""
        vector, last = 16 // self.itemsize, sum((n - 1) * p for n, p in zip(self.extents, self.pitches, strict=True))
        return ceil_div(last + vector, vector) * vector

    def fields(self, block: int) -> list[Field]:
        line = prod(self.extents[: self.line_axis + 1])
        lines = [n if a > self.line_axis else 1 for a, n in enumerate(self.extents)]
        movers = min(max(block // prod(lines) // 8 * 8, _FEWEST_MOVERS), ceil_div(line * self.itemsize, 16))
        fields: list[Field] = [prod(self.sizes), line, movers * prod(lines), *radix_fields(movers)]
        for count, stride, pitch in zip(lines, dense_strides(self.sizes), self.pitches, strict=True):
            fields += [*radix_fields(count), stride, pitch]
        return fields


class Tiling(NamedTuple):
    cuts: Sequence[Cut]
    itemsize: int

    @property
    def extents(self) -> list[int]:
        return [cut.extent for cut in self.cuts]

    @property
    def boxes(self) -> list[int]:
        return [cut.box for cut in self.cuts]

    def source(self) -> Box:
        return Box.of([cut.axis.inputs for cut in self.cuts], self.boxes, self.itemsize)

    def result(self) -> Box:
        return Box.of([cut.axis.outputs for cut in self.cuts], self.extents, self.itemsize)

    def fields(self) -> list[Field]:
        return [prod(cut.tiles for cut in self.cuts), *(field for cut in self.cuts for field in cut.fields())]


def radix_fields(*values: int) -> list[Field]:
    """Returns the fields of a Radix for each value. A Radix divides the number of an item by its value."""
    fields: list[Field] = []
    for value in values:
        shift = 15 + (value - 1).bit_length()
        fields += value, ceil_div(1 << shift, value), shift
    return fields


def dense_strides(sizes: Ints) -> list[int]:
    return list(accumulate(sizes[:-1], mul, initial=1))


def block_size_for(items: int, most: int) -> int:
    """Returns the size of a block, in whole warps, whose threads all get about as many items."""
    return even_share(ceil_div(items, 32), most // 32) * 32


def channels_side_by_side(operand: Operand, rank: int) -> int | None:
    """Returns the channels of a pixel in memory, or None unless the operand is dense and aligned, as tiles need."""
    order = operand.order(rank)
    if operand.misalignment or not operand.is_dense(order):
        return None
    return operand.shape[1] if order[-1] != len(order) - 1 else 1


def tile_axes(operand: Operand, spatial: Sequence[TileAxis]) -> list[TileAxis] | None:
    """Returns all five axes from the spatial ones, which are given outermost first, or None if tiles cannot serve."""
    rank = len(spatial)
    channels = channels_side_by_side(operand, rank)
    if channels is None:
        return None
    planes = prod(operand.shape[:-rank]) // channels
    return [TileAxis(channels, channels), *spatial[::-1], *[TileAxis(1, 1)] * (3 - rank), TileAxis(planes, planes)]


def channels_per_tile(channels: int, itemsize: int, most_bytes: int) -> int:
    """Returns a count that the planes' sizes do not affect. Channels are cut only into whole chunks of 16 bytes."""
    vector = 16 // itemsize
    return channels if channels % vector else even_share(channels // vector, most_bytes // 16) * vector


def choose_tiling(
    axes: Sequence[TileAxis], channels: int, itemsize: int, room: Room, work: Work, kib: int, planes: int = 1
) -> Tiling | None:
    """Returns the tiles of about `kib` KiB that move the fewest bytes. Their planes are a multiple of `planes`."""

    def boxes(extents: Ints) -> list[int]:
        return list(map(TileAxis.estimated_box, axes, extents))

    def longest(axis: int, given: list[int], unit: int = 1) -> list[int] | None:
        extents, box = given.copy(), boxes(given)

        def room_with(count: int) -> int:
            extents[axis], box[axis] = count * unit, axes[axis].estimated_box(count * unit)
            return room(extents, box)

        fitting = most_within(kib * 1024, room_with, min(outputs[axis] // unit, kib * 1024))
        if not fitting:
            return None
        extents[axis] = even_share(ceil_div(outputs[axis], unit), fitting) * unit
        return extents

    def traffic(extents: Ints | None) -> float:
        if extents is None:
            return inf
        box = boxes(extents)
        lines = prod(box[_line_axis(inputs, box) + 1 :]) + prod(extents[_line_axis(outputs, extents) + 1 :])
        moved = (prod(box) + prod(extents)) * itemsize + lines * _LINE_COST
        return prod(map(ceil_div, outputs, extents)) * (moved + work(extents, box))

    def best_height(width: int) -> list[int] | None:
        if depth == 1:
            return longest(2, [channels, width, 0, 1, planes])
        return _first_minimum((longest(3, [channels, width, h, 0, planes]) for h in _even_extents(height)), traffic)

    inputs, outputs = [axis.inputs for axis in axes], [axis.outputs for axis in axes]
    width, height, depth = outputs[1:4]
    whole = [channels, width, height, depth, planes]
    if room(whole, boxes(whole)) <= kib * 1024:
        best = longest(4, whole, planes)
    elif height == depth == 1:
        best = longest(1, whole)
    else:
        best = _first_minimum(map(best_height, _even_extents(width)), traffic)
    return None if best is None else Tiling(list(map(Cut.of, axes, best)), itemsize)


def most_within(limit: int, size_of: Callable[[int], int], most: int) -> int:
    """Returns the largest count, up to `most`, whose size is within the limit, or 0 if there is none.

    Sizes must not decrease. They are nearly linear, so interpolation needs about half the steps of bisection.
    """
    if most == 0 or (high_size := size_of(most)) <= limit:
        return most
    low, high, low_size = 0, most, 0
    while high - low > 1:
        count = max(low + (high - low) * (limit - low_size) // (high_size - low_size), low + 1)
        if (size := size_of(count)) <= limit:
            low, low_size = count, size
        else:
            high, high_size = count, size
    return low


def _line_axis(sizes: Ints, extents: Ints) -> int:
    """Returns the innermost axis that is cut. Up to it, a box is contiguous in its tensor."""
    for axis in range(4):
        if extents[axis] < sizes[axis]:
            return axis
    return 4


def _even_extents(length: int) -> Iterator[int]:
    """Yields ever shorter extents that cut an axis evenly."""
    parts = 1
    while parts <= length:
        yield ceil_div(length, parts)
        parts += ceil_div(parts, 3)


def _first_minimum(options: Iterator[list[int] | None], cost: Callable[[list[int] | None], float]) -> list[int] | None:
    """Returns the best option before two in a row that are no better. Whole rows make the cost too uneven for one."""
    best, least, worse = None, inf, 0
    for option in options:
        if (each := cost(option)) < least:
            best, least, worse = option, each, 0
        elif best:
            worse += 1
        if worse == 2:
            break
    return best
