"""Softmax, reductions, a norm, activations and attention, by `jax.nn` and `jax.numpy`."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.jax import Array, gradients


def softmax(input: Array, dim: int) -> Array:
    return jax.nn.softmax(input, dim)


def softmax_backward(grad_output: Array, input: Array, dim: int) -> Any:
    return gradients(partial(softmax, dim=dim), grad_output, input)


def log_softmax(input: Array, dim: int) -> Array:
    return jax.nn.log_softmax(input, dim)


def log_softmax_backward(grad_output: Array, input: Array, dim: int) -> Any:
    return gradients(partial(log_softmax, dim=dim), grad_output, input)


def cumsum(input: Array, dim: int) -> Array:
    return jnp.cumsum(input, dim)


def cumsum_backward(grad_output: Array, input: Array, dim: int) -> Any:
    return gradients(partial(cumsum, dim=dim), grad_output, input)


def reduce_sum(input: Array, dim: Ints, keepdim: bool) -> Array:
    return jnp.sum(input, tuple(dim) or None, keepdims=keepdim)


def reduce_sum_backward(grad_output: Array, input: Array, **axes: Any) -> Any:
    return gradients(partial(reduce_sum, **axes), grad_output, input)


def reduce_mean(input: Array, dim: Ints, keepdim: bool) -> Array:
    return jnp.mean(input, tuple(dim) or None, keepdims=keepdim)


def reduce_mean_backward(grad_output: Array, input: Array, **axes: Any) -> Any:
    return gradients(partial(reduce_mean, **axes), grad_output, input)


def reduce_var(input: Array, dim: Ints, keepdim: bool, correction: float) -> Array:
    return jnp.var(input, tuple(dim) or None, keepdims=keepdim, correction=correction)


def reduce_var_backward(grad_output: Array, input: Array, **params: Any) -> Any:
    return gradients(partial(reduce_var, **params), grad_output, input)


def layer_norm(input: Array, weight: None, bias: None, normalized_shape: Ints, eps: float) -> Array:
    """`standardize` has no weight and no bias."""
    return jax.nn.standardize(input, tuple(range(-len(normalized_shape), 0)), epsilon=eps)


def gelu(input: Array, approximate: str) -> Array:
    return jax.nn.gelu(input, approximate == "tanh")


def gelu_backward(grad_output: Array, input: Array, approximate: str) -> Any:
    return gradients(partial(gelu, approximate=approximate), grad_output, input)


def silu(input: Array) -> Array:
    return jax.nn.silu(input)


def silu_backward(grad_output: Array, input: Array) -> Any:
    return gradients(silu, grad_output, input)


def scaled_dot_product_attention(
    query: Array, key: Array, value: Array, attn_mask: Array | None, is_causal: bool, scale: float | None, **_: Any
) -> Array:
    """JAX has the heads after the positions, and groups them without being asked."""
    masking = {} if attn_mask is None else {"mask" if attn_mask.dtype == bool else "bias": attn_mask}
    operands = [each.swapaxes(-3, -2) for each in (query, key, value)]
    return jax.nn.dot_product_attention(*operands, **masking, scale=scale, is_causal=is_causal).swapaxes(-3, -2)


def scaled_dot_product_attention_backward(
    grad_output: Array, query: Array, key: Array, value: Array, attn_mask: Array | None, **params: Any
) -> Any:
    forward = partial(scaled_dot_product_attention, attn_mask=attn_mask, **params)
    return gradients(forward, grad_output, query, key, value)
