"""Other orders of addition, other forms of the elementary functions, and roundings."""

import math
from typing import Any

import numpy as np

from ..steps import F32, Array, Step
from .steps import FormulaSteps, row_sum

_LOG2_E = math.log2(math.e)
# Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7 of erf.
_ERF_SCALE = 0.3275911
_ERF_COEFFICIENTS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def stored(value: Array, dtype: Any) -> Array:
    return value.astype(dtype).astype(value.dtype)


def storing(*names: str) -> Step:
    """Returns a step that rounds the named intermediate values to the tensors' dtype."""
    return lambda value, name, dtype: stored(value, dtype) if name in names else value


def padded(rows: Array, block: int) -> Array:
    """Appends zeros to each row, up to a multiple of `block`."""
    zeros = np.zeros((*rows.shape[:-1], -rows.shape[-1] % block), rows.dtype)
    return np.concatenate([rows, zeros], -1)


def in_blocks(rows: Array, block: int) -> Array:
    return padded(rows, block).reshape(*rows.shape[:-1], -(-rows.shape[-1] // block), block)


def sequential_sum(rows: Array, dtype: Any = None) -> Array:
    return row_sum(rows.cumsum(-1)[..., -1:])


def pairwise_sum(rows: Array, dtype: Any) -> Array:
    while rows.shape[-1] > 1:
        pairs = in_blocks(rows, 2)
        rows = pairs[..., 0] + pairs[..., 1]
    return row_sum(rows)


def lane_sum(rows: Array, dtype: Any) -> Array:
    """Each of 32 lanes adds every 32nd element, and the lanes are then added from the last to the first."""
    return sequential_sum(in_blocks(rows, 32).sum(-2)[..., ::-1])


def running_sum_in_storage(rows: Array, dtype: Any) -> Array:
    return np.add.accumulate(rows.astype(dtype), -1, dtype).astype(rows.dtype)


def sum_in_storage(rows: Array, dtype: Any) -> Array:
    return row_sum(running_sum_in_storage(rows, dtype)[..., -1:])


def by_reciprocal(dividend: Array, divisor: Any) -> Array:
    return dividend * (1 / np.asarray(divisor, dividend.dtype))


def exp_by_exp2(x: Array) -> Array:
    return np.exp2(x * _LOG2_E)


def tanh_by_exp(x: Array) -> Array:
    return 1 - 2 / (np.exp(2 * x) + 1)


def sigmoid_by_sign(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def polynomial_erf(x: Array) -> Array:
    t, polynomial = 1 / (1 + _ERF_SCALE * np.abs(x)), np.zeros_like(x)
    for coefficient in _ERF_COEFFICIENTS:
        polynomial = (polynomial + coefficient) * t
    return np.copysign(1 - polynomial * np.exp(-x * x), x)


def polynomial_erf_in_float32(x: Array) -> Array:
    return polynomial_erf(x) if x.dtype == F32 else FormulaSteps().erf(x)


def no_maximum(rows: Array) -> Array:
    return np.zeros((*rows.shape[:-1], 1), rows.dtype)
