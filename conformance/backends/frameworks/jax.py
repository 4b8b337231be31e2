"""The way to a backward in JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from opconform.conformance.backends.frameworks import Ints

Array = Any


def by_vjp(forward: Callable[..., Array], gradient: Array, shape: Ints, **params: Any) -> Array:
    return jax.vjp(partial(forward, **params), jnp.zeros(shape, gradient.dtype))[1](gradient)[0]
