"""Faults of integer kernels, and of fused activations."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from math import inf

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor, before_finishing, by_plan
from opconform.conformance.diagnose.fault_models.reweighting import with_axes
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.integers import SLACK, as_integers, unrounded
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import Op, Precision
from opconform.oracle.axes import Axis, Mean
from opconform.oracle.filters import HALF, LINEAR, Filter
from opconform.oracle.plan import Linear
from opconform.oracle.registry import family_of


def _rounding(rounded: Callable[[Array], Array]) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        if not case.rounds:
            return None
        totals = unrounded(case.base, case.operands)
        halves = np.rint(2 * totals) / 2
        exact = np.where(abs(totals - halves) < SLACK, halves, totals)
        return {case.op.results[0]: as_integers(case.base, case.operands, rounded(exact))}

    return before_finishing(predict)


def _sum_wraps(bits: int, signed: bool) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        weightings = [(axis.weighting, range(axis.length)) for axis in case.base.axes]
        if not case.rounds or not any(isinstance(each, Mean) for each, _ in weightings):
            return None
        along = [
            np.array([each.divisor(o) if isinstance(each, Mean) else 1 for o in span]) for each, span in weightings
        ]
        counts, half = reduce(np.multiply.outer, along).ravel(), 2 ** (bits - 1) * signed
        sums = (np.rint(unrounded(case.base, case.operands) * counts) + half) % 2**bits - half
        return {
            case.op.results[0]: as_integers(
                case.base, case.operands, np.sign(sums) * ((abs(sums) + counts // 2) // counts)
            )
        }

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
    return op.weighs and op.dialect == "tf"


def _clamps(op: Op) -> bool:
    return op.parameter("clamp") is not None


_ROUNDINGS: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "integer-truncated": ("the result is truncated towards zero, not rounded", np.trunc),
    "integer-floored": ("the result is rounded down, as by a shift", np.floor),
    "integer-ties-up": ("ties round up, and not away from zero", lambda x: np.floor(x + 0.5)),
    "integer-ties-even": ("ties round to even, and not away from zero", np.rint),
    "integer-ties-inward": ("ties round towards zero", lambda x: np.sign(x) * np.ceil(abs(x) - 0.5)),
    "integer-offset-unsigned": (
        "half is added even to a negative sum, which is then truncated towards zero",
        lambda x: np.trunc(x + 0.5),
    ),
}
FAULT_MODELS = [
    *(FaultModel(id, said, [_rounding(rounded)], _rounds) for id, (said, rounded) in _ROUNDINGS.items()),
    FaultModel(
        "integer-sum-wraps",
        "the sum is held in 8 or 16 bits, and wraps",
        [_sum_wraps(bits, signed) for bits in (16, 8) for signed in (True, False)],
        _rounds,
    ),
    FaultModel(
        "integer-resize-unrounded",
        "the result is near to that of real arithmetic, and not what the reference kernel's own rounding gives",
        [_in_floating_point],
        lambda op: _rounds(op) and family_of(op) == "resize",
        vague=True,
    ),
    FaultModel("clamp-ignored", "the clamp is ignored", [_clamping(lambda low, high: None)], _clamps),
    FaultModel(
        "clamp-low-ignored", "the clamp's low end is ignored", [_clamping(lambda low, high: (-inf, high))], _clamps
    ),
    FaultModel(
        "clamp-high-ignored", "the clamp's high end is ignored", [_clamping(lambda low, high: (low, inf))], _clamps
    ),
    FaultModel(
        "result-saturates",
        "an infinite result becomes the largest finite value",
        [_finite_clamp],
        lambda op: not op.has_backward and (op.weighs or op.selects),
    ),
]
