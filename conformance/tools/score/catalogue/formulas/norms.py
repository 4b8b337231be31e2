"""Layer norm, RMS norm and group norm. The first two are one group, each of whose channels has one position."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ..steps import Array
from .steps import FormulaSteps


def norm(
    steps: FormulaSteps,
    op: str,
    x: Array,
    eps: float | None,
    weight: Array | None = None,
    bias: Array | None = None,
    gradient: Array | None = None,
    normalized_shape: Sequence[int] = (),
    num_groups: int = 1,
) -> list[Array]:
    """Returns the output or, given its gradient, those of the input, the weight and any bias."""
    if op == "group_norm":
        samples, weight_shape, positions = len(x), x.shape[1:2], prod(x.shape[2:])
    else:
        samples, weight_shape, positions = prod(x.shape[: -len(normalized_shape)]), tuple(normalized_shape), 1
    channels = prod(weight_shape)
    rows = x.reshape(samples, num_groups, channels // num_groups * positions)
    count = steps.count([channels // num_groups, *x.shape[2:]] if op == "group_norm" else normalized_shape)
    mean, rstd = _statistics(steps, op, rows, count, steps.default_eps(steps.storage) if eps is None else eps)
    scale = 1 if weight is None else steps.per_element(weight.ravel(), num_groups, positions)
    if gradient is None:
        shift = 0 if bias is None else steps.per_element(bias.ravel(), num_groups, positions)
        return [steps.written(steps.affine(steps, rows, mean, rstd, scale, shift)).reshape(x.shape)]

    def summed_by_channel(terms: Array, name: str) -> Array:
        by_channel = terms.reshape(samples, channels, positions).swapaxes(0, 1).reshape(channels, samples * positions)
        return steps.channel_sum(steps, np.ascontiguousarray(by_channel), name).reshape(weight_shape)

    gradient, normalized = gradient.reshape(rows.shape), steps.kept("normalized", (rows - mean) * rstd)
    h = steps.weighted(gradient, scale)
    mean_h = 0 if op == "rms_norm" else steps.divide(steps.sum(h), count)
    mean_product = steps.divide(steps.row_dot(steps, h * normalized), count)
    of_input = steps.written(steps.projection(h, normalized, mean_h, mean_product) * rstd).reshape(x.shape)
    of_weight = summed_by_channel(steps.weight_terms(gradient, normalized, rows), "weight")
    return [of_input, of_weight] if op == "rms_norm" else [of_input, of_weight, summed_by_channel(gradient, "bias")]


def _statistics(steps: FormulaSteps, op: str, rows: Array, count: int, eps: float) -> tuple[Array, Array]:
    """Returns the mean that is subtracted, and the reciprocal of the standard deviation."""
    if op == "rms_norm":
        mean, variance = 0, steps.mean_square(steps, rows, count)
    else:
        mean, squares = steps.moments(steps, rows)
        variance = steps.divide(squares, count)
    return mean, steps.kept("rstd", steps.rstd(variance, eps))
