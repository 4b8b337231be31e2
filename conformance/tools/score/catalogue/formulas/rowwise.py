"""Softmax, reductions and running sums, forward or, given a gradient, backward."""

from collections.abc import Sequence

import numpy as np

from ..steps import Array
from .steps import FormulaSteps


def axes_of(dim: int | Sequence[int], rank: int) -> list[int]:
    """Returns the sorted axes. A scalar counts as having one, and an empty list means all."""
    rank = max(rank, 1)
    return sorted(axis % rank for axis in ([dim] if isinstance(dim, int) else dim or range(rank)))


def along_rows(
    steps: FormulaSteps,
    op: str,
    x: Array,
    dim: int | Sequence[int],
    gradient: Array | None = None,
    keepdim: bool = False,
    correction: float = 1,
) -> Array:
    shape, x = x.shape, np.atleast_1d(x)
    axes = steps.axes(axes_of(dim, x.ndim), x.ndim)
    rows = steps.rows(x, axes)
    if op.startswith("reduce_"):
        count = steps.count([x.shape[axis] for axis in axes])
        if gradient is None:
            kept = [1 if axis in axes else size for axis, size in enumerate(shape) if keepdim or axis not in axes]
            return steps.written(_reduce(steps, op, rows, count, correction)).reshape(kept)
        result = _reduce_backward(steps, op, steps.spread(gradient, rows.shape), rows, count, correction)
    elif gradient is None:
        result = steps.running_sum(rows, steps.storage) if op == "cumsum" else _softmax(steps, op, rows)
    else:
        gradient = steps.rows(np.atleast_1d(gradient), axes)
        result = steps.suffix_sum(steps, gradient) if op == "cumsum" else _softmax_backward(steps, op, gradient, rows)
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    return steps.written(result).reshape([x.shape[axis] for axis in order]).transpose(np.argsort(order)).reshape(shape)


def _softmax(steps: FormulaSteps, op: str, rows: Array) -> Array:
    maximum, total = steps.normalizer(steps, rows)
    if op == "log_softmax":
        return steps.log_weights(rows, maximum, total)
    return steps.divide(steps.kept("exponentials", steps.exp(rows - maximum)), total)


def _softmax_backward(steps: FormulaSteps, op: str, gradient: Array, rows: Array) -> Array:
    output = steps.kept("output", _softmax(steps, op, rows))
    if op == "log_softmax":
        return gradient - steps.from_logs(output) * steps.row_dot(steps, gradient)
    return output * (gradient - steps.row_dot(steps, gradient * output))


def _reduce(steps: FormulaSteps, op: str, rows: Array, count: int, correction: float) -> Array:
    if op == "reduce_var":
        return steps.divide(steps.moments(steps, rows)[1], steps.degrees(count, correction))
    return steps.sum(rows) if op == "reduce_sum" else steps.divide(steps.kept("sum", steps.sum(rows)), count)


def _reduce_backward(
    steps: FormulaSteps, op: str, gradient: Array, rows: Array, count: int, correction: float
) -> Array:
    if op == "reduce_var":
        return steps.divide(2 * (rows - steps.moments(steps, rows)[0]), steps.degrees(count, correction)) * gradient
    return gradient if op == "reduce_sum" else steps.divide(gradient, count)
