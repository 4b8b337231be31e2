"""Pads as an exporter translates them for ONNX Runtime."""

from typing import Any

import numpy as np

from opconform.conformance.backends.frameworks import Ints, fill_array
from opconform.conformance.backends.frameworks.onnxruntime import run_node
from opconform.conformance.core.arrays import Array


def _pad(input: Array, pad: Ints, mode: str, fill: Array | None = None) -> Any:
    """ONNX lists every axis's start, then every axis's end, first axis first."""
    full = pad + [0] * (2 * input.ndim - len(pad))
    return run_node("Pad", input, np.array(full[::2][::-1] + full[1::2][::-1], np.int64), fill, mode=mode)


def replication_pad(input: Array, padding: Ints) -> Any:
    return _pad(input, padding, "edge")


def reflection_pad(input: Array, padding: Ints) -> Any:
    return _pad(input, padding, "reflect")


def circular_pad(input: Array, padding: Ints) -> Any:
    return _pad(input, padding, "wrap")


def constant_pad_nd(input: Array, pad: Ints, value: complex) -> Any:
    return _pad(input, pad, "constant", fill_array(value, input.dtype))
