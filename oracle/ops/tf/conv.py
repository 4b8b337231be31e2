"""Convolutions, and the fully connected layer, as LiteRT has them."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from opconform.oracle.axes import Window
from opconform.oracle.contractions import BIAS_FITS, DENSE_OPERANDS, MATMUL, convolution, dense_layer, reordered
from opconform.oracle.dtypes import FLOAT32, INT8, INT32, DType
from opconform.oracle.op import NOT_EMPTY, Constraint, Constraints, Definition, Op, constrained, forward_only, require
from opconform.oracle.ops.tf.spelling import (
    CLAMP,
    CLAMP_FITS,
    IMAGE,
    PADDING,
    clamp_bounds,
    require_nhwc,
    same_or_valid,
)
from opconform.oracle.parameters import Ints, Parameter, Reals
from opconform.oracle.plan import IndexMap, Plan
from opconform.oracle.precision import Rounding
from opconform.oracle.product import BROADCAST, Access, Bias, Index, Product
from opconform.oracle.quantized import (
    MULTIPLIERS,
    ZERO_POINTS,
    PerChannel,
    QuantizedProduct,
    Rescaling,
    per_channel,
    require_zero_points,
)
from opconform.oracle.signature import Operand, Signature
from opconform.oracle.tensor import Shape, Tensor, row_major_strides
from opconform.oracle.windows import POSITIVE_WINDOW, SOME_WINDOW, require_window

_FINISHING: Constraints = {
    "C4": CLAMP_FITS,
    "Q1": Constraint(ZERO_POINTS, by_dtype=True),
    "Q2": Constraint("The weight has one scale, or one for each output channel.", by_dtype=True),
    "Q3": Constraint(MULTIPLIERS, by_dtype=True),
}
_CONSTRAINTS: Constraints = {
    "C1": "The input is `[N, H, W, C]`, and the weight has four axes.",
    "C2": NOT_EMPTY,
    "C3": POSITIVE_WINDOW,
    "C5": SOME_WINDOW,
    "C7": BIAS_FITS,
    **_FINISHING,
}
_LAST = (0, 2, 3, 1)  # the order of axes that puts the channels last


@constrained(**_CONSTRAINTS, C6="The weight's last axis divides `C`, and that many groups divide its first axis.")
def tf_conv2d(
    input: Tensor, weight: Tensor, bias: Tensor | None, strides: Ints, padding: str, dilations: Ints, **finishing: Any
) -> Plan:
    """As `conv2d` on `[N, H, W, C]`, with a weight of `[Co, KH, KW, C / groups]` and the windows of `tf_max_pool`.

    The result is held within `clamp`, which is a fused activation's `[low, high]` in stored values. A floating call
    ignores the scales and the zero points.

    For int8 the bias is int32, and the weight has a zero point of 0. The exact sum of `(input - input_zero_point) *
    weight` and the bias is scaled by the multiplier `input_scale * weight_scale / output_scale`. Then
    `output_zero_point` is added, and the result saturates. As in LiteRT's reference kernels, the multiplier has 31
    bits, and there are two roundings: of the product to its high 32 bits with ties up, and of the shift with ties away
    from zero. So a sum of 5 with a multiplier of 1/4 gives 2.
    """
    windows, lengths = _windows(input.shape, weight.shape, strides, padding, dilations)
    (outputs, _, _, each_group), channels = weight.shape, input.shape[3]
    divides = each_group and outputs and channels % each_group == 0 and outputs % (channels // each_group) == 0
    require(bool(divides), "C6", f"{weight.shape} for {channels} channels")
    plan = convolution(_channels_first(input.shape), outputs, channels // each_group, windows, lengths)
    return _finished(_channels_last(plan, reordered(plan.factors[1], _LAST), bias), input.dtype, **finishing)


@constrained(**_CONSTRAINTS, C6="The weight's first axis has one element, and its last is a multiple of `C`.")
def tf_depthwise_conv2d(
    input: Tensor, weight: Tensor, bias: Tensor | None, strides: Ints, padding: str, dilations: Ints, **finishing: Any
) -> Plan:
    """As `tf_conv2d` with a group for each input channel, and a weight of `[1, KH, KW, C * multiplier]`.

    Output channel `o` reads input channel `o // multiplier`.
    """
    windows, lengths = _windows(input.shape, weight.shape, strides, padding, dilations)
    outputs, channels = weight.shape[3], input.shape[3]
    require(weight.shape[0] == 1 and outputs >= 1 and outputs % channels == 0, "C6", f"{weight.shape} for {channels}")
    plan = convolution(_channels_first(input.shape), outputs, channels, windows, lengths)
    return _finished(_channels_last(plan, reordered(plan.factors[1], (1, 2, 3, 0)), bias), input.dtype, **finishing)


@constrained(
    **_CONSTRAINTS | {"C5": "`output_shape` is `[N, H, W, Co]`, and `tf_conv2d` would take it to the input's sizes."},
    C6="The weight is `[Co, KH, KW, C]`, with at least one output channel.",
)
def tf_transpose_conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    output_shape: Ints,
    strides: Ints,
    padding: str,
    **finishing: Any,
) -> Plan:
    """The transpose of the `tf_conv2d` that takes `output_shape` to the input's sizes, plus the bias.

    Each `input[n, y, x, c] * weight[o, i, j, c]` is added to `output[n, y * s - p + i, x * s - p + j, o]`, if that
    exists. The clamp and int8 are as in `tf_conv2d`.
    """
    _require_image_and_weight(input.shape, weight.shape)
    outputs, *_, channels = weight.shape
    require(outputs >= 1 and channels == input.shape[3], "C6", f"{weight.shape} for {input.shape}")
    require(min(output_shape[1:]) >= 1, "C5", output_shape)
    windows, lengths = _windows(tuple(output_shape), weight.shape, strides, padding, [1, 1])
    fits = (output_shape[0], *lengths, output_shape[3]) == (*input.shape[:3], outputs)
    require(fits, "C5", f"{output_shape} for {input.shape}")
    plan = convolution(_channels_first(input.shape), outputs, 1, windows, output_shape[1:3], transposed=True)
    return _finished(_channels_last(plan, reordered(plan.factors[1], (1, 2, 3, 0)), bias), input.dtype, **finishing)


@constrained(
    C1="The input has at least one axis, and the weight is `[N, K]`.",
    C2=MATMUL["C2"],
    C3=BIAS_FITS,
    C5="The weight is not empty.",
    **_FINISHING,
)
def tf_fully_connected(
    input: Tensor, weight: Tensor, bias: Tensor | None, keep_num_dims: bool, **finishing: Any
) -> Plan:
    """As `linear`, with the clamp and the int8 of `tf_conv2d`.

    Unless `keep_num_dims`, the output's leading axes are flattened into one.

    Only the rounding of int8 differs. LiteRT's reference kernel multiplies the sum by the multiplier in float64, and
    rounds that once, with ties away from zero. So a sum of 5 with a multiplier of 1/4 gives 1.
    """
    shapes = f"{input.shape} and {weight.shape}"
    require(len(input.shape) >= 1 and len(weight.shape) == 2, "C1", shapes)
    require(input.shape[-1] == weight.shape[1], "C2", shapes)
    require(bias is None or bias.shape == weight.shape[:1], "C3", bias and bias.shape)
    require(all(weight.shape), "C5", weight.shape)
    plan = dense_layer(input.shape, weight.shape, weight.shape[:1])
    if not keep_num_dims:
        *rows, columns = plan.result.shape
        steps = dict(zip(plan.result.loops, row_major_strides(tuple(n or 1 for n in rows)), strict=False))
        flat = Access.of("output", (prod(rows), columns), [Index(steps) if steps else BROADCAST, "N"])
        plan = plan.with_accesses(flat, *plan.factors)
    return _finished(plan, input.dtype, rounding="float64", **finishing)


def _require_image_and_weight(input: Shape, weight: Shape) -> None:
    require(len(weight) == 4, "C1", weight)
    require_nhwc(input)


def _windows(input: Shape, weight: Shape, strides: Ints, padding: str, dilations: Ints) -> tuple[list[Window], Ints]:
    """Returns the windows along the two spatial axes, and how many each has."""
    _require_image_and_weight(input, weight)
    given = [require_window(Window(k, s, 0, 0, d)) for k, s, d in zip(weight[1:3], strides, dilations, strict=True)]
    axes = [same_or_valid(n, window, padding) for n, window in zip(input[1:3], given, strict=True)]
    return [axis.form for axis in axes if isinstance(axis.form, Window)], [axis.length for axis in axes]


def _channels_first(shape: Shape) -> Shape:
    return shape[0], shape[3], *shape[1:3]


def _channels_last(plan: Product, weight: Access, bias: Tensor | None) -> Product:
    output, input = reordered(plan.result, _LAST), reordered(plan.factors[0], _LAST)
    require(bias is None or bias.shape == output.shape[3:], "C7", bias and bias.shape)
    return replace(plan.with_accesses(output, input, weight), input=IndexMap(input.shape), bias=Bias(output.shape[3:]))


def _finished(
    plan: Product,
    dtype: DType,
    clamp: Reals,
    input_scale: float,
    input_zero_point: int,
    weight_scale: Sequence[float],
    output_scale: float,
    output_zero_point: int,
    rounding: Rounding = "double",
) -> Plan:
    plan = replace(plan, clamp=clamp_bounds(dtype, clamp))
    if dtype.inexact:
        return plan
    require_zero_points(dtype, input_zero_point, output_zero_point)
    scales = per_channel(weight_scale, plan.output.shape[-1], axis=-1)
    rescaling = Rescaling.of(input_scale, scales, output_scale, output_zero_point, rounding)
    return QuantizedProduct.like(plan, [PerChannel([input_zero_point]), PerChannel([0])], rescaling)


def _op(definition: Definition, operands: Sequence[Operand], output: str, *parameters: Parameter) -> Op:
    rows = FLOAT32, {"input": INT8, "weight": INT8, "bias": INT32, "output": INT8}
    signature = Signature(operands, rows, [Operand("output", output)])
    return forward_only(definition, signature, (*parameters, CLAMP, *_QUANTIZATION), "product")


def _convolution(definition: Definition, weight: str, *parameters: Parameter) -> Op:
    operands = IMAGE, Operand("weight", weight), Operand("bias", "Co", "bias", optional=True)
    return _op(definition, operands, "N OH OW Co", *parameters)


_QUANTIZATION = (
    Parameter("input_zero_point", "integer", "zero_point", default=0),
    Parameter("output_zero_point", "integer", "zero_point", default=0),
    Parameter("input_scale", "real", "quantum", default=1.0),
    Parameter("weight_scale", "reals", "quantum", default=(1.0,)),
    Parameter("output_scale", "real", "quantum", default=1.0),
)
_STRIDES = Parameter("strides", "per_axis", "stride", 2, 1, range(1, 4))
_DILATIONS = Parameter("dilations", "per_axis", "dilation", 2, 1, range(1, 4))
OPS = [
    _convolution(tf_conv2d, "Co KH KW Cg", _STRIDES, PADDING, _DILATIONS),
    _convolution(tf_depthwise_conv2d, "1 KH KW Co", _STRIDES, PADDING, _DILATIONS),
    _convolution(tf_transpose_conv, "Co KH KW C", Parameter("output_shape", "integers", "size", 4), _STRIDES, PADDING),
    _op(tf_fully_connected, DENSE_OPERANDS, "batch... N", Parameter("keep_num_dims", "flag", "mode", default=False)),
]
