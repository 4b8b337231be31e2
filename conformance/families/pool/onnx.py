"""Pools as ONNX models of one node."""

from typing import Any

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.onnx import Call, one_node, optional_input
from opconform.conformance.core.arrays import Array


def _pool_attributes(pads: Ints, dilations: Ints, **others: Any) -> dict[str, Any]:
    return {"pads": pads if any(pads) else None, "dilations": dilations if max(dilations) > 1 else None, **others}


def onnx_max_pool(input: Array, **window: Any) -> Call:
    return one_node("MaxPool", {"input": input}, indices=True, **_pool_attributes(**window))


def max_pool_without_indices(input: Array, **window: Any) -> Call:
    return one_node("MaxPool", {"input": input}, **_pool_attributes(**window))


def onnx_average_pool(input: Array, **window: Any) -> Call:
    return one_node("AveragePool", {"input": input}, **_pool_attributes(**window))


def onnx_global_max_pool(input: Array) -> Call:
    return one_node("GlobalMaxPool", {"input": input})


def onnx_global_average_pool(input: Array) -> Call:
    return one_node("GlobalAveragePool", {"input": input})


def onnx_max_unpool(input: Array, indices: Array, output_shape: Ints | None, **window: Any) -> Call:
    return one_node("MaxUnpool", {"input": input, "index": indices}, optional_input(output_shape), **window)


ROUTES = {"onnx_max_pool": {"values only": max_pool_without_indices}}
