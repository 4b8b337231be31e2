"""Products as LiteRT operators. The weight and the bias are constants."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.litert import Call, operator_call
from opconform.conformance.core.arrays import Array

_ACTIVATIONS = {"NONE": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def tf_conv2d(
    input: Array, weight: Array, bias: Array | None, strides: Ints, padding: str, dilations: Ints, **finishing: Any
) -> Call:
    bias = _bias_or_zeros(bias, weight.shape[0], input.dtype)
    call = operator_call("CONV_2D", "Conv2DOptions", input, weight, bias, **_window(strides, padding, dilations))
    return _finished(call, channel_axis=0, **finishing)


def tf_depthwise_conv2d(
    input: Array, weight: Array, bias: Array | None, strides: Ints, padding: str, dilations: Ints, **finishing: Any
) -> Call:
    bias = _bias_or_zeros(bias, weight.shape[3], input.dtype)
    options = _window(strides, padding, dilations) | {"depthMultiplier": weight.shape[3] // input.shape[3]}
    call = operator_call("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", input, weight, bias, **options)
    return _finished(call, channel_axis=3, **finishing)


def tf_transpose_conv(
    input: Array, weight: Array, bias: Array | None, output_shape: Ints, strides: Ints, padding: str, **finishing: Any
) -> Call:
    tensors = input, weight, bias, np.array(output_shape, np.int32)
    call = operator_call("TRANSPOSE_CONV", "TransposeConvOptions", *tensors, **_window(strides, padding))
    return _finished(call, channel_axis=0, **finishing) | {"order": [3, 1, 0] if bias is None else [3, 1, 0, 2]}


def tf_fully_connected(input: Array, weight: Array, bias: Array | None, keep_num_dims: bool, **finishing: Any) -> Call:
    call = operator_call("FULLY_CONNECTED", "FullyConnectedOptions", input, weight, bias, keepNumDims=keep_num_dims)
    return _finished(call, channel_axis=0, **finishing)


def _bias_or_zeros(bias: Array | None, channels: int, dtype: Any) -> Array:
    """Two of the operators need a bias, so the converter writes zeros where a layer has none."""
    return np.zeros(channels, dtype if dtype.kind == "f" else np.int32) if bias is None else bias


def _window(strides: Ints, padding: str, dilations: Ints | None = None) -> dict[str, Any]:
    options = {"strideH": strides[0], "strideW": strides[1], "padding": getattr(schema.Padding, padding)}
    return options | ({"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]} if dilations else {})


def _finished(
    call: Call,
    channel_axis: int,
    clamp: list[float] | None,
    input_scale: float,
    input_zero_point: int,
    weight_scale: list[float],
    output_scale: float,
    output_zero_point: int,
) -> Call:
    """Adds the fused activation, and the quantization of the input, the weight, the bias and the output."""
    is_float = call["tensors"][0].dtype.kind == "f"
    activation = _activation(clamp, None if is_float else (output_scale, output_zero_point)) if clamp else "NONE"
    call["options"]["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, activation)
    if is_float:
        return call
    zeros = [0] * len(weight_scale)
    call["quantizations"] = {
        0: ([input_scale], [input_zero_point], 0),
        1: (weight_scale, zeros, channel_axis),
        2: ([input_scale * each for each in weight_scale], zeros, 0),
    }
    return call | {"quantization": (output_scale, output_zero_point)}


def _activation(clamp: list[float], grid: tuple[float, int] | None) -> str:
    """Finds the activation that has these ends, which in int8 are stored values."""
    for name, ends in _ACTIVATIONS.items():
        if grid is None and list(ends) == clamp:
            return name
        if grid is not None:
            steps = np.array(ends, np.float32) / np.float32(grid[0])
            stored = np.trunc(steps + np.copysign(0.5, steps)) + grid[1]
            if np.array_equal(np.clip(stored, -128, 127), np.clip(clamp, -128, 127)):
                return name
    raise NotImplementedError("no fused activation has these ends")
