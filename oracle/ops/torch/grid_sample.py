"""Sampling an image at given coordinates."""

from typing import get_args

from opconform.oracle.dtypes import FLOATS
from opconform.oracle.filters import CUBIC, LINEAR
from opconform.oracle.op import Op, constrained, require
from opconform.oracle.ops.torch.spelling import ALIGN_CORNERS
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.sampling import Outside, Sampled, Sampler
from opconform.oracle.signature import Operand, Signature, image
from opconform.oracle.tensor import Tensor

_KERNELS = {"bilinear": LINEAR, "nearest": None, "bicubic": CUBIC}


@constrained(C1="The input is `[N, C, H, W]`.", C2="Neither `H` nor `W` is 0.", C3="The grid is `[N, h, w, 2]`.")
def grid_sample2d(input: Tensor, grid: Tensor, mode: str, padding_mode: Outside, align_corners: bool) -> Plan:
    """Samples each channel at the grid's points `(x, y)`, which gives `[N, C, h, w]`.

    A coordinate `g` lies at `((g + 1) * n - 1) / 2`, or with `align_corners` at `(g + 1) * (n - 1) / 2`. Outside the
    input, taps are zeros; or the sample stops at the border; or it is reflected about -1 and 1, and then stops at
    the border. `bicubic` has a coefficient of -0.75, and pads each tap instead of the sample. `nearest` takes the
    even one of two elements that are equally near. A coordinate that is not finite has no meaning.

    The backward takes `input` and `grid`, and returns the gradients of both. That of the grid is 0 for `nearest`,
    and where the sample has stopped at the border. At a kink, the slope on either side is right.
    """
    require(len(input.shape) == 4, "C1", input.shape)
    batch, channels, height, width = input.shape
    require(height > 0 and width > 0, "C2", input.shape)
    require(len(grid.shape) == 4 and grid.shape[::3] == (batch, 2), "C3", f"{grid.shape} for {input.shape}")
    rows, columns = (Sampler(n, _KERNELS[mode], padding_mode, align_corners) for n in (height, width))
    return Sampled.at(batch, channels, grid.shape[1:3], (rows, columns))


_PARAMETERS = (
    Parameter("mode", "choice", "mode", default="bilinear", values=tuple(_KERNELS)),
    Parameter("padding_mode", "choice", "mode", default="zeros", values=get_args(Outside)),
    ALIGN_CORNERS,
)
_GRID = Operand("grid", "N OH OW 2", "coordinates")
_SIGNATURE = Signature([image(2, "N"), _GRID], FLOATS, [Operand("output", "N C OH OW")])
OPS = [Op("grid_sample2d", grid_sample2d, _SIGNATURE, _PARAMETERS, "sampled")]
