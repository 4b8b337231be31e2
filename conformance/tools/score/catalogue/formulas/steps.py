"""The steps of a formula's kernel, each as it should be. Rows lie along the last axis, and a row's sum keeps it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..steps import Array, Step, Steps, same

_erf_of_each = np.frompyfunc(math.erf, 1, 1)


def as_rows(x: Array, axes: Sequence[int]) -> Array:
    """Returns a matrix with a row for each position along the other axes."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [math.prod(x.shape[axis] for axis in each) for each in (others, axes)]
    return np.ascontiguousarray(x.transpose(*others, *axes)).reshape(shape)


def row_sum(rows: Array, dtype: Any = None) -> Array:
    return rows.sum(-1, keepdims=True)


def row_maximum(rows: Array) -> Array:
    return rows.max(-1, keepdims=True, initial=-np.inf)


def zero_if_masked(maximum: Array) -> Array:
    """Returns a shift that is safe to subtract from a row of -inf."""
    return np.where(maximum == -np.inf, 0, maximum)


def maximum_and_sum(steps: "FormulaSteps", rows: Array) -> tuple[Array, Array]:
    maximum = steps.maximum(rows)
    return maximum, steps.sum(steps.kept("exponentials", steps.exp(rows - maximum)))


def two_pass_moments(steps: "FormulaSteps", rows: Array) -> tuple[Array, Array]:
    """Returns the mean, and the sum of the squared distances from it."""
    mean = steps.kept("mean", steps.divide(steps.sum(rows), rows.shape[-1]))
    return mean, steps.sum(steps.kept("squares", np.square(rows - mean)))


def centre_and_scale(steps: "FormulaSteps", rows: Array, mean: Array, rstd: Array, weight: Array, bias: Array) -> Array:
    return steps.kept("normalized", (rows - mean) * rstd) * weight + bias


def mask_bias(mask: Array, dtype: Any) -> Array:
    return np.where(mask, np.float32(0), np.float32(-np.inf)) if mask.dtype == bool else mask


def attention_weights(steps: "FormulaSteps", scores: Array) -> Array:
    exponentials = steps.exp(scores - steps.shift(steps.maximum(scores)))
    return steps.kept("probabilities", steps.divide(exponentials, steps.denominator(steps.sum(exponentials))))


def weights_and_delta(
    steps: "FormulaSteps", scores: Array, value: Array, gradient: Array, of_weights: Array
) -> tuple[Array, Array]:
    """Returns the probabilities, and each row's mean of their gradients under them."""
    weights = attention_weights(steps, scores)
    return weights, steps.row_dot(steps, weights * of_weights)


@dataclass(frozen=True)
class FormulaSteps(Steps):
    """`load` gets a tensor's name too. A step whose comment begins with `steps` gets this object first."""

    storage: Any = None  # the tensors' dtype, which each call fills in
    # For every op.
    total: Step = row_sum  # (rows, storage)
    keep: Step = same  # (an intermediate value, its name, storage)
    exp: Step = np.exp
    divide: Step = np.divide
    axes: Step = same  # (the sorted axes that form a row, rank)
    rows: Step = as_rows
    row_dot: Step = lambda steps, terms: steps.sum(terms)  # (steps, terms): a backward's sum along each row
    written: Step = same  # (the result's rows)
    # Softmax.
    maximum: Step = row_maximum
    normalizer: Step = maximum_and_sum  # (steps, rows)
    log_weights: Step = lambda rows, maximum, total: rows - maximum - np.log(total)
    from_logs: Step = np.exp  # (the output of a log-softmax)
    # Reductions.
    count: Step = math.prod  # (the sizes of the axes that form a row)
    degrees: Step = lambda count, correction: max(count - correction, 0)
    moments: Step = two_pass_moments  # (steps, rows)
    spread: Step = lambda gradient, shape: np.broadcast_to(gradient.reshape(-1, 1), shape)
    running_sum: Step = lambda rows, dtype: rows.cumsum(-1)
    suffix_sum: Step = lambda steps, rows: steps.running_sum(rows[:, ::-1], steps.storage)[:, ::-1]  # (steps, rows)
    # Norms. Their rows are [samples, groups, elements].
    default_eps: Step = lambda dtype: 2.0**-52 if dtype.itemsize == 8 else 2.0**-23
    mean_square: Step = lambda steps, rows, count: steps.divide(steps.sum(steps.kept("squares", rows * rows)), count)
    rstd: Step = lambda variance, eps: 1 / np.sqrt(variance + eps)
    per_element: Step = lambda values, groups, positions: np.repeat(values, positions).reshape(groups, -1)
    affine: Step = centre_and_scale  # (steps, rows, mean, rstd, weight, bias)
    weighted: Step = np.multiply  # (the output's gradient, weight)
    projection: Step = lambda h, normalized, mean_h, mean_product: h - mean_h - normalized * mean_product
    weight_terms: Step = lambda gradient, normalized, rows: gradient * normalized
    channel_sum: Step = lambda steps, terms, name: steps.sum(terms)  # (steps, [channels, terms], the result's name)
    # Activations.
    erf: Step = lambda x: np.asarray(_erf_of_each(x), x.dtype)
    tanh: Step = np.tanh
    sigmoid: Step = lambda x: 1 / (1 + np.exp(-x))
    cubic: float = 0.044715  # the coefficient in GELU's tanh
    cubic_slope: Step = lambda x, cubic: 1 + 3 * cubic * x * x
    gate: Step = same  # (what x is multiplied by, x)
    slope: Step = lambda gate, gate_slope, x: gate + x * gate_slope
    # Attention.
    default_scale: Step = lambda query, value: 1 / math.sqrt(max(query.shape[-1], 1))
    head_of: Step = lambda heads, own: np.arange(heads) // max(heads // max(own, 1), 1)  # that each query head reads
    scores: Step = lambda query, key, scale: query @ key.swapaxes(-1, -2) * scale
    causal: Step = lambda queries, keys: np.tri(queries, keys, dtype=bool)
    mask_bias: Step = mask_bias  # (mask, storage)
    shift: Step = zero_if_masked
    denominator: Step = lambda total: np.where(total == 0, 1, total)
    attend: Step = lambda steps, scores, value: attention_weights(steps, scores) @ value  # (steps, scores, value)
    recompute: Step = weights_and_delta  # (steps, scores, value, gradient, the probabilities' gradient)
    value_dot: Step = lambda gradient, value, features: gradient @ value.swapaxes(-1, -2)
    gradient_scales: Step = lambda scale: (scale, scale)  # of the query's gradient and of the key's
    over_queries: Step = lambda left, right: left.swapaxes(-1, -2) @ right
    over_heads: Step = lambda gradients: gradients.sum(-3)  # (those of the query heads that share one head)

    def sum(self, rows: Array) -> Array:
        return self.total(rows, self.storage)

    def kept(self, name: str, value: Array) -> Array:
        return self.keep(value, name, self.storage)
