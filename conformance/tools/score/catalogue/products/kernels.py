"""Each product op: reads its operands, calls a GEMM or a convolution, and stores. They trust their caller."""

from typing import Any

import numpy as np

from ..steps import Array, is_float
from . import conv, gemm
from .steps import ProductSteps
from .windows import litert_window, onnx_window, torch_window

Params = dict[str, Any]


def run_product(steps: ProductSteps, op: str, *tensors: Array, **params: Any) -> Any:
    params = steps.params(params)
    gradients, (x, w, *rest) = (tensors[:1], tensors[1:]) if op.endswith("_backward") else ((), tensors)
    x, w, bias = steps.load_input(x), steps.load_weight(w), steps.load_bias(rest[0] if rest else None, w)
    if op.startswith("tf_"):
        return _litert(steps, op, x, w, bias, params)
    if not is_float(x.dtype):
        return _onnx_integers(steps, op, x, w, bias, params)
    dtype = x.dtype
    x, w, bias = _widened(steps, x, w, bias)
    if gradients:
        gradient = steps.operand(gradients[0].astype(x.dtype))
        return tuple(steps.round(each, dtype) for each in _backward(steps, op, gradient, x, w, dtype, params))
    return steps.round(_forward(steps, op, x, w, bias, dtype, params), dtype)


def _widened(steps: ProductSteps, x: Array, w: Array, bias: Array | None) -> tuple[Array, Array, Array | None]:
    wide = steps.accumulator(x.dtype)
    return steps.operand(x.astype(wide)), steps.operand(w.astype(wide)), None if bias is None else bias.astype(wide)


def _forward(steps: ProductSteps, op: str, x: Array, w: Array, bias: Array | None, dtype: Any, params: Params) -> Array:
    if op.endswith("matmul"):
        return gemm.matmul(steps, x, w, dtype)
    if op == "linear":
        return gemm.linear(steps, x, w, bias, dtype)
    if op == "onnx_gemm":
        return gemm.scaled_gemm(steps, x, w, bias, dtype, **params)
    if x.ndim < w.ndim:
        return _forward(steps, op, x[None], w, bias, dtype, params)[0]
    sizes, taps = x.shape[2:], w.shape[2:]
    window = onnx_window(steps, sizes, taps, params) if op.startswith("onnx_") else torch_window(sizes, taps, params)
    if "transpose" in op:
        return conv.transpose(steps, x, w, bias, window, dtype)
    return conv.convolve(steps, x, w, bias, window, dtype)


def _backward(
    steps: ProductSteps, op: str, gradient: Array, x: Array, w: Array, dtype: Any, params: Params
) -> list[Array]:
    if op == "matmul_backward":
        return gemm.matmul_backward(steps, gradient, x, w, dtype)
    if op == "linear_backward":
        return gemm.linear_backward(steps, gradient, x, w, dtype)
    if x.ndim < w.ndim:
        of_input, *others = _backward(steps, op, gradient[None], x[None], w, dtype, params)
        return [of_input[0], *others]
    window = torch_window(x.shape[2:], w.shape[2:], params)
    if "transpose" in op:
        of_input = conv.convolve(steps, gradient, w, None, window, dtype)
        of_weight = conv.weight_gradient(steps, gradient, x, window, dtype)
    else:
        of_input = conv.transpose(steps, gradient, w, None, window, dtype)
        of_weight = conv.weight_gradient(steps, x, gradient, window, dtype)
    return [of_input, of_weight.reshape(w.shape), conv.bias_gradient(steps, gradient)]


def _as_int32(total: Array) -> Array:
    """Wraps sums, which are exact in float64, as a 32-bit accumulator does. They are returned in 64 bits."""
    return np.asarray(total).astype(np.int64).astype(np.int32).astype(np.int64)


def _along(values: Any, trailing_axes: int) -> Array:
    return np.reshape(values, (-1, *[1] * trailing_axes) if len(values) > 1 else ())


def _onnx_integers(steps: ProductSteps, op: str, x: Array, w: Array, bias: Array | None, params: Params) -> Array:
    first, second = "xw" if "conv" in op else "ab"
    x_zero, w_zeros = params[f"{first}_zero_point"], steps.weight_zero_points(params[f"{second}_zero_point"])
    if "conv" in op:
        window = onnx_window(steps, x.shape[2:], w.shape[2:], params)
        centred = steps.centre(x, x_zero), steps.centre(w, _along(w_zeros, w.ndim - 1))
        total = conv.convolve(steps, *centred, bias, window, x.dtype, steps.padding(x_zero))
    elif steps.byte_dot:
        total = _corrected_for_zero_points(steps.byte_dot, x, x_zero, w, _along(w_zeros, 0))
    else:
        total = gemm.matmul(steps, steps.centre(x, x_zero), steps.centre(w, _along(w_zeros, 0)), x.dtype)
    if op.endswith("_integer"):
        return _as_int32(total).astype(np.int32)
    scales = _along(steps.weight_scales(params[f"{second}_scale"], x), x.ndim - 2 if "conv" in op else 0)
    scaled = steps.rescale_float(_as_int32(total), params[f"{first}_scale"], scales, params["y_scale"])
    return steps.saturate(scaled.astype(float) + params["y_zero_point"], x.dtype)


def _corrected_for_zero_points(byte_dot: Any, x: Array, x_zero: int, w: Array, w_zeros: Array) -> Array:
    a, b = gemm.as_matrices(x.astype(float), w.astype(float))
    row_sums, column_sums = a.sum(-1, keepdims=True), b.sum(-2, keepdims=True)
    total = byte_dot(a, b) - x_zero * column_sums - w_zeros * (row_sums - a.shape[-1] * x_zero)
    return total.reshape(gemm.product_shape(x, w))


def _litert(steps: ProductSteps, op: str, x: Array, w: Array, bias: Array | None, params: Params) -> Array:
    if is_float(x.dtype):
        total = _litert_sums(steps, op, *_widened(steps, x, w, bias), x.dtype, 0, params)
        low, high = np.array(params["clamp"] or (-np.inf, np.inf)).astype(x.dtype)
        return steps.round(steps.clamp(total, low, high), x.dtype)
    zero = params["input_zero_point"]
    total = _litert_sums(steps, op, steps.centre(x, zero), w.astype(float), bias, x.dtype, steps.padding(zero), params)
    scales = _along(steps.weight_scales(params["weight_scale"], x), 0)
    rescale = steps.rescale_dense if op == "tf_fully_connected" else steps.rescale_fixed
    scaled = rescale(_as_int32(total), params["input_scale"], scales, params["output_scale"])
    shifted = scaled.astype(float) + params["output_zero_point"]
    return steps.saturate(steps.clamp(shifted, *(params["clamp"] or (-np.inf, np.inf))), x.dtype)


def _litert_sums(
    steps: ProductSteps, op: str, x: Array, w: Array, bias: Array | None, dtype: Any, padding: Any, params: Params
) -> Array:
    if op == "tf_fully_connected":
        return gemm.linear(steps, x if params["keep_num_dims"] else gemm.as_rows(x), w, bias, dtype)
    x, taps = x.transpose(0, 3, 1, 2), w.shape[1:3]
    if op == "tf_transpose_conv":
        window = litert_window(steps, params["output_shape"][1:3], taps, 1, params)
        image = conv.transpose(steps, x, w.transpose(3, 0, 1, 2), bias, window, dtype)
    else:
        w = w.transpose(3, 0, 1, 2) if op == "tf_depthwise_conv2d" else w.transpose(0, 3, 1, 2)
        window = litert_window(steps, x.shape[2:], taps, x.shape[1] // w.shape[1], params)
        image = conv.convolve(steps, x, w, bias, window, dtype, padding)
    return image.transpose(0, 2, 3, 1)
