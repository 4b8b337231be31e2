"""Grid sampling as an exporter translates it for ONNX Runtime."""

from opconform.conformance.backends.frameworks.onnxruntime import run_node
from opconform.conformance.core.arrays import Array


def grid_sample2d(input: Array, grid: Array, mode: str, padding_mode: str, align_corners: bool) -> Array:
    return run_node(
        "GridSample", input, [grid.copy()], mode=mode, padding_mode=padding_mode, align_corners=int(align_corners)
    )[0]
