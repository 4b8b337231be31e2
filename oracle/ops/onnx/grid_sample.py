"""GridSample."""

from dataclasses import replace
from typing import get_args

from opconform.oracle.dtypes import FLOATS
from opconform.oracle.filters import CUBIC, LINEAR
from opconform.oracle.op import constrained, forward_only, require
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.sampling import Outside, Sampled, Sampler
from opconform.oracle.signature import ANY_IMAGE, Operand, Signature
from opconform.oracle.tensor import Tensor

_KERNELS = {"linear": LINEAR, "nearest": None, "cubic": CUBIC}


@constrained(
    C1="The input is `[N, C, spatial...]`, with at least one spatial axis.",
    C2="No spatial axis of the input is empty.",
    C3="The grid is `[N, points..., r]`, with as many axes of points as the input's `r` spatial ones.",
)
def onnx_grid_sample(input: Tensor, grid: Tensor, mode: str, padding_mode: Outside, align_corners: bool) -> Plan:
    """As `grid_sample2d`, for any number of spatial axes. Each point lists its coordinates last axis first.

    For `cubic` outside the input, the text does not say whether the sample or each tap is padded. Here it is each
    tap, as in PyTorch and the node tests. Nor does it say whether `nearest` reflects first, as PyTorch does, or
    rounds first, as the reference code does. That shows at a tie, and either is right. The grid has the input's dtype.
    """
    rank = len(input.shape) - 2
    require(rank >= 1, "C1", input.shape)
    require(all(input.shape[2:]), "C2", input.shape)
    shaped = len(grid.shape) == rank + 2 and (grid.shape[0], grid.shape[-1]) == (input.shape[0], rank)
    require(shaped, "C3", f"{grid.shape} for {input.shape}")
    samplers = tuple(Sampler(n, _KERNELS[mode], padding_mode, align_corners) for n in input.shape[2:])
    plan = Sampled.at(input.shape[0], input.shape[1], grid.shape[1:-1], samplers)
    if (mode, padding_mode) != ("nearest", "reflection"):
        return plan
    rounding_first = tuple(replace(each, rounds_first=True) for each in samplers)
    return replace(plan, readings=[replace(plan, samplers=rounding_first)])


_PARAMETERS = (
    Parameter("mode", "choice", "mode", default="linear", values=tuple(_KERNELS)),
    Parameter("padding_mode", "choice", "mode", default="zeros", values=get_args(Outside)),
    Parameter("align_corners", "flag", "mode", default=False),
)
_GRID = Operand("grid", "N points... R", "coordinates")
_SIGNATURE = Signature([ANY_IMAGE, _GRID], FLOATS, [Operand("output", "N C points...")])
OPS = [forward_only(onnx_grid_sample, _SIGNATURE, _PARAMETERS, "sampled")]
