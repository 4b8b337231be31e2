"""Pads in TensorFlow."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.backends.frameworks import Ints, Pairs, fill_array
from opconform.conformance.backends.frameworks.tensorflow import by_tape, pair_table
from opconform.conformance.core.arrays import Array


def _paddings(input: Array, pad: Ints) -> Array:
    if min(pad, default=0) < 0:
        raise NotImplementedError("tf.pad takes no negative pads")
    return pair_table(pad + [0] * (2 * len(input.shape) - len(pad)))[::-1]


def constant_pad_nd(input: Array, pad: Ints, value: complex) -> Any:
    fill = fill_array(value, np.dtype(tf.as_dtype(input.dtype).as_numpy_dtype))
    input, paddings = tf.convert_to_tensor(input), _paddings(input, pad)
    return tf.raw_ops.PadV2(input=input, paddings=paddings, constant_values=tf.constant(fill))


def reflection_pad(input: Array, padding: Ints) -> Any:
    return tf.raw_ops.MirrorPad(input=input, paddings=_paddings(input, padding).astype(np.int32), mode="REFLECT")


def tf_pad(input: Array, paddings: Pairs, constant_values: complex) -> Any:
    fill = tf.constant(fill_array(constant_values, input.dtype))
    return tf.raw_ops.PadV2(input=tf.constant(input), paddings=pair_table(paddings), constant_values=fill)


def tf_mirror_pad(input: Array, paddings: Pairs, mode: str) -> Any:
    return tf.raw_ops.MirrorPad(input=tf.constant(input), paddings=pair_table(paddings), mode=mode)


constant_pad_nd_backward = partial(by_tape, constant_pad_nd)
reflection_pad_backward = partial(by_tape, reflection_pad)
