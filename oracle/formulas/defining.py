"""What the definitions of the built-in formulas share."""

from collections.abc import Sequence

from opconform.oracle.dtypes import FLOATS
from opconform.oracle.formulas.layers import Layer
from opconform.oracle.formulas.nodes import Axes, Node, operand
from opconform.oracle.formulas.plan import Formula
from opconform.oracle.op import Definition, Op, require
from opconform.oracle.parameters import Parameter
from opconform.oracle.signature import Operand, Signature
from opconform.oracle.tensor import Shape, Tensor

ANY_INPUT, LIKE_INPUT = Operand("input", "axes..."), Operand("output", "axes...")
DIM = Parameter("dim", "integer", "axis", values=(-1, 0, 1, -2, 2))
IS_AN_AXIS = "`dim` is an axis of the input, counted from the end if it is negative. A scalar counts as having one."


def formula_op(definition: Definition, operands: Sequence[Operand], result: Operand, *parameters: Parameter) -> Op:
    signature = Signature(operands, FLOATS, [result], is_linear=False)
    return Op(definition.plan.__name__, definition, signature, parameters, "formula")


def with_an_axis(input: Tensor) -> Node:
    return operand("input", input.shape).reshape(input.shape or (1,))


def axes_named(x: Node, dims: Sequence[int]) -> Axes:
    """Checks IS_AN_AXIS as C1."""
    rank = len(x.shape)
    require(all(-rank <= dim < rank for dim in dims), "C1", f"{dims} for {x.shape}")
    return tuple(sorted(dim % rank for dim in dims))


def plan_of_layer(layer: Layer, output: Shape, **operands: Shape) -> Formula:
    """Gives a layer's output, and the gradient of each of the `operands`, the shapes that the op has."""

    def backward(grad_output: Node) -> dict[str, Node]:
        gradients = layer.backward(grad_output.reshape(layer.output.shape))
        return {name: each.reshape(shape) for (name, shape), each in zip(operands.items(), gradients, strict=True)}

    first = operand(*next(iter(operands.items())))
    return Formula.stating(first, layer.output.reshape(output), backward)
