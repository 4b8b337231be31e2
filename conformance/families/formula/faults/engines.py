"""Models that name no cause. They only mark out the errors that a built-in engine's known divergence may excuse."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.marks import marking
from opconform.conformance.diagnose.fault_models.model import Predictor, defined_in
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import Derived, Expected
from opconform.conformance.judge.expected import expected
from opconform.oracle import Precision, Tensor
from opconform.oracle.ops.torch.reduction import reduce_var

Allowance = Callable[[Array, Array], Array]  # of the values that came back, and of those that are due


class _Allowing(Derived):
    def __init__(self, inner: Expected, allows: Allowance) -> None:
        super().__init__(inner)
        self.allows = allows

    def typical(self) -> Array:
        return self.inner.typical()

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        with np.errstate(all="ignore"):
            allowed = self.allows(numbers(raw(got), self.dtype), numbers(self.typical(), self.dtype))
        return self.inner.check(got, precision)[0] & ~allowed, 0


def _allowing(allows: Allowance) -> Predictor:
    return lambda case: {name: _Allowing(right, allows) for name, right in expected(case).items()}


def _sizes(elements: Array, case: Case) -> Array:
    return np.abs(numbers(elements, case.dtype).astype(np.longdouble)).reshape(case.shape)


def _product_overflows(case: Case) -> Array:
    gradient, input = (_sizes(raw(each), case) for each in case.inputs.values())
    return np.ravel(gradient * input > case.dtype.largest)


def _row_s_sum_overflows(case: Case) -> Array:
    gradients = _sizes(expected(case)["grad_input"].typical(), case)
    sums = gradients.sum(tuple(case.params["dim"]) or None, keepdims=True)
    return np.broadcast_to(sums > case.dtype.largest, case.shape).ravel()


FAULT_MODELS = Table()
add = partial(FAULT_MODELS.add, applies=lambda op: op.is_formula, nameable=False)
add(
    "nan-for-infinity",
    "some elements are NaN that should be infinite",
    _allowing(lambda got, due: np.isnan(got) & np.isinf(due)),
)
FAULT_MODELS += [
    marking(
        "chain-rule-overflows",
        "only the elements differ where the gradient times the input overflows",
        _product_overflows,
        defined_in("torch.activation", backward=True),
    ),
    marking(
        "mean-s-gradient-overflows",
        "only the rows differ whose gradients overflow when they are added up",
        _row_s_sum_overflows,
        lambda op: op.definition is reduce_var and op.is_backward,
    ),
]
