"""Depth to space, and its inverse."""

from opconform.oracle.blocks import require_blocks, rounding, to_channels, to_pixels
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.op import constrained, forward_only, require
from opconform.oracle.ops.tf.spelling import IMAGE, NHWC
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.signature import Signature
from opconform.oracle.tensor import Tensor

_CONSTRAINTS = {"C1": NHWC["C1"], "C2": "`block_size` is at least 2."}


@constrained(**_CONSTRAINTS, C3="The channels divide by `block_size` squared.")
def tf_depth_to_space(input: Tensor, block_size: int) -> Plan:
    """`output[n, y * r + i, x * r + j, c] = input[n, y, x, (i * r + j) * C + c]`, for a block of `r`. That is DCR."""
    batch, height, width, channels = require_blocks(input.shape, block_size, least=2)
    r = block_size
    require(channels % r**2 == 0, "C3", f"{channels} channels for a block of {r}")
    return to_pixels((batch, height * r, width * r, channels // r**2), r, blocks_first=True, channel_axis=-1)


@constrained(**_CONSTRAINTS, C3="The height and the width divide by `block_size`.")
def tf_space_to_depth(input: Tensor, block_size: int) -> Plan:
    """The inverse of `tf_depth_to_space`."""
    _, height, width, _ = require_blocks(input.shape, block_size, least=2)
    require(height % block_size == width % block_size == 0, "C3", f"{input.shape} for a block of {block_size}")
    return to_channels(input.shape, block_size, blocks_first=True, channel_axis=-1)


_BLOCK = Parameter("block_size", "integer", "block", values=(2, 3, 4, 2, 2, 3, 5))
_SIGNATURE = Signature([IMAGE], PLAIN)
OPS = [
    forward_only(tf_depth_to_space, _SIGNATURE, [_BLOCK], "move", rounding((-1,), "block_size", power=2)),
    forward_only(tf_space_to_depth, _SIGNATURE, [_BLOCK], "move", rounding((-3, -2), "block_size")),
]
