"""How a Python number becomes an element. An op that uses it states the dtype's range as its constraint C3."""

import math

from opconform.oracle.dtypes import DType, f32
from opconform.oracle.op import require
from opconform.oracle.tensor import Quantization, Tensor


def fill(like: Tensor, value: complex) -> int:
    dtype = like.dtype
    if dtype.kind == "bool":
        return int(value != 0)
    if dtype.kind == "complex":
        return dtype.join(_real_fill(dtype.part, value.real), _real_fill(dtype.part, value.imag))
    require(value.imag == 0, "C3", f"{value} for {dtype}")
    if like.quantization:
        return _quantized_fill(dtype, value.real, like.quantization)
    return _real_fill(dtype, value.real)


def _real_fill(dtype: DType, value: float) -> int:
    lowest = -dtype.largest if dtype.kind == "uint" and isinstance(value, int) else dtype.lowest
    special = dtype.kind == "float" and (value != value or (abs(value) == math.inf and dtype.has_infinity))
    require(special or lowest <= value <= dtype.largest, "C3", f"{value} for {dtype}")
    return dtype.encode(f32(value) if dtype.kind == "float" and dtype.width < 32 else value)


def _quantized_fill(dtype: DType, value: float, quantization: Quantization) -> int:
    require(value == value, "C3", f"{value} for {dtype}")
    steps = f32(f32(value) * f32(1 / f32(quantization.scale)))
    level = f32(quantization.zero_point + steps)
    return dtype.encode(round(min(max(level, dtype.lowest), dtype.largest)))
