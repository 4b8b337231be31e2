"""Pads as ONNX models of one node."""

from opconform.conformance.backends.frameworks import Ints, fill_array
from opconform.conformance.backends.frameworks.onnx import Call, one_node, optional_input
from opconform.conformance.core.arrays import Array


def onnx_pad(input: Array, pads: Ints, constant_value: complex, axes: Ints | None, mode: str) -> Call:
    fill = fill_array(constant_value, input.dtype) if mode == "constant" else None
    return one_node("Pad", {"input": input}, optional_input(pads), fill, optional_input(axes), mode=mode)
