"""Pads as an exporter translates them for ONNX Runtime."""

import numpy as np

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.fill import fill_array
from opconform.conformance.backends.frameworks.onnxruntime import run_node
from opconform.conformance.core.arrays import Array


def _pad(input: Array, pad: Ints, mode: str, fill: Array | None = None) -> Array:
    """ONNX lists every axis's start, then every axis's end, first axis first."""
    full = pad + [0] * (2 * input.ndim - len(pad))
    return run_node("Pad", input, [np.array(full[::2][::-1] + full[1::2][::-1], np.int64), fill], mode=mode)[0]


def replication_pad(input: Array, padding: Ints) -> Array:
    return _pad(input, padding, "edge")


def reflection_pad(input: Array, padding: Ints) -> Array:
    return _pad(input, padding, "reflect")


def circular_pad(input: Array, padding: Ints) -> Array:
    return _pad(input, padding, "wrap")


def constant_pad_nd(input: Array, pad: Ints, value: complex) -> Array:
    return _pad(input, pad, "constant", fill_array(value, input.dtype))


replication_pad1d = replication_pad2d = replication_pad3d = replication_pad
reflection_pad1d = reflection_pad2d = reflection_pad3d = reflection_pad
circular_pad1d = circular_pad2d = circular_pad3d = circular_pad
