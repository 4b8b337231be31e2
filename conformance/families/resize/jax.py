"""Resizes in JAX."""

import jax
import jax.numpy as jnp

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.jax import Array, by_vjp


def upsample_nearest_exact(input: Array, output_size: Ints) -> Array:
    return jax.image.resize(input, (*input.shape[:2], *output_size), "nearest")


def upsample_nearest_exact2d_backward(grad_output: Array, input_shape: Ints, output_size: Ints) -> Array:
    return by_vjp(upsample_nearest_exact, grad_output, input_shape, output_size=output_size)


def _resize(input: Array, output_size: Ints, method: str, antialias: bool) -> Array:
    if not jnp.issubdtype(input.dtype, jnp.floating):
        raise NotImplementedError("jax.image.resize returns floats")
    return jax.image.resize(input, (*input.shape[:2], *output_size), method, antialias)


def upsample_linear(input: Array, output_size: Ints) -> Array:
    return _resize(input, output_size, "linear", antialias=False)


def upsample_bilinear2d_aa(input: Array, output_size: Ints) -> Array:
    return _resize(input, output_size, "linear", antialias=True)


def upsample_bicubic2d_aa(input: Array, output_size: Ints) -> Array:
    return _resize(input, output_size, "cubic", antialias=True)


def upsample_bilinear2d_backward(grad_output: Array, input_shape: Ints, output_size: Ints) -> Array:
    return by_vjp(upsample_linear, grad_output, input_shape, output_size=output_size)
