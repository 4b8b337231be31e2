"""Softmax, reductions, norms, activations and attention. The name of each entry begins with `formula.`."""

from . import activation_faults, attention_faults, legal, norm_faults, reduction_faults, softmax_faults  # noqa: F401 - each adds entries
from .kernels import run_formula
from .steps import FormulaSteps

__all__ = ["FormulaSteps", "run_formula"]
