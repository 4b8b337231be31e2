"""The oracle's weighted sums of integers, in NumPy."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from opconform.conformance.core import weights
from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, raw
from opconform.conformance.judge.answers import Exact
from opconform.oracle import Plan, Tensor
from opconform.oracle.integers import Rounded, RoundedInFloat32, TwoTaps
from opconform.oracle.plan import Operands
from opconform.oracle.precision import DEFAULT_PRECISION, roundoffs

# More than float64 loses in a mean, and less than any sum lies from a tie that it is not on.
SLACK = 2.0**-22


def rounded_integers(plan: Rounded, operands: Operands, positions: Sequence[int] | None = None) -> Exact:
    if positions is not None:
        values = np.array([plan.integer(position, operands) for position in positions])
    elif isinstance(plan, RoundedInFloat32) and sum(isinstance(axis.weighting, TwoTaps) for axis in plan.axes) == 2:
        values = np.trunc(_in_float32(plan, operands.data) + np.float32(0.5))
    else:
        totals = unrounded(plan, operands)
        values = np.sign(totals) * np.floor(np.abs(totals) + 0.5 + SLACK)
    return as_integers(plan, operands, values)


def as_integers(plan: Plan, operands: Operands, values: Array) -> Exact:
    dtype = operands.data.dtype
    return Exact(dtype, plan.output.shape, raw(cast(from_numpy(values.astype(np.int64)), dtype)))


def unrounded(plan: Plan, operands: Operands) -> Array:
    if not plan.outputs or not plan.inputs:
        return np.zeros(plan.outputs)
    u = roundoffs(DEFAULT_PRECISION, operands.data.dtype, float)
    return np.asarray(weights.summed(plan, operands, u, lambda values: values[None])[0])


def _in_float32(plan: Plan, data: Tensor) -> Array:
    values = numbers(raw(data), data.dtype).astype(np.float32).reshape(data.shape)
    u = roundoffs(DEFAULT_PRECISION, data.dtype, float)
    (y, rows), (x, columns) = ((k, weights.taps_of(axis, u)) for k, axis in enumerate(plan.axes) if axis.weighting)
    total = np.zeros(plan.output.shape, np.float32)
    for right, lower in product((0, 1), repeat=2):
        term = values.take(rows.inputs[lower::2], y).take(columns.inputs[right::2], x)
        for axis, weight in ((y, rows.weight.mid[lower::2]), (x, columns.weight.mid[right::2])):
            term *= weight.astype(np.float32).reshape(-1, *[1] * (term.ndim - 1 - axis))
        total += term
    return total.ravel()
