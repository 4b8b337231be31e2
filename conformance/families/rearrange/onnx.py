"""The rearranging ops as ONNX models of one node."""

from typing import Any

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.onnx import Call, one_node, optional_input
from opconform.conformance.core.arrays import Array


def onnx_depth_to_space(input: Array, blocksize: int, mode: str) -> Call:
    return one_node("DepthToSpace", {"input": input}, blocksize=blocksize, mode=mode)


def onnx_space_to_depth(input: Array, blocksize: int, mode: str) -> Call:
    if mode == "DCR":
        return one_node("SpaceToDepth", {"input": input}, blocksize=blocksize)
    return one_node("SpaceToDepth", {"input": input}, opset=28, blocksize=blocksize, mode=mode)


def onnx_col2im(input: Array, image_shape: Ints, block_shape: Ints, **window: Any) -> Call:
    return one_node("Col2Im", {"input": input}, optional_input(image_shape), optional_input(block_shape), **window)
