"""The rearranging ops in JAX."""

import jax.numpy as jnp

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.jax import Array, by_vjp


def roll(input: Array, shifts: Ints, dims: Ints) -> Array:
    return jnp.roll(input, shifts, dims or None)


def roll_backward(grad_output: Array, input_shape: Ints, shifts: Ints, dims: Ints) -> Array:
    return by_vjp(roll, grad_output, input_shape, shifts=shifts, dims=dims)
