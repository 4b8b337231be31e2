"""What several of TensorFlow's ops spell alike."""

from opconform.oracle.dtypes import DTYPES, FLOATS
from opconform.oracle.op import NOT_EMPTY, require
from opconform.oracle.signature import Operand
from opconform.oracle.tensor import Shape

IMAGE, ANY_RANK = Operand("input", "N H W C"), Operand("input", "N spatial... C")
NHWC = {"C1": "The input is `[N, H, W, C]`.", "C2": NOT_EMPTY}
NUMBERS = (*FLOATS, *(DTYPES[name] for name in ("int8", "uint8", "int16")))


def require_nhwc(shape: Shape) -> None:
    require(len(shape) == 4, "C1", shape)
    require(all(shape[1:]), "C2", shape)
