"""What ONNX's quantized operators spell alike. Their scales and zero points are parameters here."""

from collections.abc import Sequence

from opconform.oracle.dtypes import INT8, INT32, UINT8, DType
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.quantized import (
    MULTIPLIERS,
    PER_CHANNEL,
    ZERO_POINTS,
    PerChannel,
    Rescaling,
    per_channel,
    require_zero_points,
)
from opconform.oracle.signature import Row
from opconform.oracle.tensor import Tensor

ZERO_POINTS_FIT = {"Q1": ZERO_POINTS, "Q2": PER_CHANNEL}
QUANTIZED = {**ZERO_POINTS_FIT, "Q3": MULTIPLIERS}


def rows_of_bytes(second: str, output: DType | None = None) -> list[Row]:
    """Returns the dtypes of a product of bytes. Without an `output`, that has the dtype of the input."""
    return [{"input": each, second: (INT8, UINT8), "bias": INT32, "output": output or each} for each in (UINT8, INT8)]


def zero_points_named(first: str, second: str) -> list[Parameter]:
    return [
        Parameter(f"{first}_zero_point", "integer", "zero_point", default=0),
        Parameter(f"{second}_zero_point", "integers", "zero_point", default=(0,)),
    ]


def scales_named(first: str, second: str) -> list[Parameter]:
    """Returns the zero points and the scales of both operands and of the output."""
    return [
        *zero_points_named(first, second),
        Parameter("y_zero_point", "integer", "zero_point"),
        Parameter(f"{first}_scale", "real", "quantum"),
        Parameter(f"{second}_scale", "reals", "quantum"),
        Parameter("y_scale", "real", "quantum"),
    ]


def zero_points(first: Tensor, of_first: int, second: Tensor, of_second: Ints, axis: int) -> list[PerChannel]:
    """Checks ZERO_POINTS_FIT. The second operand has its channels along `axis`, unless it is a vector."""
    require_zero_points(first.dtype, of_first)
    require_zero_points(second.dtype, *of_second)
    channels = second.shape[axis] if len(second.shape) > 1 else 1
    return [PerChannel([of_first]), per_channel(of_second, channels, axis)]


def rescaling(
    dtype: DType, first: float, second: Sequence[float], output: float, zero_point: int, channels: int, axis: int
) -> Rescaling:
    """Takes the scales, and checks QUANTIZED. The output has its channels along `axis`."""
    require_zero_points(dtype, zero_point)
    return Rescaling.of(first, per_channel(second, channels, axis), output, zero_point, "float")
