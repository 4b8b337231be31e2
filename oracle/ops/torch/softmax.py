"""Softmax and its logarithm."""

from opconform.oracle.formulas import layers
from opconform.oracle.formulas.defining import (
    ANY_INPUT,
    DIM,
    IS_AN_AXIS,
    LIKE_INPUT,
    axes_named,
    formula_op,
    plan_of_layer,
    with_an_axis,
)
from opconform.oracle.op import constrained
from opconform.oracle.plan import Plan
from opconform.oracle.tensor import Tensor


@constrained(C1=IS_AN_AXIS)
def softmax(input: Tensor, *, dim: int) -> Plan:
    """Along `dim`, `output[i]` is `exp(input[i])` divided by the sum of those.

    A logit of -inf gives 0. A row that holds NaN or +inf, or only -inf, gives NaN throughout. `[0, log(3)]` gives
    `[0.25, 0.75]`.

    The backward takes the forward's input. With `y` for the output, it is `y * (g - sum(g * y))`.
    """
    x = with_an_axis(input)
    return plan_of_layer(layers.softmax(x, axes_named(x, [dim])), input.shape, input=input.shape)


@constrained(C1=IS_AN_AXIS)
def log_softmax(input: Tensor, *, dim: int) -> Plan:
    """Along `dim`, `output[i]` is `input[i] - log(sum(exp(input)))`.

    A logit of -inf gives -inf. A row that holds NaN or +inf, or only -inf, gives NaN throughout. `[0, -1000]` gives
    `[0, -1000]`.

    The backward takes the forward's input. With `y` for the output, it is `g - exp(y) * sum(g)`.
    """
    x = with_an_axis(input)
    return plan_of_layer(layers.log_softmax(x, axes_named(x, [dim])), input.shape, input=input.shape)


OPS = [formula_op(each, [ANY_INPUT], LIKE_INPUT, DIM) for each in (softmax, log_softmax)]
