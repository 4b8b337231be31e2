"""Pools in TensorFlow."""

from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.backends.capabilities import NATIVE
from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.tensorflow import to_nchw, to_nhwc
from opconform.conformance.core.arrays import Array


def avg_pool2d(input: Array, kernel_size: Ints, stride: Ints) -> Array:
    return to_nchw(tf.raw_ops.AvgPool(value=to_nhwc(input), **_window(kernel_size, stride)), input.ndim)


def _window(kernel_size: Ints, stride: Ints, padding: str = "VALID") -> dict[str, Any]:
    return {"ksize": [1, *kernel_size, 1], "strides": [1, *stride, 1], "padding": padding}


def _channel_numbers(shape: Any) -> Array:
    return np.arange(shape[-3])[:, None, None]


def max_pool2d_native(input: Array, kernel_size: Ints, stride: Ints) -> tuple[Array, Array]:
    output, argmax = tf.raw_ops.MaxPoolWithArgmax(input=to_nhwc(input), **_window(kernel_size, stride))
    return to_nchw(output, input.ndim), to_nchw(argmax, input.ndim)


def max_pool2d(input: Array, kernel_size: Ints, stride: Ints) -> tuple[Array, Array]:
    """An argmax is `(y * width + x) * channels + c`. This op has no explicit padding, dilation or ceil mode."""
    output, argmax = max_pool2d_native(input, kernel_size, stride)
    return output, (argmax - _channel_numbers(input.shape)) // input.shape[-3]


def max_pool2d_values(input: Array, kernel_size: Ints, stride: Ints) -> Array:
    return to_nchw(tf.raw_ops.MaxPool(input=to_nhwc(input), **_window(kernel_size, stride)), input.ndim)


def max_pool2d_backward(
    grad_output: Array, indices: Array, input_shape: Ints, kernel_size: Ints, stride: Ints
) -> Array:
    argmax = indices * input_shape[-3] + _channel_numbers(input_shape)
    input = to_nhwc(np.zeros(input_shape, grad_output.dtype))
    window = _window(kernel_size, stride)
    result = tf.raw_ops.MaxPoolGradWithArgmax(input=input, grad=to_nhwc(grad_output), argmax=to_nhwc(argmax), **window)
    return to_nchw(result, len(input_shape))


def max_pool3d(input: Array, kernel_size: Ints, stride: Ints) -> Array:
    volumes = np.moveaxis(input if input.ndim == 5 else input[None], 1, -1)
    pooled = tf.raw_ops.MaxPool3D(input=tf.constant(volumes), **_window(kernel_size, stride))
    output = np.moveaxis(pooled.numpy(), -1, 1)
    return np.asarray(output if input.ndim == 5 else output[0])


def _clamped(pooled: Any, clamp: list[float] | None) -> Any:
    if clamp is None:
        return pooled
    ends = np.clip(clamp, pooled.dtype.min, pooled.dtype.max) if pooled.dtype.is_integer else np.array(clamp)
    return tf.clip_by_value(pooled, *ends.astype(pooled.dtype.as_numpy_dtype))


def tf_max_pool(input: Array, ksize: Ints, strides: Ints, padding: str, clamp: list[float] | None) -> Any:
    return _clamped(tf.raw_ops.MaxPool(input=tf.constant(input), **_window(ksize, strides, padding)), clamp)


def tf_avg_pool(input: Array, ksize: Ints, strides: Ints, padding: str, clamp: list[float] | None) -> Any:
    return _clamped(tf.raw_ops.AvgPool(value=tf.constant(input), **_window(ksize, strides, padding)), clamp)


ROUTES = {"max_pool2d": {"values only": max_pool2d_values, NATIVE: max_pool2d_native}}
