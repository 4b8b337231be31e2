"""Faulty and unusual steps that several entries share, or that are too long to write in an entry."""

import os
import signal
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .steps import (
    F32,
    Array,
    Step,
    add_at,
    fill_value,
    finfo,
    is_float,
    lowest,
    nearest_source,
    require,
    wide,
    window_count,
)

BEATS: dict[str, Step] = {
    "ignoring NaN": lambda x, best: (x > best) | ((best != best) & (x == x)),
    "+0 over -0": lambda x, best: (x > best) | (x != x) | ((x == best) & (np.signbit(best) > np.signbit(x))),
}
INDICES: dict[str, Step] = {
    "column-major": lambda at, sizes, window: np.ravel_multi_index(at, sizes, "clip", "F"),
    "in the window": lambda at, sizes, window: np.ravel_multi_index(window["tap"], window["kernel_size"]),
}
EDGES: dict[str, Step] = {
    "uncropped": lambda i, n, before, *_: np.clip(i + min(before, 0), 0, n - 1),
    "off by one": lambda i, n, *_: np.where(i >= n, max(n - 2, 0), np.maximum(i, 0)),
    "mirrored": lambda i, n, *_: np.where(i < 0, -i - 1, np.where(i >= n, 2 * n - 1 - i, i)) % n,
    "wrapped": lambda i, n, *_: i % max(n, 1),
    "replicated": lambda i, n, *_: np.clip(i, 0, n - 1),
    "zeros": lambda i, n, *_: np.where((i >= 0) & (i < n), i, -1),
}
NEAREST: dict[str, Step] = {
    "from the centre": lambda o, n, size, scale, centre: nearest_source(o, n, size, scale, 0.5),
    "in double": lambda o, n, size, scale, centre: o * (1 / scale if scale else n / size),
    "in integers": lambda o, n, size, scale, _: nearest_source(o, n, size, scale, 0) if scale else o * n // size,
    "corners aligned": lambda o, n, size, scale, centre: o.astype(F32) * F32((n - 1) / max(size - 1, 1)),
}


def skipping(*rules: str) -> Step:
    return lambda holds, rule: require(holds or rule in rules, rule)


def changing(**changes: Callable[[Any], Any]) -> Step:
    return lambda params: params | {name: change(params[name]) for name, change in changes.items()}


def forcing(**forced: Any) -> Step:
    return lambda params: params | forced


def swap_sides(pairs: Any) -> Any:
    return [pair[::-1] for pair in pairs]


def wrap_to_a_byte(padding: list[int]) -> list[int]:
    return [n % 256 if 0 < n < 2**31 and min(padding) >= 0 else n for n in padding]


def unfilled(shape: Any, fill: Any, dtype: Any) -> Array:
    return np.empty(shape, dtype)


def as_contiguous(x: Array) -> Array:
    return as_strided(x, strides=np.empty(x.shape, x.dtype).strides)


def from_storage_start(x: Array) -> Array:
    misalignment = x.ctypes.data % 64 // x.itemsize
    return as_strided(as_strided(x, (2,), (-misalignment * x.itemsize,))[1:], x.shape, x.strides) if x.size else x


def flush_subnormals(x: Array) -> Array:
    if not is_float(x.dtype):
        return x
    values = x.astype(wide(x.dtype))
    return np.where(np.abs(values) < float(finfo(x.dtype).tiny), values * 0, values).astype(x.dtype)


def fill_through(convert: Callable[[Any], Any]) -> Step:
    def fill(value: Any, dtype: Any) -> Array:
        right = fill_value(value, dtype)
        return right if dtype.kind in "bc" or not np.isfinite(float(value)) else np.array(convert(value)).astype(dtype)

    return fill


def capped_launch(leading: int) -> Step:
    """Imitates a launch that puts the first `leading` axes along a grid dimension, which stops at 65,535."""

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


def lowest_finite_start(dtype: Any) -> tuple[Any, int]:
    return finfo(dtype).min if is_float(dtype) else lowest(dtype), 0


def nan_lost_in_vectors(x: Array, best: Array) -> Array:
    body = np.arange(x.shape[-1]) < x.shape[-1] // 4 * 4
    return np.where(body, BEATS["ignoring NaN"](x, best), (x > best) | (x != x))


def ties_differ_in_tail(value: Array, best: Array) -> Array:
    tail = np.arange(value.shape[-1]) >= max(value.shape[-1] // 8 * 8, 8)
    return (value > best) | (value != value) | (tail & (value == best))


def count_with_extra_window(n: int, k: int, s: int, p: int, d: int, ceil_mode: bool) -> int:
    return (n + 2 * p - d * (k - 1) - 1 + (s - 1) * ceil_mode) // s + 1


def truncated_count(n: int, k: int, s: int, p: int, d: int, ceil_mode: bool) -> int:
    return max(window_count(n, k, s, p, d, ceil_mode), int((n + 2 * p - d * (k - 1) - 1) / s) + 1)


def taps_from_the_edge(start: Array, j: Array, d: int) -> Array:
    taps = np.maximum(start, 0) + j * d
    return np.where(taps <= start + j.max() * d, taps, -1)


def index_in_padded_input(at: Any, sizes: Any, window: Any) -> Array:
    top, left = window["padding"]
    return (at[0] + top) * (sizes[1] + 2 * left) + at[1] + left


def nearest_with_shortcuts(o: Array, n: int, size: int, scale: float | None, centre: float) -> Array:
    return o if size == n else o >> 1 if size == 2 * n else nearest_source(o, n, size, scale, centre)


def nearest_by_inverse_scale(o: Array, n: int, size: int, scale: float | None, centre: float) -> Array:
    firsts = np.ceil(np.arange(n + 1, dtype=F32) * F32(scale or size / n) - F32(centre))
    return np.searchsorted(firsts, o, "right") - 1


def overwrite(total: Array, targets: Array, terms: Array) -> Array:
    total[targets] = terms
    return total


def average(total: Array, targets: Array, terms: Array) -> Array:
    return add_at(total, targets, terms) / np.maximum(np.bincount(targets, minlength=len(total)), 1).astype(total.dtype)


def add_in_random_order(total: Array, targets: Array, terms: Array) -> Array:
    order = np.random.default_rng().permutation(len(targets))
    return add_at(total, targets[order], terms[order])


def add_in_two_halves(total: Array, targets: Array, terms: Array) -> Array:
    return add_at(total.copy(), targets[::2], terms[::2]) + add_at(total, targets[1::2], terms[1::2])


def at_least_32_bits(dtype: Any) -> Any:
    return dtype if dtype.itemsize > 2 else F32


def truncate_bfloat16(total: Array, dtype: Any) -> Array:
    if dtype.name != "bfloat16":
        return total.astype(dtype)
    return (total.view(np.uint32) >> 16).astype(np.uint16).view(dtype)


def negate_nans(result: Array, first: Array) -> Array:
    return np.where(result != result, -np.array(np.nan, result.dtype), result) if is_float(result.dtype) else result


def with_plane_offsets(axes: slice) -> Step:
    """Makes each index count the planes before its own along these axes."""

    def indices(within: Array, shape: Any) -> Array:
        planes = np.arange(int(np.prod(shape[axes]))).reshape(*shape[axes], *[1] * (within.ndim - len(shape) + 1))
        return within + planes * shape[-1]

    return indices


def alias_the_input(result: Array, first: Array) -> Array:
    return first if result.shape == first.shape and result.tobytes() == first.tobytes() else result


def write_to_the_input(result: Array, first: Array) -> Array:
    first[..., :1] = 0
    return result


def write_past_the_end(out: Array, result: Array) -> None:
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
    return lambda i, n, *_: tables.setdefault((n, len(i)), np.clip(i, 0, n - 1))


def keeping_totals() -> Step:
    totals: dict[Any, Array] = {}
    return lambda size, dtype: totals.setdefault((size, dtype), np.zeros(size, dtype))


def segfault(params: Any) -> None:
    os.kill(os.getpid(), signal.SIGSEGV)


def stall(params: Any) -> None:
    time.sleep(3600)


def refuse(params: Any) -> None:
    raise RuntimeError("unsupported configuration")
