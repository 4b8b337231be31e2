"""The rearranging ops as LiteRT operators."""

from opconform.conformance.backends.frameworks.litert import Call, operator_call
from opconform.conformance.core.arrays import Array


def tf_depth_to_space(input: Array, block_size: int) -> Call:
    return operator_call("DEPTH_TO_SPACE", "DepthToSpaceOptions", input, blockSize=block_size)


def tf_space_to_depth(input: Array, block_size: int) -> Call:
    return operator_call("SPACE_TO_DEPTH", "SpaceToDepthOptions", input, blockSize=block_size)
