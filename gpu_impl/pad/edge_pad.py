"""Replication, reflection and circular pads."""

from collections.abc import Sequence
from math import prod

import numpy as np

from opconform.gpu_impl.common.gather import Axis, gather, identity_axes
from opconform.gpu_impl.common.sum import sum_readers
from opconform.gpu_impl.runtime.checks import Ints, check, check_planes, checked_input_shape, integers
from opconform.gpu_impl.runtime.job import TILED_FROM, Job, Launch, Operand
from opconform.gpu_impl.weighted.filter_tiles import filter_in_tiles
from opconform.gpu_impl.weighted.taps import Weights

SOURCE = "pad/edge_pad.cu"
_MAPS = {"replication": "Replicate", "reflection": "Reflect", "circular": "Wrap"}


def forward(rank: int, mode: str, input: Operand, padding: Ints) -> Job:
    axes = identity_axes(input)
    for k, axis in enumerate(_padded_axes(input.shape, mode, rank, padding), -rank):
        if axis.before or axis.length != axis.size:
            axes[k] = axis._replace(stride=input.strides[k])
    order = input.order(rank)
    shape = tuple(axis.length for axis in axes)
    return Job(shape, order, lambda: gather(SOURCE, _MAPS[mode], input, [axes[k] for k in order]))


def backward(rank: int, mode: str, grad_output: Operand, input_shape: Ints, padding: Ints) -> Job:
    shape = checked_input_shape(grad_output, input_shape, lambda input: forward(rank, mode, input, padding))
    axes = _padded_axes(shape, mode, rank, padding)
    transposed = [axis._replace(length=axis.size, size=axis.length) for axis in axes]

    def build() -> Launch:
        tiled = None
        if mode == "replication" and _has_wide_edges(grad_output, axes):
            tiled = filter_in_tiles(grad_output, [_replication_weights(axis).transposed() for axis in axes], "float32")
        return tiled or sum_readers(SOURCE, _MAPS[mode], grad_output, transposed)

    return Job(shape, grad_output.order(rank), build)


def _has_wide_edges(gradient: Operand, axes: Sequence[Axis]) -> bool:
    # A thread on an edge adds up a whole pad, while the rest of its warp waits. Short rows put one in every warp.
    width, row_major = axes[-1], gradient.order(len(axes))[-1] != 1
    narrow = gradient.dtype in ("float16", "bfloat16") and prod(gradient.shape) >= TILED_FROM
    return narrow and row_major and len(axes) > 1 and width.size <= 16 and 2 * width.length >= 3 * width.size + 4


def _replication_weights(axis: Axis) -> Weights:
    positions = np.arange(axis.length)[:, None] - axis.before
    return Weights.of(axis.size, positions, np.ones(positions.shape), 1)


def _padded_axes(shape: Ints, mode: str, rank: int, padding: Ints) -> list[Axis]:
    pads = integers("padding", padding, 2 * rank)
    check_planes(shape, rank, allow_empty=mode == "circular")
    axes = []
    for k in range(rank):
        n, before, after = shape[-1 - k], pads[2 * k], pads[2 * k + 1]
        length, period = n + before + after, n + min(before, 0) + min(after, 0)
        check(length < 2**63, "a padded size overflows")
        if mode == "circular":
            check(period >= max(before, after, 0), "a pad must not exceed what the crops leave of its axis")
        else:
            check(length > 0, "each padded size must be positive")
        check(mode != "reflection" or max(before, after) < n, "a pad must be shorter than its axis")
        axes.append(Axis(length, n, 0, True, before, period))
    return axes[::-1]
