"""Faults in the logic of quantized products."""

import numpy as np

from . import mistakes as m
from .entries import fault

# Zero points.
fault(
    "pads-with-stored-zero",
    "tf_conv2d",
    "int8 same",
    "The padding holds a stored 0, and not the input's zero point.",
    "apache/tvm/pull/4807",
    padding=lambda zero_point: -zero_point,
    causes="padding-is-stored-zero",
)
fault(
    "zero-points-ignored",
    "onnx_matmul_integer",
    "",
    "Neither zero point is subtracted.",
    "iree-org/iree/issues/24583",
    centre=lambda values, zero_point: values.astype(float),
)
fault(
    "zero-points-added",
    "onnx_qlinear_matmul",
    "uint8",
    "The zero points of the operands are added, and not subtracted.",
    "ARM-software/ComputeLibrary/issues/1033",
    centre=lambda values, zero_point: values.astype(float) + zero_point,
)
fault(
    "zero-point-subtracted-in-a-byte",
    "onnx_matmul_integer",
    "uint8 uint8-weight",
    "The zero points are subtracted in uint8, so a negative difference wraps.",
    "ROCm/AMDMIGraphX/pull/2903",
    centre=m.centred_in_a_byte,
    causes="centred-in-a-byte",
)
fault(
    "first-zero-point-only",
    "onnx_qlinear_conv",
    "zero-point-by-channel",
    "Every output channel uses the first of the weight's zero points.",
    weight_zero_points=m.first_only,
    causes="zero-point-of-first",
)

# Widths.
fault(
    "pairs-saturate",
    "onnx_matmul_integer",
    "uint8 int8-weight",
    "Each two neighbouring products of stored bytes are added in 16 bits, which saturate.",
    "uxlfoundation/oneDNN/issues/518",
    byte_dot=m.pairs_saturate,
    causes="pair-sums-saturate",
)
fault(
    "unsigned-weight-read-as-signed",
    "onnx_conv_integer",
    "int8 uint8-weight",
    "With an int8 input, a uint8 weight is read as int8.",
    load_weight=lambda weight: weight.view(np.int8),
    causes="weight-signedness",
)
fault(
    "bias-in-16-bits",
    "tf_fully_connected",
    "int8",
    "The int32 bias is loaded as int16.",
    load_bias=lambda bias, weight: None if bias is None else bias.astype(np.int16),
)
fault(
    "output-wraps",
    "onnx_qlinear_conv",
    "int8",
    "A result outside int8 wraps, and does not saturate.",
    saturate=lambda values, dtype: values.astype(np.int64).astype(dtype),
    causes="result-wraps",
)

# Scales.
fault(
    "first-scale-only",
    "tf_fully_connected",
    "int8 scale-by-channel",
    "Every output channel uses the first of the weight's scales.",
    "tensorflow/tflite-micro/pull/2602",
    weight_scales=m.first_only,
    causes="scale-of-first",
)
fault(
    "scale-of-input-channel",
    "tf_depthwise_conv2d",
    "int8 litert-multiplier scale-by-channel",
    "Output channel o uses the scale at o // multiplier, which is the number of its input channel.",
    weight_scales=lambda scales, x: np.repeat(scales[: x.shape[3]], len(scales) // x.shape[3]),
    causes="scale-of-group",
)

# Paths that only the int8 kernels have.
fault(
    "int8-one-dilation",
    "tf_conv2d",
    "int8 uneven-dilations",
    "The width's dilation is used for both axes.",
    "alibaba/MNN/pull/155",
    window=m.changing(dilation=lambda window: [window.dilation[1]] * 2),
    causes="dilation-of-another-axis",
)
fault(
    "depthwise-ignores-dilation",
    "tf_depthwise_conv2d",
    "int8 dilated",
    "The taps are next to each other, whatever the dilation.",
    "ARM-software/CMSIS_5/pull/635",
    window=m.changing(dilation=m.ones),
    causes="taps-undilated",
)
fault(
    "absent-bias-is-read",
    "tf_depthwise_conv2d",
    "int8 litert-3x3 no-bias",
    "The 3x3 kernel does not check for an absent bias, and adds what it finds at address 0.",
    "ARM-software/CMSIS_5/issues/1505",
    load_bias=lambda bias, weight: 0x411 + 2 * np.arange(weight.shape[3], dtype=np.int32),
)
