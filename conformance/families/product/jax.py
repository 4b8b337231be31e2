"""Products in JAX, at its highest precision."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.jax import Array, gradients


def matmul(input: Array, other: Array) -> Array:
    return jnp.matmul(input, other, precision="highest")


def matmul_backward(grad_output: Array, input: Array, other: Array) -> Any:
    return gradients(matmul, grad_output, input, other)


def linear(input: Array, weight: Array, bias: Array | None) -> Array:
    product = matmul(input, weight.T)
    return product if bias is None else product + bias


def linear_backward(grad_output: Array, input: Array, weight: Array) -> Any:
    return gradients(linear, grad_output, input, weight, jnp.zeros(weight.shape[0], weight.dtype))


def conv(
    input: Array, weight: Array, bias: Array | None, stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Array:
    pads = [(each, each) for each in padding]
    return _convolved(input, weight, bias, groups, window_strides=stride, padding=pads, rhs_dilation=dilation)


def conv_backward(grad_output: Array, input: Array, weight: Array, **window: Any) -> Any:
    return gradients(partial(conv, **window), grad_output, input, weight, jnp.zeros(weight.shape[0], weight.dtype))


def conv_transpose(
    input: Array,
    weight: Array,
    bias: Array | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    output_padding: Ints,
) -> Array:
    """`lax.conv_transpose` has no groups. Like it, this convolves a dilated input with the flipped kernel."""
    channels, outputs, *taps = weight.shape
    swapped = weight.reshape(groups, channels // groups, outputs, *taps).swapaxes(1, 2)
    kernel = jnp.flip(swapped.reshape(groups * outputs, channels // groups, *taps), range(2, weight.ndim))
    starts = [d * (k - 1) - p for d, k, p in zip(dilation, taps, padding, strict=True)]
    pads = [(start, start + extra) for start, extra in zip(starts, output_padding, strict=True)]
    window = {"window_strides": [1] * len(taps), "padding": pads, "lhs_dilation": stride, "rhs_dilation": dilation}
    return _convolved(input, kernel, bias, groups, **window)


def conv_transpose_backward(grad_output: Array, input: Array, weight: Array, **window: Any) -> Any:
    bias = jnp.zeros(weight.shape[1] * window["groups"], weight.dtype)
    return gradients(partial(conv_transpose, **window), grad_output, input, weight, bias)


def _convolved(input: Array, kernel: Array, bias: Array | None, groups: int, **window: Any) -> Array:
    is_batched = input.ndim == kernel.ndim
    batch = input if is_batched else input[None]
    output = jax.lax.conv_general_dilated(batch, kernel, feature_group_count=groups, precision="highest", **window)
    if bias is not None:
        output += bias.reshape(-1, *[1] * (kernel.ndim - 2))
    return output if is_batched else output[0]
