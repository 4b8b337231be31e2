"""Convolutions, as nests of loops.

A convolution relates a *wide* tensor to a *narrow* one, which has an element for each window of the wide one. A
transposed convolution has the same three products with the two exchanged, so it is the backward of a plain one.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from opconform.gpu_impl.product.product import Access, Nest, Window, checked_operands, sum_products
from opconform.gpu_impl.runtime.checks import PerAxis, check, check_gradient, per_axis
from opconform.gpu_impl.runtime.job import Job, Operand

Shape = tuple[int, ...]
Side = Literal["wide", "narrow"]

_OTHER: dict[Side, Side] = {"wide": "narrow", "narrow": "wide"}


class Axis(NamedTuple):
    wide: int
    narrow: int
    taps: int
    stride: int
    before: int  # the padding at the start
    dilation: int


class Convolution(NamedTuple):
    """The sizes of a valid call."""

    batch: Shape  # empty if the call is unbatched
    groups: int
    wide_channels: int  # of one group
    narrow_channels: int
    axes: Sequence[Axis]

    def channels(self, side: Side) -> int:
        return self.wide_channels if side == "wide" else self.narrow_channels

    def sizes(self, side: Side) -> Shape:
        return tuple(axis.wide if side == "wide" else axis.narrow for axis in self.axes)

    def shape(self, side: Side) -> Shape:
        return (*self.batch, self.groups * self.channels(side), *self.sizes(side))

    def extents(self, side: Side) -> dict[str, int]:
        """Returns the loops, with the positions of this side. Those named after the sides go over their channels."""
        extents = {"sample": self.batch[0] if self.batch else 1, "group": self.groups}
        extents |= {"wide": self.wide_channels, "narrow": self.narrow_channels}
        for k, (axis, size) in enumerate(zip(self.axes, self.sizes(side), strict=True)):
            extents |= {f"position {k}": size, f"tap {k}": axis.taps}
        return extents

    def channel_strides(self, stride: int, side: Side) -> dict[str, int]:
        return {"group": self.channels(side) * stride, side: stride}

    def plane_strides(self, operand: Operand, side: Side) -> dict[str, int]:
        sample, channel = (0, *operand.strides)[-len(self.axes) - 2 : -len(self.axes)]
        return {"sample": sample, **self.channel_strides(channel, side)}

    def image_strides(self, operand: Operand, side: Side) -> dict[str, int]:
        spatial = {f"position {k}": stride for k, stride in enumerate(operand.strides[-len(self.axes) :])}
        return self.plane_strides(operand, side) | spatial

    def weight_strides(self, weight: Operand) -> dict[str, int]:
        narrow, wide, *taps = weight.strides
        spatial = {f"tap {k}": stride for k, stride in enumerate(taps)}
        return {"group": self.narrow_channels * narrow, "narrow": narrow, "wide": wide, **spatial}

    def windows(self, operand: Operand, side: Side) -> list[Window]:
        """Returns where a position of the other side, and a tap, read this side's tensor."""
        windows = []
        for k, (axis, stride) in enumerate(zip(self.axes, operand.strides[-len(self.axes) :], strict=True)):
            position, tap = f"position {k}", f"tap {k}"
            if side == "wide":
                windows.append(Window(axis.wide, stride, -axis.before, {position: axis.stride, tap: axis.dilation}))
            else:
                windows.append(
                    Window(axis.narrow, stride, axis.before, {position: 1, tap: -axis.dilation}, axis.stride)
                )
        return windows


def forward(
    rank: int,
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Job:
    convolution = _plain(rank, input, weight, stride, padding, dilation, groups)
    return _output(convolution, "narrow", checked_operands(input, weight, bias))


def backward(
    rank: int,
    grad_output: Operand,
    input: Operand,
    weight: Operand,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> tuple[Job, ...]:
    convolution = _plain(rank, input, weight, stride, padding, dilation, groups)
    return _gradients(convolution, "narrow", checked_operands(grad_output, input, weight))


def transposed(
    rank: int,
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Job:
    convolution = _transposed(rank, input, weight, stride, padding, output_padding, dilation, groups)
    return _output(convolution, "wide", checked_operands(input, weight, bias))


def transposed_backward(
    rank: int,
    grad_output: Operand,
    input: Operand,
    weight: Operand,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> tuple[Job, ...]:
    convolution = _transposed(rank, input, weight, stride, padding, output_padding, dilation, groups)
    return _gradients(convolution, "wide", checked_operands(grad_output, input, weight))


def _plain(
    rank: int, input: Operand, weight: Operand, stride: PerAxis, padding: PerAxis | str, dilation: PerAxis, groups: int
) -> Convolution:
    strides, dilations = _checked_steps(rank, input, weight, stride, dilation, groups)
    check(input.shape[-rank - 1] == groups * weight.shape[1], "input must have weight.shape[1] channels in each group")
    reaches = [(taps - 1) * gap for taps, gap in zip(weight.shape[2:], dilations, strict=True)]
    if isinstance(padding, str):
        check(padding in ("same", "valid"), 'padding must be "same", "valid" or integers')
        check(padding == "valid" or all(step == 1 for step in strides), 'padding="same" needs a stride of 1')
        totals = reaches if padding == "same" else [0] * rank
    else:
        totals = [2 * each for each in _checked_padding("padding", padding, rank)]
    axes = []
    for k, size in enumerate(input.shape[-rank:]):
        slack = size + totals[k] - reaches[k] - 1
        check(slack >= 0, "the kernel is larger than the padded input")
        axes.append(Axis(size, slack // strides[k] + 1, weight.shape[2 + k], strides[k], totals[k] // 2, dilations[k]))
    return Convolution(input.shape[: -rank - 1], groups, weight.shape[1], weight.shape[0] // groups, axes)


def _transposed(
    rank: int,
    input: Operand,
    weight: Operand,
    stride: PerAxis,
    padding: PerAxis,
    output_padding: PerAxis,
    dilation: PerAxis,
    groups: int,
) -> Convolution:
    strides, dilations = _checked_steps(rank, input, weight, stride, dilation, groups)
    check(input.shape[-rank - 1] == weight.shape[0], "input must have weight.shape[0] channels")
    check(weight.shape[1] > 0, "weight must not be empty")
    paddings, extras = (
        _checked_padding("padding", padding, rank),
        _checked_padding("output_padding", output_padding, rank),
    )
    axes = []
    for k, (size, taps) in enumerate(zip(input.shape[-rank:], weight.shape[2:], strict=True)):
        check(extras[k] < max(strides[k], dilations[k]), "output_padding must be less than the stride or the dilation")
        wide = (size - 1) * strides[k] + (taps - 1) * dilations[k] + 1 + extras[k] - 2 * paddings[k]
        check(wide > 0, "the padding leaves no output")
        axes.append(Axis(wide, size, taps, strides[k], paddings[k], dilations[k]))
    return Convolution(input.shape[: -rank - 1], groups, weight.shape[1], weight.shape[0] // groups, axes)


def _checked_steps(
    rank: int, input: Operand, weight: Operand, stride: PerAxis, dilation: PerAxis, groups: int
) -> tuple[Shape, Shape]:
    """Checks what both kinds of convolution ask, and returns the stride and the dilation of each axis."""
    check(len(input.shape) in (rank + 1, rank + 2), f"input must have {rank + 1} or {rank + 2} axes")
    check(len(weight.shape) == rank + 2, f"weight must have {rank + 2} axes")
    check(0 < groups <= weight.shape[0], "groups must be between 1 and weight.shape[0]")
    check(weight.shape[0] % groups == 0, "groups must divide weight.shape[0]")
    check(all(n > 0 for n in (*input.shape[-rank:], *weight.shape[2:])), "no spatial axis may be empty")
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    check(all(step > 0 for step in (*strides, *dilations)), "stride and dilation must be positive")
    return strides, dilations


def _checked_padding(name: str, padding: PerAxis, rank: int) -> Shape:
    check(not isinstance(padding, str), f"{name} must be integers")
    amounts = per_axis(name, padding, rank)
    check(all(each >= 0 for each in amounts), f"{name} must not be negative")
    return amounts


def _output(convolution: Convolution, side: Side, operands: Sequence[Operand]) -> Job:
    rank, channels = len(convolution.axes), convolution.channels(side)
    bias = None
    if len(operands) == 3:
        check(
            operands[2].shape == (convolution.groups * channels,), "bias must have an element for each output channel"
        )
        bias = Access(2, convolution.channel_strides(operands[2].strides[0], side))
    return _image(convolution, side, operands, operands[0].order(rank), 1, bias)


def _gradients(convolution: Convolution, side: Side, operands: Sequence[Operand]) -> tuple[Job, Job, Job]:
    """Returns the gradients of a call whose output is on this side."""
    grad_output, input, _ = operands
    check_gradient(grad_output, convolution.shape(side))
    rank = len(convolution.axes)
    order = max(grad_output.order(rank), input.order(rank))  # channels-last, if either is
    return (
        _image(convolution, _OTHER[side], operands, order, 2),
        _weight_gradient(convolution, side, operands),
        _bias_gradient(convolution, side, operands),
    )


def _image(
    convolution: Convolution,
    side: Side,
    operands: Sequence[Operand],
    order: Shape,
    weight: int,
    bias: Access | None = None,
) -> Job:
    """Plans this side's tensor. The first operand is the other side's, and `weight` is the place of the weights."""
    result, source = Operand.dense(operands[0].dtype, convolution.shape(side), order), operands[0]
    left = Access(0, convolution.plane_strides(source, _OTHER[side]))
    right = Access(weight, convolution.weight_strides(operands[weight]))
    windows = convolution.windows(source, _OTHER[side])
    nest = Nest(convolution.extents(side), convolution.image_strides(result, side), left, right, bias, windows)
    return Job(result.shape, order, lambda: sum_products(operands, nest))


def _weight_gradient(convolution: Convolution, side: Side, operands: Sequence[Operand]) -> Job:
    wide, narrow = (0, 1) if side == "wide" else (1, 0)
    order = operands[2].order(len(convolution.axes))
    result = Operand.dense(operands[0].dtype, operands[2].shape, order)
    left = Access(wide, convolution.plane_strides(operands[wide], "wide"))
    right = Access(narrow, convolution.image_strides(operands[narrow], "narrow"))
    windows = convolution.windows(operands[wide], "wide")
    nest = Nest(convolution.extents("narrow"), convolution.weight_strides(result), left, right, None, windows)
    return Job(result.shape, order, lambda: sum_products(operands, nest))


def _bias_gradient(convolution: Convolution, side: Side, operands: Sequence[Operand]) -> Job:
    gradient = Access(0, convolution.image_strides(operands[0], side))
    extents = {name: extent for name, extent in convolution.extents(side).items() if name in gradient.strides}
    nest = Nest(extents, convolution.channel_strides(1, side), gradient)
    return Job((convolution.groups * convolution.channels(side),), (0,), lambda: sum_products(operands, nest))
