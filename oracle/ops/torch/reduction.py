"""Sums, means, variances and running sums."""

from collections.abc import Callable
from functools import partial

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
from opconform.oracle.formulas.layers import Layer
from opconform.oracle.formulas.nodes import Axes, Node
from opconform.oracle.op import constrained, require
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.signature import OUTPUT
from opconform.oracle.tensor import Tensor

_REDUCES = {"C1": f"Each entry of {IS_AN_AXIS}", "C2": "No axis is named twice."}


def _plan(input: Tensor, dim: Ints, keepdim: bool, layer: Callable[[Node, Axes], Layer]) -> Plan:
    x = with_an_axis(input)
    axes = axes_named(x, dim or range(len(x.shape)))
    require(len(set(axes)) == len(axes), "C2", dim)
    output = tuple(1 if k in axes else n for k, n in enumerate(input.shape) if keepdim or k not in axes)
    return plan_of_layer(layer(x, axes), output, input=input.shape)


@constrained(**_REDUCES)
def reduce_sum(input: Tensor, *, dim: Ints, keepdim: bool) -> Plan:
    """Adds up the elements along the axes `dim`, or along all if that is empty.

    With `keepdim` those axes stay, with a size of 1. A sum of no elements is 0. `[[1, 2], [3, 4]]` with `dim=[0]`
    gives `[4, 6]`.

    The backward takes the forward's input, for its shape.
    """
    return _plan(input, dim, keepdim, lambda x, axes: Layer(x.sum(axes), lambda g: (g.broadcast_to(x.shape),)))


@constrained(**_REDUCES)
def reduce_mean(input: Tensor, *, dim: Ints, keepdim: bool) -> Plan:
    """Is `reduce_sum`, divided by the number of elements that are added. The mean of none is NaN."""
    return _plan(input, dim, keepdim, layers.mean)


@constrained(**_REDUCES)
def reduce_var(input: Tensor, *, dim: Ints, keepdim: bool, correction: float) -> Plan:
    """For the `n` elements that `reduce_sum` adds, this is `sum((x - mean(x)) ** 2) / max(n - correction, 0)`.

    `[1, 2, 6]` gives 7. One element gives NaN, unless `correction` is less than 1. So does an infinity.

    The backward takes the forward's input, and is `g * 2 * (x - mean(x)) / max(n - correction, 0)`.
    """
    return _plan(input, dim, keepdim, partial(layers.variance, correction=correction))


@constrained(C1=IS_AN_AXIS)
def cumsum(input: Tensor, *, dim: int) -> Plan:
    """Along `dim`, `output[i]` is the sum of `input[0]` to `input[i]`. `[1, 2, 3]` gives `[1, 3, 6]`.

    The backward takes the forward's input, for its shape. It adds up from the other end.
    """
    x = with_an_axis(input)
    (axis,) = axes_named(x, [dim])
    layer = Layer(x.cumsum(axis), lambda g: (g.flip(axis).cumsum(axis).flip(axis),))
    return plan_of_layer(layer, input.shape, input=input.shape)


_AXES = Parameter("dim", "integers", "axis", values=DIM.values), Parameter("keepdim", "flag", "mode", default=False)
OPS = [
    formula_op(reduce_sum, [ANY_INPUT], OUTPUT, *_AXES),
    formula_op(reduce_mean, [ANY_INPUT], OUTPUT, *_AXES),
    formula_op(reduce_var, [ANY_INPUT], OUTPUT, *_AXES, Parameter("correction", "real", "coefficient", default=1)),
    formula_op(cumsum, [ANY_INPUT], LIKE_INPUT, DIM),
]
