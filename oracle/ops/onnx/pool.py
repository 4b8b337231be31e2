"""MaxPool and AveragePool."""

from functools import lru_cache, partial
from typing import Any

from opconform.oracle.axes import Axis, Window, averaged, has_no_empty_window, kept
from opconform.oracle.dtypes import DTYPES, FLOATS
from opconform.oracle.op import NOT_EMPTY, constrained, forward_only, require
from opconform.oracle.ops.onnx.spelling import AUTO_PAD, window_parameters, windows_of
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Linear, Max, Plan
from opconform.oracle.signature import ANY_IMAGE, INDICES, OUTPUT, Signature
from opconform.oracle.tensor import Shape, Tensor, row_major_strides
from opconform.oracle.windows import WINDOWED, require_window, some_windows

_CONSTRAINTS = {
    "C1": "The input is `[N, C, spatial...]`. Each list has an entry for each spatial axis, and `pads` has two.",
    "C2": NOT_EMPTY,
    **WINDOWED,
    "C6": "`pads` is all zeros unless `auto_pad` is `NOTSET`.",
}


@constrained(**_CONSTRAINTS, C7="Every window has a tap inside the input.")
def onnx_max_pool(input: Tensor, storage_order: bool, **window: Any) -> Plan:
    """The maximum of each window, and its int64 index, counted across the whole tensor.

    The windows are those of `max_pool2d`, but `pads` may differ at the two ends of an axis. `SAME_UPPER` and
    `SAME_LOWER` pad just enough for `ceil(n / stride)` windows, with an odd pad at the end or at the start, and
    `VALID` pads nothing. By the text's formulas `ceil_mode` has no effect on these three, though shape inference
    applies it to `VALID`. With `storage_order`, the spatial part of an index is column-major.

    ONNX does not speak of ties or NaN. So any of equal values may win. A window that holds a NaN may give any of its
    elements, `-inf` or the lowest finite value, at any index. `[1, 3, 2]` with a kernel of 2 and `SAME_UPPER` is
    `[3, 3, 2]`.
    """
    pooled = _windows(input.shape, **window)
    require(all(map(has_no_empty_window, pooled)), "C7", [tuple(axis.form or ()) for axis in pooled])
    by_columns = (*row_major_strides(input.shape)[:2], *row_major_strides(input.shape[:1:-1])[::-1])
    numbering = by_columns if storage_order else None
    return Max.of(kept(input.shape[:2]) + pooled, plane=max(input.count, 1), any_winner=True, numbering=numbering)


@constrained(**_CONSTRAINTS, C7="Without `count_include_pad`, every window has a tap inside the input.")
def onnx_average_pool(input: Tensor, count_include_pad: bool, **window: Any) -> Plan:
    """The mean of each window of `onnx_max_pool`.

    The divisor counts the taps inside the input or, with `count_include_pad`, the whole window. `[2, 4, 6]` with a
    kernel of 2 and `SAME_LOWER` is `[2, 3, 5]`, and with `count_include_pad` `[1, 3, 5]`.

    The text does not say whether `count_include_pad` takes in what `ceil_mode` adds past the padding. It does in the
    reference code and one node test, and does not in PyTorch and ONNX Runtime. Either reading is right.
    """
    pooled = _windows(input.shape, **window)
    filled = count_include_pad or all(map(has_no_empty_window, pooled))
    require(filled, "C7", [tuple(axis.form or ()) for axis in pooled])
    whole = kept(input.shape[:2]) + [_averaged(axis, count_include_pad) for axis in pooled]
    clipped = kept(input.shape[:2]) + [_averaged_within_padding(axis, count_include_pad) for axis in pooled]
    return Linear.of(whole, readings=[Linear.of(clipped)] if clipped != whole else ())


def _windows(
    shape: Shape, kernel_shape: Ints, strides: Ints, pads: Ints, dilations: Ints, auto_pad: str, ceil_mode: bool
) -> list[Axis]:
    given = windows_of(len(shape) - 2, kernel_shape, strides, pads, dilations)
    require(all(shape[1:]), "C2", shape)
    require(auto_pad == "NOTSET" or not any(pads), "C6", f"{pads} with {auto_pad}")
    return [_axis(n, window, auto_pad, ceil_mode) for n, window in zip(shape[2:], given, strict=True)]


@lru_cache(maxsize=4096)
def _axis(n: int, window: Window, auto_pad: str, ceil_mode: bool) -> Axis:
    require_window(window)
    padded = window.same(n, auto_pad == "SAME_LOWER") if auto_pad in ("SAME_UPPER", "SAME_LOWER") else window
    return some_windows(n, padded, ceil_mode and auto_pad == "NOTSET")


@lru_cache(maxsize=4096)
def _averaged(axis: Axis, count_include_pad: bool) -> Axis:
    window = axis.form
    assert isinstance(window, Window)
    return averaged(axis, (lambda o: window.kernel) if count_include_pad else None)


@lru_cache(maxsize=4096)
def _averaged_within_padding(axis: Axis, count_include_pad: bool) -> Axis:
    window = axis.form
    assert isinstance(window, Window)
    if count_include_pad and window.padded_taps(axis.size, axis.length - 1) < window.kernel:
        return averaged(axis, partial(window.padded_taps, axis.size))
    return _averaged(axis, count_include_pad)


_WINDOW = (
    *window_parameters("kernel_shape").values(),
    AUTO_PAD,
    Parameter("ceil_mode", "flag", "mode", default=False),
)
_ORDER = Parameter("storage_order", "flag", "mode", default=False)
_INCLUDE = Parameter("count_include_pad", "flag", "mode", default=False)
_OF_MAXIMA = Signature([ANY_IMAGE], [*FLOATS, DTYPES["int8"], DTYPES["uint8"]], [OUTPUT, INDICES])
OPS = [
    forward_only(onnx_max_pool, _OF_MAXIMA, (*_WINDOW, _ORDER), "max"),
    forward_only(onnx_average_pool, Signature([ANY_IMAGE], FLOATS), (*_WINDOW, _INCLUDE), "weighted"),
]
