"""GELU and SiLU."""

from opconform.gpu_impl.formula.sweep import Formula, map_rows
from opconform.gpu_impl.runtime.checks import check
from opconform.gpu_impl.runtime.job import Job, Operand

_GELUS, _SILU = ("none", "tanh"), 2  # the choices of formulas.cuh


def gelu(input: Operand, approximate: str = "none") -> Job:
    return map_rows(Formula("Activation", choice=_gelu_choice(approximate)), input)


def gelu_backward(grad_output: Operand, input: Operand, approximate: str = "none") -> Job:
    return map_rows(Formula("ActivationGradient", choice=_gelu_choice(approximate)), input, grad_output)


def silu(input: Operand) -> Job:
    return map_rows(Formula("Activation", choice=_SILU), input)


def silu_backward(grad_output: Operand, input: Operand) -> Job:
    return map_rows(Formula("ActivationGradient", choice=_SILU), input, grad_output)


def _gelu_choice(approximate: str) -> int:
    check(approximate in _GELUS, "approximate must be 'none' or 'tanh'")
    return _GELUS.index(approximate)
