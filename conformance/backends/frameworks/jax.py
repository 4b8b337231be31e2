"""The ways to a backward in JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from opconform.conformance.backends.frameworks import Ints

Array = Any


def by_vjp(forward: Callable[..., Array], grad_output: Array, input_shape: Ints, **params: Any) -> Array:
    return jax.vjp(partial(forward, **params), jnp.zeros(input_shape, grad_output.dtype))[1](grad_output)[0]


def gradients(forward: Callable[..., Array], grad_output: Array, *operands: Array) -> Any:
    return jax.vjp(forward, *operands)[1](grad_output)
