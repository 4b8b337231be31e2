"""Pixel and channel shuffles. Each is a gather, and its backward is its inverse."""

from math import prod

from opconform.gpu_impl.common.gather import Axis, gather, identity_axes, identity_axis
from opconform.gpu_impl.runtime.checks import Ints, check, checked_input_shape
from opconform.gpu_impl.runtime.job import Job, Operand


def pixel_shuffle(input: Operand, upscale_factor: int) -> Job:
    factor = _checked_factor(input, upscale_factor)
    *leading, c, h, w = identity_axes(input)
    check(c.length % factor**2 == 0, "the channels must divide by the factor squared")
    channels = identity_axis(c.length // factor**2, c.stride * factor**2)
    phase = c.stride if factor > 1 else 0
    rows = Axis(h.length * factor, h.size, h.stride, True, 0, phase * factor, factor)
    columns = Axis(w.length * factor, w.size, w.stride, True, 0, phase, factor)
    return _job(input, [[axis] for axis in (*leading, channels, rows, columns)], input.order(2))


def pixel_shuffle_backward(grad_output: Operand, input_shape: Ints, upscale_factor: int) -> Job:
    checked_input_shape(grad_output, input_shape, lambda input: pixel_shuffle(input, upscale_factor))
    return pixel_unshuffle(grad_output, upscale_factor)


def pixel_unshuffle(input: Operand, downscale_factor: int) -> Job:
    factor = _checked_factor(input, downscale_factor)
    *leading, c, h, w = identity_axes(input)
    check(h.length % factor == 0 and w.length % factor == 0, "the height and the width must divide by the factor")
    channels = [c, identity_axis(factor, h.stride), identity_axis(factor, w.stride)]
    pixels = [[identity_axis(axis.length // factor, axis.stride * factor)] for axis in (h, w)]
    return _job(input, [*([axis] for axis in leading), channels, *pixels], input.order(2))


def pixel_unshuffle_backward(grad_output: Operand, input_shape: Ints, downscale_factor: int) -> Job:
    checked_input_shape(grad_output, input_shape, lambda input: pixel_unshuffle(input, downscale_factor))
    return pixel_shuffle(grad_output, downscale_factor)


def channel_shuffle(input: Operand, groups: int) -> Job:
    _checked_factor(input, groups)
    batch, c, *rest = identity_axes(input)
    check(c.length % groups == 0, "the channels must divide by the groups")
    each = c.length // groups
    channels = [identity_axis(each, c.stride), identity_axis(groups, c.stride * each)]
    return _job(input, [[batch], channels, *([axis] for axis in rest)], input.order())


def channel_shuffle_backward(grad_output: Operand, input_shape: Ints, groups: int) -> Job:
    shape = checked_input_shape(grad_output, input_shape, lambda input: channel_shuffle(input, groups))
    return channel_shuffle(grad_output, max(shape[1] // groups, 1))


def _checked_factor(input: Operand, factor: int) -> int:
    check(len(input.shape) >= 3, "the input must have at least 3 axes")
    check(factor >= 1, "the factor must be at least 1")
    return factor


def _job(input: Operand, digits: list[list[Axis]], order: tuple[int, ...]) -> Job:
    """Returns a gather in which each axis of the output counts through its `digits`, outermost first."""
    shape = tuple(prod(axis.length for axis in each) for each in digits)
    axes = [axis for k in order for axis in digits[k]]
    return Job(shape, order, lambda: gather("rearrange/space_batch.cu", "ToSpace", input, axes))
