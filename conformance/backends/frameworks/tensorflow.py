"""Gradients, and conversions on the way to and from TensorFlow's ops."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.core.arrays import Array


def by_tape(forward: Callable[..., Any], grad_output: Array, input_shape: Ints, **params: Any) -> Any:
    return gradient_at(forward, grad_output, np.zeros(input_shape, grad_output.dtype), **params)


def gradient_at(forward: Callable[..., Any], grad_output: Array, input: Array, **params: Any) -> Any:
    watched = tf.constant(input)
    with tf.GradientTape() as tape:
        tape.watch(watched)
        output = forward(watched, **params)
    return tape.gradient(output, watched, tf.constant(grad_output))


def pair_table(pairs: Any) -> Array:
    return np.array(pairs, np.int64).reshape(-1, 2)


def to_nhwc(array: Array) -> Any:
    return tf.constant(np.moveaxis(array if array.ndim > 3 else array[None], 1, -1))


def to_nchw(tensor: Any, rank: int) -> Array:
    planes = np.moveaxis(tensor.numpy(), -1, 1)
    return np.asarray(planes if rank > 3 else planes[0])
