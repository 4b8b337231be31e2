"""GELU and SiLU, each as its input times a gate."""

import math

import numpy as np

from ..steps import Array
from .steps import FormulaSteps

_TANH_SCALE = math.sqrt(2 / math.pi)
_SATURATED = 100  # GELU's tanh is flat long before this.


def activation(steps: FormulaSteps, op: str, x: Array, gradient: Array | None = None, approximate: str = "") -> Array:
    shape, x = x.shape, x.ravel()
    gate, gate_slope = _gate_and_slope(steps, op, x, approximate)
    gate = steps.kept("gate", steps.gate(gate, x))
    result = x * gate if gradient is None else gradient.ravel() * steps.slope(gate, gate_slope, x)
    return steps.written(result).reshape(shape)


def _gate_and_slope(steps: FormulaSteps, op: str, x: Array, approximate: str) -> tuple[Array, Array]:
    if op == "silu":
        sigmoid = steps.sigmoid(x)
        return sigmoid, sigmoid * (1 - sigmoid)
    if approximate == "tanh":
        x = np.clip(x, -_SATURATED, _SATURATED)
        tanh = steps.tanh(_TANH_SCALE * (x + steps.cubic * x * x * x))
        return (1 + tanh) / 2, (1 - tanh * tanh) / 2 * _TANH_SCALE * steps.cubic_slope(x, steps.cubic)
    return (1 + steps.erf(x * math.sqrt(0.5))) / 2, steps.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
