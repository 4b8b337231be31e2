"""What each op means, exactly. Standard library only."""

from opconform.oracle.dtypes import DTYPES, DType
from opconform.oracle.op import Op
from opconform.oracle.parameters import InvalidCase, Params
from opconform.oracle.plan import Plan
from opconform.oracle.precision import Precision
from opconform.oracle.registry import OPS
from opconform.oracle.tensor import Quantization, Shape, Tensor

__all__ = [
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
