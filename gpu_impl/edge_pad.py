"""Replication, reflection and circular pads."""

from collections.abc import Sequence
from math import prod

import numpy as np

from opconform.gpu_impl.checks import Ints, check, check_gradient, check_planes, integers
from opconform.gpu_impl.filter_tiles import filter_in_tiles
from opconform.gpu_impl.gather import Axis, gather, kept_axes
from opconform.gpu_impl.job import TILED_FROM, Job, Launch, Operand
from opconform.gpu_impl.sum import sum_readers
from opconform.gpu_impl.taps import Weights

SOURCE = "edge_pad.cu"


def forward(input: Operand, map: str, rank: int, padding: Ints) -> Job:
    axes = kept_axes(input)
    for k, axis in enumerate(_padded_axes(input.shape, map, rank, padding), -rank):
        if axis.before or axis.length != axis.size:
            axes[k] = axis._replace(stride=input.strides[k])
    order = input.order(rank)
    shape = tuple(axis.length for axis in axes)
    return Job(shape, order, lambda: gather(SOURCE, map, input, [axes[k] for k in order]))


def backward(gradient: Operand, map: str, rank: int, input_shape: Ints, padding: Ints) -> Job:
    shape = integers("input_shape", input_shape)
    axes = _padded_axes(shape, map, rank, padding)
    check_gradient(gradient, shape, [*shape[:-rank], *(axis.length for axis in axes)])
    transposed = [axis._replace(length=axis.size, size=axis.length) for axis in axes]

    def build() -> Launch:
        tiled = None
        if map == "Replicate" and _has_wide_edges(gradient, axes):
            tiled = filter_in_tiles(gradient, [_replicated(axis).transposed() for axis in axes], "float32")
        return tiled or sum_readers(SOURCE, map, gradient, transposed)

    return Job(shape, gradient.order(rank), build)


def _has_wide_edges(gradient: Operand, axes: Sequence[Axis]) -> bool:
    """A thread on an edge adds up a whole pad, while the rest of its warp waits. Short rows put one in every warp."""
    width, row_major = axes[-1], gradient.order(len(axes))[-1] != 1
    narrow = gradient.dtype in ("float16", "bfloat16") and prod(gradient.shape) >= TILED_FROM
    return narrow and row_major and len(axes) > 1 and width.size <= 16 and 2 * width.length >= 3 * width.size + 4


def _replicated(axis: Axis) -> Weights:
    positions = np.arange(axis.length)[:, None] - axis.before
    return Weights.of(axis.size, positions, np.ones(positions.shape), 1)


def _padded_axes(shape: Ints, map: str, rank: int, padding: Ints) -> list[Axis]:
    pads = integers("padding", padding, 2 * rank)
    check_planes(shape, rank, allow_empty=map == "Wrap")
    axes = []
    for k in range(rank):
        n, before, after = shape[-1 - k], pads[2 * k], pads[2 * k + 1]
        length, period = n + before + after, n + min(before, 0) + min(after, 0)
        check(length < 2**63, "a padded size overflows")
        if map == "Wrap":
            check(period >= max(before, after, 0), "a pad must not exceed what the crops leave of its axis")
        else:
            check(length > 0, "each padded size must be positive")
        check(map != "Reflect" or max(before, after) < n, "a pad must be shorter than its axis")
        axes.append(Axis(length, n, 0, True, before, period))
    return axes[::-1]
