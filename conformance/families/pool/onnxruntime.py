"""Pools as an exporter translates them for ONNX Runtime."""

from math import prod
from typing import Any

import numpy as np

from opconform.conformance.backends.capabilities import NATIVE
from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.onnxruntime import run_batched
from opconform.conformance.core.arrays import Array


def avg_pool(
    input: Array, kernel_size: Ints, stride: Ints, padding: Ints, ceil_mode: bool, count_include_pad: bool
) -> Any:
    window = {"kernel_shape": kernel_size, "strides": stride, "pads": padding * 2, "ceil_mode": ceil_mode}
    return run_batched("AveragePool", input, len(stride), **window, count_include_pad=count_include_pad)


def adaptive_avg_pool(input: Array, output_size: Ints) -> Any:
    return run_batched("GlobalAveragePool", input, len(output_size))


def max_pool_node(input: Array, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, **flags: bool) -> Any:
    window = {"kernel_shape": kernel_size, "strides": stride, "pads": padding * 2, "dilations": dilation}
    return run_batched("MaxPool", input, len(kernel_size), **window, **flags)


def max_pool_native(input: Array, **window: Any) -> Any:
    return max_pool_node(input, indices=True, **window)


def max_pool(input: Array, **window: Any) -> tuple[Array, Array]:
    """ONNX's indices count across the whole tensor."""
    output, indices = max_pool_native(input, **window)
    rank = len(window["kernel_size"])
    planes = np.arange(prod(input.shape[:-rank])).reshape(input.shape[:-rank] + (1,) * rank)
    return output, indices - planes * prod(input.shape[-rank:])


avg_pool3d = avg_pool
ROUTES = {f"max_pool{rank}d": {"values only": max_pool_node, NATIVE: max_pool_native} for rank in (1, 2, 3)}
