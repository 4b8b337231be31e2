"""Sampling at a grid, as the formulas of a plain kernel."""

import numpy as np

from opconform.conformance.core.arrays import raw, real_parts
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.inference.evaluation import Evaluation
from opconform.conformance.diagnose.inference.expressions import Value
from opconform.conformance.diagnose.inference.recipes import Recipe
from opconform.conformance.families.resize.formulas import KEYS_CUBIC

_SAMPLE = """
    g
    x = (g + 1) / 2 * (in - 1) if align_corners else ((g + 1) * in - 1) / 2  # a coordinate g lies at
        = (g + 1) * (in - 1) / 2 if align_corners else (g + 1) * in / 2 - 0.5
"""
_PADDINGS = {
    "zeros": "held = x",
    "border": "clamped = min(max(x, 0), in - 1)  # the border holds a sample at\nheld = clamped",
    "reflection": """
        edge = 0 if align_corners else -0.5  # the first mirror lies at
        span = in - 1 if align_corners else in  # the distance between the mirrors is
        turn = abs(x - edge) % (2 * span)  # within one period, a sample lies at
        folded = edge + (turn if turn <= span else 2 * span - turn) if span else 0  # a sample is reflected to
        held = min(max(folded, 0), in - 1)""",
}
_NEAREST = "\nnearest = round(held)  # the nearest element is\ni = nearest\ninside = i >= 0 and i < in"
_LINEAR = """
    low = floor(held)  # the lower tap is
    t = held - low  # the fraction is
    taps = 2
    i = low + j = low if j == 0 else low + 1
    inside = i >= 0 and i < in
    weight = 1 - t if j == 0 else t
"""
_CUBIC = """
    low = floor(x)  # the tap below the sample is
    taps = 4
    tap = low + j - 1  # tap j lies at
    i = {}
    inside = i >= 0 and i < in
    d = abs(tap - x)  # a tap's distance is
    {}
    weight = filtered
"""
_PADDED_TAPS = {"zeros": "tap", "border": "min(max(tap, 0), in - 1)"}
_PADDED_TAPS["reflection"] = "reflect(tap, in) if align_corners else symmetric(tap, in)"
_COORDINATE_ERROR = "(g * 32 % 1 != 0) * ((abs(g) + 1) * in * 2.5 + 4 * in + 1)"


def recipes(case: Case) -> list[Recipe]:
    if case.op.is_backward:
        return []
    mode, padding = case.params["mode"].removeprefix("bi"), case.params["padding_mode"]
    text = _PADDINGS[padding] + (_NEAREST if mode == "nearest" else _LINEAR)
    given, roundings = {"align_corners": case.params["align_corners"]}, 4
    if mode == "cubic":
        text, given["a"], roundings = _CUBIC.format(_PADDED_TAPS[padding], KEYS_CUBIC), -0.75, 82
    fields = {"computed": {"g": _coordinates}, "coordinate_error": _COORDINATE_ERROR, "roundings": roundings}
    return [Recipe.of(case, _SAMPLE + text, range(2, len(case.shape)), given, **fields)]


def _coordinates(run: Evaluation, axis: int) -> Value:
    grid, (sample, _, *point) = run.case.inputs["grid"], run.coordinates
    entries = real_parts(raw(grid), grid.dtype).reshape(grid.shape)[..., -1 - axis]
    places = [np.nan_to_num(each).astype(np.int64) for each in (sample, *point)]
    return entries.take(np.ravel_multi_index(places, entries.shape, "clip"))
