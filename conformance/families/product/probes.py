"""Small products that show how a backend rounds a quantized sum."""

from typing import Any, get_args

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.interop import case_of
from opconform.conformance.investigate.probes import Convention, Probe
from opconform.oracle import BUILT_IN_OPS, Shape
from opconform.oracle.precision import Rounding

# These are the sums. With a multiplier of 1/4, no two roundings make the same of them.
_ROW = np.array([5, 2, -2, -5, 6, -6]).reshape(1, 1, -1, 1)
_MODELS = [*(f"rescale-{each}" for each in get_args(Rounding)), "zero-point-before-rounding"]
_TWICE = "twice in fixed point, the second time with ties away from zero"
_IN_FLOAT = "once, with ties to even"


def probes() -> list[Probe]:
    """Each has a call with one channel and a call with many, since a vector loop and its tail may round differently."""
    topics = [
        ("LiteRT's int8 convolution", _convolution, _TWICE),
        ("LiteRT's int8 depthwise convolution", _depthwise, _TWICE),
        ("LiteRT's int8 transposed convolution", _transposed, _TWICE),
        ("LiteRT's int8 fully connected layer", _fully_connected, "once, with ties away from zero"),
        ("ONNX QLinearConv", _qlinear_conv, _IN_FLOAT),
        ("ONNX QLinearMatMul", _qlinear_matmul, _IN_FLOAT),
    ]
    return [Convention(f"{topic}: rounding", [call(1), call(16)], _MODELS, own) for topic, call, own in topics]


def _convolution(channels: int) -> Case:
    return _in_int8("tf_conv2d", _ROW, (channels, 1, 1, 1), padding="VALID")


def _depthwise(channels: int) -> Case:
    return _in_int8("tf_depthwise_conv2d", _ROW, (1, 1, 1, channels), padding="VALID")


def _transposed(channels: int) -> Case:
    output_shape = [*_ROW.shape[:3], channels]
    return _in_int8("tf_transpose_conv", _ROW, (channels, 1, 1, 1), padding="VALID", output_shape=output_shape)


def _fully_connected(channels: int) -> Case:
    return _in_int8("tf_fully_connected", _ROW[0, 0], (channels, 1))


def _qlinear_conv(channels: int) -> Case:
    return _in_uint8("onnx_qlinear_conv", _ROW, (channels, 1, 1, 1), x_scale=1, x_zero_point=128, w_scale=[1])


def _qlinear_matmul(channels: int) -> Case:
    return _in_uint8("onnx_qlinear_matmul", _ROW[0, 0], (1, channels), a_scale=1, a_zero_point=128, b_scale=[1])


def _in_int8(op: str, sums: Array, weight: Shape, **params: Any) -> Case:
    """The output's zero point is odd, which shows if it is added before the rounding."""
    output = {"output_scale": 4, "output_zero_point": 1}
    return case_of(BUILT_IN_OPS[op], [sums.astype("i1"), np.ones(weight, "i1")], params | output)


def _in_uint8(op: str, sums: Array, weight: Shape, **params: Any) -> Case:
    output = {"y_scale": 4, "y_zero_point": 101}
    return case_of(BUILT_IN_OPS[op], [(sums + 128).astype("u1"), np.ones(weight, "i1")], params | output)
