"""The ops that only rearrange, as the formulas of a plain kernel."""

from dataclasses import replace
from math import prod
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.core.geometry import spatial_axes
from opconform.conformance.diagnose.inference.evaluation import Evaluation
from opconform.conformance.diagnose.inference.expressions import Value
from opconform.conformance.diagnose.inference.recipes import Recipe
from opconform.oracle.axes import Window

_TO_PIXELS = """
    once channels = C // (block * block)
    out = in * block
    offset = o % block  # the position within a block is
    i = o // block
    once channel = (offset[-2] * block + offset[-1]) * channels + c if blocks_first else {inner}
        = (offset[-2] * block + offset[-1]) * channels + c if blocks_first else {expanded}
    target = o = i * block + offset
""".format(
    inner="(c * block + offset[-2]) * block + offset[-1]",
    expanded="c * block * block + offset[-2] * block + offset[-1]",
)
_TO_CHANNELS = """
    once channels = C * block * block
    out = in // block
    once row = c // C // block if blocks_first else c // block % block  # the row within a block is
    once column = c // C % block if blocks_first else c % block  # the column within a block is
    i = o * block + (column if axis else row)
    once channel = c % C if blocks_first else c // (block * block)
    once target_channel = c
        = (row * block + column) * C + channel if blocks_first else (channel * block + row) * block + column
        = (row * block + column) * C + channel if blocks_first else channel * block * block + row * block + column
        = (row * block + column) * C + channel if blocks_first else {from_the_input}
    target = o = i // block
""".format(from_the_input="(channel * block + i[-2] % block) * block + i[-1] % block")
_DIGITS = """
    once split = {}  # the input is split as
    once order = {}  # its parts are transposed by
    i = transposed(o, split, order)
"""
# By whether the channels are last, and whether the op makes pixels of them.
_SPLITS = {
    (False, True): (
        "(batch, block, block, depth, H, W) if blocks_first else (batch, depth, block, block, H, W)",
        "(0, 3, 4, 1, 5, 2) if blocks_first else (0, 1, 4, 2, 5, 3)",
    ),
    (False, False): (
        "(batch, depth, H, block, W, block)",
        "(0, 3, 5, 1, 2, 4) if blocks_first else (0, 1, 3, 5, 2, 4)",
    ),
    (True, True): ("(batch, H, W, block, block, depth)", "(0, 1, 3, 2, 4, 5)"),
    (True, False): ("(batch, H, block, W, block, depth)", "(0, 1, 3, 2, 4, 5)"),
}
_SHUFFLE = """
    members = in // groups  # the size of a group is
    i = o % groups * members + o // groups
    target = o = i % members * groups + i // members
"""
_ROLL = "i = (o - shift) % in\ntarget = o = (i + shift) % in"
# A rule holds for each pair of a shift and a dim, so an axis that is named twice is listed twice.
_SLICED_ROLL = """
    cut = (in - shift) % in = (in - shift if shift > 0 else -shift) % in  # the axis is cut at
        ~ in - shift % in
    part = sliced(cut, in)  # the slice that goes to the end has the length
    parts
    i = (o + parts) % in
"""
_COLUMNS = """
    span = dilation * (kernel - 1) + 1  # a window spans
    once channels = C * prod(kernel)
    out = (in + before + after - span) // stride + 1  # the number of windows is
        = (in + before + after - dilation * (kernel - 1) - 1) // stride + 1
    {even}
    tap = c // later(kernel) % kernel  # row c holds the tap
    i = o * stride - before + tap * dilation
    inside = i >= 0 and i < in
    once channel = c // prod(kernel)  # row c holds the channel
    once target_channel = c = channel * prod(kernel) + sum(tap * later(kernel))  # a tap goes to the row
    {in_2d}
    target = o
    once target_column = sum(target * later(out))  # a window goes to the column
    {column_in_2d}
"""
_SPELLINGS_OF_PYTORCH = {
    "even": "= (in + 2 * before - dilation * (kernel - 1) - 1) // stride + 1",
    "in_2d": "= (channel * kernel[-2] + tap[-2]) * kernel[-1] + tap[-1]",
    "column_in_2d": "= target[-2] * out[-1] + target[-1]",
}
_TO_BATCH = """
    once samples = N * prod(block)
    out = (before + in + after) // block
    offset = n // N // later(block) % block  # sample n holds the position within a block
    i = o * block + offset - before
    inside = i >= 0 and i < in
    once sample = n % N
"""
_TO_SPACE = """
    once samples = N // prod(block)
    out = in * block - before - after
    x = o + before  # before the crop, output o lies at
    i = x // block
    once group = sum(x % block * later(block))  # the position within a block is numbered
    once sample = group * samples + n
"""


def recipes(case: Case) -> list[Recipe]:
    params = case.params
    if any(isinstance(each.form, Window) for each in case.base.axes):
        return [_columns(case)]
    if "shifts" in params:
        return _rolls(case)
    if "groups" in params:
        return [Recipe.of(case, _SHUFFLE, [1], {"groups": params["groups"]})]
    if not case.op.parameter("pad"):
        return _between_pixels_and_channels(case)
    margins = by_role(case, "pad")
    blocks = params["block_shape"] if "block_shape" in params else [params["block_size"]] * 2
    given = {"block": blocks, "before": [each[0] for each in margins], "after": [each[1] for each in margins]}
    text = _TO_BATCH if "paddings" in params else _TO_SPACE
    return [Recipe.of(case, text, range(1, 1 + len(blocks)), given, sample_axis=0)]


def _rolls(case: Case) -> list[Recipe]:
    shifts, dims = case.params["shifts"], [dim % len(case.shape) for dim in case.params["dims"] or ()]
    sliced: dict[str, Any] = {"style": "slices", "computed": {"parts": _parts_of_one_axis}}
    if not dims:
        given = {"shift": shifts}
        return [Recipe.flat(case, _ROLL, given), Recipe.flat(case, _SLICED_ROLL, given, **sliced)]
    axes = sorted(set(dims))
    totals = [sum(shift for dim, shift in zip(dims, shifts, strict=True) if dim == axis) for axis in axes]
    return [
        Recipe.of(case, _ROLL, axes, {"shift": totals}),
        Recipe.of(case, _SLICED_ROLL, dims, {"shift": shifts}, **sliced),
    ]


def _parts_of_one_axis(run: Evaluation, axis: int) -> Value:
    dims = run.recipe.axes
    return sum(part for dim, part in zip(dims, run.values["part"], strict=True) if dim == dims[axis])


def _columns(case: Case) -> Recipe:
    image, columns = case.base.input.shape, case.base.output.shape
    windows = {k: axis.form for k, axis in enumerate(case.base.axes) if isinstance(axis.form, Window)}
    given = {name: [getattr(each, name) for each in windows.values()] for name in Window._fields}
    spellings = _SPELLINGS_OF_PYTORCH if case.op.dialect == "torch" else dict.fromkeys(_SPELLINGS_OF_PYTORCH, "")
    lengths, channels = (*columns[:-1], *(each.count(image[k]) for k, each in windows.items())), min(windows) - 1
    text, samples = _COLUMNS.format(**spellings), 0 if channels else None
    return Recipe(text, image, lengths, list(windows), given, channels, samples, labels="HW" if case.op.rank else ())


def _between_pixels_and_channels(case: Case) -> list[Recipe]:
    op, base, block = case.op, case.base, by_role(case, "block")
    to_pixels, axes = bool(base.input.blocked), spatial_axes(op, len(base.input.shape))
    given = {"block": block, "blocks_first": op.dialect == "tf" or case.params.get("mode") == "DCR"}
    pixels = (base.output if to_pixels else base.input).shape
    digits = {"batch": prod(pixels[:-3]), "depth": pixels[-1 if op.channels_last else -3]}
    digits |= {"H": pixels[axes[0]] // block, "W": pixels[axes[1]] // block}
    gathers = Recipe.of(case, _TO_PIXELS if to_pixels else _TO_CHANNELS, axes, given)
    reshapes = Recipe.flat(case, _DIGITS.format(*_SPLITS[op.channels_last, to_pixels]), given | digits, style="digits")
    return [gathers, replace(gathers, style="scattered", in_input_order=True), reshapes]
