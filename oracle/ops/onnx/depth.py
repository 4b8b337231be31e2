"""DepthToSpace and SpaceToDepth."""

from opconform.oracle.blocks import require_blocks, rounding, to_channels, to_pixels
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.op import constrained, forward_only, require
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.signature import Signature, image
from opconform.oracle.tensor import Tensor

_CONSTRAINTS = {"C1": "The input is `[N, C, H, W]`.", "C2": "`blocksize` is at least 1."}


@constrained(**_CONSTRAINTS, C3="The channels divide by `blocksize` squared.")
def onnx_depth_to_space(input: Tensor, blocksize: int, mode: str) -> Plan:
    """`output[n, c, y * r + i, x * r + j]` is at `[n, (i * r + j) * C + c, y, x]` in `DCR` mode, for a block of `r`.

    In `CRD` mode the channel is `(c * r + i) * r + j`, as for `pixel_shuffle`.
    """
    batch, channels, height, width = require_blocks(input.shape, blocksize, least=1)
    require(channels % blocksize**2 == 0, "C3", f"{channels} channels for a block of {blocksize}")
    return to_pixels((batch, channels // blocksize**2, height * blocksize, width * blocksize), blocksize, mode == "DCR")


@constrained(**_CONSTRAINTS, C3="The height and the width divide by `blocksize`.")
def onnx_space_to_depth(input: Tensor, blocksize: int, mode: str) -> Plan:
    """The inverse of `onnx_depth_to_space`. Before opset 28 it has no `mode`, and is `DCR`."""
    _, _, height, width = require_blocks(input.shape, blocksize, least=1)
    require(height % blocksize == width % blocksize == 0, "C3", f"{input.shape} for a block of {blocksize}")
    return to_channels(input.shape, blocksize, mode == "DCR")


_PARAMETERS = (
    Parameter("blocksize", "integer", "block", values=(1, 2, 3, 4, 2, 2, 3, 5)),
    Parameter("mode", "choice", "mode", default="DCR", values=("DCR", "CRD")),
)
_SIGNATURE = Signature([image(2, "N")], PLAIN)
OPS = [
    forward_only(onnx_depth_to_space, _SIGNATURE, _PARAMETERS, "move", rounding((-3,), "blocksize", power=2)),
    forward_only(onnx_space_to_depth, _SIGNATURE, _PARAMETERS, "move", rounding((-2, -1), "blocksize")),
]
