"""The rearranging ops in JAX."""

from functools import partial

import jax.numpy as jnp

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.jax import Array, by_vjp


def roll(input: Array, shifts: Ints, dims: Ints) -> Array:
    return jnp.roll(input, shifts, dims or None)


roll_backward = partial(by_vjp, roll)
