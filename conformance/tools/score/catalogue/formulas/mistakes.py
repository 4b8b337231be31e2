"""Wrong steps that faults of several ops share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..steps import Array, Step
from .steps import row_sum


def only(name: str, change: Callable[[Array], Array]) -> Step:
    """Returns a step that changes the tensor or the intermediate value of this name, and no other."""
    return lambda value, own, *context: change(value) if own == name else value


def _read_with(x: Array, strides: list[int]) -> Array:
    """Reads a tensor by other strides, which count elements. A read past its last element gives that element."""
    if x.size == 0 or min(x.strides) < 0:
        return x
    span = 1 + sum(stride // x.itemsize * (size - 1) for stride, size in zip(x.strides, x.shape, strict=True))
    places = sum(map(np.multiply, np.indices(x.shape, sparse=True), strides))
    memory = as_strided(x.view(f"u{x.itemsize}"), (span,), (x.itemsize,), writeable=False)
    return memory.take(places, mode="clip").view(x.dtype)


def as_contiguous(x: Array) -> Array:
    return _read_with(x, [int(np.prod(x.shape[axis + 1 :])) for axis in range(x.ndim)])


def with_unit_last_stride(x: Array) -> Array:
    return _read_with(x, [*(stride // x.itemsize for stride in x.strides[:-1]), 1])


def with_packed_rows(x: Array) -> Array:
    """Takes the stride between rows to be a row's length."""
    strides = [stride // x.itemsize for stride in x.strides]
    return _read_with(x, [*strides[:-2], x.shape[-1] * strides[-1], strides[-1]]) if x.ndim > 1 else x


def whole_blocks(rows: Array, block: int) -> Array:
    return rows[..., : rows.shape[-1] // block * block]


def sum_without_tail(block: int, total: Step = row_sum) -> Step:
    return lambda rows, dtype: total(whole_blocks(rows, block), dtype)


def zeros_past_whole_blocks(block: int, axis: int) -> Step:
    def written(result: Array) -> Array:
        result = result.copy()
        np.moveaxis(result, axis, 0)[result.shape[axis] // block * block :] = 0
        return result

    return written


def through_float32(function: Step) -> Step:
    return lambda x: function(x.astype(np.float32)).astype(x.dtype)


def rounded_up(count: Any, block: int) -> Any:
    return -(-count // block) * block
