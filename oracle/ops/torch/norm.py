"""Layer norm, RMS norm and group norm."""

from dataclasses import replace
from math import prod

from opconform.oracle.formulas.defining import ANY_INPUT, LIKE_INPUT, formula_op, plan_of_layer
from opconform.oracle.formulas.layers import normalization
from opconform.oracle.formulas.nodes import Axes, Node, operand
from opconform.oracle.op import Constraint, Constraints, constrained, require
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.precision import accumulator_for
from opconform.oracle.signature import ANY_IMAGE, Operand
from opconform.oracle.tensor import Shape, Tensor

_OVER_THE_LAST_AXES: Constraints = {
    "C1": "`normalized_shape` is not empty, and is the end of the input's shape.",
    "C2": "A weight has the shape `normalized_shape`.",
    "C3": Constraint("So has a bias.", on_bias=True),
}


def _last_axes(input: Tensor, shape: Ints, weight: Tensor | None, bias: Tensor | None = None) -> Axes:
    first = len(input.shape) - len(shape)
    require(bool(shape) and first >= 0 and input.shape[first:] == tuple(shape), "C1", f"{shape} for {input.shape}")
    for constraint, each in (("C2", weight), ("C3", bias)):
        require(each is None or each.shape == tuple(shape), constraint, each and each.shape)
    return tuple(range(first, len(input.shape)))


def _optional(name: str, tensor: Tensor | None, shape: Shape) -> Node | None:
    return operand(name, tensor.shape).reshape(shape) if tensor else None


@constrained(**_OVER_THE_LAST_AXES)
def layer_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, *, normalized_shape: Ints, eps: float
) -> Plan:
    """Over the last axes, the output is `xhat * weight + bias`, where `xhat = (x - mean(x)) / sqrt(variance + eps)`.

    The variance divides by the number of elements. An absent weight counts as ones, and an absent bias as zeros. A row
    that holds an infinity or NaN gives NaN throughout. `[1, 3]` with `eps=0` gives `[-1, 1]`.

    The backward takes `input` and `weight`, and returns their gradients and that of the bias. With `h = g * weight`,
    the first is `(h - mean(h) - xhat * mean(h * xhat)) / sqrt(variance + eps)`.
    """
    axes, row = _last_axes(input, normalized_shape, weight, bias), tuple(normalized_shape)
    affine = _optional("weight", weight, row), _optional("bias", bias, row)
    layer = normalization(operand("input", input.shape), axes, eps, *affine, row)
    return plan_of_layer(layer, input.shape, input=input.shape, weight=row, bias=row)


@constrained(**_OVER_THE_LAST_AXES)
def rms_norm(input: Tensor, weight: Tensor | None, *, normalized_shape: Ints, eps: float | None) -> Plan:
    """Over the last axes, the output is `x / sqrt(mean(x * x) + eps) * weight`.

    With no `eps` it is 2**-52 for float64, and 2**-23 for every other dtype. `[1, 7]` with `eps=0` gives `[0.2, 1.4]`.

    The backward takes `input` and `weight`, and returns their gradients.
    """
    axes, row = _last_axes(input, normalized_shape, weight), tuple(normalized_shape)
    eps = 2.0 ** (1 - accumulator_for(input.dtype).precision) if eps is None else eps
    x, scale = operand("input", input.shape), _optional("weight", weight, row)
    layer = normalization(x, axes, eps, scale, None, row, centered=False)
    return plan_of_layer(layer, input.shape, input=input.shape, weight=row)


@constrained(
    C1="The input is `[N, C, spatial...]`.",
    C2="`num_groups` is positive, and divides `C`.",
    C3="A weight has the shape `[C]`.",
    C4=Constraint("So has a bias.", on_bias=True),
)
def group_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, *, num_groups: int, eps: float) -> Plan:
    """Is `layer_norm` over each group of each sample, with a weight and a bias for each channel.

    A group is `C / num_groups` adjacent channels, with all their positions.

    The backward takes `input` and `weight`, and returns their gradients and that of the bias.
    """
    require(len(input.shape) >= 2, "C1", input.shape)
    samples, channels, *spatial = input.shape
    require(num_groups > 0 and channels % num_groups == 0, "C2", f"{num_groups} for {channels}")
    for constraint, each in (("C3", weight), ("C4", bias)):
        require(each is None or each.shape == (channels,), constraint, each and each.shape)
    groups = num_groups if channels else 1
    by_channel = (groups, channels // groups, 1)
    x = operand("input", input.shape).reshape((samples, *by_channel[:2], prod(spatial)))
    affine = _optional("weight", weight, by_channel), _optional("bias", bias, by_channel)
    layer = normalization(x, (2, 3), eps, *affine, by_channel)
    return plan_of_layer(layer, input.shape, input=input.shape, weight=(channels,), bias=(channels,))


def _affine(dimensions: str) -> list[Operand]:
    return [Operand("weight", dimensions, optional=True), Operand("bias", dimensions, "bias", optional=True)]


_ROW = Parameter("normalized_shape", "integers", "restated")
_EPS = Parameter("eps", "real", "coefficient", default=1e-5)
_GROUPS = Parameter("num_groups", "integer", "groups", values=(1, 2, 3, 4))
OPS = [
    formula_op(layer_norm, [ANY_INPUT, *_affine("axes...")], LIKE_INPUT, _ROW, _EPS),
    formula_op(rms_norm, [ANY_INPUT, _affine("axes...")[0]], LIKE_INPUT, _ROW, replace(_EPS, default=None)),
    formula_op(group_norm, [ANY_IMAGE, *_affine("C")], Operand("output", ANY_IMAGE.dimensions), _GROUPS, _EPS),
]
