"""JAX. Gradients come from `jax.vjp`. Each shape compiles, so it has a per-shape plan."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opconform.conformance.backends.adapters.fill import fill_array

Array = Any
Ints = list[int]

ARRAYS = "jax"
SHAPES = 36
TIMEOUT = 30
DOMAIN: dict[str, Any] = {"invalid": False, "elements": {"max": 2**26}}  # JAX's constraints are not the oracle's
DOMAIN["*_pad?d*"] = {"padding": {"min": 0}}  # as for jnp.pad; a shape that is refused would be wasted
# It resizes by multiplying with a whole matrix for each axis.
DOMAIN["upsample_[blt]*"] = {"spatial": {"max": 2048}, "output_size": {"max": 2048}}
# jax.image.resize multiplies by a dense matrix of weights along each axis.
PRECISION = {
    "upsample_*": {"weights": "storage", "intermediates": "storage", "subnormals": "flush", "non_finite": "plane"}
}
UNSUPPORTED = {
    "*_to_*": "JAX has no space-to-batch",
    "upsample_nearest?d*": "jax.image.resize samples pixel centres, which is nearest-exact",
    "upsample_bicubic2d": "its cubic has a coefficient of -0.5, which is bicubic2d_aa's",
    "max_pool*_backward": "JAX finds the maxima again, and takes no indices",
}


_latest: dict[str, Any] = {}  # the last call's code, for the cases with other values that follow


def jitted(function: Callable[..., Array], *arrays: Array, **params: Any) -> Array:
    """One compilation for the shape, where op by op there would be many."""
    call = repr((function, params))
    if call not in _latest:
        _latest.clear()
        _latest[call] = jax.jit(partial(function, **params))
    return _latest[call](*arrays)


WRAPPER = jitted


def _pairs(rank: int, pad: Ints) -> list[tuple[int, int]]:
    return [(0, 0)] * (rank - len(pad) // 2) + [(pad[k], pad[k + 1]) for k in range(len(pad) - 2, -1, -2)]


def _vjp(forward: Callable[..., Array], gradient: Array, shape: Ints, **params: Any) -> Array:
    return jax.vjp(partial(forward, **params), jnp.zeros(shape, gradient.dtype))[1](gradient)[0]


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


def upsample_nearest_exact(input: Array, output_size: Ints) -> Array:
    return jax.image.resize(input, (*input.shape[:2], *output_size), "nearest")


def max_pool(input: Array, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints) -> Array:
    """`reduce_window` has no ceil mode, and returns no indices."""
    if jnp.issubdtype(input.dtype, jnp.floating):
        identity = jnp.finfo(input.dtype).min if input.dtype == jnp.float8_e4m3fn else -np.inf
    else:
        identity = False if input.dtype == bool else jnp.iinfo(input.dtype).min
    ones = [1] * (input.ndim - len(kernel_size))
    pads = [(0, 0)] * len(ones) + [(p, p) for p in padding]
    return jax.lax.reduce_window(
        input,
        np.array(identity, input.dtype),
        jax.lax.max,
        ones + kernel_size,
        ones + stride,
        pads,
        window_dilation=ones + dilation,
    )


def replication_pad_backward(grad_output: Array, input_shape: Ints, padding: Ints) -> Array:
    return _vjp(replication_pad, grad_output, input_shape, padding=padding)


def reflection_pad_backward(grad_output: Array, input_shape: Ints, padding: Ints) -> Array:
    return _vjp(reflection_pad, grad_output, input_shape, padding=padding)


def circular_pad_backward(grad_output: Array, input_shape: Ints, padding: Ints) -> Array:
    return _vjp(circular_pad, grad_output, input_shape, padding=padding)


def constant_pad_nd_backward(grad_output: Array, input_shape: Ints, pad: Ints, value: complex) -> Array:
    return _vjp(constant_pad_nd, grad_output, input_shape, pad=pad, value=value)


def upsample_nearest_exact_backward(grad_output: Array, input_shape: Ints, output_size: Ints) -> Array:
    return _vjp(upsample_nearest_exact, grad_output, input_shape, output_size=output_size)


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


def upsample_linear_backward(grad_output: Array, input_shape: Ints, output_size: Ints) -> Array:
    return _vjp(upsample_linear, grad_output, input_shape, output_size=output_size)


def roll(input: Array, shifts: Ints, dims: Ints) -> Array:
    return jnp.roll(input, shifts, dims or None)


def roll_backward(grad_output: Array, input_shape: Ints, shifts: Ints, dims: Ints) -> Array:
    return _vjp(roll, grad_output, input_shape, shifts=shifts, dims=dims)


upsample_nearest_exact1d = upsample_nearest_exact2d = upsample_nearest_exact3d = upsample_nearest_exact
upsample_nearest_exact2d_backward = upsample_nearest_exact_backward
upsample_linear1d = upsample_bilinear2d = upsample_trilinear3d = upsample_linear
upsample_bilinear2d_backward = upsample_linear_backward
replication_pad1d = replication_pad2d = replication_pad3d = replication_pad
reflection_pad1d = reflection_pad2d = reflection_pad3d = reflection_pad
circular_pad1d = circular_pad2d = circular_pad3d = circular_pad
replication_pad1d_backward = replication_pad2d_backward = replication_pad3d_backward = replication_pad_backward
reflection_pad1d_backward = reflection_pad2d_backward = reflection_pad3d_backward = reflection_pad_backward
circular_pad1d_backward = circular_pad2d_backward = circular_pad3d_backward = circular_pad_backward
max_pool1d = max_pool2d = max_pool3d = max_pool
