"""Works out a convolution's window from the parameters of each dialect."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .steps import ProductSteps, Window

Ints = Sequence[int]


def _spans(taps: Ints, dilation: Ints) -> Any:
    return (np.array(taps) - 1) * dilation + 1


def _sliding(sizes: Ints, taps: Ints, stride: Ints, before: Any, after: Any, dilation: Ints, groups: int) -> Window:
    counts = (np.add(before, after) + sizes - _spans(taps, dilation)) // stride + 1
    return Window(sizes, counts.tolist(), taps, stride, before, dilation, groups)


def _covered(counts: Ints, taps: Ints, stride: Ints, dilation: Ints) -> Any:
    """Returns how far a transposed convolution's taps reach, before any padding is cut off."""
    return (np.array(counts) - 1) * stride + _spans(taps, dilation)


def _same(
    steps: ProductSteps, sizes: Ints, taps: Ints, stride: Ints, dilation: Ints, groups: int, upper: bool = True
) -> Window:
    before = [steps.pad_before(total, upper) for total in steps.same_padding(sizes, taps, stride, dilation)]
    counts = [-(-size // step) for size, step in zip(sizes, stride, strict=True)]
    return Window(sizes, counts, taps, stride, before, dilation, groups)


def torch_window(sizes: Ints, taps: Ints, params: Mapping[str, Any]) -> Window:
    stride, padding, dilation, groups = (params[name] for name in ("stride", "padding", "dilation", "groups"))
    if "output_padding" not in params:
        return _sliding(sizes, taps, stride, padding, padding, dilation, groups)
    output = _covered(sizes, taps, stride, dilation) - 2 * np.array(padding) + params["output_padding"]
    return Window(output.tolist(), sizes, taps, stride, padding, dilation, groups)


def onnx_window(steps: ProductSteps, sizes: Ints, taps: Ints, params: Mapping[str, Any]) -> Window:
    rank, mode, groups = len(sizes), params["auto_pad"], params["group"]
    stride, dilation = params["strides"] or [1] * rank, params["dilations"] or [1] * rank
    pads = params["pads"] or [0] * 2 * rank
    before, after, is_same = pads[:rank], pads[rank:], mode.startswith("SAME")
    if "output_padding" not in params:
        if is_same:
            return _same(steps, sizes, taps, stride, dilation, groups, mode == "SAME_UPPER")
        return _sliding(sizes, taps, stride, before, after, dilation, groups)
    whole = _covered(sizes, taps, stride, dilation) + (params["output_padding"] or 0)
    output = whole - before - after
    if is_same or params["output_shape"]:
        output = np.array(params["output_shape"] or np.multiply(sizes, stride))
        before = [steps.pad_before(max(total, 0), mode == "SAME_UPPER") for total in whole - output]
    return Window(output.tolist(), sizes, taps, stride, before, dilation, groups)


def litert_window(steps: ProductSteps, sizes: Ints, taps: Ints, groups: int, params: Mapping[str, Any]) -> Window:
    stride, dilation = params["strides"], params.get("dilations", [1, 1])
    if params["padding"] == "SAME":
        return _same(steps, sizes, taps, stride, dilation, groups)
    return _sliding(sizes, taps, stride, [0, 0], [0, 0], dilation, groups)
