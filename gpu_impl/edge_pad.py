"""Replication, reflection and circular pads."""

from opconform.gpu_impl.checks import Ints, check, check_gradient, check_planes, integers
from opconform.gpu_impl.gather import Axis, gather, kept_axes
from opconform.gpu_impl.job import Job, Operand
from opconform.gpu_impl.sum import sum_readers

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
    return Job(shape, gradient.order(rank), lambda: sum_readers(SOURCE, map, gradient, transposed))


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
