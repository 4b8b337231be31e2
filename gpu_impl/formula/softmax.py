"""Softmax and its logarithm. The backward works the softmax out again from the input."""

from opconform.gpu_impl.formula.program import checked_axes
from opconform.gpu_impl.formula.sweep import Formula, map_rows
from opconform.gpu_impl.runtime.job import Job, Operand

_KINDS = ("softmax", "log_softmax", "masked")  # the choices of formulas.cuh


def formula_of(kind: str) -> Formula:
    return Formula("Softmax", summary=2, choice=_KINDS.index(kind))


def forward(kind: str, input: Operand, dim: int) -> Job:
    return map_rows(formula_of(kind), input, None, checked_axes(input, [dim]))


def backward(kind: str, grad_output: Operand, input: Operand, dim: int) -> Job:
    formula = Formula("SoftmaxGradient", summary=4, choice=_KINDS.index(kind))
    return map_rows(formula, input, grad_output, checked_axes(input, [dim]))
