"""What several of TensorFlow's ops spell alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opconform.oracle.dtypes import DTYPES, FLOATS, DType
from opconform.oracle.op import NOT_EMPTY, Combination, Definition, Op, Operand, require
from opconform.oracle.parameters import Parameter
from opconform.oracle.tensor import Shape

NHWC = {"C1": "The input is `[N, H, W, C]`.", "C2": NOT_EMPTY}
NUMBERS = (*FLOATS, *(DTYPES[name] for name in ("int8", "uint8", "int16")))


def tf_op(
    definition: Definition, parameters: Sequence[Parameter], dtypes: Sequence[DType], combines: Combination, **more: Any
) -> Op:
    input = Operand("input", "data", "NHWC")
    op = Op(definition.plan.__name__, definition, (input,), tuple(parameters), tuple(dtypes), combines)
    return replace(op, has_backward=False, **more)


def require_nhwc(shape: Shape) -> None:
    require(len(shape) == 4, "C1", shape)
    require(all(shape[1:]), "C2", shape)
