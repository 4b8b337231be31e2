"""Products of bytes that are added in pairs, in 16 bits, as x86's `pmaddubsw` does."""

from functools import partial
from math import prod

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.contraction import Looped, gather, scatter
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.finishing import with_fill_or_clamp
from opconform.conformance.judge.quantized import Rescaled, centred_factors, spread
from opconform.oracle.quantized import QuantizedProduct

_LIMIT = 2**15


def _saturating(case: Case, taps_first: bool, shift: int, by_tap: bool = False) -> ExpectedResults | None:
    """`shift` is added to the input, to make a signed one unsigned. With `by_tap`, no pair spans two taps."""
    plan = case.plan
    if not isinstance(plan, QuantizedProduct) or not all(plan.loops.values()) or (shift and not case.dtype.lowest):
        return None
    summed = sorted(plan.summed_loops, key=lambda loop: (loop in plan.slides) != taps_first)
    runs = prod(plan.loops[loop] for loop in summed if loop in plan.slides) if by_tap else 1
    losses = _losses(plan, case, summed, shift, runs)
    if not losses.any():
        return None
    sums = Rescaled(plan, case.operands).sums + losses
    return with_fill_or_clamp(plan, {case.op.results[0]: Rescaled(plan, case.operands, sums)})


def _losses(plan: QuantizedProduct, case: Case, summed: list[str], shift: int, runs: int) -> Array:
    """Returns what each sum loses, if its terms are paired within each of some equal runs.

    Few pairs of weights are large enough to saturate, and only those are tried.
    """
    first, second = ({*each.loops} - {*summed} for each in plan.factors)
    batch, rows, columns = (sorted(each) for each in (first & second, first - second, second - first))
    # The padding holds the input's zero point.
    (of_input,), centred = plan.zero_points[0].values, centred_factors(plan, case.operands)
    stored = centred[0], centred[1] + spread(plan.zero_points[1], plan.factors[1].shape)

    def pairs(k: int, own: list[str], offset: int) -> Array:
        values = gather(plan.factors[k], stored[k][None].astype(np.int16), plan.loops, plan.loops)
        sizes = [prod(plan.loops[loop] for loop in group) for group in (batch, summed, own)]
        matrices = values.in_order([*batch, *summed, *own]).reshape(sizes[0] * runs, -1, sizes[2])
        even = np.pad(matrices + np.int16(offset), [(0, 0), (0, matrices.shape[1] % 2), (0, 0)])
        return even.reshape(sizes[0], -1, 2, sizes[2])

    inputs, weights = pairs(0, rows, of_input + shift), pairs(1, columns, 0).astype(np.int32)
    losses = np.zeros((len(inputs), weights.shape[3], inputs.shape[3]), np.int64)
    is_risky = (abs(weights) * abs(inputs).max(3, keepdims=True)).sum(2) >= _LIMIT
    for matrix, pair in np.argwhere(is_risky.any(2)):
        risky = np.flatnonzero(is_risky[matrix, pair])
        sums = weights[matrix, pair][:, risky].T @ inputs[matrix, pair].astype(np.float64)
        losses[matrix, risky] += (sums.clip(-_LIMIT, _LIMIT - 1) - sums).astype(np.int64)
    loops = [*batch, *columns, *rows]
    looped = Looped(losses.reshape(1, *(plan.loops[loop] for loop in loops)), loops)
    return np.asarray(scatter(plan.result, looped, plan.loops)[0])


FAULT_MODELS = Table()
FAULT_MODELS.add(
    "pair-sums-saturate",
    "neighbouring products are added in pairs, which saturate in 16 bits",
    *(partial(_saturating, taps_first=each, shift=shift) for shift in (0, 128) for each in (False, True)),
    *(partial(_saturating, taps_first=True, shift=shift, by_tap=True) for shift in (0, 128)),
    applies=lambda op: op.multiplies and op.dialect != "torch",
)
