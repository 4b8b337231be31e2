"""LiteRT's products in TensorFlow, which has them in floating point. Scales and zero points play no part there."""

from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.core.arrays import Array


def tf_conv2d(
    input: Array, weight: Array, bias: Array | None, strides: Ints, padding: str, dilations: Ints, **finishing: Any
) -> Any:
    output = tf.nn.conv2d(input, np.moveaxis(weight, 0, -1), strides, padding, dilations=dilations)
    return _finished(output, bias, **finishing)


def tf_depthwise_conv2d(
    input: Array, weight: Array, bias: Array | None, strides: Ints, padding: str, dilations: Ints, **finishing: Any
) -> Any:
    if max(strides) > 1 and max(dilations) > 1:
        raise NotImplementedError("tf.nn.depthwise_conv2d takes strides or dilations, and not both")
    filter = weight.reshape(*weight.shape[1:3], input.shape[3], -1)
    output = tf.nn.depthwise_conv2d(input, filter, [1, *strides, 1], padding, dilations=dilations)
    return _finished(output, bias, **finishing)


def tf_transpose_conv(
    input: Array, weight: Array, bias: Array | None, output_shape: Ints, strides: Ints, padding: str, **finishing: Any
) -> Any:
    output = tf.nn.conv2d_transpose(input, np.moveaxis(weight, 0, 2), output_shape, strides, padding)
    return _finished(output, bias, **finishing)


def tf_fully_connected(input: Array, weight: Array, bias: Array | None, keep_num_dims: bool, **finishing: Any) -> Any:
    output = tf.matmul(input.reshape(-1, weight.shape[1]), weight, transpose_b=True)
    output = _finished(output, bias, **finishing)
    return tf.reshape(output, (*input.shape[:-1], len(weight))) if keep_num_dims else output


def _finished(output: Any, bias: Array | None, clamp: list[float] | None, **quantization: Any) -> Any:
    output = output if bias is None else tf.nn.bias_add(output, bias)
    return output if clamp is None else tf.clip_by_value(output, *np.array(clamp, np.float32))
