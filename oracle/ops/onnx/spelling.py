"""What several of ONNX's operators spell alike."""

from opconform.oracle.axes import Window
from opconform.oracle.op import require
from opconform.oracle.parameters import Ints, Parameter

AXES = Parameter("axes", "integers", "axis", default=None)
AUTO_PAD = Parameter(
    "auto_pad", "choice", "mode", default="NOTSET", values=("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
)
DISTINCT_AXES = "Each of `axes` is an axis of the input, and none is repeated."


def chosen_axes(axes: Ints | None, rank: int) -> list[int]:
    """Checks DISTINCT_AXES as C4. A negative axis counts from the last."""
    if axes is None:
        return list(range(rank))
    inside = all(-rank <= axis < rank for axis in axes)
    require(inside and len({axis % rank for axis in axes}) == len(axes), "C4", f"{axes} for rank {rank}")
    return [axis % rank for axis in axes]


def window_parameters(kernel: str) -> dict[str, Parameter]:
    """Returns a window's parameters by role. Each has an entry, or two, for each of the kernel's sizes."""
    each = (
        Parameter(kernel, "integers", "window"),
        Parameter("strides", "integers", "stride", default=lambda params: [1] * len(params[kernel])),
        Parameter("pads", "integers", "pad", default=lambda params: [0] * 2 * len(params[kernel]), halves=True),
        Parameter("dilations", "integers", "dilation", default=lambda params: [1] * len(params[kernel])),
    )
    return {parameter.role: parameter for parameter in each}


def windows_of(rank: int, kernel: Ints, strides: Ints, pads: Ints, dilations: Ints) -> list[Window]:
    """Checks, as C1, that each list is for `rank` axes."""
    lengths = len(kernel), len(strides), len(pads) / 2, len(dilations)
    require(rank >= 1 and set(lengths) == {rank}, "C1", f"{kernel}, {strides}, {pads} and {dilations} for {rank} axes")
    return list(map(Window, kernel, strides, pads[:rank], pads[rank:], dilations))
