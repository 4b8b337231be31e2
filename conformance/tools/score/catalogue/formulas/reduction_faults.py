"""Faults in sums, means, variances and running sums."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..mistakes import forcing
from ..steps import F32, Array, same
from . import declarations
from . import mistakes as m
from .algorithms import blocked_scan, one_pass_moments, welford
from .arithmetic import in_blocks, running_sum_in_storage, stored, storing, sum_in_storage
from .entries import fault
from .steps import as_rows, row_sum


def _rows_as_if_adjacent(x: Array, axes: Sequence[int]) -> Array:
    """Merges the reduced axes into one, at the place of the last of them, without moving any element."""
    inner, length = prod(x.shape[axes[-1] + 1 :]), prod(x.shape[axis] for axis in axes)
    outer = prod(size for axis, size in enumerate(x.shape[: axes[-1]]) if axis not in axes)
    return as_rows(x.reshape(outer, length, inner), [1])


def _stored_parts(rows: Array, dtype: Any) -> Array:
    return row_sum(stored(in_blocks(rows, 256).sum(-1), dtype))


def _exclusive_scan(rows: Array, dtype: Any) -> Array:
    return np.concatenate([np.zeros_like(rows[:, :1]), rows[:, :-1].cumsum(-1)], -1)


# Sums.
fault(
    "sum-in-half-along-axis",
    "reduce_sum",
    "float16 outer-axis",
    "The running sum is kept in float16.",
    "pytorch/pytorch/issues/2391",
    causes="additions-in-storage",
    total=sum_in_storage,
)
fault(
    "mean-of-all-in-half",
    "reduce_mean",
    "half all-axes",
    "The running sum is kept in the tensor's own 16 bits.",
    "cactus-compute/cactus/pull/344",
    causes="additions-in-storage",
    total=sum_in_storage,
)
fault(
    "sum-parts-stored",
    "reduce_sum",
    "bfloat16 over-256",
    "The sum of each block of 256 is stored in bfloat16 before the blocks are added.",
    causes="steps-in-storage",
    total=_stored_parts,
)
fault(
    "sum-vector-tail",
    "reduce_sum",
    "last-axis over-32",
    "The elements after the last whole vector of 4 are left out.",
    causes=["tail-left-out 4 in sum(input)"],
    total=m.sum_without_tail(4),
)
fault(
    "sum-blocks-overlap",
    "reduce_sum",
    "over-2048",
    "Each block of 2,048 also adds the first element of the next.",
    total=lambda rows, dtype: row_sum(rows) + row_sum(rows[:, 2048::2048]),
)
fault(
    "sum-axes-as-adjacent",
    "reduce_sum",
    "axes-apart",
    "Axes that are not adjacent are merged as if they were, so the wrong elements are added.",
    rows=_rows_as_if_adjacent,
)
fault(
    "sum-of-double-in-single",
    "reduce_sum",
    "float64 all-axes",
    "The accumulator of a float64 sum is float32.",
    causes="steps-in-float32",
    accumulator=lambda dtype: np.dtype(F32),
)
fault(
    "sum-backward-tiled",
    "reduce_sum_backward",
    "dropped-axes",
    "The gradient is tiled over the rows' elements, where each of its elements should fill one row.",
    spread=lambda gradient, shape: np.tile(gradient.ravel(), shape[1]).reshape(shape),
)

# Means.
fault(
    "mean-sum-stored",
    "reduce_mean",
    "float16",
    "The sum is rounded to float16, where it can overflow, before it is divided.",
    "pytorch/pytorch/issues/91597",
    causes="steps-in-storage",
    keep=storing("sum"),
)
fault(
    "mean-counts-padding",
    "reduce_mean",
    "last-axis over-128",
    "The divisor is the row's length, rounded up to a multiple of 32.",
    causes=["padded-divisor 32 in mean(input)"],
    count=lambda sizes: m.rounded_up(prod(sizes), 32),
)
fault(
    "mean-of-nothing-is-zero",
    "reduce_mean",
    "",
    "The divisor is at least 1, so the mean of no elements is 0 and not NaN.",
    count=lambda sizes: max(prod(sizes), 1),
)
fault(
    "mean-backward-one-axis",
    "reduce_mean_backward",
    "several-axes",
    "The divisor is the size of the last reduced axis alone.",
    causes="mean-over-one-axis",
    count=lambda sizes: sizes[-1],
)
fault(
    "mean-backward-gradient-misread",
    "reduce_mean_backward",
    "strided-gradient",
    "The output's gradient is read as if it were contiguous.",
    "torch/nn/pull/345",
    causes="strides-ignored",
    load=m.only("gradient", m.as_contiguous),
)

# Variances.
fault(
    "variance-one-pass",
    "reduce_var",
    "float32",
    "The variance is `mean(x * x) - mean(x) ** 2`, which can be negative.",
    "gnuradio/volk/issues/290",
    causes="one-pass-variance",
    moments=partial(one_pass_moments, least=-np.inf),
)
fault(
    "variance-correction-ignored",
    "reduce_var",
    "",
    "The divisor is `n`, whatever `correction` is.",
    "cupy/cupy/pull/693",
    causes="correction-ignored",
    params=forcing(correction=0),
)
fault(
    "variance-correction-as-flag",
    "reduce_var",
    "",
    "Any correction but 0 counts as 1.",
    causes="correction-always-1",
    degrees=lambda count, correction: max(count - bool(correction), 0),
)
fault(
    "variance-divisor-at-least-one",
    "reduce_var",
    "",
    "The divisor is `max(n - correction, 1)`, so one element gives 0 and not NaN.",
    causes="divisor-at-least-1",
    degrees=lambda count, correction: max(count - correction, 1),
)
fault(
    "welford-merge-without-means",
    "reduce_var",
    "over-64",
    "Welford's lanes are merged without the term for the distance between their means.",
    moments=partial(welford, between=lambda delta, first, second: 0),
)
fault(
    "variance-backward-uncorrected",
    "reduce_var_backward",
    "several-axes",
    "The backward divides by `n`, whatever `correction` is.",
    causes="correction-ignored",
    params=forcing(correction=0),
)

# Running sums.
fault(
    "cumsum-in-half",
    "cumsum",
    "half",
    "The running sum is read back from the output, in 16 bits, at each step.",
    "ml-explore/mlx/pull/3907",
    causes="additions-in-storage",
    running_sum=running_sum_in_storage,
)
fault(
    "cumsum-no-carry",
    "cumsum",
    "last-axis over-256",
    "Each block of 256 starts again from zero.",
    "openfheorg/openfhe-numpy/issues/85",
    causes=["carry-lost 256 in cumsum(input)"],
    running_sum=partial(blocked_scan, block=256, carries=lambda totals, axis: 0),
)
fault(
    "cumsum-carries-one-block",
    "cumsum",
    "over-1024",
    "A block of 512 gets the total of the block before it, and not of all the blocks before it.",
    causes=["carry-of-one-block 512 in cumsum(input)"],
    running_sum=partial(blocked_scan, block=512, carries=same),
)
fault(
    "cumsum-exclusive",
    "cumsum",
    "outer-axis",
    "Each output leaves out its own element.",
    causes=["computed-as cumsum(input) - input in cumsum(input)"],
    running_sum=_exclusive_scan,
)
fault(
    "cumsum-backward-not-reversed",
    "cumsum_backward",
    "outer-axis",
    "The gradient is added up from the start, as in the forward.",
    causes=["computed-as flip(cumsum(flip(flip(grad_output)))) in cumsum(flip(grad_output))"],
    suffix_sum=lambda steps, rows: rows.cumsum(-1),
)
fault(
    "cumsum-backward-by-difference",
    "cumsum_backward",
    "",
    "The gradient is the total less a prefix, so a large or infinite element spoils those after it.",
    suffix_sum=lambda steps, rows: row_sum(rows) - _exclusive_scan(rows, steps.storage),
)

# Under a declaration.
fault(
    "declared-half-sums-tail",
    "reduce_sum",
    "half over-8",
    "A sum that is kept in 16 bits leaves out the elements after the last whole vector of 8.",
    causes=["tail-left-out 8 in sum(input)"],
    declared=declarations.STORED_SUMS,
    total=m.sum_without_tail(8, sum_in_storage),
)
fault(
    "declared-one-pass-uncorrected",
    "reduce_var",
    "outer-axis",
    "A one-pass variance divides by `n`, whatever `correction` is.",
    causes="correction-ignored",
    declared=declarations.ONE_PASS,
    params=forcing(correction=0),
)
