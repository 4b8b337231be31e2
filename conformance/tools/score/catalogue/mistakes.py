"""Ways to get a step wrong that take more than a line."""

import os
import signal
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .steps import F32, Array, Step, add_at, fill_value, finfo, is_float, nearest_source, require, wide


def skipping(*rules: str) -> Step:
    return lambda holds, rule: require(holds or rule in rules, rule)


def changing(**changes: Callable[[Any], Any]) -> Step:
    return lambda params: params | {name: change(params[name]) for name, change in changes.items()}


def as_contiguous(x: Array) -> Array:
    return as_strided(x, strides=np.empty(x.shape, x.dtype).strides)


def from_storage_start(x: Array) -> Array:
    misalignment = x.ctypes.data % 64 // x.itemsize
    return as_strided(as_strided(x, (2,), (-misalignment * x.itemsize,))[1:], x.shape, x.strides) if x.size else x


def flushed(x: Array, *_: Any) -> Array:
    if not is_float(x.dtype):
        return x
    values = x.astype(wide(x.dtype))
    return np.where(np.abs(values) < float(finfo(x.dtype).tiny), values * 0, values).astype(x.dtype)


def through(name: Any) -> Step:
    return lambda x, *_: (
        x.astype(name).astype(x.dtype) if np.dtype(name).itemsize <= x.itemsize and x.dtype.kind != "c" else x
    )


def fill_through(convert: Callable[[Any], Any]) -> Step:
    def fill(value: Any, dtype: Any) -> Array:
        right = fill_value(value, dtype)
        return right if dtype.kind in "bc" or not np.isfinite(float(value)) else np.array(convert(value)).astype(dtype)

    return fill


def capped(leading: int) -> Step:
    """A launch whose grid has the first `leading` axes along a dimension that stops at 65,535."""

    def finish(result: Array, first: Array) -> Array:
        rows = int(np.prod(result.shape[:leading]))
        if rows <= 65535:
            return result
        launched = np.empty_like(result.reshape(rows, -1))
        launched[:65535] = result.reshape(rows, -1)[:65535]
        return launched.reshape(result.shape)

    return finish


def wrapping_at(limit: int) -> Step:
    def finish(result: Array, first: Array) -> Array:
        flat = result.reshape(-1)
        beyond = min(max(flat.size - limit, 0), limit)
        flat[limit : limit + beyond] = flat[:beyond]
        return result

    return finish


def without_tail(result: Array, first: Array) -> Array:
    whole = result.shape[-1] // 4 * 4 if result.shape[-1] > 4 else None
    written = np.empty(result.shape, result.dtype)
    written[..., :whole] = result[..., :whole]
    return written


def nan_lost_in_vectors(value: Array, best: Array) -> Array:
    body = np.arange(value.shape[-1]) < value.shape[-1] // 4 * 4
    return np.where(body, (value > best) | ((best != best) & (value == value)), (value > best) | (value != value))


def ties_differ_in_tail(value: Array, best: Array) -> Array:
    tail = np.arange(value.shape[-1]) >= max(value.shape[-1] // 8 * 8, 8)
    return (value > best) | (value != value) | (tail & (value == best))


def shortcut(o: Array, n: int, size: int, scale: float | None, centre: float) -> Array:
    return o if size == n else o >> 1 if size == 2 * n else nearest_source(o, n, size, scale, centre)


def inverted(o: Array, n: int, size: int, scale: float | None, centre: float) -> Array:
    firsts = np.ceil(np.arange(n + 1, dtype=F32) * F32(scale or size / n) - F32(centre))
    return np.searchsorted(firsts, o, "right") - 1


def overwriting(total: Array, targets: Array, terms: Array) -> Array:
    total[targets] = terms
    return total


def averaging(total: Array, targets: Array, terms: Array) -> Array:
    return add_at(total, targets, terms) / np.maximum(np.bincount(targets, minlength=len(total)), 1).astype(total.dtype)


def truncating(total: Array, dtype: Any) -> Array:
    return (
        (total.view(np.uint32) >> 16).astype(np.uint16).view(dtype) if dtype.name == "bfloat16" else total.astype(dtype)
    )


def plane_offsets(indices: Array, shape: Any, across: slice = slice(None, -1)) -> Array:
    sizes = shape[across]
    return indices + np.arange(int(np.prod(sizes))).reshape(*sizes, *[1] * (indices.ndim - len(shape) + 1)) * shape[-1]


def aliasing(result: Array, first: Array) -> Array:
    return first if result.shape == first.shape and result.tobytes() == first.tobytes() else result


def scribbling(result: Array, first: Array) -> Array:
    first[..., :1] = 0
    return result


def spilling(out: Array, result: Array) -> None:
    np.copyto(out, result)
    if out.size and out.flags.c_contiguous:
        as_strided(out, (out.size + 1,), (out.itemsize,))[-1] = 0


def reusing_buffers() -> Step:
    buffers: dict[Any, Array] = {}

    def finish(result: Array, first: Array) -> Array:
        buffer: Array = buffers.setdefault((result.shape, result.dtype), np.empty_like(result))
        buffer[...] = result
        return buffer

    return finish


def caching_by_sizes() -> Step:
    tables: dict[Any, Array] = {}
    return lambda mode, i, n, before, after: tables.setdefault((n, len(i)), np.clip(i, 0, n - 1))


def keeping_totals() -> Step:
    totals: dict[Any, Array] = {}
    return lambda size, dtype: totals.setdefault((size, dtype), np.zeros(size, dtype))


def segfault(*_: Any, **__: Any) -> None:
    os.kill(os.getpid(), signal.SIGSEGV)


def stall(*_: Any, **__: Any) -> None:
    time.sleep(3600)


def refusing(*_: Any, **__: Any) -> None:
    raise RuntimeError("unsupported configuration")
