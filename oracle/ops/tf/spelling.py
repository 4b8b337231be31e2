"""What several of TensorFlow's ops spell alike."""

from functools import lru_cache

from opconform.oracle.axes import Axis, Window
from opconform.oracle.dtypes import DTYPES, FLOATS, DType
from opconform.oracle.op import NOT_EMPTY, require
from opconform.oracle.parameters import Parameter, Reals
from opconform.oracle.signature import Operand
from opconform.oracle.tensor import Shape
from opconform.oracle.windows import some_windows

IMAGE, ANY_RANK = Operand("input", "N H W C"), Operand("input", "N spatial... C")
NHWC = {"C1": "The input is `[N, H, W, C]`.", "C2": NOT_EMPTY}
NUMBERS = (*FLOATS, *(DTYPES[name] for name in ("int8", "uint8", "int16")))
PADDING = Parameter("padding", "choice", "mode", values=("VALID", "SAME"))
CLAMP = Parameter("clamp", "reals", "clamp", 2, default=None)
CLAMP_FITS = "`clamp` is in order, and for an integer input holds whole numbers or infinities."


def require_nhwc(shape: Shape) -> None:
    require(len(shape) == 4, "C1", shape)
    require(all(shape[1:]), "C2", shape)


@lru_cache(maxsize=4096)
def same_or_valid(size: int, window: Window, padding: str) -> Axis:
    """Returns the windows along an axis, and checks SOME_WINDOW as C5."""
    return some_windows(size, window.same(size) if padding == "SAME" else window)


def clamp_bounds(dtype: DType, clamp: Reals) -> tuple[float, float] | None:
    """Returns the ends as values of the dtype, and checks CLAMP_FITS as C4."""
    if clamp is None:
        return None
    require(clamp[0] <= clamp[1] and (dtype.inexact or not any(end % 1 > 0 for end in clamp)), "C4", clamp)
    held = clamp if dtype.inexact else [min(max(end, dtype.lowest), dtype.largest) for end in clamp]
    low, high = (dtype.decode(dtype.encode(end)) for end in held)
    return low, high
