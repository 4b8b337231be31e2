"""The shuffles between channels and pixels, and among channels."""

from opconform.oracle.axes import Axis, kept
from opconform.oracle.blocks import rounding, to_channels, to_pixels
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.op import Definition, Op, constrained, require
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import Copy, Plan
from opconform.oracle.signature import ANY_IMAGE, Operand, Signature, image
from opconform.oracle.tensor import Shape, Tensor

_THREE_AXES, _POSITIVE = "The input has at least 3 axes.", "The factor is at least 1."


@constrained(C1=_THREE_AXES, C2=_POSITIVE, C3="The channels divide by the factor squared.")
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Plan:
    """`output[..., c, y * r + i, x * r + j] = input[..., (c * r + i) * r + j, y, x]`, for a factor `r`.

    That is ONNX's DepthToSpace in CRD mode. `[[[1]], [[2]], [[3]], [[4]]]` with `r = 2` is `[[[1, 2], [3, 4]]]`.
    """
    r = _factor(input.shape, upscale_factor)
    *leading, channels, height, width = input.shape
    require(channels % r**2 == 0, "C3", f"{channels} channels for a factor of {r}")
    pixels = (*leading, channels // r**2, height * r, width * r)
    return to_pixels(pixels, r, blocks_first=False)


@constrained(C1=_THREE_AXES, C2=_POSITIVE, C3="The height and the width divide by the factor.")
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Plan:
    """The inverse of `pixel_shuffle`."""
    r = _factor(input.shape, downscale_factor)
    require(input.shape[-2] % r == input.shape[-1] % r == 0, "C3", f"{input.shape} for a factor of {r}")
    return to_channels(input.shape, r, blocks_first=False)


@constrained(C1=_THREE_AXES, C2="`groups` is at least 1.", C3="The channels divide by `groups`.")
def channel_shuffle(input: Tensor, groups: int) -> Plan:
    """Deals out the channels of `[N, C, ...]`: output channel `k * groups + g` is input channel `g * C / groups + k`.

    Channels `[0, 1, 2, 3, 4, 5]` in 2 groups become `[0, 3, 1, 4, 2, 5]`.
    """
    _factor(input.shape, groups)
    batch, channels, *rest = input.shape
    require(channels % groups == 0, "C3", f"{channels} channels in {groups} groups")
    dealt = Axis(channels, channels, lambda c: (c % groups * (channels // groups) + c // groups,))
    return Copy.of([*kept([batch]), dealt, *kept(rest)], once=True)


def _factor(shape: Shape, factor: int) -> int:
    require(len(shape) >= 3, "C1", shape)
    require(factor >= 1, "C2", factor)
    return factor


def _op(definition: Definition, input: Operand, factor: str, axes: tuple[int, ...], power: int = 1) -> Op:
    """Returns an op whose sizes along `axes` have to divide by a power of its factor."""
    parameter = Parameter(factor, "integer", "block", values=(1, 2, 3, 4, 2, 2, 3, 5))
    nearest = rounding(axes, factor, power)
    return Op(definition.plan.__name__, definition, Signature([input], PLAIN), [parameter], "move", nearest)


OPS = [
    _op(pixel_shuffle, image(2), "upscale_factor", (-3,), power=2),
    _op(pixel_unshuffle, image(2), "downscale_factor", (-2, -1)),
    _op(channel_shuffle, ANY_IMAGE, "groups", (1,)),
]
