"""Matrix products."""

from opconform.oracle.contractions import DENSE, DENSE_OPERANDS, MATMUL, dense_layer, matmul_signature, matrix_product
from opconform.oracle.dtypes import FLOATS
from opconform.oracle.op import Op, constrained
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


@constrained(**DENSE)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Plan:
    """`output[batch..., n]` is `bias[n]` plus the sum over `k` of `input[batch..., k] * weight[n, k]`.

    `[1, 2]` with a weight of `[[3, 4], [5, 6]]` and a bias of `[10, 20]` is `[21, 37]`.

    The backward takes `input` and `weight`, and returns their gradients and that of the bias.
    """
    return dense_layer(input.shape, weight.shape, bias)


OPS = [
    Op("matmul", matmul, matmul_signature(FLOATS), (), "product"),
    Op("linear", linear, Signature(DENSE_OPERANDS, FLOATS, [Operand("output", "batch... N")]), (), "product"),
]
