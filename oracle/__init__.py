"""What each op means, to the bit. Standard library only."""

from opconform.oracle import constant_pad, edge_pad, max_pool, space_batch, upsample
from opconform.oracle.dtypes import DTYPES, DType
from opconform.oracle.op import Op
from opconform.oracle.parameters import InvalidCase, Params
from opconform.oracle.plan import Plan
from opconform.oracle.tensor import Quantization, Shape, Tensor

__all__ = ["DTYPES", "OPS", "DType", "InvalidCase", "Op", "Params", "Plan", "Quantization", "Shape", "Tensor"]

OPS: dict[str, Op] = {
    op.name: op
    for family in (edge_pad, constant_pad, space_batch, upsample, max_pool)
    for forward in family.OPS
    for op in (forward, forward.backward())
}
