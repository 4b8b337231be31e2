"""Activations that are not piecewise linear."""

from opconform.oracle.formulas import layers
from opconform.oracle.formulas.defining import ANY_INPUT, LIKE_INPUT, formula_op, plan_of_layer
from opconform.oracle.formulas.nodes import operand
from opconform.oracle.op import constrained
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.tensor import Tensor


@constrained()
def gelu(input: Tensor, *, approximate: str) -> Plan:
    """Each output is `x * (1 + erf(x / sqrt(2))) / 2`.

    With `approximate="tanh"`, `tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))` takes the place of the `erf`. 1 gives
    0.841345, or 0.841192 with that. At -inf, kernels give 0 or NaN, and either passes.

    The backward takes the forward's input.
    """
    return plan_of_layer(layers.gelu(operand("input", input.shape), approximate), input.shape, input=input.shape)


@constrained()
def silu(input: Tensor) -> Plan:
    """Each output is `x / (1 + exp(-x))`. 1 gives 0.731059. At -inf, kernels give 0 or NaN, and either passes.

    The backward takes the forward's input.
    """
    return plan_of_layer(layers.silu(operand("input", input.shape)), input.shape, input=input.shape)


_APPROXIMATE = Parameter("approximate", "choice", "mode", default="none", values=("none", "tanh"))
OPS = [formula_op(gelu, [ANY_INPUT], LIKE_INPUT, _APPROXIMATE), formula_op(silu, [ANY_INPUT], LIKE_INPUT)]
