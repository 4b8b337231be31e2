"""Pads in JAX."""

import jax
import jax.numpy as jnp

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.fill import fill_array
from opconform.conformance.backends.frameworks.jax import Array, by_vjp


def _pairs(rank: int, pad: Ints) -> list[tuple[int, int]]:
    return [(0, 0)] * (rank - len(pad) // 2) + [(pad[k], pad[k + 1]) for k in range(len(pad) - 2, -1, -2)]


def _pad(input: Array, padding: Ints, mode: str) -> Array:
    return jnp.pad(input, _pairs(input.ndim, padding), mode)


def replication_pad(input: Array, padding: Ints) -> Array:
    return _pad(input, padding, "edge")


def reflection_pad(input: Array, padding: Ints) -> Array:
    return _pad(input, padding, "reflect")


def circular_pad(input: Array, padding: Ints) -> Array:
    return _pad(input, padding, "wrap")


def constant_pad_nd(input: Array, pad: Ints, value: complex) -> Array:
    return jax.lax.pad(input, fill_array(value, input.dtype), [(*pair, 0) for pair in _pairs(input.ndim, pad)])


def replication_pad_backward(grad_output: Array, input_shape: Ints, padding: Ints) -> Array:
    return by_vjp(replication_pad, grad_output, input_shape, padding=padding)


def reflection_pad_backward(grad_output: Array, input_shape: Ints, padding: Ints) -> Array:
    return by_vjp(reflection_pad, grad_output, input_shape, padding=padding)


def circular_pad_backward(grad_output: Array, input_shape: Ints, padding: Ints) -> Array:
    return by_vjp(circular_pad, grad_output, input_shape, padding=padding)


def constant_pad_nd_backward(grad_output: Array, input_shape: Ints, pad: Ints, value: complex) -> Array:
    return by_vjp(constant_pad_nd, grad_output, input_shape, pad=pad, value=value)


replication_pad1d = replication_pad2d = replication_pad3d = replication_pad
reflection_pad1d = reflection_pad2d = reflection_pad3d = reflection_pad
circular_pad1d = circular_pad2d = circular_pad3d = circular_pad
replication_pad1d_backward = replication_pad2d_backward = replication_pad3d_backward = replication_pad_backward
reflection_pad1d_backward = reflection_pad2d_backward = reflection_pad3d_backward = reflection_pad_backward
circular_pad1d_backward = circular_pad2d_backward = circular_pad3d_backward = circular_pad_backward
