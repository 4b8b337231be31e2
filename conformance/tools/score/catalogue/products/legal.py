"""Correct kernels that differ in legal ways, and narrow ones that say so."""

from itertools import pairwise

import numpy as np

from . import arithmetic as narrow
from .algorithms import direct, zero_stuffed
from .entries import correct
from .steps import multiplier_of

_CONVOLUTIONS = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
_TORCH = [op + suffix for op in ("matmul", "linear", *_CONVOLUTIONS) for suffix in ("", "_backward")]
_ONNX = ["conv", "conv_transpose", "gemm", "matmul", "conv_integer", "matmul_integer", "qlinear_conv", "qlinear_matmul"]
_LITERT = ["tf_conv2d", "tf_depthwise_conv2d", "tf_transpose_conv", "tf_fully_connected"]

correct("im2col", _TORCH, "A tiled GEMM splits long sums and adds the bias last. Convolutions use im2col and col2im.")
correct("im2col-in-onnx", [f"onnx_{name}" for name in _ONNX], "The same kernels take ONNX's parameters.")
correct("im2col-in-litert", _LITERT, "The same kernels take LiteRT's parameters.")
correct(
    "any-order",
    ["matmul", "conv2d"],
    "The terms are added one by one, in a shuffled order.",
    pack=narrow.shuffled_terms,
    dot=lambda a, b, dtype: narrow.term_by_term(a, b, a.dtype),
)
correct(
    "in-double",
    ["linear", "conv2d_backward", "onnx_gemm"],
    "Products and sums are in float64, and are rounded once.",
    accumulator=lambda dtype: np.dtype(float),
)
correct(
    "split-in-seven",
    ["matmul", "linear_backward"],
    "Every sum is split into seven parts, however short it is.",
    splits=lambda terms: list(pairwise(terms * part // 7 for part in range(8))),
)
correct(
    "truncating-adds",
    ["matmul", "conv2d"],
    "Each addition of 16 products is truncated, as on tensor cores.",
    dot=narrow.as_tensor_cores,
)
correct("bias-first", ["linear", "conv1d"], "The accumulator starts at the bias.", epilogue=narrow.bias_first)
correct("direct", ["conv2d", "conv3d"], "One tap is added at a time, and padding is skipped.", convolve=direct)
correct(
    "zero-stuffed",
    ["conv_transpose2d", "conv1d_backward"],
    "A transposed convolution is a plain one on an input with zeros between its elements.",
    transpose=zero_stuffed,
)
correct(
    "zero-points-last",
    ["onnx_matmul_integer", "onnx_qlinear_matmul"],
    "The stored bytes are multiplied, and sums of rows and columns then make up for the zero points.",
    byte_dot=np.matmul,
)
correct(
    "rescale-in-double",
    ["onnx_qlinear_conv"],
    "The sum is scaled in float64.",
    rescale_float=lambda total, *scales: np.rint(total * multiplier_of(*scales)),
)

correct("declared-tf32", ["matmul", "conv2d_backward"], "The operands are rounded to TF32.", narrow.TF32)
correct("declared-truncated-tf32", ["linear"], "The operands are cut to TF32.", narrow.TRUNCATED_TF32)
correct("declared-bfloat16", ["linear"], "Operands in float32 are rounded to bfloat16.", narrow.BFLOAT16_OPERANDS)
correct("declared-half-sums", ["matmul", "conv1d"], "Sums are kept in the tensor's own dtype.", narrow.STORED_SUMS)
correct("declared-half-parts", ["linear"], "The parts of a split sum are stored once.", narrow.STORED_PARTS)
correct("declared-truncation", ["conv2d"], "The store truncates.", narrow.TRUNCATED_STORE)
correct("declared-winograd", ["conv2d"], "A 3x3 convolution uses Winograd's F(4x4, 3x3).", narrow.WINOGRAD)
correct("declared-fft", ["conv1d", "conv2d"], "A convolution with no stride or dilation uses an FFT.", narrow.FFT)
correct("declared-single-rounding", ["tf_conv2d"], "The scaled sum is rounded once.", narrow.SINGLE_ROUNDING)
correct("declared-float-rescale", ["tf_transpose_conv"], "The sum is scaled in float32.", narrow.FLOAT_RESCALE)
