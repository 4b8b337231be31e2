"""Faults of integer kernels, and of fused activations."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from math import inf, prod
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.diagnose.fault_models.model import Predictor, before_finishing, by_plan, defined_by
from opconform.conformance.diagnose.fault_models.reweighting import divisors_of, with_axes
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.integers import SLACK, as_integers, unrounded
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import Op, Precision
from opconform.oracle.axes import Axis, Mean
from opconform.oracle.filters import HALF, LINEAR, Filter
from opconform.oracle.ops.tf.resize import tf_resize_bilinear
from opconform.oracle.plan import Linear


def _rounding(rounded: Callable[[Array], Array]) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        if not case.rounds:
            return None
        totals = unrounded(case.base, case.operands)
        halves = np.rint(2 * totals) / 2
        exact = np.where(abs(totals - halves) < SLACK, halves, totals)
        return {case.op.results[0]: as_integers(case.base, case.operands, rounded(exact))}

    return before_finishing(predict)


def _sum_wraps(bits: int, signed: bool = True, factor_of: Callable[[Case], Any] = lambda case: 1) -> Predictor:
    """Models a sum that is multiplied by a factor, wraps, and is scaled back."""

    def predict(case: Case) -> ExpectedResults | None:
        if not case.rounds or not any(isinstance(axis.weighting, Mean) for axis in case.base.axes):
            return None
        counts, factor, half = divisors_of(case.base), factor_of(case), 2 ** (bits - 1) * signed
        scaled = (np.rint(unrounded(case.base, case.operands) * counts) * factor + half) % 2**bits - half
        means = np.sign(scaled) * ((abs(scaled) // factor + counts // 2) // counts)
        return {case.op.results[0]: as_integers(case.base, case.operands, means)}

    return before_finishing(predict)


def _unrounded_step(case: Case, k: int, axis: Axis) -> Axis:
    corners = case.params["align_corners"] and axis.length > 1
    step = Fraction(axis.size - corners, axis.length - corners)
    return Filter(step, (step - 1) * HALF * case.params["half_pixel_centers"], LINEAR, "stop").axis(
        axis.size, axis.length
    )


def _in_floating_point(case: Case) -> ExpectedResults | None:
    if not case.rounds:
        return None
    real = with_axes(_unrounded_step)(case.with_plan(Linear.of(case.base.axes)))
    # Eleven bits are the fewest that the kernels in use keep of a weight.
    return real and {
        name: replace(each, assumed=Precision(fixed_point=11))
        for name, each in real.items()
        if isinstance(each, Weighted)
    }


def _clamping(change: Callable[[float, float], tuple[float, float] | None]) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        if case.base.clamp is None:
            return None
        ends, least, most = (
            change(*case.base.clamp),
            *((-inf, inf) if case.dtype.inexact else (case.dtype.lowest, case.dtype.largest)),
        )
        return by_plan(case, replace(case.base, clamp=ends and (max(ends[0], least), min(ends[1], most))))

    return predict


def _finite_clamp(case: Case) -> ExpectedResults | None:
    if case.base.inside:
        return before_finishing(_finite_clamp)(case)
    (low, high), dtype = case.base.clamp or (-inf, inf), case.operands.data.dtype
    return by_plan(case, replace(case.base, clamp=(max(low, dtype.lowest), min(high, dtype.largest))))


def _rounds(op: Op) -> bool:
    return op.combines == "weighted" and op.dialect == "tf"


def _window_area(case: Case) -> int:
    return prod(by_role(case, "window"))


FAULT_MODELS = Table()
add = FAULT_MODELS.adder(_rounds)
add("integer-truncated", "the result is truncated towards zero, not rounded", _rounding(np.trunc))
add("integer-floored", "the result is rounded down, as by a shift", _rounding(np.floor))
add("integer-ties-up", "ties round up, and not away from zero", _rounding(lambda x: np.floor(x + 0.5)))
add("integer-ties-even", "ties round to even, and not away from zero", _rounding(np.rint))
add("integer-ties-inward", "ties round towards zero", _rounding(lambda x: np.sign(x) * np.ceil(abs(x) - 0.5)))
_OFFSET = "half is added even to a negative sum, which is then truncated towards zero"
add("integer-offset-unsigned", _OFFSET, _rounding(lambda x: np.trunc(x + 0.5)))
_narrow_sums = [_sum_wraps(bits, signed) for bits in (16, 8) for signed in (True, False)]
add("integer-sum-wraps", "the sum is held in 8 or 16 bits, and wraps", *_narrow_sums)
_factors = _window_area, lambda case: divisors_of(case.base), lambda case: 2**8, lambda case: 2**15, lambda case: 2**16
_SCALED = "the sum is scaled up, by the window's area or for fixed point, before it is divided, and wraps in 32 bits"
add("integer-scaled-sum-wraps", _SCALED, *(_sum_wraps(32, factor_of=each) for each in _factors))
_UNROUNDED = "the result is near to that of real arithmetic, and not what the reference kernel's own rounding gives"
add("integer-resize-unrounded", _UNROUNDED, _in_floating_point, applies=defined_by(tf_resize_bilinear), vague=True)
add = FAULT_MODELS.adder(lambda op: op.parameter("clamp") is not None)
add("clamp-ignored", "the clamp is ignored", _clamping(lambda low, high: None))
add("clamp-low-ignored", "the clamp's low end is ignored", _clamping(lambda low, high: (-inf, high)))
add("clamp-high-ignored", "the clamp's high end is ignored", _clamping(lambda low, high: (low, inf)))
add = FAULT_MODELS.adder(lambda op: not op.has_backward and (op.weighs or op.selects))
add("result-saturates", "an infinite result becomes the largest finite value", _finite_clamp)
