"""The steps of a NumPy kernel, each as it should be. A faulty kernel replaces one of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

Array = Any
Step = Callable[..., Any]
F32 = np.float32


def finfo(dtype: Any) -> Any:
    """ml_dtypes is slow to import, so a repro does without it if it can."""
    return (np if dtype.kind == "f" else import_module("ml_dtypes")).finfo(dtype)


def is_float(dtype: Any) -> bool:
    return "float" in dtype.name


def wide(dtype: Any) -> Any:
    return np.dtype(F32) if is_float(dtype) and dtype.itemsize < 4 else dtype


def lowest(dtype: Any) -> Any:
    return -np.inf if is_float(dtype) else False if dtype.kind == "b" else np.iinfo(dtype).min


def require(holds: Any, rule: str) -> None:
    if not holds:
        raise ValueError(rule)


def edge_source(mode: str, i: Array, n: int, before: int, after: int) -> Array:
    if mode == "replication":
        return np.clip(i, 0, n - 1)
    if mode == "reflection":
        return n - 1 - np.abs(n - 1 - np.abs(i))
    start = max(-before, 0)
    return start + (i - start) % max(n - start + min(after, 0), 1)


def nearest_source(o: Array, n: int, size: int, scale: float | None, centre: float) -> Array:
    step = F32(1 / scale) if scale else F32(n) / F32(size)
    return (o + centre).astype(F32) * step


def fill_value(value: Any, dtype: Any) -> Array:
    if dtype.kind == "b":
        return np.array(bool(value))
    if dtype.kind == "c":
        parts = [fill_value(part, np.finfo(dtype).dtype) for part in (value.real, value.imag)]
        return np.array(parts).view(dtype)[0]
    if is_float(dtype):
        require(not math.isfinite(value) or abs(value) <= float(finfo(dtype).max), "fill")
        return np.array(value).astype(wide(dtype)).astype(dtype)
    info = np.iinfo(dtype)
    require((info.min or -info.max * isinstance(value, int)) <= value <= info.max, "fill")
    return np.array(int(value) % 2**info.bits, np.uint64).astype(dtype)


def window_count(n: int, k: int, s: int, p: int, d: int, ceil_mode: bool) -> int:
    span = n + 2 * p - d * (k - 1) - 1
    count = (-(-span // s) if ceil_mode else span // s) + 1
    return count - (ceil_mode and (count - 1) * s >= n + p)


def add_at(total: Array, targets: Array, terms: Array) -> Array:
    np.add.at(total, targets, terms.astype(total.dtype))
    return total


def same(value: Any, *context: Any) -> Any:
    return value


@dataclass(frozen=True)
class Steps:
    # For every op.
    check: Step = require
    params: Step = same
    load: Step = same  # (tensor)
    finish: Step = same  # (result, first tensor)
    write: Step = lambda out, result: np.copyto(out, result)
    around: Step = lambda call, *tensors, **params: call(*tensors, **params)
    # Gathers.
    pairs: Step = same  # first axis first
    edge_source: Step = edge_source
    fill: Step = fill_value
    blank: Step = np.full
    nearest_source: Step = nearest_source
    transposed_source: Step | None = None  # the backward's, where it has its own
    deal: Step = same  # the order of [blocks..., batch, spatial..., rest...] among the split axes, and m
    # Pooling.
    window_count: Step = window_count
    tap: Step = lambda start, j, d, n: start + j * d
    scan: Step = same  # the taps, in order
    key: Step = lambda values: values.astype(wide(values.dtype))
    beats: Step = lambda value, best: (value > best) | (value != value)
    start: Step | None = None  # (dtype): the first value and index, where the first tap does not give them
    outside: Step | None = None  # (dtype): the value of padding, where it has one
    number: Step = lambda at, sizes, window: np.ravel_multi_index(at, sizes, mode="clip")
    indices: Step = same  # (indices, input shape), on the way out
    # Sums.
    accumulator: Step = wide
    zeros: Step = np.zeros
    add: Step = add_at
    round: Step = lambda total, dtype: total.astype(dtype)
