"""Grid sampling as an exporter translates it for ONNX Runtime."""

from typing import Any

from opconform.conformance.backends.frameworks.onnxruntime import run_node
from opconform.conformance.core.arrays import Array


def grid_sample2d(input: Array, grid: Array, **modes: Any) -> Any:
    return run_node("GridSample", input, grid.copy(), **modes)
