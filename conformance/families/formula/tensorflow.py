"""Softmax, reductions and activations, by `tf.nn` and `tf.math`."""

from typing import Any

import tensorflow as tf

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.tensorflow import gradient_at
from opconform.conformance.core.arrays import Array


def softmax(input: Array, dim: int) -> Any:
    return tf.nn.softmax(input, dim)


def softmax_backward(grad_output: Array, input: Array, dim: int) -> Any:
    return gradient_at(softmax, grad_output, input, dim=dim)


def log_softmax(input: Array, dim: int) -> Any:
    return tf.nn.log_softmax(input, dim)


def log_softmax_backward(grad_output: Array, input: Array, dim: int) -> Any:
    return gradient_at(log_softmax, grad_output, input, dim=dim)


def cumsum(input: Array, dim: int) -> Any:
    return tf.math.cumsum(input, dim)


def cumsum_backward(grad_output: Array, input: Array, dim: int) -> Any:
    return gradient_at(cumsum, grad_output, input, dim=dim)


def reduce_sum(input: Array, dim: Ints, keepdim: bool) -> Any:
    return tf.math.reduce_sum(input, dim or None, keepdim)


def reduce_sum_backward(grad_output: Array, input: Array, **axes: Any) -> Any:
    return gradient_at(reduce_sum, grad_output, input, **axes)


def reduce_mean(input: Array, dim: Ints, keepdim: bool) -> Any:
    return tf.math.reduce_mean(input, dim or None, keepdim)


def reduce_mean_backward(grad_output: Array, input: Array, **axes: Any) -> Any:
    return gradient_at(reduce_mean, grad_output, input, **axes)


def reduce_var(input: Array, dim: Ints, keepdim: bool, correction: float) -> Any:
    """`reduce_variance` has no correction."""
    return tf.math.reduce_variance(input, dim or None, keepdim)


def reduce_var_backward(grad_output: Array, input: Array, **params: Any) -> Any:
    return gradient_at(reduce_var, grad_output, input, **params)


def gelu(input: Array, approximate: str) -> Any:
    return tf.nn.gelu(input, approximate == "tanh")


def gelu_backward(grad_output: Array, input: Array, approximate: str) -> Any:
    return gradient_at(gelu, grad_output, input, approximate=approximate)


def silu(input: Array) -> Any:
    return tf.nn.silu(input)


def silu_backward(grad_output: Array, input: Array) -> Any:
    return gradient_at(silu, grad_output, input)
