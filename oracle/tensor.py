"""A tensor as the oracle sees it: a dtype, a shape and raw bits."""

import struct
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from opconform.oracle.dtypes import DType

Shape = tuple[int, ...]

_UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}
_NATIVE = {"float16": "e", "float32": "f", "float64": "d", "int8": "b", "uint8": "B", "int32": "i"}  # for `struct`


class Quantization(NamedTuple):
    """A stored integer q stands for (q - zero_point) * scale."""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class Tensor:
    """`data` is row-major and little-endian. Data shorter than the shape repeats: a giant takes no memory."""

    dtype: DType
    shape: Shape
    data: bytes
    quantization: Quantization | None = None

    @classmethod
    def from_bits(
        cls, dtype: DType, shape: Shape, bits: Sequence[int], quantization: Quantization | None = None
    ) -> "Tensor":
        size = dtype.size
        return cls(dtype, shape, b"".join([b.to_bytes(size, "little") for b in bits]), quantization)

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def repeats(self) -> bool:
        return len(self.data) < prod(self.shape) * self.dtype.size

    def at(self, position: int) -> int:
        """Returns the bits of the element at a row-major position."""
        start = position * self.dtype.size % len(self.data)
        return int.from_bytes(self.data[start : start + self.dtype.size], "little")

    def value(self, position: int) -> int | float:
        return self.dtype.decode(self.at(position))

    def converted(self, dtype: DType) -> "Tensor":
        if dtype is self.dtype:
            return self
        if code := _NATIVE.get(dtype.name):
            return Tensor(dtype, self.shape, array(code, self.values()).tobytes())
        return Tensor.from_bits(dtype, self.shape, list(map(dtype.encode, self.values())))

    def bits(self) -> Sequence[int]:
        stored = len(self.data) // self.dtype.size
        if self.dtype.size in _UNSIGNED:
            return struct.unpack(f"<{stored}{_UNSIGNED[self.dtype.size]}", self.data)
        return [self.at(position) for position in range(stored)]

    def values(self) -> Sequence[int | float]:
        if code := _NATIVE.get(self.dtype.name):
            return struct.unpack(f"<{len(self.data) // self.dtype.size}{code}", self.data)
        bits = self.bits()
        decoded = {pattern: self.dtype.decode(pattern) for pattern in set(bits)}
        return [decoded[pattern] for pattern in bits]


@lru_cache(maxsize=4096)
def row_major_strides(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def unravel(position: int, shape: Shape) -> Shape:
    return tuple(position // stride % n for n, stride in zip(shape, row_major_strides(shape), strict=True))
