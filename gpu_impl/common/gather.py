"""Launches gather.cuh: merges the axes that an op leaves alone, widens the words, and picks the period."""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

from opconform.gpu_impl.runtime.dtypes import WORDS
from opconform.gpu_impl.runtime.fields import Bits, Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import BLOCK, TUNED_FROM, Launch, Operand, ceil_div


class Axis(NamedTuple):
    """One axis of the output, and how it maps onto the input. axis.cuh explains the fields."""

    length: int
    size: int
    stride: int
    mapped: int = False
    before: int = 0
    detail: int | Bits = 0
    block: int | Bits = 1

    def fields(self) -> list[Field]:
        block: list[Field] = [self.block, 0, 0] if isinstance(self.block, Bits) else [Divisor(self.block)]
        return [Divisor(self.length), self.size, self.stride, int(self.mapped), self.before, self.detail, *block]


def identity_axis(length: int, stride: int) -> Axis:
    return Axis(length, length, stride)


def identity_axes(operand: Operand) -> list[Axis]:
    return list(map(identity_axis, operand.shape, operand.strides))


def gather(
    source: str, mapper: str, input: Operand, axes: Sequence[Axis], fill: bytes = b"", phases: int = 1, reach: int = 0
) -> Launch:
    """Returns the launch for an output with these axes, outermost first.

    `mapper` names a Map in `source`, and `reach` bounds any offset outside the input.
    """
    merged, word = _widen_words(_merge_unmapped(axes), input)
    if merged[0].mapped or len(merged) == 1:
        merged.insert(0, Axis(1, 1, 0))
    planes, plane = merged[0], prod(axis.length for axis in merged[1:])
    length = planes.length * plane
    vector = 16 // word
    group = vector // gcd(plane, vector)
    short_rows = vector > 1 and (merged[-1].length < vector or length < TUNED_FROM)
    paired = word == input.itemsize == 2 and vector == 8 and not short_rows and _lies_in_whole_pairs(input)
    if paired and group * planes.stride % 2:
        group *= 2
    period = group * plane
    # The chunks of a phase that starts misaligned reach into the next period.
    spanned = 2 * group if phases > 1 and length % vector else group
    period_axes = [planes._replace(length=spanned), *merged[1:]] if spanned > 1 else merged[1:]

    chunks = ceil_div(min(period, length), vector)
    interleaved = merged[-1].mapped or merged[-1].length * word < 128
    tile = 1 if phases == 1 else min(chunks, 16 if interleaved else BLOCK)
    tiles, periods = ceil_div(chunks, tile), ceil_div(length, period)
    per_period = tiles * phases * tile
    most = _periods_per_thread(vector, short_rows or mapper == "Unfold")
    batches = ceil_div(periods, most)

    capacity = 6 if len(period_axes) <= 6 else 32
    if len(period_axes) > capacity:
        raise NotImplementedError(f"more than {capacity} axes")
    fields: list[Field] = [per_period * batches, *map(Divisor, (tile, phases, tiles))]
    fields += [length, period, group * planes.stride, most, *divmod(length, period)]
    fields += [((fill or b"\0") * 16)[:16], len(period_axes)]
    for axis in period_axes[::-1] + [Axis(1, 1, 0)] * (capacity - len(period_axes)):
        fields += axis.fields()
    reach = max(reach, input.max_offset, phases * length)
    constants = [mapper, WORDS[word], vector, "InPairs" if paired else "Singly", int(short_rows), capacity]
    registers = 96 if paired and mapper == "Unfold" else 64  # with fewer, that one spills
    return make_launch(source, "Gather", constants, fields, reach, registers)


def _periods_per_thread(vector: int, hard_to_locate: bool) -> int:
    # More periods share the cost of locating a chunk. Fewer keep a block's accesses close together in DRAM.
    return max(vector // 2, 2) * (2 if hard_to_locate else 1)


def _lies_in_whole_pairs(input: Operand) -> bool:
    """Returns whether aligned 4-byte loads around the elements stay between the first element and the last."""
    return input.misalignment % 4 == 0 and input.max_offset % 2 == 1 and min(input.strides) >= 0


def _merge_unmapped(axes: Sequence[Axis]) -> list[Axis]:
    merged: list[Axis] = []
    for axis in axes:
        if not axis.mapped and axis.length == 1:
            continue
        outer = merged[-1] if merged else None
        if outer and not outer.mapped and not axis.mapped and outer.stride == axis.length * axis.stride:
            merged[-1] = identity_axis(outer.length * axis.length, axis.stride)
        else:
            merged.append(axis)
    return merged or [Axis(1, 1, 1)]


def _widen_words(axes: list[Axis], input: Operand) -> tuple[list[Axis], int]:
    """Returns the axes in words of up to 16 bytes, and a word's size. Only an unmapped, dense inner axis widens."""
    *outer, inner = axes
    if inner.mapped or inner.stride != 1:
        return axes, input.itemsize
    # Where there is a block, `detail` is a stride too.
    strides = [axis.stride for axis in outer] + [_block_stride(axis) for axis in outer]
    factor = gcd(16 // input.itemsize, input.misalignment // input.itemsize, inner.length, *strides)
    widened = [
        axis._replace(stride=axis.stride // factor, detail=_block_stride(axis) // factor or axis.detail)
        for axis in outer
    ]
    return [*widened, identity_axis(inner.length // factor, 1)], input.itemsize * factor


def _block_stride(axis: Axis) -> int:
    return axis.detail if axis.block != 1 and isinstance(axis.detail, int) else 0
