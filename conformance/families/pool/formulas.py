"""The pools, as the formulas of a plain kernel."""

from typing import Any

import numpy as np

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import spatial_axes
from opconform.conformance.diagnose.inference.evaluation import Evaluation
from opconform.conformance.diagnose.inference.expressions import Value
from opconform.conformance.diagnose.inference.recipes import Recipe
from opconform.conformance.families.own import formulas as tabulated
from opconform.oracle.axes import Mean, Window
from opconform.oracle.plan import Lookup

_SPAN = "span = dilation * (kernel - 1) + 1  # a window spans"
_EXPLICIT = """
    room = in + before + after - span = in + before + after - dilation * (kernel - 1) - 1  # windows move through
    {even}
    windows = (ceil(room / stride) if ceil_mode else floor(room / stride)) + 1  # the number of windows is
        = (room + (stride - 1 if ceil_mode else 0)) // stride + 1
        = (room + stride - 1) // stride + 1 if ceil_mode else room // stride + 1
        = -(-room // stride) + 1 if ceil_mode else room // stride + 1
    dropped = ceil_mode and (windows - 1) * stride >= in + before  # the last window is dropped if
    {always}
    out = windows - dropped = windows - 1 if dropped else windows
"""
# PyTorch pads both ends alike, and by so little that only `ceil_mode` can give a window to drop.
_OF_PYTORCH = _EXPLICIT.format(
    even="= in + 2 * before - span = in + 2 * before - dilation * (kernel - 1) - 1",
    always="= (windows - 1) * stride >= in + before",
)
_VALID = """
    fitting = (in - span) // stride + 1 = ceil((in - span + 1) / stride)  # with VALID, the number of windows is
    out = fitting
"""
_SAME = """
    covering = ceil(in / stride) = (in + stride - 1) // stride = -(-in // stride)  # with SAME, the number of windows is
    padding = max((covering - 1) * stride + span - in, 0)  # with SAME, the padding is
    leading = padding - padding // 2 if same_lower else padding // 2  # with SAME, the leading pad is
    before = leading
    after = padding - before
    out = covering
"""
_TAPS = """
    origin = o * stride - before  # a window starts at
    taps = kernel
    i = origin + j * dilation  # tap j lies at
    inside = i >= 0 and i < in
"""
_COUNT = """
    padded = kernel if whole else total(i < in + after)  # with its padding, a window counts as
    count = override if override else padded if count_include_pad else total(inside)
"""
_RANGES = """
    origin = o * stride - before  # a window starts at
    limit = min(origin + kernel, in + after)  # with its padding, a window ends at
    start = max(origin, 0)  # within the input, a window starts at
    end = min(limit, in) = min(origin + kernel, in)  # within the input, a window ends at
"""
_RANGE_COUNT = """
    padded = kernel if whole else limit - origin  # with its padding, a window counts as
    count = override if override else padded if count_include_pad else end - start
"""
_ADAPTIVE = """
    start = floor(o * in / out) = o * in // out  # a window starts at
    end = ceil((o + 1) * in / out) = ((o + 1) * in + out - 1) // out = -(-(o + 1) * in // out)  # a window ends at
"""
_LOOP = """
    begin = start  # the loop over a window starts at
    stop = end  # the loop over a window ends at
    taps = stop - begin
    i = begin + j  # tap j lies at
        ~ o + j * out
"""
# A backward of a max pool that gathers looks for each input among the winners of the windows that reach it.
_GATHERING = """
    origin = o * stride - before  # a window starts at
    winner
    i = winner
    inside = i >= origin and i < origin + span  # a winner gets its gradient if
"""
_INDICES = """
    term = i * {}(in)  # a winner's position adds to its index
    once index = {}sum(term)  # an index is
"""


def recipes(case: Case) -> list[Recipe]:
    base, params = case.base, case.params
    if isinstance(base, Lookup):
        return [*tabulated.recipes(case), *_gathering(case)]
    axes, averages, indices = spatial_axes(case.op, len(base.axes)), case.op.weighs, ""
    if case.op.index_result:
        planes = "(n * C + c) * prod(in) + " if case.op.dialect == "onnx" else ""
        indices = _INDICES.format("earlier" if params.get("storage_order") else "later", planes)
    windows = [each for k in axes if isinstance(each := base.axes[k].form, Window)]
    if not windows:
        return [
            Recipe.of(
                case, _ADAPTIVE + _LOOP + ("count = end - start" if averages else indices), axes, {"averages": averages}
            )
        ]

    given: dict[str, Any] = {name: [getattr(each, name) for each in windows] for name in Window._fields}
    given |= {"ceil_mode": params.get("ceil_mode", False), "averages": averages}
    padding = str(params.get("auto_pad", params.get("padding")))
    sizes = (
        _VALID
        if padding == "VALID"
        else _OF_PYTORCH
        if case.op.dialect == "torch"
        else _EXPLICIT.format(even="", always="")
    )
    if padding.startswith("SAME"):
        sizes, given["same_lower"] = _SAME, padding == "SAME_LOWER"
        del given["before"], given["after"]
    if averages:
        override = params.get("divisor_override") or 0
        given["override"] = [*[bool(override)] * (len(axes) - 1), override]
        given["count_include_pad"] = params.get("count_include_pad", False)
        given["whole"] = [_counts_overhang(case, k) for k in axes]
    count, range_count = _COUNT, _RANGE_COUNT
    if case.op.dialect == "tf":  # its padding never counts
        count, range_count = _COUNT + "count = total(inside)", "limit = origin + kernel\ncount = end - start"
    found = [Recipe.of(case, _SPAN + sizes + _TAPS + (count if averages else indices), axes, given)]
    if max(given["dilation"]) == 1:
        text = _SPAN + sizes + _RANGES + _LOOP + (range_count if averages else indices)
        found.append(Recipe.of(case, text, axes, given, style="ranges"))
    return found


def _gathering(case: Case) -> list[Recipe]:
    """Returns the recipe of a max pool's backward, if each index lies in its window, as the forward's do."""
    base = case.base
    axes = spatial_axes(case.op, len(base.axes))
    windows = [each for k in axes if isinstance(each := base.axes[k].form, Window)]
    if not (isinstance(base, Lookup) and base.windowed and windows and base.inputs and base.outputs):
        return []
    winners = [each.reshape(base.output.shape) for each in np.unravel_index(case.sources, base.input.shape)]

    def winner(run: Evaluation, axis: int) -> Value:
        places = [np.nan_to_num(each).astype(np.int64) for each in run.coordinates]
        return winners[axes[axis]].take(np.ravel_multi_index(places, base.output.shape, "clip")) * 1.0

    given = {name: [getattr(each, name) for each in windows] for name in Window._fields}
    return [Recipe.of(case, _SPAN + _GATHERING, axes, given, style="gathering", computed={"winner": winner})]


def _counts_overhang(case: Case, k: int) -> bool:
    """Returns whether the call is read so that a divisor takes in what `ceil_mode` adds, as ONNX allows."""
    size, length, _, mean, window = case.base.axes[k]
    assert isinstance(mean, Mean) and isinstance(window, Window)
    return case.op.dialect == "onnx" and mean.divisor(length - 1) > window.padded_taps(size, length - 1)
