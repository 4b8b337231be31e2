"""What each op means, exactly. It uses only the standard library."""

from opconform.oracle.dtypes import DTYPES, DType
from opconform.oracle.op import Op
from opconform.oracle.parameters import InvalidCase, Params
from opconform.oracle.plan import Plan
from opconform.oracle.precision import Precision
from opconform.oracle.registry import BUILT_IN_OPS, OPS
from opconform.oracle.tensor import Quantization, Shape, Tensor

__all__ = [
    "BUILT_IN_OPS",
    "DTYPES",
    "OPS",
    "DType",
    "InvalidCase",
    "Op",
    "Params",
    "Plan",
    "Precision",
    "Quantization",
    "Shape",
    "Tensor",
]
