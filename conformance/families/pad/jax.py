"""Pads in JAX."""

from functools import partial

import jax
import jax.numpy as jnp

from opconform.conformance.backends.frameworks import Ints, fill_array
from opconform.conformance.backends.frameworks.jax import Array, by_vjp


def _pairs(rank: int, pad: Ints) -> list[tuple[int, int]]:
    return [(0, 0)] * (rank - len(pad) // 2) + [(pad[k], pad[k + 1]) for k in range(len(pad) - 2, -1, -2)]


def replication_pad(input: Array, padding: Ints) -> Array:
    return jnp.pad(input, _pairs(input.ndim, padding), "edge")


def reflection_pad(input: Array, padding: Ints) -> Array:
    return jnp.pad(input, _pairs(input.ndim, padding), "reflect")


def circular_pad(input: Array, padding: Ints) -> Array:
    return jnp.pad(input, _pairs(input.ndim, padding), "wrap")


def constant_pad_nd(input: Array, pad: Ints, value: complex) -> Array:
    return jax.lax.pad(input, fill_array(value, input.dtype), [(*pair, 0) for pair in _pairs(input.ndim, pad)])


replication_pad_backward = partial(by_vjp, replication_pad)
reflection_pad_backward = partial(by_vjp, reflection_pad)
circular_pad_backward = partial(by_vjp, circular_pad)
constant_pad_nd_backward = partial(by_vjp, constant_pad_nd)
