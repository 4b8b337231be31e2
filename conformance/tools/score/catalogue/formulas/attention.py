"""Scaled dot-product attention, forward or, given a gradient, backward."""

import numpy as np

from ..steps import Array
from .steps import FormulaSteps


def attention(
    steps: FormulaSteps,
    x: Array,
    key: Array,
    value: Array,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    mask: Array | None = None,
    gradient: Array | None = None,
) -> list[Array]:
    """Returns the output for the query `x`, or else the gradients of the query, the key and the value."""
    scale = steps.default_scale(x, value) if scale is None else scale
    shared = [
        each.take(steps.head_of(x.shape[-3], each.shape[-3]), -3) if enable_gqa else each for each in (key, value)
    ]
    batch = np.broadcast_shapes(*(each.shape[:-2] for each in (x, *shared)))
    q, k, v = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (x, *shared))
    scores = steps.kept("scores", steps.scores(q, k, scale))
    mask = steps.causal(*scores.shape[-2:]) if is_causal else mask
    if mask is not None:
        scores = scores + steps.mask_bias(mask, steps.storage)
    if gradient is None:
        return [steps.written(steps.attend(steps, scores, v))]

    of_weights = steps.value_dot(gradient, v, q.shape[-1])
    weights, delta = steps.recompute(steps, scores, v, gradient, of_weights)
    of_scores = steps.kept("score gradients", weights * (of_weights - delta))
    query_scale, key_scale = steps.gradient_scales(scale)
    of_key = _unbroadcast(steps.over_queries(of_scores, q) * key_scale, shared[0].shape)
    of_value = _unbroadcast(steps.over_queries(steps.kept("value weights", weights), gradient), shared[1].shape)
    if enable_gqa:
        of_key, of_value = _by_own_head(steps, of_key, key), _by_own_head(steps, of_value, value)
    return [_unbroadcast(of_scores @ k * query_scale, x.shape), of_key, of_value]


def _unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    gradient = gradient.sum(tuple(range(gradient.ndim - len(shape))))
    return gradient.sum(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)


def _by_own_head(steps: FormulaSteps, gradient: Array, tensor: Array) -> Array:
    sharers = gradient.shape[-3] // max(tensor.shape[-3], 1)
    return steps.over_heads(gradient.reshape(*tensor.shape[:-2], sharers, *tensor.shape[-2:]))
