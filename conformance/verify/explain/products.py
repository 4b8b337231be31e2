"""Judges the result of a product in a model, where the runtime has not said in which arithmetic it computes."""

from enum import Enum, auto
from typing import get_args

import numpy as np

from opconform.conformance.core.arrays import numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.contraction import contract
from opconform.conformance.core.products import factor_values
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.sums import rounding_slack
from opconform.oracle import Precision, Tensor, bounds
from opconform.oracle.precision import DEFAULT_PRECISION, STORAGE, Rounding
from opconform.oracle.product import Product

# What runtimes take by design on some hardware. Whether it harms the model is for the outputs' budget to say.
_NARROW = Precision(STORAGE, STORAGE, subnormals="flush", operands="tf32", algorithm="transform")


class Fit(Enum):
    RIGHT = auto()
    NARROW = auto()
    WRONG = auto()


def fit_of(case: Case, got: Tensor) -> Fit:
    """Every rounding of a quantized sum counts as right, since the kernels of one runtime differ in that."""
    (answer,) = expected(case).values()
    if (got.dtype, got.shape) != (answer.dtype, answer.shape):
        return Fit.WRONG

    def is_legal(precision: Precision) -> bool:
        return not answer.check(got, precision.in_effect(case.dtype))[0].any()

    if is_plainly_right(case, got) or is_legal(DEFAULT_PRECISION):
        return Fit.RIGHT
    if case.dtype.inexact:
        return Fit.NARROW if is_legal(_NARROW) else Fit.WRONG
    return Fit.RIGHT if any(is_legal(Precision(rescale=each)) for each in get_args(Rounding)) else Fit.WRONG


@np.errstate(all="ignore")
def is_plainly_right(case: Case, got: Tensor) -> bool:
    """Clears the usual layer in a fraction of the judge's time and memory, by an interval within the judge's."""
    plan, dtype, values = case.plan, case.dtype, numbers(raw(got), got.dtype)
    if not isinstance(plan, Product) or not dtype.inexact or dtype.size == 8:
        return False
    addends = [(each, factor_values(each, case.operands)) for each in plan.addends(case.operands)]
    factors = addends[0][1]
    # A sum of whole numbers has to be exact, so one factor has to make every term a fraction.
    if all(np.count_nonzero(each[each == np.rint(each)]) for each in reversed(factors)):
        return False
    mid = sum(each.scale * contract(each, [x[None] for x in own])[0] for each, own in addends)
    size = sum(abs(each.scale) * contract(each, [abs(x[None]) for x in own])[0] for each, own in addends)
    count = contract(plan, [(x[None] != 0).astype(np.float32) for x in factors])[0]
    radius = bounds.radius(
        bounds.Totals(mid, size, size, count, 0, count), plan.scheme, dtype, DEFAULT_PRECISION, float
    )
    low, high = plan.clamp or (-np.inf, np.inf)
    held = np.clip(mid, low, high)
    is_near = abs(values - held) < 0.999 * radius + rounding_slack(dtype, values, held, DEFAULT_PRECISION)
    return bool(np.isfinite(size).all() and (is_near & (low <= values) & (values <= high)).all())
