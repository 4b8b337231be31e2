"""The catalogue: faulty kernels, each with the cause that should be named, and correct ones that look odd."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from . import mistakes as m
from .steps import (
    F32,
    Array,
    Steps,
    add_at,
    edge_source,
    fill_value,
    finfo,
    is_float,
    lowest,
    nearest_source,
    wide,
    window_count,
)

Path = Callable[[Array, dict[str, Any]], Any]


class Entry(NamedTuple):
    name: str
    ops: Sequence[str]
    steps: Steps
    causes: Sequence[str] = ()  # any of them is right; none for a correct kernel
    path: Path | None = None  # the calls on which the fault fires, if not all
    giant: bool = False
    declares: tuple[tuple[str, Any], ...] = ()


def _channels_last(x: Array) -> bool:
    return bool(x.ndim >= 4 and x.shape[1] > 1 and x.strides[1] == x.itemsize < x.strides[-1])


def _dtype(name: str) -> Path:
    return lambda x, params: x.dtype.name == name


PATHS: dict[str, Path] = {
    **{name: _dtype(name) for name in ("float16", "bfloat16", "float64", "int8", "uint8", "int32", "int64")},
    "channels-last": lambda x, params: _channels_last(x),
    "wide-channels-last": lambda x, params: _channels_last(x) and x.shape[1] >= 8,
    "strided": lambda x, params: not x.flags.c_contiguous,
    "broadcast": lambda x, params: any(stride == 0 and n > 1 for n, stride in zip(x.shape, x.strides, strict=True)),
    "misaligned": lambda x, params: x.ctypes.data % 16 != 0,
    "unbatched": lambda x, params: x.ndim == len(params.get("kernel_size", params.get("padding", ())[::2])) + 1,
    "batch-over-4": lambda x, params: x.ndim > 1 and x.shape[0] > 4,
    "channels-from-16": lambda x, params: x.ndim > 3 and x.shape[1] >= 16,
    "channels-by-8": lambda x, params: x.ndim > 3 and x.shape[1] % 8 == 0,
    "width-over-32": lambda x, params: x.ndim > 0 and x.shape[-1] > 32,
    "width-over-256": lambda x, params: x.ndim > 0 and x.shape[-1] > 256,
    "width-over-1024": lambda x, params: x.ndim > 0 and x.shape[-1] > 1024,
    "height-from-64": lambda x, params: x.ndim > 2 and x.shape[-2] >= 64,
    "empty": lambda x, params: x.size == 0,
    "3x3-stride-2": lambda x, params: (params["kernel_size"], params["stride"]) == ([3, 3], [2, 2]),
    "ceil-mode": lambda x, params: params["ceil_mode"],
    "negative-pad": lambda x, params: min(params.get("pad") or params.get("padding") or (), default=0) < 0,
}
CATALOGUE: dict[str, Entry] = {}


def fault(name: str, op: str, paths: str = "always", *, cause: str = "", giant: bool = False, **steps: Any) -> None:
    """An entry for each of `paths`. The cause is the name, unless one or more are given."""
    for path in paths.split():
        full = name if path == "always" else f"{name}.{path}"
        CATALOGUE[full] = Entry(full, [op], Steps(**steps), (cause or name).split(), PATHS.get(path), giant)


def correct(name: str, ops: Sequence[str], declares: tuple[tuple[str, Any], ...] = (), **steps: Any) -> None:
    CATALOGUE[f"correct.{name}"] = Entry(f"correct.{name}", ops, Steps(**steps), declares=declares)


POOL, POOL3, UNPOOL = "max_pool2d", "max_pool3d", "max_pool2d_backward"
EDGE, EDGE_BACK, PAD = "replication_pad2d", "replication_pad2d_backward", "constant_pad_nd"
UP, EXACT, UP_BACK = "upsample_nearest2d", "upsample_nearest_exact2d", "upsample_nearest2d_backward"
TO_BATCH, TO_SPACE = "space_to_batch_nd", "batch_to_space_nd"

fault("starts-at-zero", POOL, "always int8 channels-last channels-from-16", start=lambda dtype: (0, 0))
fault(
    "starts-at-lowest-finite",
    POOL,
    "always float16",
    cause="starts-at-lowest-finite index-starts-at-zero",
    start=lambda dtype: (finfo(dtype).min if is_float(dtype) else lowest(dtype), 0),
)
fault("index-starts-at-minus-one", POOL, "always wide-channels-last", start=lambda dtype: (lowest(dtype), -1))
fault("index-starts-at-zero", POOL3, "always float64 channels-last", start=lambda dtype: (lowest(dtype), 0))
fault("nan-only-first", POOL, "always bfloat16 width-over-32", beats=lambda value, best: value > best)
fault(
    "nan-ignored",
    POOL,
    "always 3x3-stride-2",
    beats=lambda value, best: (value > best) | ((best != best) & (value == value)),
)
fault("nan-ignored-in-vectors", POOL, cause="nan-ignored", beats=m.nan_lost_in_vectors)
fault(
    "first-nan-wins",
    POOL,
    "always float64",
    beats=lambda value, best: (value > best) | ((value != value) & (best == best)),
)
fault("nan-overwritten", POOL3, "always float16 channels-last", beats=lambda value, best: ~(value <= best))
fault(
    "last-tie-wins",
    POOL,
    "always uint8 channels-by-8 unbatched",
    beats=lambda value, best: (value >= best) | (value != value),
)
fault("last-tie-wins-in-tail", "max_pool1d", cause="last-tie-wins", beats=m.ties_differ_in_tail)
fault(
    "plus-zero-wins",
    POOL,
    beats=lambda value, best: (
        (value > best) | (value != value) | ((value == best) & (np.signbit(best) > np.signbit(value)))
    ),
)
fault(
    "column-major-scan", POOL, "always channels-last int32", scan=lambda taps: sorted(taps, key=lambda tap: tap[::-1])
)
fault("compares-narrow", POOL, "float64 int64", key=lambda values: values.astype(F32))
fault("compares-bits", POOL, "int8", key=lambda values: values.view(np.uint8))
fault("compares-flushed", POOL, key=lambda values: m.flushed(values).astype(wide(values.dtype)))
fault("padding-is-zero", POOL, "always ceil-mode height-from-64", outside=lambda dtype: 0)
fault(
    "extra-ceil-window",
    POOL,
    window_count=lambda n, k, s, p, d, ceil: (n + 2 * p - d * (k - 1) - 1 + (s - 1) * ceil) // s + 1,
)
fault(
    "ceil-mode-ignored",
    POOL3,
    cause="ceil-mode-ignored refuses-valid",
    params=m.changing(ceil_mode=lambda given: False),
)
fault(
    "size-by-truncation",
    "max_pool1d",
    cause="accepts-invalid",
    window_count=lambda n, k, s, p, d, ceil: max(
        window_count(n, k, s, p, d, ceil), int((n + 2 * p - d * (k - 1) - 1) / s) + 1
    ),
    check=m.skipping("empty window"),
)
fault("empty-window", POOL, cause="accepts-invalid", check=m.skipping("empty window"))
fault("padding-unchecked", POOL, cause="accepts-invalid", check=m.skipping("padding"))
fault(
    "dilation-off-grid",
    POOL,
    "always strided",
    tap=lambda start, j, d, n: np.where(
        np.maximum(start, 0) + j * d <= start + j.max() * d, np.maximum(start, 0) + j * d, -1
    ),
)
fault("dilation-ignored", POOL, tap=lambda start, j, d, n: np.maximum(start + j, 0), cause="dilation-ignored")
fault("index-whole-tensor", POOL, "always batch-over-4", indices=m.plane_offsets)
fault(
    "index-per-sample",
    POOL3,
    "always unbatched float16",
    indices=lambda indices, shape: m.plane_offsets(indices, shape, slice(-2, -1)),
)
fault(
    "index-column-major",
    POOL,
    "always channels-last bfloat16",
    number=lambda at, sizes, window: np.ravel_multi_index(at, sizes, "clip", "F"),
)
fault(
    "index-in-window",
    POOL,
    "always 3x3-stride-2 ceil-mode",
    number=lambda at, sizes, window: np.ravel_multi_index(window["tap"], window["kernel_size"]),
)
fault(
    "index-in-padded",
    POOL,
    number=lambda at, sizes, window: (
        (at[0] + window["padding"][0]) * (sizes[1] + 2 * window["padding"][1]) + at[1] + window["padding"][1]
    ),
)
fault("index-wraps", POOL, indices=lambda indices, shape: indices.astype(np.int16))

fault("pad-pairs-reversed", PAD, cause="pad-pairs-reversed refuses-valid", pairs=lambda pairs: pairs[::-1])
fault("pad-sides-swapped", EDGE, "always float16 width-over-256", pairs=lambda pairs: [pair[::-1] for pair in pairs])
fault(
    "negative-pad-ignored",
    EDGE,
    "always channels-last",
    edge_source=lambda mode, i, n, before, after: np.clip(i + min(before, 0), 0, n - 1),
)
fault(
    "edge-off-by-one",
    "replication_pad1d",
    "always misaligned",
    edge_source=lambda mode, i, n, before, after: np.where(i >= n, max(n - 2, 0), np.maximum(i, 0)),
)
fault(
    "mirrors",
    "reflection_pad2d",
    "always int32",
    edge_source=lambda mode, i, n, before, after: np.where(i < 0, -i - 1, np.where(i >= n, 2 * n - 1 - i, i)) % n,
)
fault("wraps", "circular_pad1d", edge_source=lambda mode, i, n, before, after: i % max(n, 1))
fault("replicates", "reflection_pad3d", "unbatched", edge_source=lambda mode, *rest: edge_source("replication", *rest))
fault(
    "parameter-wraps",
    "replication_pad1d",
    params=m.changing(padding=lambda given: [n % 256 if 0 < n < 2**31 and min(given) >= 0 else n for n in given]),
)
fault("pad-sum-wraps", "replication_pad1d", cause="accepts-invalid", check=m.skipping("overflow"))
fault("empty-output-accepted", EDGE, cause="accepts-invalid", check=m.skipping("empty"))
fault("over-crop-accepted", PAD, cause="accepts-invalid", check=m.skipping("crop"))
fault(
    "fill-through-double",
    PAD,
    "always",
    fill=m.fill_through(lambda value: float(value) if abs(value) > 2**53 else value),
)
fault("fill-through-float32", PAD, "float64 int32", fill=m.fill_through(F32))
fault("fill-through-integer", PAD, fill=m.fill_through(lambda value: int(value) if abs(value) < 2**31 else value))
fault(
    "fill-ignored",
    PAD,
    "bfloat16 channels-last negative-pad",
    fill=lambda value, dtype: (fill_value(value, dtype), 0)[1],
)
fault(
    "pad-unwritten",
    PAD,
    "always width-over-32",
    cause="unwritten",
    blank=lambda shape, fill, dtype: np.empty(shape, dtype),
)
fault("tail-unwritten", EDGE, cause="unwritten", finish=m.without_tail)

fault("block-offsets-swapped", TO_BATCH, "always uint8", deal=lambda order, n: [*order[:n][::-1], *order[n:]])
fault("batch-outermost", TO_SPACE, "always strided", deal=lambda order, n: [0, *order[:n], *order[n + 1 :]])
fault(
    "crops-swapped",
    "batch_to_space",
    "always width-over-32",
    cause="pad-sides-swapped",
    pairs=lambda pairs: [pair[::-1] for pair in pairs],
)
fault(
    "block-padding-unwritten",
    "space_to_batch",
    cause="unwritten",
    blank=lambda shape, fill, dtype: np.empty(shape, dtype),
)

fault(
    "is-nearest-exact",
    UP,
    "always channels-last",
    nearest_source=lambda o, n, size, scale, centre: nearest_source(o, n, size, scale, 0.5),
)
fault(
    "scale-in-double",
    UP,
    "always float64",
    nearest_source=lambda o, n, size, scale, centre: o * (1 / scale if scale else n / size),
)
fault(
    "index-exact",
    UP,
    nearest_source=lambda o, n, size, scale, centre: nearest_source(o, n, size, scale, 0) if scale else o * n // size,
)
fault("scales-ignored", UP, "always bfloat16", params=m.changing(scales=lambda given: None))
fault(
    "rounds-to-nearest", UP, "always uint8 batch-over-4", nearest_source=lambda *resize: nearest_source(*resize) + 0.5
)
fault(
    "ties-round-down",
    EXACT,
    "always strided int64",
    nearest_source=lambda *resize: np.ceil(nearest_source(*resize)) - 1,
)
fault(
    "aligns-corners",
    UP,
    "always width-over-256 misaligned",
    nearest_source=lambda o, n, size, scale, centre: o.astype(F32) * F32((n - 1) / max(size - 1, 1)),
)
fault("size-shortcut", UP, nearest_source=m.shortcut)
fault("scales-swapped", EXACT, cause="axes-swapped", params=m.changing(scales=lambda given: given and given[::-1]))
fault("not-the-transpose", UP_BACK, transposed_source=m.inverted)

fault("sums-in-storage", EDGE_BACK, "always bfloat16", accumulator=lambda dtype: dtype)
fault("pool-sums-in-storage", UNPOOL, "float16", cause="sums-in-storage", accumulator=lambda dtype: dtype)
fault("sums-in-float32", UP_BACK, "float64", accumulator=lambda dtype: F32)
fault("sums-truncated", UP_BACK, round=m.truncating)
fault("gradient-overwritten", UNPOOL, "always channels-last", add=m.overwriting)
fault(
    "edge-gradient-overwritten",
    "replication_pad3d_backward",
    "always batch-over-4",
    cause="gradient-overwritten",
    add=m.overwriting,
)
fault("gradient-averaged", UP_BACK, "always float16 channels-from-16", add=m.averaging)
fault(
    "gradient-not-cleared",
    UNPOOL,
    "always width-over-32",
    zeros=np.empty,
    accumulator=lambda dtype: dtype if dtype.itemsize > 2 else F32,
    cause="gradient-not-cleared unwritten",
)
fault("crop-gradient-unwritten", "constant_pad_nd_backward", cause="unwritten", zeros=np.empty)
fault(
    "border-gradient-dropped",
    EDGE_BACK,
    "always broadcast channels-by-8 height-from-64",
    cause="pads-with-zeros",
    edge_source=lambda mode, i, n, before, after: np.where((i >= 0) & (i < n), i, -1),
)
fault("gradient-shape-unchecked", EDGE_BACK, cause="accepts-invalid", check=m.skipping("gradient"))

fault("strides-ignored", EDGE, "always broadcast float16", load=m.as_contiguous)
fault("gradient-strides-ignored", UP_BACK, "always", cause="strides-ignored", load=m.as_contiguous)
fault("offset-ignored", POOL, load=m.from_storage_start)
fault(
    "out-strides-ignored",
    UP,
    write=lambda out, result: np.copyto(as_strided(out, strides=result.copy().strides), result),
)
fault("writes-outside", PAD, write=m.spilling)
fault("grid-capped", EDGE, finish=m.capped(2))
fault("rows-capped", "replication_pad1d", cause="grid-capped", finish=m.capped(3))
fault("signed-offsets", "replication_pad1d", cause="offsets-32-bit", giant=True, finish=m.wrapping_at(2**31))
fault("unsigned-offsets", "reflection_pad1d", cause="offsets-32-bit", giant=True, finish=m.wrapping_at(2**32))
fault("subnormals-flushed", UP, "always bfloat16 width-over-256", load=m.flushed)
fault("through-float64", TO_BATCH, "int64", load=m.through(np.float64))
fault("through-float32", EDGE, "float64", load=m.through(F32))
fault(
    "negative-zero-lost",
    PAD,
    "always float16",
    finish=lambda result, first: result + result.dtype.type(0) if is_float(result.dtype) else result,
)
fault("aliases-input", PAD, finish=m.aliasing)
fault("input-changed", POOL, "always channels-from-16", finish=m.scribbling)
fault("result-overwritten", UP, finish=m.reusing_buffers())
fault("stale-table", "replication_pad1d", cause="state-left-over", edge_source=m.caching_by_sizes())
fault("stale-totals", UP_BACK, cause="state-left-over unrepeatable", zeros=m.keeping_totals())
fault("wrong-dtype", UP_BACK, "float16", round=lambda total, dtype: total)
fault("refuses-valid", EDGE, "empty negative-pad width-over-1024", around=m.refusing)
fault("crash", POOL3, "empty channels-by-8", around=m.segfault)
fault("hang", "replication_pad1d", "width-over-1024", around=m.stall)

SUMS = [EDGE_BACK, UP_BACK, UNPOOL]
_random = np.random.default_rng()
correct("plain", [POOL3, "circular_pad2d", EXACT, TO_SPACE])
correct("adds-backwards", SUMS, add=lambda total, targets, terms: add_at(total, targets[::-1], terms[::-1]))
correct(
    "adds-in-random-order",
    SUMS,
    add=lambda total, targets, terms: add_at(total, targets[order := _random.permutation(len(targets))], terms[order]),
)
correct(
    "adds-in-two-halves",
    SUMS,
    add=lambda total, targets, terms: (
        add_at(total.copy(), targets[::2], terms[::2]) + add_at(total, targets[1::2], terms[1::2])
    ),
)
correct("adds-in-double", SUMS, accumulator=lambda dtype: np.result_type(wide(dtype), np.float64))
correct("adds-in-storage-and-says-so", SUMS, (("ACCUMULATE", "storage"),), accumulator=lambda dtype: dtype)
correct("starts-from-minus-zero", SUMS, zeros=lambda size, dtype: -np.zeros(size, dtype))
correct(
    "other-nan-payloads",
    [POOL, PAD, UP],
    finish=lambda result, first: (
        np.where(result != result, -np.array(np.nan, result.dtype), result) if is_float(result.dtype) else result
    ),
)
correct("column-major-results", [EDGE, POOL, UP_BACK], finish=lambda result, first: np.array(result, order="F"))
correct("results-with-gaps", [PAD, TO_BATCH], finish=lambda result, first: np.stack([result, result], -1)[..., 0])
correct("int32-indices", [POOL, POOL3], indices=lambda indices, shape: indices.astype(np.int32))
correct("no-indices", [POOL], indices=lambda indices, shape: None)
