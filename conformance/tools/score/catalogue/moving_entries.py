"""The catalogue's entries for the ops that move or select elements."""

import numpy as np

from . import mistakes as m
from .entries import Section
from .steps import F32, Steps, add_at, is_float, lowest, nearest_source, same, wide

POOL1, POOL, POOL3, UNPOOL = "max_pool1d", "max_pool2d", "max_pool3d", "max_pool2d_backward"
EDGE1, EDGE, PAD = "replication_pad1d", "replication_pad2d", "constant_pad_nd"
EDGE_BACK, EDGE3_BACK = "replication_pad2d_backward", "replication_pad3d_backward"
UP, EXACT, UP_BACK = "upsample_nearest2d", "upsample_nearest_exact2d", "upsample_nearest2d_backward"
TO_BATCH, TO_SPACE = "space_to_batch_nd", "batch_to_space_nd"
INVALID = "accepts-invalid"
_SECTION, _GIANTS = Section(Steps, "", {}), Section(Steps, "", {}, giant=True)
fault, correct = _SECTION.fault, _SECTION.correct

# Max pooling.
fault("starts-at-zero", POOL, "always int8 channels-last channels-from-16", start=lambda dtype: (0, 0))
fault("starts-at-lowest-finite", POOL, "always float16", also="index-starts-at-zero", start=m.lowest_finite_start)
fault("index-starts-at-minus-one", POOL, "always wide-channels-last", start=lambda dtype: (lowest(dtype), -1))
fault("index-starts-at-zero", POOL3, "always float64 channels-last", start=lambda dtype: (lowest(dtype), 0))
fault("nan-only-first", POOL, "always bfloat16 width-over-32", beats=lambda x, best: x > best)
fault("nan-ignored", POOL, "always 3x3-stride-2", beats=m.BEATS["ignoring NaN"])
fault("nan-ignored-in-vectors", POOL, cause="nan-ignored", beats=m.nan_lost_in_vectors)
fault("first-nan-wins", POOL, "always float64", beats=lambda x, best: (x > best) | ((x != x) & (best == best)))
fault("nan-overwritten", POOL3, "always float16 channels-last", beats=lambda x, best: ~(x <= best))
fault("last-tie-wins", POOL, "always uint8 channels-by-8 unbatched", beats=lambda x, best: (x >= best) | (x != x))
fault("last-tie-wins-in-tail", POOL1, cause="last-tie-wins", beats=m.ties_differ_in_tail)
fault("plus-zero-wins", POOL, beats=m.BEATS["+0 over -0"])
fault("column-major-scan", POOL, "always channels-last int32", scan=lambda taps: sorted(taps, key=lambda t: t[::-1]))
fault("compares-narrow", POOL, "float64 int64", key=lambda values: values.astype(F32))
fault("compares-bits", POOL, "int8", key=lambda values: values.view(np.uint8))
fault("compares-flushed", POOL, key=lambda values: m.flush_subnormals(values).astype(wide(values.dtype)))
fault("padding-is-zero", POOL, "always ceil-mode height-from-64", outside=lambda dtype: 0)
fault("extra-ceil-window", POOL, window_count=m.count_with_extra_window)
fault("ceil-mode-ignored", POOL3, also="refuses-valid", params=m.forcing(ceil_mode=False))
fault("size-by-truncation", POOL1, cause=INVALID, window_count=m.truncated_count, check=m.skipping("empty window"))
fault("empty-window", POOL, cause=INVALID, check=m.skipping("empty window"))
fault("padding-unchecked", POOL, cause=INVALID, check=m.skipping("padding"))
fault("dilation-off-grid", POOL, "always strided", tap=m.taps_from_the_edge)
fault("dilation-ignored", POOL, tap=lambda start, j, d: np.maximum(start + j, 0))
fault("index-whole-tensor", POOL, "always batch-over-4", indices=m.with_plane_offsets(slice(None, -1)))
fault("index-per-sample", POOL3, "always unbatched float16", indices=m.with_plane_offsets(slice(-2, -1)))
fault("index-column-major", POOL, "always channels-last bfloat16", number=m.INDICES["column-major"])
fault("index-in-window", POOL, "always 3x3-stride-2 ceil-mode", number=m.INDICES["in the window"])
fault("index-in-padded", POOL, number=m.index_in_padded_input)
fault("index-wraps", POOL, indices=lambda indices, shape: indices.astype(np.int16))

# Padding.
fault("pad-pairs-reversed", PAD, also="refuses-valid", pairs=lambda pairs: pairs[::-1])
fault("pad-sides-swapped", EDGE, "always float16 width-over-256", pairs=m.swap_sides)
fault("negative-pad-ignored", EDGE, "always channels-last", edge_source=m.EDGES["uncropped"])
fault("edge-off-by-one", EDGE1, "always misaligned", edge_source=m.EDGES["off by one"])
fault("mirrors", "reflection_pad2d", "always int32", edge_source=m.EDGES["mirrored"])
fault("wraps", "circular_pad1d", edge_source=m.EDGES["wrapped"])
fault("replicates", "reflection_pad3d", "unbatched", edge_source=m.EDGES["replicated"])
fault("parameter-wraps", EDGE1, params=m.changing(padding=m.wrap_to_a_byte))
fault("pad-sum-wraps", EDGE1, cause=INVALID, check=m.skipping("overflow"))
fault("empty-output-accepted", EDGE, cause=INVALID, check=m.skipping("empty"))
fault("over-crop-accepted", PAD, cause=INVALID, check=m.skipping("crop"))
fault("fill-through-double", PAD, fill=m.fill_through(lambda value: float(value) if abs(value) > 2**53 else value))
fault("fill-through-float32", PAD, "float64 int32", fill=m.fill_through(F32))
fault("fill-through-integer", PAD, fill=m.fill_through(lambda value: int(value) if abs(value) < 2**31 else value))
fault("fill-ignored", PAD, "bfloat16 channels-last negative-pad", blank=lambda shape, _, dtype: np.zeros(shape, dtype))
fault("pad-unwritten", PAD, "always width-over-32", cause="unwritten", blank=m.unfilled)
fault("tail-unwritten", EDGE, cause="unwritten", finish=m.without_tail)

# Blocks.
fault("block-offsets-swapped", TO_BATCH, "always uint8", deal=lambda order, n: [*order[:n][::-1], *order[n:]])
fault("batch-outermost", TO_SPACE, "always strided", deal=lambda order, n: [0, *order[:n], *order[n + 1 :]])
fault("crops-swapped", "batch_to_space", "always width-over-32", cause="pad-sides-swapped", pairs=m.swap_sides)
fault("block-padding-unwritten", "space_to_batch", cause="unwritten", blank=m.unfilled)

# Nearest resizing.
fault("is-nearest-exact", UP, "always channels-last", source=m.NEAREST["from the centre"])
fault("scale-in-double", UP, "always float64", source=m.NEAREST["in double"])
fault("index-exact", UP, source=m.NEAREST["in integers"])
fault("scales-ignored", UP, "always bfloat16", params=m.forcing(scales=None))
fault("rounds-to-nearest", UP, "always uint8 batch-over-4", source=lambda *resize: nearest_source(*resize) + 0.5)
fault("ties-round-down", EXACT, "always strided int64", source=lambda *resize: np.ceil(nearest_source(*resize)) - 1)
fault("aligns-corners", UP, "always width-over-256 misaligned", source=m.NEAREST["corners aligned"])
fault("size-shortcut", UP, source=m.nearest_with_shortcuts)
fault("scales-swapped", EXACT, cause="axes-swapped", params=m.changing(scales=lambda given: given and given[::-1]))
fault("not-the-transpose", UP_BACK, source_backward=m.nearest_by_inverse_scale)

# Gradients.
fault("sums-in-storage", EDGE_BACK, "always bfloat16", accumulator=same)
fault("pool-sums-in-storage", UNPOOL, "float16", cause="sums-in-storage", accumulator=same)
fault("sums-in-float32", UP_BACK, "float64", accumulator=lambda dtype: F32)
fault("sums-truncated", UP_BACK, round=m.truncate_bfloat16)
fault("gradient-overwritten", UNPOOL, "always channels-last", add=m.overwrite)
fault("edge-gradient-overwritten", EDGE3_BACK, "always batch-over-4", cause="gradient-overwritten", add=m.overwrite)
fault("gradient-averaged", UP_BACK, "always float16 channels-from-16", add=m.average)
fault(
    "gradient-not-cleared",
    UNPOOL,
    "always width-over-32",
    also="unwritten",
    zeros=np.empty,
    accumulator=m.at_least_32_bits,
)
fault("crop-gradient-unwritten", "constant_pad_nd_backward", cause="unwritten", zeros=np.empty)
_BORDER_PATHS = "always broadcast channels-by-8 height-from-64"
fault("border-gradient-dropped", EDGE_BACK, _BORDER_PATHS, cause="pads-with-zeros", edge_source=m.EDGES["zeros"])
fault("gradient-shape-unchecked", EDGE_BACK, cause=INVALID, check=m.skipping("gradient"))

# Memory, launches and state.
fault("strides-ignored", EDGE, "always broadcast float16", load=m.as_contiguous)
fault("gradient-strides-ignored", UP_BACK, cause="strides-ignored", load=m.as_contiguous)
fault("offset-ignored", POOL, load=m.from_storage_start)
fault("out-strides-ignored", UP, write=lambda out, result: np.copyto(m.as_contiguous(out), result))
fault("writes-outside", PAD, write=m.write_past_the_end)
fault("grid-capped", EDGE, finish=m.capped_launch(2))
fault("rows-capped", EDGE1, cause="grid-capped", finish=m.capped_launch(3))
_GIANTS.fault("signed-offsets", EDGE1, cause="offsets-32-bit", finish=m.wrapping_at(2**31))
_GIANTS.fault("unsigned-offsets", "reflection_pad1d", cause="offsets-32-bit", finish=m.wrapping_at(2**32))
fault("subnormals-flushed", UP, "always bfloat16 width-over-256", load=m.flush_subnormals)
fault("through-float64", TO_BATCH, "int64", load=lambda x: x.astype(np.float64).astype(x.dtype))
fault("through-float32", EDGE, "float64", load=lambda x: x.astype(F32).astype(x.dtype))
fault("negative-zero-lost", PAD, "always float16", finish=lambda y, _: y + y.dtype.type(0) if is_float(y.dtype) else y)
fault("aliases-input", PAD, finish=m.alias_the_input)
fault("input-changed", POOL, "always channels-from-16", finish=m.write_to_the_input)
fault("result-overwritten", UP, finish=m.reusing_buffers())
fault("stale-table", EDGE1, cause="state-left-over", edge_source=m.caching_by_sizes())
fault("stale-totals", UP_BACK, cause="state-left-over", also="unrepeatable", zeros=m.keeping_totals())
fault("wrong-dtype", UP_BACK, "float16", round=same)
fault("refuses-valid", EDGE, "empty negative-pad width-over-1024", params=m.refuse)
fault("crash", POOL3, "empty channels-by-8", params=m.segfault)
fault("hang", EDGE1, "width-over-1024", params=m.stall)

SUMS = [EDGE_BACK, UP_BACK, UNPOOL]
correct("plain", [POOL3, "circular_pad2d", EXACT, TO_SPACE])
correct("adds-backwards", SUMS, add=lambda total, targets, terms: add_at(total, targets[::-1], terms[::-1]))
correct("adds-in-random-order", SUMS, add=m.add_in_random_order)
correct("adds-in-two-halves", SUMS, add=m.add_in_two_halves)
correct("adds-in-double", SUMS, accumulator=lambda dtype: np.result_type(wide(dtype), np.float64))
correct("adds-in-storage-and-says-so", SUMS, {"ACCUMULATE": "storage"}, accumulator=same)
correct("starts-from-minus-zero", SUMS, zeros=lambda size, dtype: -np.zeros(size, dtype))
correct("other-nan-payloads", [POOL, PAD, UP], finish=m.negate_nans)
correct("column-major-results", [EDGE, POOL, UP_BACK], finish=lambda y, _: np.array(y, order="F"))
correct("results-with-gaps", [PAD, TO_BATCH], finish=lambda y, _: np.stack([y, y], -1)[..., 0])
correct("int32-indices", [POOL, POOL3], indices=lambda indices, shape: indices.astype(np.int32))
correct("no-indices", [POOL], indices=lambda indices, shape: None)
