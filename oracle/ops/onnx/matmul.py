"""Gemm, MatMul, MatMulInteger and QLinearMatMul."""

from collections.abc import Sequence

from opconform.oracle.contractions import MATMUL, can_broadcast, matmul_signature, matrix_product
from opconform.oracle.dtypes import FLOATS, INT32, f32
from opconform.oracle.op import constrained, forward_only, require
from opconform.oracle.ops.onnx.quantization import (
    QUANTIZED,
    ZERO_POINTS_FIT,
    rescaling,
    rows_of_bytes,
    scales_named,
    zero_points,
    zero_points_named,
)
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.product import Access, Bias, Product
from opconform.oracle.quantized import QuantizedProduct
from opconform.oracle.signature import Operand, Signature
from opconform.oracle.tensor import Tensor


@constrained(C1="`input` and `other` are matrices.", C2=MATMUL["C2"], C3="The bias can be broadcast to `[M, N]`.")
def onnx_gemm(
    input: Tensor, other: Tensor, bias: Tensor | None, alpha: float, beta: float, transA: bool, transB: bool
) -> Plan:
    """`alpha * input @ other + beta * bias`. `transA` makes the input `[K, M]`, and `transB` the other `[N, K]`.

    `alpha` and `beta` count as float32. Where one is 0, what it multiplies need not be read. `[[1, 2]]` and
    `[[3], [4]]`, with a bias of `[10]` and an `alpha` of 2, give `[[32]]`.
    """
    shapes = f"{input.shape} and {other.shape}"
    require(len(input.shape) == len(other.shape) == 2, "C1", shapes)
    left, right = "KM" if transA else "MK", "NK" if transB else "KN"
    require(input.shape[left.index("K")] == other.shape[right.index("K")], "C2", shapes)
    loops = dict(zip(left + right, input.shape + other.shape, strict=True))
    output, added = (loops["M"], loops["N"]), bias.shape if bias else ()
    require(can_broadcast(added, output), "C3", f"{added} for {output}")
    return Product.over(
        loops,
        Access.of("output", output, "MN"),
        Access.of("input", input.shape, left),
        Access.of("other", other.shape, right),
        scale=f32(alpha),
        bias=Bias(added, scale=f32(beta)),
    )


@constrained(**MATMUL)
def onnx_matmul(input: Tensor, other: Tensor) -> Plan:
    """The same as `matmul`."""
    return matrix_product(input.shape, other.shape)


@constrained(**MATMUL, **ZERO_POINTS_FIT)
def onnx_matmul_integer(input: Tensor, other: Tensor, a_zero_point: int, b_zero_point: Ints) -> Plan:
    """The exact `matmul` of `input - a_zero_point` and `other - b_zero_point`, in int32. A sum that overflows wraps.

    `other` may be int8 or uint8, whichever the input is, and may have a zero point for each column. ONNX also allows
    the input one for each row, which this op leaves out.
    """
    plan = matrix_product(input.shape, other.shape)
    return QuantizedProduct.like(plan, zero_points(input, a_zero_point, other, b_zero_point, axis=-1))


@constrained(**MATMUL, **QUANTIZED)
def onnx_qlinear_matmul(
    input: Tensor,
    other: Tensor,
    a_scale: float,
    a_zero_point: int,
    b_scale: Sequence[float],
    b_zero_point: Ints,
    y_scale: float,
    y_zero_point: int,
) -> Plan:
    """The sum of `onnx_matmul_integer` times `a_scale * b_scale / y_scale`, rounded as in `onnx_qlinear_conv`."""
    plan = matrix_product(input.shape, other.shape)
    zeros = zero_points(input, a_zero_point, other, b_zero_point, axis=-1)
    scaled = rescaling(input.dtype, a_scale, b_scale, y_scale, y_zero_point, plan.loops.get("N", 1), axis=-1)
    return QuantizedProduct.like(plan, zeros, scaled)


_GEMM_OPERANDS = (
    Operand("input", "M K", reversed_by="transA"),
    Operand("other", "K N", reversed_by="transB"),
    Operand("bias", "M? N", "bias", optional=True),
)
_GEMM = (
    Parameter("alpha", "real", "coefficient", default=1.0),
    Parameter("beta", "real", "coefficient", default=1.0),
    Parameter("transA", "flag", "mode", default=False),
    Parameter("transB", "flag", "mode", default=False),
)
_OF_SUMS, _OF_BYTES = matmul_signature(rows_of_bytes("other", INT32)), matmul_signature(rows_of_bytes("other"))
OPS = [
    forward_only(onnx_gemm, Signature(_GEMM_OPERANDS, FLOATS, [Operand("output", "M N")]), _GEMM, "product"),
    forward_only(onnx_matmul, matmul_signature(FLOATS), (), "product"),
    forward_only(onnx_matmul_integer, _OF_SUMS, zero_points_named("a", "b"), "product"),
    forward_only(onnx_qlinear_matmul, _OF_BYTES, scales_named("a", "b"), "product"),
]
