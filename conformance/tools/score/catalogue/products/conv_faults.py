"""Faults in the logic of floating convolutions, their transposes and their gradients."""

import numpy as np

from ..mistakes import as_contiguous, forcing
from ..steps import Array
from . import mistakes as m
from .algorithms import direct
from .entries import fault
from .steps import ProductSteps, Window, same_padding, tap_table


def _channel_modulo(steps: ProductSteps, x: Array, w: Array, window: Window) -> Array:
    return direct(steps, x[:, np.arange(len(w)) % x.shape[1]], w, window._replace(groups=len(w)))


def _without_last_outputs(result: Array, first: Array) -> Array:
    result[..., -1] = 0
    return result


# Windows.
fault(
    "1x1-ignores-stride",
    "conv2d",
    "1x1 strided",
    "A 1x1 convolution goes straight to a GEMM, so output pixel i reads input pixel i whatever the stride.",
    "tensorflow/tensorflow/pull/1868",
    table=m.pixels_in_order,
    causes="pixels-in-order",
)
fault(
    "1x1-ignores-padding",
    "conv1d",
    "1x1 padded",
    "A convolution with one tap starts at the first input, as if all the padding were at the end.",
    window=m.changing(before=lambda window: [0]),
    causes="windows-unpadded",
)
fault(
    "dilated-twice",
    "onnx_conv",
    "dilated",
    "The dilation is applied twice, so tap k lies k * d * d from the first.",
    "root-project/root/pull/22474",
    window=m.changing(dilation=lambda window: np.square(window.dilation)),
    causes="dilation-twice",
)
fault(
    "dilations-swapped",
    "conv2d",
    "uneven-dilations",
    "The dilations of the height and the width are swapped.",
    "deeplearning4j/nd4j/issues/2457",
    window=m.changing(dilation=lambda window: window.dilation[::-1]),
    causes="dilation-of-another-axis",
)
fault(
    "dilation-scales-stride",
    "conv3d",
    "dilated strided",
    "When a convolution is both dilated and strided, its windows are stride * dilation apart.",
    window=m.changing(stride=lambda window: np.multiply(window.stride, window.dilation)),
    causes="stride-times-dilation",
)
fault(
    "width-checked-against-height",
    "conv2d",
    "padded taller-than-wide",
    "im2col checks a column against the height, so the padding on the right reads the start of the next row.",
    "BVLC/caffe/pull/298",
    table=m.width_checked_against_height,
)
fault(
    "one-position-misplaced",
    "conv2d",
    "3x3 strided",
    "When the outputs do not fill blocks of 8, the first of the last whole block reads the window before its own.",
    "Tencent/ncnn/issues/1283",
    table=m.last_block_one_early,
)
fault(
    "padding-leaks-nan",
    "conv2d",
    "padded",
    "Padding is the nearest input times zero, so a NaN or an infinity at the edge spreads.",
    mask=lambda inside, values, padding: values * inside,
    causes="non-finite-fills-plane non-finite-leaks",
)
fault(
    "same-padding-negative",
    "tf_conv2d",
    "float32 same strided",
    "SAME padding is not kept from going below zero, so with a stride longer than the window the windows start late.",
    "tensorflow/tensorflow/issues/14601",
    same_padding=lambda sizes, taps, stride, dilation: np.subtract(taps, 1) * dilation - np.subtract(sizes, 1) % stride,
)
fault(
    "same-uses-first-stride",
    "onnx_conv",
    "same uneven-strides",
    "SAME padding is worked out with the first axis's stride for every axis.",
    "PaddlePaddle/Paddle/pull/20997",
    same_padding=lambda sizes, taps, stride, dilation: list(
        map(same_padding, sizes, taps, [stride[0]] * len(sizes), dilation)
    ),
)

# Groups and biases.
fault(
    "multiplier-channel-modulo",
    "conv2d",
    "depthwise multiplier",
    "In a depthwise convolution, output channel o reads input channel o % C, and not o // multiplier.",
    convolve=_channel_modulo,
    causes="output-groups-interleaved",
)
fault(
    "groups-read-first-input",
    "conv2d",
    "grouped outputs-by-8",
    "When a group's outputs fill blocks of 8, every group reads the first group's input channels.",
    "pytorch/pytorch/issues/19912",
    input_groups=m.first_group_for_all,
    causes="first-group-s-input",
)
fault(
    "group-bias-offset-twice",
    "conv1d",
    "grouped",
    "A group's offset is added to the bias twice, so group g gets the bias of group 2g, or none.",
    "openvinotoolkit/openvino/pull/17357",
    group_bias=m.group_offset_twice,
)
fault(
    "unbatched-drops-bias",
    "conv3d",
    "unbatched",
    "The bias is not passed on for an input with no batch axis.",
    load_bias=lambda bias, weight: None,
    causes="bias-lost",
)

# Layouts.
fault(
    "weight-strides-ignored",
    "conv2d",
    "strided-weight",
    "The weight is read as if it were contiguous.",
    "pytorch/pytorch/issues/55781",
    load_weight=as_contiguous,
    causes="strides-ignored",
)
fault(
    "channels-last-slice-misread",
    "conv2d",
    "sliced-channels-last",
    "A slice of a channels-last input is read as if it had no gaps.",
    "pytorch/pytorch/issues/180984",
    load_input=lambda x: as_contiguous(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2),
    causes="strides-ignored reads-outside",
)
fault(
    "output-written-channels-last",
    "conv2d",
    "one-channel channels-last-weight",
    "With one input channel and a channels-last weight, a contiguous output is filled in channels-last order.",
    "pytorch/pytorch/issues/82060",
    finish=m.stored_channels_last,
    causes="result-layout",
)

# Transposed convolutions.
fault(
    "transposed-first-bias",
    "onnx_conv_transpose",
    "grouped",
    "Every group gets the first group's bias.",
    "robertknight/rten/pull/1408",
    group_bias=m.first_bias_for_all,
    causes="first-group-s-bias",
)
fault(
    "transposed-same-swapped",
    "onnx_conv_transpose",
    "same",
    "SAME_UPPER and SAME_LOWER are swapped, so an odd pad is cut from the wrong end.",
    "microsoft/onnxruntime/issues/9370",
    pad_before=lambda total, upper: (total + upper) // 2,
    causes="same-ends-swapped",
)
fault(
    "transposed-overwrites",
    "conv_transpose2d",
    "strided",
    "With a stride, col2im stores each tap and does not add it, so where windows overlap only the last tap counts.",
    add_tap=m.overwriting,
)
fault(
    "output-padding-is-zero",
    "conv_transpose1d",
    "output-padding",
    "With output padding, the last output is set to zero, without its bias and its terms.",
    finish=_without_last_outputs,
)
fault(
    "transposed-ignores-clamp",
    "tf_transpose_conv",
    "clamped",
    "The fused activation is not applied.",
    "tensorflow/tflite-micro/pull/3278",
    params=forcing(clamp=None),
    causes="clamp-ignored",
)

# Gradients.
fault(
    "input-gradient-first-phase",
    "conv2d_backward",
    "ungrouped strided",
    "Of the GEMMs into which a stride splits the input's gradient, only the first is run, and the rest stays zero.",
    "ROCm/rocm-libraries/pull/7732",
    scatter_table=m.first_phase_only,
    causes="first-phase-only",
)
fault(
    "input-gradient-ignores-groups",
    "conv2d_backward",
    "grouped strided",
    "With a stride, the input's gradient in every group reads the first group of the output's gradient.",
    "ml-explore/mlx/pull/3800",
    scatter_groups=m.first_group_for_all,
    causes="first-group-s-input",
)
fault(
    "input-gradient-one-stride",
    "conv2d_backward",
    "uneven-strides",
    "col2im uses the height's stride for both axes.",
    "apache/mxnet/pull/4704",
    scatter_table=lambda window: tap_table(window._replace(stride=[window.stride[0]] * 2)),
    causes="stride-of-another-axis",
)
fault(
    "weight-gradient-mixes-groups",
    "conv1d_backward",
    "grouped",
    "The weight's gradient reads an input of [N, groups, ...] as if it were [groups, N, ...].",
    "pytorch/pytorch/issues/51430",
    weight_groups=m.groups_before_batch,
)
fault(
    "weight-gradient-corner",
    "conv2d_backward",
    "depthwise strided padded",
    "The gradient of the first tap in the weight's last row leaves out the last row of the output.",
    "pytorch/pytorch/issues/50042",
    weight_table=m.corner_tap_stops_early,
)
fault(
    "gradient-swaps-stride-and-dilation",
    "conv_transpose2d_backward",
    "",
    "The input's gradient is a convolution with the stride and the dilation swapped.",
    "huggingface/candle/pull/2337",
    table=lambda window: tap_table(window._replace(stride=window.dilation, dilation=window.stride)),
    causes="stride-for-dilation",
)
fault(
    "bias-gradient-overwritten",
    "conv_transpose3d_backward",
    "unbatched",
    "With no batch axis, the bias's gradient is the last element of each channel, and not its sum.",
    sum_to_shape=m.last_instead_of_sum,
    causes="terms-only-last",
)
