"""The steps of a NumPy kernel, each as it should be. A faulty kernel replaces one of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np

Array = Any
Step = Callable[..., Any]
F32 = np.float32


def finfo(dtype: Any) -> Any:
    """Imports ml_dtypes only for a dtype that needs it, since that is slow."""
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


def edge_source(i: Array, n: int, before: int, after: int, mode: str) -> Array:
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


def outer_tables(tables: Any) -> list[Array]:
    """Reshapes a table of [windows, taps] for each axis, so that together they broadcast to [*windows, *taps]."""
    rank = len(tables)
    return [np.expand_dims(each, [a for a in range(2 * rank) if a % rank != k]) for k, each in enumerate(tables)]


def across_axes(combine: Step, tables: list[Array]) -> Array:
    """Combines a table of [windows, taps] for each axis into one of the shape [*windows, taps]."""
    whole = reduce(combine, outer_tables(tables))
    return whole.reshape(*whole.shape[: len(tables)], math.prod(whole.shape[len(tables) :]))


def flat_taps(taps: list[Array], sizes: Any) -> tuple[Array, Array]:
    """Returns the place in a plane of each window's taps, clamped to the plane, and whether each lay inside it."""
    offsets = [np.clip(each, 0, sizes[k] - 1) * math.prod(sizes[k + 1 :]) for k, each in enumerate(taps)]
    inside = [(each >= 0) & (each < sizes[k]) for k, each in enumerate(taps)]
    return across_axes(np.add, offsets), across_axes(np.logical_and, inside)


def take_winners(values: Array, places: Array, winners: Array) -> list[Array]:
    """Returns the value and the place of the tap that won each window."""
    return [np.take_along_axis(each, winners[..., None], -1)[..., 0] for each in np.broadcast_arrays(values, places)]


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
    # Gathers.
    pairs: Step = same  # first axis first
    edge_source: Step = edge_source
    fill: Step = fill_value
    blank: Step = np.full
    source: Step = nearest_source  # the input that each output of a resize reads
    source_backward: Step | None = None  # only where the backward has a formula of its own
    deal: Step = same  # the order of [blocks..., batch, spatial..., rest...] among the split axes, and m
    # Pooling.
    window_count: Step = window_count
    tap: Step = lambda start, j, d: start + j * d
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
