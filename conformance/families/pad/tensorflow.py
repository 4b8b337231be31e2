"""Pads in TensorFlow."""

from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.backends.frameworks import Ints, Pairs
from opconform.conformance.backends.frameworks.fill import fill_array
from opconform.conformance.backends.frameworks.tensorflow import by_tape, pair_table
from opconform.conformance.core.arrays import Array


def _paddings(input: Array, pad: Ints) -> Array:
    if min(pad, default=0) < 0:
        raise NotImplementedError("tf.pad takes no negative pads")
    return pair_table(pad + [0] * (2 * len(input.shape) - len(pad)))[::-1]


def constant_pad_nd(input: Array, pad: Ints, value: complex) -> Any:
    fill = fill_array(value, np.dtype(tf.as_dtype(input.dtype).as_numpy_dtype))
    return tf.raw_ops.PadV2(
        input=tf.convert_to_tensor(input), paddings=_paddings(input, pad), constant_values=tf.constant(fill)
    )


def reflection_pad(input: Array, padding: Ints) -> Any:
    return tf.raw_ops.MirrorPad(input=input, paddings=_paddings(input, padding).astype(np.int32), mode="REFLECT")


def constant_pad_nd_backward(grad_output: Array, input_shape: Ints, pad: Ints, value: complex) -> Any:
    return by_tape(constant_pad_nd, grad_output, input_shape, pad, value)


def reflection_pad_backward(grad_output: Array, input_shape: Ints, padding: Ints) -> Any:
    return by_tape(reflection_pad, grad_output, input_shape, padding)


def tf_pad(input: Array, paddings: Pairs, constant_values: complex) -> Any:
    fill = tf.constant(fill_array(constant_values, input.dtype))
    return tf.raw_ops.PadV2(input=tf.constant(input), paddings=pair_table(paddings), constant_values=fill)


def tf_mirror_pad(input: Array, paddings: Pairs, mode: str) -> Any:
    return tf.raw_ops.MirrorPad(input=tf.constant(input), paddings=pair_table(paddings), mode=mode)


reflection_pad1d = reflection_pad2d = reflection_pad3d = reflection_pad
reflection_pad1d_backward = reflection_pad2d_backward = reflection_pad3d_backward = reflection_pad_backward
