"""A tensor's buffer: its elements at their strides, with a known byte everywhere else."""

import ctypes
from collections.abc import Mapping
from itertools import compress
from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, raw, raw_type, with_raw
from opconform.conformance.core.layout import Layout
from opconform.oracle import DType, Shape, Tensor
from opconform.oracle.tensor import row_major_strides

GUARD = 256  # bytes on each side, which is also the alignment
# Both are large and positive in every dtype: a stray read wins a maximum, and a stale value shows in a sum.
AROUND_INPUT = 0x7B
UNWRITTEN = 0x5A
_BAND = bytes([AROUND_INPUT]) * GUARD


class Placement(NamedTuple):
    """Where a tensor lies in its buffer. Strides and the offset count elements, from the end of the first guard."""

    dtype: DType
    shape: Shape
    strides: Shape
    offset: int

    @classmethod
    def of(cls, dtype: DType, shape: Shape, layout: Layout | None) -> "Placement":
        if layout is None:
            return cls(dtype, shape, row_major_strides(shape if all(shape) else tuple(n or 1 for n in shape)), 0)
        return cls(dtype, shape, layout.strides(shape), layout.offset)

    @property
    def span(self) -> int:
        """The elements of storage, which are at least as many as a kernel that ignores strides would read."""
        reach = sum(map(mul, self.shape, self.strides)) - sum(compress(self.strides, self.shape))
        return self.offset + max(reach + 1, prod(self.shape))

    @property
    def byte_strides(self) -> Shape:
        return tuple(map(self.dtype.size.__mul__, self.strides))

    def blank(self, filler: int) -> bytearray:
        return bytearray((filler,)) * ((self.span * self.dtype.size + 15) // 16 * 16 + 2 * GUARD)

    def elements(self, buffer: bytearray) -> Array:
        """Returns the raw view of the tensor within its buffer."""
        start = GUARD + self.offset * self.dtype.size
        return np.ndarray(self.shape, raw_type(self.dtype), buffer, start, self.byte_strides)

    def holding(self, tensor: Tensor) -> bytearray:
        """Returns a buffer that holds the tensor, between guard bands."""
        if tensor.data and not self.offset and self.strides == row_major_strides(self.shape):
            return bytearray().join((_BAND, tensor.data, _BAND, _BAND[: -len(tensor.data) % 16]))
        buffer = self.blank(AROUND_INPUT)
        self.elements(buffer)[...] = np.ndarray(self.shape, raw_type(self.dtype), tensor.data)
        return buffer

    def storage(self, buffer: bytearray) -> Array:
        """Returns the raw elements between the guard bands."""
        return np.frombuffer(buffer, raw_type(self.dtype), self.span, GUARD)


def aligned(buffer: bytes | bytearray) -> Array:
    """Returns a copy whose address is a multiple of GUARD."""
    block = bytearray(len(buffer) + GUARD)
    start = -address_of(block) % GUARD
    block[start : start + len(buffer)] = buffer
    return np.frombuffer(block, np.uint8, len(buffer), start)


def address_of(buffer: bytearray | memoryview) -> int:
    """Returns a buffer's address, several times sooner than NumPy's own ways do."""
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def broadcast_inputs(inputs: Mapping[str, Tensor], layouts: Mapping[str, Layout]) -> dict[str, Tensor]:
    """Returns the inputs as their layouts can hold them: constant along each broadcast axis."""
    result = dict(inputs)
    for name, tensor in inputs.items():
        if name in layouts and 0 in layouts[name].step and tensor.count:
            one = tuple(slice(None) if step else slice(1) for step in layouts[name].step)
            result[name] = with_raw(tensor, np.broadcast_to(raw(tensor).reshape(tensor.shape)[one], tensor.shape))
    return result
