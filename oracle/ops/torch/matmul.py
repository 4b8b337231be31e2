"""Matrix products."""

from opconform.oracle.contractions import (
    DENSE_OPERANDS,
    MATMUL,
    can_broadcast,
    dense_layer,
    matmul_signature,
    matrix_product,
)
from opconform.oracle.dtypes import FLOATS
from opconform.oracle.op import Constraint, Op, constrained, require
from opconform.oracle.plan import Plan
from opconform.oracle.signature import Operand, Signature
from opconform.oracle.tensor import Tensor


@constrained(**MATMUL)
def matmul(input: Tensor, other: Tensor) -> Plan:
    """`output[batch..., m, n]` is the sum over `k` of `input[batch..., m, k] * other[batch..., k, n]`.

    A batch axis that an operand lacks, or in which its size is 1, is broadcast. An operand with one axis is a vector of
    `K` elements, and the output then lacks its `M` or `N`. A sum of no terms is 0. `[[1, 2], [3, 4]]` times `[5, 6]`
    is `[17, 39]`.

    The backward takes `input` and `other`, and returns the gradients of both.
    """
    return matrix_product(input.shape, other.shape)


@constrained(
    C1="The input has at least one axis, and the weight is `[N, K]` or `[K]`.",
    C2=MATMUL["C2"],
    C3=Constraint("The bias can be broadcast to the output.", on_bias=True),
)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Plan:
    """`output[batch..., n]` is `bias[n]` plus the sum over `k` of `input[batch..., k] * weight[n, k]`.

    `[1, 2]` with a weight of `[[3, 4], [5, 6]]` and a bias of `[10, 20]` is `[21, 37]`. Drawn cases have a weight
    of `[N, K]`, and a bias of `[N]` or none.

    The backward takes `input` and `weight`, and returns their gradients and that of the bias.
    """
    shapes = f"{input.shape} and {weight.shape}"
    require(len(input.shape) >= 1 and len(weight.shape) in (1, 2), "C1", shapes)
    require(input.shape[-1] == weight.shape[-1], "C2", shapes)
    added = bias.shape if bias else weight.shape[:-1]
    require(can_broadcast(added, (*input.shape[:-1], *weight.shape[:-1])), "C3", added)
    return dense_layer(input.shape, weight.shape, added)


OPS = [
    Op("matmul", matmul, matmul_signature(FLOATS), (), "product"),
    Op("linear", linear, Signature(DENSE_OPERANDS, FLOATS, [Operand("output", "batch... N")]), (), "product"),
]
