"""The windows of pools and columns, with the constraints that every dialect puts on them."""

from collections.abc import Sequence
from math import prod

from opconform.oracle.axes import Axis, Window, kept, taps_by_windows, windows
from opconform.oracle.op import require
from opconform.oracle.plan import AxisStride, Copy, IndexMap
from opconform.oracle.tensor import Shape, row_major_strides

POSITIVE_WINDOW = "Each kernel size, stride and dilation is at least 1."
NO_NEGATIVE_PADDING = "No padding is negative."
SOME_WINDOW = "Each axis has at least one window."
WINDOWED = {"C3": POSITIVE_WINDOW, "C4": NO_NEGATIVE_PADDING, "C5": SOME_WINDOW}


def require_window(window: Window) -> Window:
    """Checks POSITIVE_WINDOW as C3, and NO_NEGATIVE_PADDING as C4."""
    k, s, before, after, d = window
    require(min(k, s, d) >= 1, "C3", f"kernel size {k}, stride {s} and dilation {d}")
    require(min(before, after) >= 0, "C4", min(before, after))
    return window


def some_windows(n: int, window: Window, ceil_mode: bool = False) -> Axis:
    """Returns the windows along an axis of `n`, and checks SOME_WINDOW as C5."""
    count = window.count(n, ceil_mode)
    padding = window.before if window.before == window.after else (window.before, window.after)
    require(count >= 1, "C5", f"a size of {n} with padding {padding} for a window that spans {window.span}")
    return windows(n, count, window)


def columns(shape: Shape, along: Sequence[Window]) -> Copy:
    """Lays each window of the last axes out as a column. The axis before them takes in the taps."""
    leading, spatial = shape[: -len(along)], shape[-len(along) :]
    counts = [some_windows(n, require_window(window)).length for n, window in zip(spatial, along, strict=True)]
    kernel = [window.kernel for window in along]
    strides = row_major_strides((*leading, *kernel, *counts))
    places = [
        *map(AxisStride, leading, strides),
        *map(AxisStride, kernel, strides[len(leading) :], counts, strides[-len(along) :]),
    ]
    output = IndexMap((*leading[:-1], leading[-1] * prod(kernel), prod(counts)), places)
    return Copy([*kept(leading), *map(taps_by_windows, spatial, along)], IndexMap(shape), output)
