"""Grid sampling as an ONNX model of one node."""

from typing import Any

from opconform.conformance.backends.frameworks.onnx import Call, one_node
from opconform.conformance.core.arrays import Array


def onnx_grid_sample(input: Array, grid: Array, **modes: Any) -> Call:
    return one_node("GridSample", {"input": input, "grid": grid}, **modes)
