"""Softmax, reductions, norms, activations and attention, each as the one ONNX operator that means the same."""

from math import prod
from typing import Any

import numpy as np

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.onnx import Call, one_node
from opconform.conformance.core.arrays import Array


def softmax(input: Array, dim: int) -> Call:
    return one_node("Softmax", _with_axes(input), axis=dim)


def log_softmax(input: Array, dim: int) -> Call:
    return one_node("LogSoftmax", _with_axes(input), axis=dim)


def cumsum(input: Array, dim: int) -> Call:
    return one_node("CumSum", _with_axes(input), np.array(dim, np.int64))


def reduce_sum(input: Array, dim: Ints, keepdim: bool) -> Call:
    return _reduction("ReduceSum", input, dim, keepdim)


def reduce_mean(input: Array, dim: Ints, keepdim: bool) -> Call:
    if input.ndim and not prod([input.shape[axis] for axis in dim] or input.shape):
        raise NotImplementedError("ONNX leaves the mean of no elements undefined")
    return _reduction("ReduceMean", input, dim, keepdim)


def layer_norm(input: Array, weight: Array | None, bias: Array | None, normalized_shape: Ints, eps: float) -> Call:
    scale = np.ones(normalized_shape, input.dtype) if weight is None else weight
    return one_node("LayerNormalization", {"input": input}, scale, bias, axis=-scale.ndim, epsilon=float(eps))


def rms_norm(input: Array, weight: Array | None, normalized_shape: Ints, eps: float | None) -> Call:
    scale = np.ones(normalized_shape, input.dtype) if weight is None else weight
    epsilon = np.finfo(np.float64 if input.dtype == np.float64 else np.float32).eps if eps is None else eps
    return one_node("RMSNormalization", {"input": input}, scale, axis=-scale.ndim, epsilon=float(epsilon), opset=23)


def group_norm(input: Array, weight: Array | None, bias: Array | None, num_groups: int, eps: float) -> Call:
    scale = np.ones(input.shape[1], input.dtype) if weight is None else weight
    shift = np.zeros_like(scale) if bias is None else bias
    return one_node("GroupNormalization", {"input": input}, scale, shift, num_groups=num_groups, epsilon=float(eps))


def gelu(input: Array, approximate: str) -> Call:
    return one_node("Gelu", {"input": input}, approximate=approximate)


def silu(input: Array) -> Call:
    return one_node("Swish", {"input": input}, opset=24)


def scaled_dot_product_attention(
    query: Array, key: Array, value: Array, attn_mask: Array | None, is_causal: bool, scale: float | None, **_: Any
) -> Call:
    """The operator groups its heads without being asked."""
    if not query.ndim == key.ndim == value.ndim == 4 or len(query) != len(key) or key.shape[:2] != value.shape[:2]:
        raise NotImplementedError("Attention takes one batch axis and one of heads, and broadcasts neither")
    feeds = {"input": query, "key": key, "value": value} | ({} if attn_mask is None else {"attn_mask": attn_mask})
    return one_node("Attention", feeds, is_causal=is_causal, scale=None if scale is None else float(scale), opset=23)


def _with_axes(input: Array) -> dict[str, Array]:
    if not input.ndim:
        raise NotImplementedError("in ONNX, a scalar has no axis")
    return {"input": input}


def _reduction(kind: str, input: Array, dim: Ints, keepdim: bool) -> Call:
    axes = np.array(dim, np.int64) if dim and input.ndim else None
    return one_node(kind, {"input": input}, axes, keepdims=keepdim)
