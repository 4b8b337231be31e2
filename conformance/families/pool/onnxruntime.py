"""Pools as an exporter translates them for ONNX Runtime."""

from math import prod
from typing import Any

import numpy as np

from opconform.conformance.backends.capabilities import NATIVE
from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.onnxruntime import run_batched, run_node
from opconform.conformance.core.arrays import Array


def avg_pool(
    input: Array, kernel_size: Ints, stride: Ints, padding: Ints, ceil_mode: bool, count_include_pad: bool
) -> Array:
    window = {"kernel_shape": kernel_size, "strides": stride, "pads": padding * 2}
    flags = {"ceil_mode": int(ceil_mode), "count_include_pad": int(count_include_pad)}
    return run_batched("AveragePool", input, len(stride), [], **window, **flags)


def adaptive_avg_pool(input: Array, output_size: Ints) -> Array:
    return run_batched("GlobalAveragePool", input, len(output_size), [])


def _pool(
    input: Array, outputs: int, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> list[Array]:
    unbatched = input.ndim == len(kernel_size) + 1
    attributes = {"kernel_shape": kernel_size, "strides": stride, "pads": padding * 2, "dilations": dilation}
    results = run_node(
        "MaxPool", input[None] if unbatched else input, [], outputs, ceil_mode=int(ceil_mode), **attributes
    )
    return [result[0] if unbatched else result for result in results]


def max_pool_native(input: Array, **window: Any) -> list[Array]:
    return _pool(input, 2, **window)


def max_pool(input: Array, **window: Any) -> tuple[Array, Array]:
    """ONNX's indices count across the whole tensor."""
    output, indices = _pool(input, 2, **window)
    rank = len(window["kernel_size"])
    planes = np.arange(prod(input.shape[:-rank])).reshape(input.shape[:-rank] + (1,) * rank)
    return output, indices - planes * prod(input.shape[-rank:])


def max_pool_values(input: Array, **window: Any) -> Array:
    return _pool(input, 1, **window)[0]


avg_pool1d = avg_pool2d = avg_pool3d = avg_pool
adaptive_avg_pool1d = adaptive_avg_pool2d = adaptive_avg_pool3d = adaptive_avg_pool
max_pool1d = max_pool2d = max_pool3d = max_pool


ROUTES = {f"max_pool{rank}d": {"values only": max_pool_values, NATIVE: max_pool_native} for rank in (1, 2, 3)}
