"""Conv, ConvTranspose, ConvInteger and QLinearConv."""

from collections.abc import Sequence
from typing import Any

from opconform.oracle.axes import Window
from opconform.oracle.contractions import CHANNELS, convolution, require_channels, transposed_length
from opconform.oracle.dtypes import FLOATS, INT32
from opconform.oracle.op import Constraints, Definition, Op, constrained, forward_only, require
from opconform.oracle.ops.onnx.quantization import (
    QUANTIZED,
    ZERO_POINTS_FIT,
    rescaling,
    rows_of_bytes,
    scales_named,
    zero_points,
    zero_points_named,
)
from opconform.oracle.ops.onnx.spelling import AUTO_PAD, windows_of
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.product import Product
from opconform.oracle.quantized import QuantizedProduct
from opconform.oracle.signature import ANY_IMAGE, Operand, Row, Signature
from opconform.oracle.tensor import Tensor
from opconform.oracle.windows import WINDOWED, require_window, some_windows

_CONSTRAINTS: Constraints = {
    "C1": "The input is `[N, C, spatial...]`, and the weight has its rank. Each list has an entry for each spatial "
    "axis, and `pads` has two. `kernel_shape` is that of the weight's taps.",
    "C2": "No spatial axis of the input is empty.",
    **WINDOWED,
    **CHANNELS,
    "C9": "`pads` is all zeros unless `auto_pad` is `NOTSET`.",
}


@constrained(**_CONSTRAINTS)
def onnx_conv(input: Tensor, weight: Tensor, bias: Tensor | None, group: int, auto_pad: str, **window: Any) -> Product:
    """As `conv2d`, of any rank, except that `pads` may differ at the two ends of an axis.

    A list that is None has its default for every axis: 1 for `strides` and `dilations`, and 0 for `pads`. `SAME_UPPER`
    and `SAME_LOWER` pad just enough for `ceil(n / stride)` outputs, with an odd pad at the end or at the start.
    `[[[1, 2, 3]]]` with a weight of `[[[1, 10]]]` and `SAME_UPPER` is `[[[21, 32, 3]]]`.
    """
    windows, sizes = _windows(input, weight, auto_pad, **window), input.shape[2:]
    outputs = require_channels(input.shape[1], weight.shape, group, bias, transposed=False)
    if auto_pad.startswith("SAME"):
        windows = [each.same(n, auto_pad == "SAME_LOWER") for n, each in zip(sizes, windows, strict=True)]
    lengths = [some_windows(n, each).length for n, each in zip(sizes, windows, strict=True)]
    return convolution(input.shape, outputs, group, windows, lengths)


@constrained(
    **_CONSTRAINTS | {"C5": "Each output size is at least 1."},
    C10="Each output padding is at least 0, and less than its stride or its dilation.",
)
def onnx_conv_transpose(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    group: int,
    auto_pad: str,
    output_padding: Ints | None,
    output_shape: Ints | None,
    **window: Any,
) -> Plan:
    """As `conv_transpose2d`, of any rank, with the lists of `onnx_conv`.

    `output_shape` gives the output's spatial sizes, and `SAME_UPPER` and `SAME_LOWER` make them `n * stride`. The pads
    then follow. An odd one is at the end for `SAME_UPPER`, and otherwise at the start. An output that is longer than
    the windows cover has the rest at its end. `[[[1, 2]]]` with a weight of `[[[1, 10]]]` and `SAME_UPPER` is
    `[[[1, 12]]]`.
    """
    windows, sizes = _windows(input, weight, auto_pad, **window), input.shape[2:]
    outputs = require_channels(input.shape[1], weight.shape, group, bias, transposed=True)
    extras = output_padding or [0] * len(sizes)
    require(len(extras) == len(output_shape or sizes) == len(sizes), "C1", f"{output_padding} and {output_shape}")
    within = (0 <= extra < max(each.stride, each.dilation) for extra, each in zip(extras, windows, strict=True))
    require(all(within), "C10", extras)

    lengths = list(map(transposed_length, sizes, windows, extras))
    if output_shape or auto_pad.startswith("SAME"):
        whole = [length + each.before + each.after for length, each in zip(lengths, windows, strict=True)]
        lengths = list(output_shape or (n * each.stride for n, each in zip(sizes, windows, strict=True)))
        totals = [max(full - length, 0) for full, length in zip(whole, lengths, strict=True)]
        starts = [total // 2 if auto_pad == "SAME_UPPER" else total - total // 2 for total in totals]
        windows = [each._replace(before=start) for each, start in zip(windows, starts, strict=True)]
    require(min(lengths) >= 1, "C5", lengths)
    return convolution(input.shape, outputs, group, windows, lengths, transposed=True)


@constrained(**_CONSTRAINTS, **ZERO_POINTS_FIT)
def onnx_conv_integer(input: Tensor, weight: Tensor, x_zero_point: int, w_zero_point: Ints, **others: Any) -> Plan:
    """The exact `onnx_conv` of `input - x_zero_point` and `weight - w_zero_point`, in int32. It has no bias.

    So the padding stands for the input's zero point. A sum that overflows wraps. The weight may be int8 or uint8,
    whichever the input is.
    """
    plan = onnx_conv.plan(input, weight, None, **others)
    assert isinstance(plan, Product)
    return QuantizedProduct.like(plan, zero_points(input, x_zero_point, weight, w_zero_point, axis=0))


@constrained(**_CONSTRAINTS, **QUANTIZED)
def onnx_qlinear_conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    x_scale: float,
    x_zero_point: int,
    w_scale: Sequence[float],
    w_zero_point: Ints,
    y_scale: float,
    y_zero_point: int,
    **others: Any,
) -> Plan:
    """The sum of `onnx_conv_integer` plus an int32 bias, times the multiplier `x_scale * w_scale / y_scale`.

    That is rounded to the nearest integer with ties to even, `y_zero_point` is added, and the result saturates in the
    input's dtype. A kernel may scale in float32, so within that rounding of a tie either neighbour is right.
    """
    plan = onnx_conv.plan(input, weight, bias, **others)
    assert isinstance(plan, Product)
    zeros = zero_points(input, x_zero_point, weight, w_zero_point, axis=0)
    scaled = rescaling(input.dtype, x_scale, w_scale, y_scale, y_zero_point, weight.shape[0], axis=1)
    return QuantizedProduct.like(plan, zeros, scaled)


def _windows(
    input: Tensor,
    weight: Tensor,
    auto_pad: str,
    kernel_shape: Ints | None,
    strides: Ints | None,
    pads: Ints | None,
    dilations: Ints | None,
) -> list[Window]:
    rank, taps = len(input.shape) - 2, list(weight.shape[2:])
    require(kernel_shape in (None, taps), "C1", f"{kernel_shape} for {weight.shape}")
    windows = windows_of(rank, taps, strides or [1] * rank, pads or [0] * 2 * rank, dilations or [1] * rank)
    require(all(input.shape[2:]), "C2", input.shape)
    require(auto_pad == "NOTSET" or not any(pads or ()), "C9", f"{pads} with {auto_pad}")
    return list(map(require_window, windows))


def _op(definition: Definition, operands: Sequence[Operand], rows: Sequence[Row], *more: Parameter) -> Op:
    signature = Signature([ANY_IMAGE, *operands], rows, [Operand("output", "N Co outputs...")])
    return forward_only(definition, signature, (*_ATTRIBUTES, *more), "product")


_ATTRIBUTES = (
    Parameter("kernel_shape", "integers", "restated", default=None),
    Parameter("strides", "integers", "stride", default=None),
    Parameter("pads", "integers", "pad", default=None, halves=True),
    Parameter("dilations", "integers", "dilation", default=None),
    Parameter("group", "integer", "groups", default=1, values=range(1, 3)),
    AUTO_PAD,
)
_TRANSPOSING = (
    Parameter("output_padding", "integers", "output_pad", default=None),
    Parameter("output_shape", "integers", "size", default=None),
)
_WEIGHT, _BIAS = Operand("weight", "Co Cg taps..."), Operand("bias", "Co", "bias", optional=True)
OPS = [
    _op(onnx_conv, [_WEIGHT, _BIAS], FLOATS),
    _op(onnx_conv_transpose, [Operand("weight", "C Cog taps..."), _BIAS], FLOATS, *_TRANSPOSING),
    _op(onnx_conv_integer, [_WEIGHT], rows_of_bytes("weight", INT32), *zero_points_named("x", "w")),
    _op(onnx_qlinear_conv, [_WEIGHT, _BIAS], rows_of_bytes("weight"), *scales_named("x", "w")),
]
