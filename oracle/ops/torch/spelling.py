"""What several of PyTorch's ops spell alike."""

from opconform.oracle.axes import Axis, Window
from opconform.oracle.op import NOT_EMPTY, require, require_batch
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.tensor import Shape
from opconform.oracle.windows import some_windows

HALF_PADDING = "Each padding is between 0 and half its kernel size."
CEIL_MODE = Parameter("ceil_mode", "flag", "mode", default=False)
ALIGN_CORNERS = Parameter("align_corners", "flag", "mode", default=False)
RESIZE = {"C1": "The input is `[N, C, spatial...]`.", "C2": NOT_EMPTY, "C3": "Each output size is at least 1."}


def pairs(flat: Ints) -> list[tuple[int, int]]:
    """Turns a flat pad list, which has the last axis first, into (before, after) pairs with the first axis first."""
    return [(flat[k - 2], flat[k - 1]) for k in range(len(flat), 0, -2)]


def pool_windows(n: int, k: int, s: int, p: int, d: int, ceil_mode: bool) -> Axis:
    """Returns a pool's windows, and checks POSITIVE_WINDOW, HALF_PADDING and SOME_WINDOW, as C3 to C5."""
    require(min(k, s, d) >= 1, "C3", f"kernel size {k}, stride {s} and dilation {d}")
    require(0 <= p <= k // 2, "C4", f"padding {p} for kernel size {k}")
    return some_windows(n, Window(k, s, p, p, d), ceil_mode)


def pool_window(rank: int) -> tuple[Parameter, ...]:
    return (
        Parameter("kernel_size", "per_axis", "window", rank, values=range(1, 6)),
        Parameter("stride", "per_axis", "stride", rank, lambda params: params["kernel_size"], range(1, 4)),
        Parameter("padding", "per_axis", "pad", rank, 0, range(3)),
    )


def dilation(rank: int) -> Parameter:
    return Parameter("dilation", "per_axis", "dilation", rank, 1, range(1, 4))


def output_size(rank: int) -> Parameter:
    return Parameter("output_size", "per_axis", "size", rank, values=range(1, 9))


def scales(rank: int) -> Parameter:
    return Parameter("scales", "scales", "scale", rank, default=None)


def require_resize(shape: Shape, sizes: Ints) -> None:
    """Checks RESIZE."""
    require(len(shape) == len(sizes) + 2, "C1", shape)
    require_batch(shape, len(sizes))
    require(min(sizes) >= 1, "C3", sizes)
