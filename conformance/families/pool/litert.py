"""Pools as LiteRT operators."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.litert import Call, operator_call
from opconform.conformance.core.arrays import Array


def _pool(operator: str, input: Array, ksize: Ints, strides: Ints, padding: str, clamp: list[float] | None) -> Call:
    """An integer clamp is a RELU6, with the zero point and the scale that put 0 and 6 at its ends."""
    activations: dict[tuple[float, float], str] = {(0, 6): "RELU6", (0, np.inf): "RELU", (-1, 1): "RELU_N1_TO_1"}
    activation, quantization = "NONE", (1.0, 0)
    if clamp and input.dtype.kind != "f":
        low, high = np.clip(clamp, np.iinfo(input.dtype).min, np.iinfo(input.dtype).max).astype(int).tolist()
        activation, quantization = "RELU6", (6 / max(high - low, 0.1), low)
    elif clamp and not (activation := activations.get((clamp[0], clamp[1]), "")):
        raise NotImplementedError("no fused activation has these ends")
    window = dict(zip(("filterHeight", "filterWidth", "strideH", "strideW"), ksize + strides, strict=True))
    window["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, activation)
    call = operator_call(operator, "Pool2DOptions", input, padding=getattr(schema.Padding, padding), **window)
    return call | {"quantization": quantization}


def tf_max_pool(input: Array, **window: Any) -> Call:
    return _pool("MAX_POOL_2D", input, **window)


def tf_avg_pool(input: Array, **window: Any) -> Call:
    return _pool("AVERAGE_POOL_2D", input, **window)
