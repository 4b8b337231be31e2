"""Pixel and channel shuffles, and roll. Each is a gather, and its backward is its inverse."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from opconform.gpu_impl.checks import Ints, check, check_gradient, integers
from opconform.gpu_impl.gather import Axis, gather, kept_axes, packed
from opconform.gpu_impl.job import Job, Launch, Operand, Steps


def to_pixels(input: Operand, factor: int) -> Job:
    _check_factor(input, factor)
    *leading, c, h, w = kept_axes(input)
    check(c.length % factor**2 == 0, "the channels must divide by the factor squared")
    channels = _kept(c.length // factor**2, c.stride * factor**2)
    phase = c.stride if factor > 1 else 0
    rows = Axis(h.length * factor, h.size, h.stride, True, 0, phase * factor, factor)
    columns = Axis(w.length * factor, w.size, w.stride, True, 0, phase, factor)
    return _job(input, [[axis] for axis in (*leading, channels, rows, columns)], input.order(2))


def to_channels(input: Operand, factor: int) -> Job:
    _check_factor(input, factor)
    *leading, c, h, w = kept_axes(input)
    check(h.length % factor == 0 and w.length % factor == 0, "the height and the width must divide by the factor")
    channels = [c, _kept(factor, h.stride), _kept(factor, w.stride)]
    pixels = [[_kept(axis.length // factor, axis.stride * factor)] for axis in (h, w)]
    return _job(input, [*([axis] for axis in leading), channels, *pixels], input.order(2))


def deal_channels(input: Operand, groups: int) -> Job:
    _check_factor(input, groups)
    batch, c, *rest = kept_axes(input)
    check(c.length % groups == 0, "the channels must divide by the groups")
    each = c.length // groups
    dealt = [_kept(each, c.stride), _kept(groups, c.stride * each)]
    return _job(input, [[batch], dealt, *([axis] for axis in rest)], input.order())


def _collect_channels(input: Operand, groups: int) -> Job:
    return deal_channels(input, max(input.shape[1] // groups, 1))


def roll(input: Operand, shifts: Ints, dims: Ints, sign: int = 1) -> Job:
    shifts, dims, rank = integers("shifts", shifts), integers("dims", dims), len(input.shape)
    check(len(shifts) == max(len(dims), 1), "there must be a shift for each of dims, or one if there are no dims")
    check(all(-rank <= dim < rank for dim in dims), "each of dims must be an axis of the input")
    order = input.order() if dims else tuple(range(rank))  # a flat roll is row-major

    def along_axes() -> Launch:
        axes = kept_axes(input)
        for shift, dim in zip(shifts, dims, strict=True):
            axes[dim] = axes[dim]._replace(before=(axes[dim].before + sign * shift) % axes[dim].size)
        return gather("rearrange.cu", "Rotate", input, [axes[k]._replace(mapped=axes[k].before > 0) for k in order])

    def flat() -> Launch | Steps:
        count = prod(input.shape)
        axis = Axis(count, count, 1, True, sign * shifts[0] % count)
        return packed(input, lambda dense: gather("rearrange.cu", "Rotate", dense, [axis]))

    return Job(input.shape, order, along_axes if dims else flat)


def _backward(there: Callable[..., Job], back: Callable[..., Job], gradient: Operand, shape: Ints, *params: Any) -> Job:
    shape = integers("input_shape", shape)
    check_gradient(gradient, shape, there(Operand(gradient.dtype, shape, (0,) * len(shape)), *params).shape)
    return back(gradient, *params)._replace(shape=shape)


to_pixels_backward = partial(_backward, to_pixels, to_channels)
to_channels_backward = partial(_backward, to_channels, to_pixels)
deal_channels_backward = partial(_backward, deal_channels, _collect_channels)
roll_backward = partial(_backward, roll, partial(roll, sign=-1))


def _check_factor(input: Operand, factor: int) -> None:
    check(len(input.shape) >= 3, "the input must have at least 3 axes")
    check(factor >= 1, "the factor must be at least 1")


def _kept(length: int, stride: int) -> Axis:
    return Axis(length, length, stride)


def _job(input: Operand, digits: list[list[Axis]], order: tuple[int, ...]) -> Job:
    """Each axis of the output counts through its `digits`, outermost first."""
    shape = tuple(prod(axis.length for axis in each) for each in digits)
    axes = [axis for k in order for axis in digits[k]]
    return Job(shape, order, lambda: gather("space_batch.cu", "ToSpace", input, axes))
