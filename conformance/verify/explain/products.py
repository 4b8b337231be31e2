"""Judges the result of a product in a model, where the runtime has not said in which arithmetic it computes."""

from enum import Enum, auto
from typing import get_args

from opconform.conformance.core.case import Case
from opconform.conformance.judge.expected import expected
from opconform.oracle import Precision, Tensor
from opconform.oracle.precision import DEFAULT_PRECISION, STORAGE, Rounding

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

    if is_legal(DEFAULT_PRECISION):
        return Fit.RIGHT
    if case.dtype.inexact:
        return Fit.NARROW if is_legal(_NARROW) else Fit.WRONG
    return Fit.RIGHT if any(is_legal(Precision(rescale=each)) for each in get_args(Rounding)) else Fit.WRONG
