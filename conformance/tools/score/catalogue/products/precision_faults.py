"""Narrow arithmetic that is not declared, and faults in kernels that do declare it."""

from functools import partial

import numpy as np

from ..steps import F32
from . import arithmetic as narrow
from . import mistakes as m
from .algorithms import fft
from .entries import fault
from .steps import rescale_twice, scaled_in_float32, ties_away

# Not declared.
fault(
    "tf32-truncated",
    "matmul",
    "float32",
    "The operands are cut to the 10 fraction bits of TF32.",
    "triton-lang/triton/issues/6265",
    **narrow.TRUNCATED_TF32.steps,
    causes="operands-in-tf32",
)
fault(
    "tf32-rounded",
    "conv2d",
    "float32",
    "The operands are rounded to the 10 fraction bits of TF32.",
    **narrow.TF32.steps,
    causes="operands-in-tf32",
)
fault(
    "bfloat16-operands",
    "linear",
    "float32",
    "The operands are rounded to the 7 fraction bits of bfloat16.",
    **narrow.BFLOAT16_OPERANDS.steps,
    causes="operands-in-bfloat16",
)
fault(
    "double-in-single",
    "onnx_gemm",
    "float64",
    "A product in float64 is worked out in float32.",
    accumulator=lambda dtype: np.dtype(F32),
    causes="through-float32 operands-in-float32",
)
fault(
    "half-sums",
    "conv1d",
    "half",
    "Each product and each addition is rounded to the tensor's own 16 bits.",
    **narrow.STORED_SUMS.steps,
    causes="total-in-storage",
)
fault(
    "half-partial-sums",
    "matmul",
    "bfloat16 split",
    "The parts of a split sum are stored in bfloat16 before they are added.",
    "modular/modular/issues/7165",
    **narrow.STORED_PARTS.steps,
    causes="parts-in-storage sums-within-storage",
)
fault(
    "half-atomic-adds",
    "linear",
    "half split",
    "The parts of a split sum are added to the 16-bit output one by one.",
    "flagos-ai/FlagGems/pull/5876",
    epilogue=narrow.added_in_the_output,
    causes="total-in-storage sums-within-storage",
)
fault(
    "truncating-store",
    "linear",
    "bfloat16",
    "The sum is cut to bfloat16, and not rounded.",
    **narrow.TRUNCATED_STORE.steps,
    causes="sums-truncated",
)
fault(
    "winograd",
    "conv2d",
    "float32 3x3",
    "A 3x3 convolution with no stride or dilation uses Winograd's F(4x4, 3x3).",
    "uxlfoundation/oneDNN/issues/748",
    **narrow.WINOGRAD.steps,
    causes="transform",
)
fault(
    "fft",
    "conv1d",
    "float32",
    "A convolution with no stride or dilation uses an FFT.",
    **narrow.FFT.steps,
    causes="transform",
)
fault(
    "rescale-rounds-once",
    "tf_conv2d",
    "int8",
    "The sum times the multiplier is rounded once, and not twice.",
    "tensorflow/tensorflow/issues/102943",
    **narrow.SINGLE_ROUNDING.steps,
    causes="rescale-single",
)
fault(
    "rescale-in-float",
    "tf_depthwise_conv2d",
    "int8",
    "The sum is scaled in float32 and rounded to the nearest integer, and not in fixed point.",
    **narrow.FLOAT_RESCALE.steps,
    causes="rescale-float",
)
fault(
    "dense-rounds-twice",
    "tf_fully_connected",
    "int8",
    "The scaled sum is rounded twice in fixed point, as in a convolution, and not once in float64.",
    "google-ai-edge/LiteRT/issues/8567",
    rescale_dense=rescale_twice,
    causes="rescale-double",
)
fault(
    "rescale-ties-away",
    "onnx_qlinear_matmul",
    "",
    "A scaled sum that is halfway between two integers goes away from zero, and not to the even one.",
    rescale_float=lambda total, *scales: ties_away(scaled_in_float32(total, *scales)),
    causes="rescale-float64",
)

# Declared, with a fault that the declaration must not hide.
fault(
    "declared-tf32.k-tail-dropped",
    "matmul",
    "float32 terms-over-32",
    "A kernel that declares TF32 leaves out the last K % 8 terms.",
    declared=narrow.TF32,
    pack=m.whole_tiles_only(8),
    causes="terms-tail-lost-8",
)
fault(
    "declared-tf32.bfloat16-operands",
    "conv2d",
    "float32",
    "A kernel that declares TF32 rounds its operands to bfloat16.",
    declared=narrow.TF32,
    **narrow.BFLOAT16_OPERANDS.steps,
    causes="operands-in-bfloat16",
)
fault(
    "declared-bfloat16.bias-tail-dropped",
    "linear",
    "features-over-8",
    "A kernel that declares bfloat16 operands gives no bias to the last N % 8 columns.",
    declared=narrow.BFLOAT16_OPERANDS,
    spread_bias=m.bias_at(lambda column: np.where(column < len(column) // 8 * 8, column, len(column))),
)
fault(
    "declared-half-sums.split-drops-remainder",
    "matmul",
    "half split",
    "A kernel that declares 16-bit sums leaves out the last K % S terms of a sum that is split in S.",
    declared=narrow.STORED_SUMS,
    splits=m.splits_rounded_down,
)
fault(
    "declared-half-parts.bias-in-every-part",
    "linear",
    "half split",
    "A kernel that declares 16-bit partial sums adds the bias to each of them.",
    declared=narrow.STORED_PARTS,
    epilogue=lambda parts, bias, dtype: m.bias_in_every_part(narrow.stored_parts(parts, dtype), bias, dtype),
    causes="bias-in-each-part",
)
fault(
    "declared-truncation.first-bias",
    "conv2d",
    "bfloat16 grouped",
    "A kernel that declares a truncating store gives every group the first group's bias.",
    "OAID/Tengine/pull/5",
    declared=narrow.TRUNCATED_STORE,
    group_bias=m.first_bias_for_all,
    causes="first-group-s-bias",
)
fault(
    "declared-winograd.padding-ignored",
    "conv2d",
    "3x3 padded",
    "A kernel that declares a transform starts its 3x3 windows at the first input, whatever the padding.",
    "openvinotoolkit/openvino/pull/33681",
    declared=narrow.WINOGRAD,
    window=m.changing(before=lambda window: [0, 0]),
    causes="windows-unpadded",
)
fault(
    "declared-fft.wraps-around",
    "conv1d",
    "padded",
    "A kernel that declares a transform leaves no room in its FFT for the padding, which reads the axis's other end.",
    declared=narrow.FFT,
    convolve=partial(fft, wraps=True),
    causes="padding-wraps",
)
fault(
    "declared-single-rounding.pads-with-stored-zero",
    "tf_depthwise_conv2d",
    "int8 same",
    "A kernel that declares a single rounding pads with a stored 0, and not with the input's zero point.",
    "apache/tvm/issues/13364",
    declared=narrow.SINGLE_ROUNDING,
    padding=lambda zero_point: -zero_point,
    causes="padding-is-stored-zero",
)
fault(
    "declared-float-rescale.truncates",
    "tf_conv2d",
    "int8",
    "A kernel that declares a floating multiplier casts the scaled sum to an integer without rounding it.",
    declared=narrow.FLOAT_RESCALE,
    rescale_fixed=lambda total, *scales: np.trunc(scaled_in_float32(total, *scales)),
    causes="rescale-truncates",
)
