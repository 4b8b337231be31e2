"""Faults in the logic of floating matrix products."""

import numpy as np

from ..mistakes import as_contiguous, forcing
from . import mistakes as m
from .entries import fault
from .steps import bias_last

# Tiles and their tails.
fault(
    "k-tail-dropped",
    "matmul",
    "half terms-over-16",
    "The loop over K counts whole tiles of 16, so the last K % 16 terms are left out.",
    "tile-ai/tilelang/issues/2381",
    pack=m.whole_tiles_only(16),
    causes="terms-tail-lost-16",
)
fault(
    "k-tail-leaks-nan",
    "matmul",
    "bfloat16 terms-over-32",
    "The last tile of K runs on into the input's next row and multiplies it by zeros, so a NaN there leaks.",
    "uxlfoundation/oneDNN/pull/5723",
    pack=m.tail_from_next_row,
    causes="non-finite-leaks",
)
fault(
    "k-tail-stale",
    "onnx_matmul",
    "terms-over-32",
    "The unused part of the last tile of 32 is not cleared, so terms of the tile before it count twice.",
    "tenstorrent/tt-metal/pull/22333",
    pack=m.tail_from_previous_tile,
)
fault(
    "last-rows-unwritten",
    "matmul",
    "rows-over-32",
    "The number of row tiles is rounded down, so the last M % 32 rows are never written.",
    "NVIDIA/cuda-samples/issues/411",
    finish=m.without_last_rows,
    causes="unwritten",
)
fault(
    "stored-to-next-tile",
    "matmul",
    "columns-over-128",
    "Each whole tile of 64 columns is stored in the place of the next.",
    "sgl-project/sglang/pull/11368",
    finish=m.storing_to_next_tile,
)
fault(
    "narrow-output-is-zero",
    "onnx_gemm",
    "columns-under-4",
    "Columns are made four at a time, so with fewer than four the product is zero.",
    "webonnx/wonnx/issues/94",
    pack=lambda a, b: (a[:, :0], b[:0]),
    causes="products-lost result-left-zero",
)
fault(
    "one-row-tail-dropped",
    "linear",
    "one-row terms-over-16",
    "The kernel for a single row is unrolled by four, and leaves out the last K % 4 terms.",
    pack=m.whole_tiles_only(4),
    causes="terms-tail-lost-4",
)

# Sums of no terms, and split sums.
fault(
    "empty-sum-unwritten",
    "matmul",
    "no-terms",
    "With K = 0 the kernel returns early, and the output is never written.",
    "apache/tvm/issues/19578",
    finish=lambda result, first: np.empty(result.shape, result.dtype),
    causes="unwritten",
)
fault(
    "empty-sum-drops-bias",
    "linear",
    "no-terms",
    "With K = 0 the output is set to zero, without the bias.",
    "pytorch/pytorch/issues/33467",
    load_bias=lambda bias, weight: None,
    causes="result-left-zero",
)
fault(
    "empty-sum-ignores-beta",
    "onnx_gemm",
    "no-terms",
    "With K = 0 the bias is copied to the output, without beta.",
    "ml-explore/mlx/issues/2698",
    params=forcing(beta=1.0),
    causes="beta-ignored",
)
fault(
    "split-drops-bias",
    "linear",
    "split",
    "The pass that adds up the parts of a split sum does not add the bias.",
    "ROCm/tritonBLAS/pull/67",
    epilogue=lambda parts, bias, dtype: bias_last(parts, None, dtype),
    causes="bias-lost",
)
fault(
    "split-drops-remainder",
    "matmul",
    "split",
    "Each of the S parts of a split sum takes K // S terms, so the last K % S are left out.",
    splits=m.splits_rounded_down,
)
fault(
    "splits-overlap",
    "onnx_matmul",
    "split",
    "Each part of a split sum reads whole tiles of 32, so the first terms of the next part count twice.",
    "ml-explore/mlx/pull/3854",
    splits=m.splits_of_whole_tiles,
)

# Batches.
fault(
    "batch-index-clamped",
    "matmul",
    "broadcast",
    "Matrix i of the result reads matrix min(i, last) of each operand, which is not broadcasting.",
    "tensorflow/tfjs/pull/7062",
    batch_index=lambda own, batch: np.minimum(np.arange(np.prod(batch, dtype=int)), np.prod(own, dtype=int) - 1),
)
fault(
    "batch-folded-into-columns",
    "onnx_matmul",
    "broadcast-input",
    "When the input is one matrix, the other's batch is read as if it were more columns of one matrix.",
    "huggingface/candle/pull/3758",
    batched=m.folding_batch_into_columns,
)
fault(
    "bias-in-first-matrix-only",
    "linear",
    "batched one-row",
    "With an input of [B, 1, K], only the first of the batch gets the bias.",
    "tenstorrent/tt-metal/issues/16599",
    spread_bias=m.bias_in_first_matrix,
    causes="bias-in-first-sample",
)
fault(
    "broadcast-gradient-overwritten",
    "matmul_backward",
    "broadcast",
    "The gradient of a broadcast operand is that of the batch's last matrix, and not the sum over the batch.",
    sum_to_shape=m.last_instead_of_sum,
    causes="samples-only-last",
)

# Layouts.
fault(
    "transposed-input-misread",
    "matmul",
    "transposed-input",
    "A transposed input is read as if it were row-major.",
    "tracel-ai/burn/issues/5304",
    load_input=as_contiguous,
    causes="strides-ignored",
)
fault(
    "vector-stride-ignored",
    "matmul",
    "one-column strided-weight",
    "The kernel for a single column reads that column as if its stride were 1.",
    "deeplearning4j/nd4j/issues/2374",
    load_weight=as_contiguous,
    causes="strides-ignored inner-stride-ignored",
)
fault(
    "transposed-weight-misread",
    "linear_backward",
    "transposed-weight",
    "The input's gradient reads a transposed weight as if it were row-major.",
    "pytorch/pytorch/pull/51713",
    load_weight=as_contiguous,
    causes="strides-ignored",
)
fault(
    "bias-stride-ignored",
    "linear",
    "strided-bias",
    "The bias is read as if its stride were 1.",
    load_bias=lambda bias, weight: as_contiguous(bias),
    causes="strides-ignored",
)
fault(
    "column-major-out-miswritten",
    "matmul",
    "",
    "A column-major `out` is written in row-major order.",
    "IntelPython/dpnp/issues/1871",
    write=m.writing_row_major,
    causes="out-strides-ignored",
)

# Values, and Gemm's own parameters.
fault(
    "zero-weight-hides-nan",
    "matmul",
    "",
    "A term whose second factor is zero is skipped, so a NaN or an infinity times zero counts as zero.",
    "Reference-LAPACK/lapack/issues/179",
    dot=m.skipping_zeros,
    causes="zeros-skipped",
)
fault(
    "alpha-scales-bias",
    "onnx_gemm",
    "",
    "The bias is added before the sum is scaled, so alpha multiplies it too.",
    scale_and_add=lambda product, bias, alpha, beta: alpha * (product + beta * bias),
    causes="alpha-on-bias",
)
fault(
    "one-bias-not-broadcast",
    "onnx_gemm",
    "one-bias",
    "A bias of one element is indexed by the column, so only the first column gets it.",
    "emmtrix/emx-onnx-cgen/pull/137",
    spread_bias=m.bias_at(lambda column: column),
    causes="bias-in-first-channel",
)
fault(
    "row-bias-read-by-column",
    "onnx_gemm",
    "bias-by-row",
    "A bias of [M, 1] is indexed by the column, and not by the row.",
    spread_bias=m.bias_at(lambda column: column),
    causes="bias-along-other-axis",
)
