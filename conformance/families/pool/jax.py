"""Pools in JAX."""

import jax
import jax.numpy as jnp
import numpy as np

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.jax import Array


def max_pool(input: Array, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints) -> Array:
    """`reduce_window` has no ceil mode, and returns no indices."""
    if jnp.issubdtype(input.dtype, jnp.floating):
        identity = jnp.finfo(input.dtype).min if input.dtype == jnp.float8_e4m3fn else -np.inf
    else:
        identity = False if input.dtype == bool else jnp.iinfo(input.dtype).min
    ones = [1] * (input.ndim - len(kernel_size))
    pads = [(0, 0)] * len(ones) + [(p, p) for p in padding]
    start, sizes, strides = np.array(identity, input.dtype), ones + kernel_size, ones + stride
    return jax.lax.reduce_window(input, start, jax.lax.max, sizes, strides, pads, window_dilation=ones + dilation)
