"""The resizes, as the formulas of a plain kernel."""

from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import spatial_axes
from opconform.conformance.diagnose.inference.recipes import Recipe
from opconform.oracle.axes import itself
from opconform.oracle.dtypes import f32
from opconform.oracle.filters import Filter
from opconform.oracle.ops.torch.upsample import upsample_nearest_exact
from opconform.oracle.plan import Copy, Either

_NEAREST = """
    step = f32({step})  # the step is
    x = f32({o} * step)  # output o samples at
        ~ {o} * step ~ {o} * ({step}) ~ {o} * in / out ~ running32(centre * step, step)
        ~ running(centre * ({step}), {step}) ~ ceil((o + 1) * in / out) - 1
    i = min({rounded}, in - 1)
"""
_STEP = "1 / scale if scale else in / out"
_STEP_WITH_CORNERS = "((in - 1) / (out - 1) if out > 1 else 0) if align_corners else "
_SAMPLE = """
    step = {step}  # the step is
    x = {x}  # output o samples at
"""
_CENTRED = "(o + 0.5) * step - 0.5"
_OF_PYTORCH = f"""o * step if align_corners else {_CENTRED}
    = o * (in - 1) / max(out - 1, 1) if align_corners else {_CENTRED} if scale else (o + 0.5) * in / out - 0.5
    ~ o * step if align_corners else {_CENTRED} + (in - out * step) / 2"""
_TRANSFORMATIONS = {
    "half_pixel": "(o + 0.5) * step - 0.5 = (o + 0.5) / scale - 0.5",
    "pytorch_half_pixel": "(o + 0.5) * step - 0.5 if out > 1 else 0",
    "half_pixel_symmetric": "(o + 0.5) * step - 0.5 + (in - out * step) / 2",
    "asymmetric": "o * step = o / scale",
    "align_corners": "o * (in - 1) / (out - 1) if out > 1 else 0",
}
_ROUNDINGS = {"round_prefer_floor": "ceil(x - 0.5)", "round_prefer_ceil": "floor(x + 0.5)"}
_LINEAR = """
    held = max(x, 0)  # the sample is held at
    low = min(floor(held), in - 1)  # the lower tap is
    high = min(low + 1, in - 1) = low + (low < in - 1) = low + 1 if low < in - 1 else low  # the upper tap is
    t = held - low  # the fraction is
    taps = 2
    i = low if j == 0 else high
    weight = 1 - t if j == 0 else t
"""
_HELD_AT_BOTH_ENDS = "held = min(max(x, 0), in - 1)\nlow = floor(held)"
KEYS_CUBIC = """
    near = ((a + 2) * d - (a + 3)) * d * d + 1  # within a distance of 1, the cubic is
        = (a + 2) * d * d * d - (a + 3) * d * d + 1
    far = ((a * d - 5 * a) * d + 8 * a) * d - 4 * a  # past a distance of 1, the cubic is
        = a * (((d - 5) * d + 8) * d - 4) = a * d * d * d - 5 * a * d * d + 8 * a * d - 4 * a
    filtered = near if d <= 1 else far if d < 2 else 0  # the filter is
"""
_CUBIC = f"""
    low = floor(x)  # the tap below the sample is
    t = x - low  # the fraction is
    taps = 4
    tap = low + j - 1  # tap j lies at
    i = min(max(tap, 0), in - 1)
    d = abs(j - 1 - t) = abs(tap - x)  # a tap's distance is
    {KEYS_CUBIC}
    weight = filtered
"""
_UNROLLED = (
    "d = t + 1 if j == 0 else t if j == 1 else 1 - t if j == 2 else 2 - t\nfiltered = near if 0 < j < 3 else far"
)
_WIDENED = """
    stretch = {stretch}  # the filter is widened by
    reach = support * stretch  # the filter reaches
    centre = x + 0.5  # the filter's centre is
    start = max(trunc(centre - reach + 0.5), 0)  # the taps start at
    end = min(trunc(centre + reach + 0.5), in)  # the taps end at
    taps = end - start
    i = start + j  # tap j lies at
    d = abs(i + 0.5 - centre) / stretch  # a tap's distance is
    {filter}
    weight = filtered / total(filtered) if total(filtered) else 0
"""
_EDGE_REPEATED = "start = floor(centre - reach + 0.5)\nend = floor(centre + reach + 0.5)\nread = min(max(i, 0), in - 1)"
# A backward that gathers has to find the outputs that read each input.
_GATHERING = """
    nearest = i * (out - 1) // max(in - 1, 1) if align_corners else floor((i + 0.5) / step - 0.5)
    radius = unlimited  # the backward looks for an input's outputs within a distance of
        ~ ceil(out / in) ~ ceil(1 / step)
    inside = abs(o - nearest) <= radius
"""
_COORDINATE_ERROR = "(1024 % step != 0) * (5 * abs(x + 0.5) + 1)"  # a step that is a power of two is exact


def recipes(case: Case) -> list[Recipe]:
    params, axes = case.params, spatial_axes(case.op, len(case.shape))
    if case.op.dialect == "onnx":
        return _onnx_recipes(case)
    corners = params.get("align_corners", False)
    given: dict[str, Any] = {"scale": params.get("scales") or [0] * len(axes)}
    if isinstance(case.base, Copy):
        centred = case.op.definition is upsample_nearest_exact or params.get("half_pixel_centers", False)
        text = _NEAREST.format(step=_STEP, o="(o + 0.5)" if centred else "o", rounded="floor(x)")
        if case.op.dialect == "tf":
            given, rounded = {"align_corners": corners}, "floor(x + 0.5 if align_corners else x)"
            text = _NEAREST.format(step=_STEP_WITH_CORNERS + "in / out", o="(o + centre)", rounded=rounded)
        return [Recipe.of(case, text, axes, given | {"centre": 0.5 * centred})]
    filter = case.base.axes[axes[0]].weighting
    if not isinstance(filter, Filter):
        return []
    given |= {name: value for name, value in params.items() if isinstance(value, bool)}
    step = _STEP_WITH_CORNERS + (
        _STEP if filter.edge == "repeat" else _STEP.replace("if scale", "if scale and in != out")
    )
    x = _OF_PYTORCH if case.op.dialect == "torch" else f"{_CENTRED} if half_pixel_centers else o * step"
    if filter.normalizes:
        step, x = step.replace("if align_corners", "if align_corners and in != out"), _CENTRED
    text = _SAMPLE.format(step=step, x=x)
    return _filtering(case, text, axes, given, filter, "max(step, 1)", _COORDINATE_ERROR)


def _onnx_recipes(case: Case) -> list[Recipe]:
    params, base, rank = case.params, case.base, len(case.shape)
    mode, chosen = params["coordinate_transformation_mode"], [k % rank for k in params["axes"] or range(rank)]
    axes = [k for k in range(rank) if k > 1 or base.axes[k].reads is not itself]
    filters = [each for k in axes if isinstance(each := base.axes[k].weighting, Filter)]
    if not base.inputs or not base.outputs or len(filters) != (0 if isinstance(base, Either) else len(axes)):
        return []
    scales = dict(zip(chosen, map(f32, params["scales"] or ()), strict=False))
    given: dict[str, Any] = {"scale": [scales.get(k, base.output.shape[k] / case.shape[k]) for k in axes]}
    stretch = "max(step, 1)" if params["antialias"] else "1"
    if mode in _TRANSFORMATIONS and params["keep_aspect_ratio_policy"] == "stretch":
        text = f"step = 1 / scale\n{mode} = {_TRANSFORMATIONS[mode]}  # with {mode}, output o samples at\nx = {mode}\n"
    elif filters:  # a crop or an aspect ratio is taken as the oracle has it
        text, stretch = "x = o * slope + offset", "widening"
        given = {"slope": [f.step for f in filters], "offset": [f.start for f in filters]}
        given["widening"] = [f.stretch for f in filters]
    else:
        return []
    error = f"5 * abs(x + 0.5) + 1 + {max((each.cancels for each in filters), default=4 * max(case.shape))}"
    if "scale" in given and mode in ("half_pixel", "asymmetric"):
        error = _COORDINATE_ERROR
    if isinstance(base, Either):
        name = params["nearest_mode"].replace("floor", "down").replace("ceil", "up")
        formula = _ROUNDINGS.get(params["nearest_mode"], f"{params['nearest_mode']}(x)")
        text += f"{name} = {formula}  # the sample is rounded to\ni = min(max({name}, 0), in - 1)"
        return [Recipe.of(case, text, axes, given, coordinate_error=error)]
    return _filtering(case, text, axes, given, filters[0], stretch, error) if filters else []


def _filtering(
    case: Case, sample: str, axes: Any, given: dict[str, Any], filter: Filter, stretch: str, error: str
) -> list[Recipe]:
    cubic, roundings = filter.kernel.cubic, 4 + 78 * filter.overshoots + 12 * filter.normalizes
    styles = {"": _LINEAR, "held": _LINEAR + _HELD_AT_BOTH_ENDS}
    if cubic is not None:
        styles, given["a"] = {"": _CUBIC, "unrolled": _CUBIC + _UNROLLED}, cubic
    if filter.normalizes:
        given["support"], tent = filter.kernel.support, "filtered = max(1 - d, 0) = 1 - d if d < 1 else 0"
        text = _WIDENED.format(stretch=stretch, filter=tent if cubic is None else KEYS_CUBIC)
        styles = {"": text if filter.edge == "normalize" else text + _EDGE_REPEATED}
    ending = _GATHERING if case.transposed else ""
    return [
        Recipe.of(case, sample + text + ending, axes, given, style=style, coordinate_error=error, roundings=roundings)
        for style, text in styles.items()
    ]
