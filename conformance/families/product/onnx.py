"""Products as ONNX models of one node. As in a real model, all but the first operand are constants."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.onnx import Call, one_node
from opconform.conformance.core.arrays import Array


def onnx_conv(input: Array, weight: Array, bias: Array | None = None, **attributes: Any) -> Call:
    return one_node("Conv", {"input": input}, weight, bias, **attributes)


def onnx_conv_transpose(input: Array, weight: Array, bias: Array | None = None, **attributes: Any) -> Call:
    return one_node("ConvTranspose", {"input": input}, weight, bias, **attributes)


def onnx_gemm(
    input: Array, other: Array, bias: Array | None = None, *, alpha: float, beta: float, **transposes: Any
) -> Call:
    return one_node("Gemm", {"input": input}, other, bias, alpha=float(alpha), beta=float(beta), **transposes)


def onnx_matmul(input: Array, other: Array) -> Call:
    return one_node("MatMul", {"input": input}, other)


def onnx_conv_integer(input: Array, weight: Array, x_zero_point: int, w_zero_point: Ints, **attributes: Any) -> Call:
    zero_points = _per_channel([x_zero_point], input.dtype), _per_channel(w_zero_point, weight.dtype)
    return _with_int32_output(one_node("ConvInteger", {"input": input}, weight, *zero_points, **attributes))


def onnx_matmul_integer(input: Array, other: Array, a_zero_point: int, b_zero_point: Ints) -> Call:
    zero_points = _per_channel([a_zero_point], input.dtype), _per_column(_per_channel(b_zero_point, other.dtype), other)
    return _with_int32_output(one_node("MatMulInteger", {"input": input}, other, *zero_points))


def onnx_qlinear_conv(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    x_scale: float,
    x_zero_point: int,
    w_scale: list[float],
    w_zero_point: Ints,
    y_scale: float,
    y_zero_point: int,
    **attributes: Any,
) -> Call:
    of_input, of_output = _grid([x_scale], [x_zero_point], input.dtype), _grid([y_scale], [y_zero_point], input.dtype)
    constants = *of_input, weight, *_grid(w_scale, w_zero_point, weight.dtype), *of_output, bias
    return one_node("QLinearConv", {"input": input}, *constants, **attributes)


def onnx_qlinear_matmul(
    input: Array,
    other: Array,
    a_scale: float,
    a_zero_point: int,
    b_scale: list[float],
    b_zero_point: Ints,
    y_scale: float,
    y_zero_point: int,
) -> Call:
    of_input, of_output = _grid([a_scale], [a_zero_point], input.dtype), _grid([y_scale], [y_zero_point], input.dtype)
    of_other = [_per_column(each, other) for each in _grid(b_scale, b_zero_point, other.dtype)]
    return one_node("QLinearMatMul", {"input": input}, *of_input, other, *of_other, *of_output)


def _per_channel(values: Sequence[float], dtype: Any) -> Array:
    """Returns a scalar if one value serves every channel."""
    return np.array(values[0] if len(values) == 1 else values, dtype)


def _per_column(values: Array, other: Array) -> Array:
    """Repeats the values for each matrix of a batch, as ONNX wants them."""
    return np.tile(values, (*other.shape[:-2], 1, 1)) if values.ndim and other.ndim > 2 else values


def _grid(scales: list[float], zero_points: Ints, dtype: Any) -> list[Array]:
    """Returns a scale and a zero point, which ONNX wants in the same shape."""
    return list(np.broadcast_arrays(_per_channel(scales, np.float32), _per_channel(zero_points, dtype)))


def _with_int32_output(call: Call) -> Call:
    call["model"].graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT32
    return call


def with_constants_fed(function: Callable[..., Call], *arrays: Array | None, **params: Any) -> Call:
    """Makes each constant an input, so that an engine cannot pack the weights beforehand."""
    call = function(*arrays, **params)
    graph = call["model"].graph
    for each in graph.initializer:
        graph.input.append(onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims))
        call["feeds"][each.name] = onnx.numpy_helper.to_array(each).copy()
    del graph.initializer[:]
    return call


ROUTES = {
    name: {"weights as inputs": partial(with_constants_fed, function)}
    for name, function in dict(globals()).items()
    if name.startswith("onnx_")
}
