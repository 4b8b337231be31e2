"""Converts between the oracle's tensors and NumPy. A *raw* array holds bits, so no dtype needs library support."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import numpy.typing as npt

from opconform.conformance.core.names import dtype_named
from opconform.oracle import DType, Op, Shape, Tensor
from opconform.oracle.dtypes import INT64

Array = npt.NDArray[Any]

_RAW: dict[int, np.dtype[Any]] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)} | {16: np.dtype("V16")}


def raw_type(dtype: DType) -> np.dtype[Any]:
    return _RAW[dtype.size]


def raw(tensor: Tensor) -> Array:
    """Returns the stored elements, flat and read-only."""
    return np.frombuffer(tensor.data, _RAW[tensor.dtype.size])


def raw_element(bits: int, dtype: DType) -> Array:
    return np.frombuffer(bits.to_bytes(dtype.size, "little"), raw_type(dtype))


def with_raw(like: Tensor, elements: Array, shape: Shape | None = None) -> Tensor:
    return Tensor(like.dtype, like.shape if shape is None else shape, elements.tobytes(), like.quantization)


def parts(elements: Array, dtype: DType) -> Array:
    """Returns a flat raw array with each complex element as two real ones."""
    return np.ascontiguousarray(elements).view(raw_type(dtype.part)) if dtype.kind == "complex" else elements


def numbers(elements: Array, dtype: DType) -> Array:
    """Returns the values of a flat raw array's parts. Floats narrower than float32 come as float32."""
    part, bits = dtype.part, parts(elements, dtype)
    if part.kind != "float":
        return bits.view(f"{'i' if part.kind == 'int' else 'u'}{part.size}")
    if part.size == 1:
        return _float8_values(part)[bits]
    if part.name == "bfloat16":
        return (bits.astype(np.uint32) << 16).view(np.float32)
    return bits.view(np.float16).astype(np.float32) if part.size == 2 else bits.view(part.name)


@cache
def _float8_values(dtype: DType) -> Array:
    return np.array([dtype.decode(bits) for bits in range(256)], np.float32)


def magnitudes(bits: Array, part: DType) -> Array:
    return np.asarray(bits & bits.dtype.type(part.sign_bit - 1))


def real_parts(elements: Array, dtype: DType) -> Array:
    """Returns raw elements as float64. Of a complex one, that is its real part."""
    return numbers(elements, dtype)[:: dtype.size // dtype.part.size].astype(np.float64)


def is_nan(bits: Array, part: DType) -> Array:
    if part.kind != "float":
        return np.zeros(bits.shape, bool)
    return np.asarray(magnitudes(bits, part) > bits.dtype.type(part.largest_bits + part.has_infinity))


def is_subnormal(bits: Array, part: DType) -> Array:
    if part.kind != "float":
        return np.zeros(bits.shape, bool)
    size = magnitudes(bits, part)
    return np.asarray((size > 0) & (size < bits.dtype.type(1 << (part.precision - 1))))


def needs_ml_dtypes(dtype: DType) -> bool:
    return dtype.name in ("bfloat16", "float8_e4m3fn", "float8_e5m2")


@cache
def numpy_type(dtype: DType) -> np.dtype[Any]:
    if needs_ml_dtypes(dtype):
        import_module("ml_dtypes")  # which teaches NumPy the name
    return np.dtype(f"{dtype.kind}{dtype.width}" if dtype.quantized else dtype.name)


def to_numpy(tensor: Tensor) -> Array:
    return np.frombuffer(tensor.data, numpy_type(tensor.dtype)).reshape(tensor.shape)


def from_numpy(array: Array) -> Tensor:
    native = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    return Tensor(_dtype_of(native.dtype), array.shape, native.tobytes())


@cache
def _dtype_of(dtype: np.dtype[Any]) -> DType:
    return dtype_named(dtype.name)


def cast(tensor: Tensor, dtype: DType) -> Tensor:
    """Returns the nearest values in another dtype, as NumPy converts them. A worker can do this without ml_dtypes."""
    source = tensor.dtype
    values = numbers(raw(tensor), source) if source.kind == "float" else to_numpy(tensor)
    if source.kind == "complex" and dtype.kind != "complex":
        values = values.real
    with np.errstate(all="ignore"):
        converted = _rounded_bits(values, dtype) if needs_ml_dtypes(dtype) else values.astype(numpy_type(dtype))
    return Tensor(dtype, tensor.shape, converted.tobytes())


def _rounded_bits(values: Array, dtype: DType) -> Array:
    """Returns the raw bfloat16 or float8 elements that are nearest to the values."""
    wide = values.astype(np.float64)
    step = spacing(dtype, np.abs(wide))
    rounded = np.rint(wide / step) * step
    if dtype.size == 2:
        bits = rounded.astype(np.float32).view(np.uint32) >> 16
    else:  # past the largest value comes the infinity, or else NaN
        bits = np.searchsorted(_float8_values(dtype)[: dtype.largest_bits + 1], np.abs(rounded))
    signs = np.signbit(wide) * dtype.sign_bit
    return np.asarray(np.where(wide == wide, bits, dtype.encode(np.nan)) | signs, raw_type(dtype))


def spacing(dtype: DType, size: Array) -> Array:
    """Returns the gap between the values of a floating dtype, from each size upward."""
    smallest = 2.0**dtype.least_exponent
    exponent = np.frexp(np.maximum(size, smallest))[1]
    return np.asarray(np.maximum(np.ldexp(1.0, exponent - dtype.precision), smallest))


def as_indices(tensor: Tensor) -> Tensor:
    """Returns an integer tensor as int64, since indices may come in any integer type."""
    if tensor.dtype is INT64 or tensor.dtype.kind not in ("int", "uint"):
        return tensor
    stored = Tensor(tensor.dtype, (len(tensor.data) // tensor.dtype.size,), tensor.data)
    return Tensor(INT64, tensor.shape, cast(stored, INT64).data)


def with_int64_indices(op: Op, name: str, tensor: Tensor) -> Tensor:
    """Returns an operand or a result as it is, unless it holds indices of another integer type."""
    return as_indices(tensor) if op.roles[name] == "index" else tensor
