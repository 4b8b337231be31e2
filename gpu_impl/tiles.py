"""Cuts a call into the tiles of tile.cuh. Every sequence here has five axes: channels, width, height, depth, planes."""

from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import accumulate
from math import gcd, prod
from operator import mul
from typing import NamedTuple

import numpy as np

from opconform.gpu_impl.checks import Ints
from opconform.gpu_impl.job import Array, Divisor, Field, Operand, ceil_div, even_share, shapes_vary

MOST_ITEMS = 2**15  # of one phase
_MOST_PIECES = 2**12  # of one axis; each has its own rows in a table


class Reach(NamedTuple):
    """What the outputs along one axis depend on. `first` and `last` map outputs to inputs, and never decrease."""

    inputs: int
    outputs: int
    step: float = 1
    first: Callable[[Array], Array] = np.asarray
    last: Callable[[Array], Array] = np.asarray


class Cut(NamedTuple):
    """One axis in tiles of `extent` outputs from `starts`, with boxes of `box` inputs from `sources`. See tile.cuh."""

    reach: Reach
    extent: int
    box: int
    starts: Array
    sources: Array
    ratio: int
    back: int

    @classmethod
    def of(cls, reach: Reach, extent: int) -> "Cut":
        starts = np.minimum(np.arange(0, reach.outputs, extent), reach.outputs - extent)
        ratio = round(reach.step * 2**16) * (len(starts) > 1)
        scaled = starts * ratio >> 16
        back = int((scaled - reach.first(starts)).max())
        box = int(np.clip((reach.last(starts + extent - 1) - scaled).max() + back + 1, 1, reach.inputs))
        if len(starts) == 1 and 8 * box >= 7 * reach.inputs:
            box = reach.inputs  # whole rows merge into longer lines
        return cls(reach, extent, box, starts, np.clip(scaled - back, 0, reach.inputs - box), ratio, back)

    def fields(self) -> list[Field]:
        last = self.reach.outputs - self.extent
        return [Divisor(len(self.starts)), self.extent, last, self.ratio, self.back, self.reach.inputs - self.box]


class Box(NamedTuple):
    """See tile.cuh."""

    sizes: Ints
    extents: Ints
    line_axis: int
    grain: int
    pitches: Ints
    vector: int

    @classmethod
    def of(cls, sizes: Ints, extents: Ints, corners: Sequence[Array], itemsize: int) -> "Box":
        strides, vector = dense(sizes), 16 // itemsize
        axis = next((a for a in range(4) if extents[a] < sizes[a]), 4)
        starts = int(np.gcd.reduce(corners[axis]))
        outer = [strides[a] for a in range(axis + 1, 5) if sizes[a] > 1]
        grain = gcd(vector, extents[axis] * strides[axis], starts * strides[axis], *outer)
        # The gap after a line keeps the chunks at its ends clear of the next one.
        pitches, least = strides[: axis + 1], extents[axis] * strides[axis] + vector - grain
        for a in range(axis + 1, 5):
            pitches.append(least + (strides[a] - least) % vector)
            least = extents[a] * pitches[a]
        return cls(sizes, extents, axis, grain, pitches, vector)

    @property
    def line(self) -> int:
        return prod(self.extents[: self.line_axis + 1])

    @property
    def lines(self) -> int:
        return prod(self.extents[self.line_axis + 1 :])

    @property
    def traffic(self) -> int:
        """In elements. The ends of a line waste a part of a sector, and more if they are not aligned."""
        return self.lines * (self.line + self.vector * (2 if self.grain == self.vector else 6))

    @property
    def room(self) -> int:
        """How many elements it can take up."""
        last = sum((n - 1) * pitch for n, pitch in zip(self.extents, self.pitches, strict=True))
        return ceil_div(last + 1 + self.vector - self.grain, self.vector) * self.vector

    def fields(self) -> list[Field]:
        chunks = ceil_div(self.line + max(self.vector - self.grain, 0), self.vector)
        fields: list[Field] = [prod(self.sizes), self.grain, self.line, self.line_axis, chunks * self.lines]
        first, *lines = radices([chunks, *(n if a > self.line_axis else 1 for a, n in enumerate(self.extents))])
        fields += first
        for count, stride, pitch in zip(lines, dense(self.sizes), self.pitches, strict=True):
            fields += [*count, stride, pitch]
        return fields


class Tiling(NamedTuple):
    cuts: Sequence[Cut]
    itemsize: int

    @property
    def tiles(self) -> int:
        return prod(len(cut.starts) for cut in self.cuts)

    @property
    def source(self) -> Box:
        sizes, extents, corners = zip(*((cut.reach.inputs, cut.box, cut.sources) for cut in self.cuts), strict=True)
        return Box.of(sizes, extents, corners, self.itemsize)

    @property
    def result(self) -> Box:
        sizes, extents, corners = zip(*((cut.reach.outputs, cut.extent, cut.starts) for cut in self.cuts), strict=True)
        return Box.of(sizes, extents, corners, self.itemsize)

    @property
    def traffic(self) -> int:
        return self.tiles * (self.source.traffic + self.result.traffic)

    def fields(self) -> list[Field]:
        return [self.tiles, *(field for cut in self.cuts for field in cut.fields())]


def radix(value: int, highest: bool = False) -> list[Field]:
    """See tile.cuh."""
    shift = (value - 1).bit_length()
    if highest or value == 2**shift:
        return [value, int(not highest), shift]
    return [value, ceil_div(2 ** (15 + shift), value), 15 + shift]


def radices(values: Ints) -> list[list[Field]]:
    """Of the digits of one number, lowest first."""
    return [radix(value, prod(values[k + 1 :]) == 1) for k, value in enumerate(values)]


def dense(sizes: Ints) -> list[int]:
    """The strides of a dense tensor."""
    return list(accumulate(sizes[:-1], mul, initial=1))


def reaches(operand: Operand, spatial: Sequence[Reach]) -> list[Reach] | None:
    """All five, from those of the spatial axes, outermost first.

    None if tiles cannot serve: they need a dense and aligned operand, and are planned for one shape.
    """
    rank = len(spatial)
    order = operand.order(rank)
    if operand.misalignment or not operand.is_dense(order) or shapes_vary():
        return None
    channels = operand.shape[1] if order[-1] != len(order) - 1 else 1
    planes = prod(operand.shape[:-rank]) // channels
    return [Reach(channels, channels), *spatial[::-1], *[Reach(1, 1)] * (3 - rank), Reach(planes, planes)]


def tiled(axes: Sequence[Reach], itemsize: int, room: Callable[[Tiling], int], kib: int) -> Tiling | None:
    """The tiles that move the fewest bytes, of those whose `room` in bytes is at most `kib` KiB. None if none fit."""
    most, planes = kib * 1024, axes[4].outputs
    best = min(_cuts_of_a_plane(axes, itemsize, room, most), key=lambda each: each.traffic, default=None)
    if best is None:
        return None

    def stacked(count: int) -> Tiling:
        return Tiling([*best.cuts[:4], Cut.of(axes[4], count)], itemsize)

    together = min(most // room(best), planes)
    while together > 1 and room(stacked(together)) > most:
        together = together * 15 // 16
    return stacked(even_share(planes, together))


def _cuts_of_a_plane(axes: Sequence[Reach], itemsize: int, room: Callable[[Tiling], int], most: int) -> list[Tiling]:
    """For each way to cut the inner axes, the outermost takes what room they leave."""
    outermost = max(a for a in range(4) if a == 1 or axes[a].outputs > 1)
    units = [16 // itemsize, 1, 1, 1]
    options = [[Cut.of(axes[a], extent) for extent in _extents(axes[a].outputs, units[a])] for a in range(4)]
    rest = [*(each[0] for each in options[outermost + 1 :]), Cut.of(Reach(2, 2), 1)]  # two planes stand for all

    def fitting(inner: list[Cut]) -> list[Tiling]:
        if len(inner) == outermost:
            tilings = [Tiling([*inner, cut, *rest], itemsize) for cut in options[outermost]]
            return [each for each in tilings[: bisect(tilings, most, key=room)][-2:] if room(each) <= most]
        found: list[Tiling] = []
        for cut in options[len(inner)][::-1]:
            found += fitting([*inner, cut])
            if found and all(len(each.starts) == 1 for each in found[-1].cuts[len(inner) + 1 : 4]):
                break  # the outer axes are whole, so a narrower cut would only add tiles
        return found

    return fitting([])


def _extents(outputs: int, unit: int) -> list[int]:
    """Those worth trying, shortest first: multiples of the unit, an eighth or more apart, that cut the axis evenly."""
    found = [outputs]
    while outputs % unit == 0:
        longest = min(found[-1] * 7 // 8, MOST_ITEMS) // unit * unit
        if outputs > longest * _MOST_PIECES:
            break
        found.append(even_share(outputs // unit, longest // unit) * unit)
    return found[::-1]
