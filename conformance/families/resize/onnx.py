"""Resizes as ONNX models of one node."""

from typing import Any

from opconform.conformance.backends.frameworks.onnx import Call, one_node, optional_input
from opconform.conformance.core.arrays import Array


def onnx_resize(
    input: Array, roi: Any, scales: Any, sizes: Any, extrapolation_value: float, cubic_coeff_a: float, **modes: Any
) -> Call:
    extents = optional_input(roi, "float32"), optional_input(scales, "float32"), optional_input(sizes)
    numbers = {"extrapolation_value": float(extrapolation_value), "cubic_coeff_a": float(cubic_coeff_a)}
    return one_node("Resize", {"input": input}, *extents, **numbers, **modes)  # type: ignore[arg-type]
