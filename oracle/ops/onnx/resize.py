"""Resize."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from math import floor
from typing import Any, NamedTuple

from opconform.oracle.axes import Axis, shifted
from opconform.oracle.dtypes import DTYPES, FLOATS, f32
from opconform.oracle.fill import fill
from opconform.oracle.filters import HALF, Coordinates, Filter, Kernel, is_dyadic, is_power_of_two
from opconform.oracle.op import Constraint, constrained, forward_only, require
from opconform.oracle.ops.onnx.spelling import AXES, DISTINCT_AXES, chosen_axes
from opconform.oracle.parameters import Ints, Parameter, Reals
from opconform.oracle.plan import Either, Linear, Plan
from opconform.oracle.signature import ANY_IMAGE, Signature
from opconform.oracle.tensor import Tensor

CROP = "tf_crop_and_resize"
TRANSFORMATIONS = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric", CROP)
# Each way of rounding adds this to a coordinate, and then rounds up if the flag is set.
_ROUNDINGS = {
    "round_prefer_floor": (-HALF, True),
    "round_prefer_ceil": (HALF, False),
    "floor": (Fraction(0), False),
    "ceil": (Fraction(0), True),
}
_ZERO, _ONE = Fraction(0), Fraction(1)


class _Resized(NamedTuple):
    n: int
    size: int
    scale: Fraction
    region: tuple[float, float] = (0, 1)


@constrained(
    C1="Just one of `scales` and `sizes` is given, with an entry for each of `axes`, which by default are all.",
    C2="No size is negative, and an empty axis stays empty.",
    C3=Constraint(f"With `{CROP}`, `extrapolation_value` is within the dtype's range.", by_dtype=True),
    C4=DISTINCT_AXES,
    C5=f"With `{CROP}`, `roi` has two entries for each of `axes`.",
    C6="`antialias` is not set in `nearest` mode.",
)
def onnx_resize(
    input: Tensor,
    roi: Reals,
    scales: Reals,
    sizes: Ints | None,
    axes: Ints | None,
    keep_aspect_ratio_policy: str,
    extrapolation_value: complex,
    **sampling: Any,
) -> Plan:
    """Resizes any axes of a tensor. `scales`, `roi` and `cubic_coeff_a` are float32.

    An axis of `n` becomes `floor(n * scale)` long. With `sizes`, its scale is `size / n`; or, to keep the aspect
    ratio, the least or the greatest of those, and then `n * scale` is rounded half up. Output `o` of `m` samples at:

    | `coordinate_transformation_mode` | Coordinate |
    | --- | --- |
    | `half_pixel` | `(o + 0.5) / scale - 0.5` |
    | `pytorch_half_pixel` | The same, but 0 if `m` is 1 |
    | `half_pixel_symmetric` | The same as `half_pixel`, plus `(n - m / scale) / 2` |
    | `asymmetric` | `o / scale` |
    | `align_corners` | `o * (n - 1) / (m - 1)`, or 0 if `m` is 1 |
    | `tf_crop_and_resize` | From `start * (n - 1)` to `end * (n - 1)`, or their middle if `m` is 1 |

    With the last, a sample outside the input gives `extrapolation_value`. `nearest` rounds by `nearest_mode`.
    `linear` and `cubic` filter as `upsample_bilinear2d` and `upsample_bicubic2d` do, and `antialias` widens the filter
    by `1 / scale` where that is above 1. Taps outside repeat the edge, or with `exclude_outside` are left out.
    `[0, 4]` with a scale of 2 is `[0, 0, 4, 4]`, and in `linear` mode `[0, 1, 3, 4]`.

    ONNX does not say in what arithmetic. So a coordinate within float32 rounding of a boundary may fall on either
    side, unless it is exact in every usual form, as between powers of two. `n * scale` may be rounded to float32
    first, so 10 by 0.7 is 6 or 7 long. An integer result may be rounded or truncated.

    The text multiplies the output's size by the extent of `roi`, and defines the scale as `m / n`. The reference code
    and shape inference ignore `roi` there, and the node tests use the given scale. This follows the node tests.
    """
    chosen = chosen_axes(axes, len(input.shape))
    crops = sampling["coordinate_transformation_mode"] == CROP
    given = scales or sizes or ()
    require(not (scales and sizes) and len(given) == len(chosen) > 0, "C1", f"{scales} and {sizes} for axes {chosen}")
    olds = [input.shape[axis] for axis in chosen]
    sized = all(new >= 0 and (n or not new) for n, new in zip(olds, sizes or (), strict=False))
    require(sized, "C2", f"{olds}, {sizes}")
    require(not crops or len(roi or ()) == 2 * len(chosen), "C5", f"{roi} for axes {chosen}")
    require(not (sampling["antialias"] and sampling["mode"] == "nearest"), "C6", "both")
    factors, readings = _extents(olds, scales, sizes or (), keep_aspect_ratio_policy)
    plans, outside = [], fill(input, extrapolation_value) if crops else 0
    for news in readings:
        along = [_Resized(n, n, _ONE) for n in input.shape]
        for k, axis in enumerate(chosen):
            region = (f32(roi[k]), f32(roi[k + len(chosen)])) if crops and roi else (0, 1)
            along[axis] = _Resized(olds[k], news[k], factors[k], region)
        plans.append(_plan(along, outside, not input.dtype.inexact, **sampling))
    return replace(plans[0], readings=plans[1:]) if plans[1:] else plans[0]


def _extents(olds: Ints, scales: Reals, sizes: Ints, policy: str) -> tuple[list[Fraction], list[tuple[int, ...]]]:
    """Returns the scales, and each legal reading of the new sizes, the exact one first."""
    ratios = [Fraction(size, n) if n else _ONE for n, size in zip(olds, sizes, strict=False)]
    if not scales and policy == "stretch":
        return ratios, [tuple(sizes)]
    common = (min if policy == "not_larger" else max)(ratios, default=_ONE)
    factors = [Fraction(f32(scale)) for scale in scales] if scales else [common] * len(olds)
    half, pairs = _ZERO if scales else HALF, list(zip(olds, factors, strict=True))
    products = (
        [n * factor for n, factor in pairs],
        [f32(f32(n) * f32(float(factor))) for n, factor in pairs],
        [n * float(factor) for n, factor in pairs],
    )
    return factors, list(dict.fromkeys(tuple(floor(each + half) for each in row) for row in products))


def _plan(along: Sequence[_Resized], fill: int, integers: bool, mode: str, **filter: Any) -> Plan:
    transformation = filter.pop("coordinate_transformation_mode")
    coordinates = [_coordinates(each, transformation) for each in along]
    axes = []
    for k, (each, x) in enumerate(zip(along, coordinates, strict=True)):
        # A kernel may filter along an axis that stays as it is, and so make NaN of an infinity there. Only
        # the batch and the channels of images and volumes are never filtered.
        untouched = each == _Resized(each.n, each.n, _ONE) and (k < 2 < len(along) - 1 or mode == "nearest")
        axes.append(shifted(each.n, 0, 0) if untouched else _axis(each, x, mode, **filter))
    inside = [x.inside(each.n, each.size) for each, x in zip(along, coordinates, strict=True)]
    fields = {"fill": fill, "inside": inside} if transformation == CROP else {}
    return Either.of(axes, **fields) if mode == "nearest" else Linear.of(axes, may_truncate=integers, **fields)


@lru_cache(maxsize=4096)
def _coordinates(axis: _Resized, transformation: str) -> Coordinates:
    n, m, scale, region = axis
    if not m or axis == _Resized(n, n, _ONE):
        return Coordinates(_ONE, _ZERO, exact=True)
    if transformation in ("align_corners", CROP):
        first, last = (Fraction(end) * (n - 1) for end in region)
        step = (last - first) / (m - 1) if m > 1 else _ZERO
        start = (first + last) / 2 if m == 1 and transformation == CROP else first
        exact = is_power_of_two(step) and all(end * 16 % 1 == 0 for end in region) and n * m < 2**16
        return Coordinates(step, start, exact, 8 * n * max(map(abs, region)) if transformation == CROP else 0)
    exact = is_power_of_two(scale) and max(n, m) < 2**22
    if transformation == "asymmetric" or (transformation == "pytorch_half_pixel" and m == 1):
        return Coordinates(1 / scale, _ZERO, exact)
    if transformation == "half_pixel_symmetric":
        return Coordinates(1 / scale, (1 / scale - 1 + n - m / scale) / 2, exact and m == n * scale, 4 * n)
    return Coordinates(1 / scale, (1 / scale - 1) / 2, exact)


@lru_cache(maxsize=4096)
def _axis(
    axis: _Resized,
    x: Coordinates,
    mode: str,
    nearest_mode: str,
    cubic_coeff_a: float,
    exclude_outside: bool,
    antialias: bool,
) -> Axis:
    n, m, scale, _ = axis
    if mode == "nearest":
        return x.nearest(n, m, *_ROUNDINGS[nearest_mode])
    kernel = Kernel(Fraction(f32(cubic_coeff_a)) if mode == "cubic" else None)
    stretch = max(1 / scale, _ONE) if antialias and m else _ONE
    few_bits = is_dyadic(n, m) and cubic_coeff_a * 4 % 1 == 0 and is_power_of_two(stretch)
    dyadic = x.exact and (few_bits or axis == _Resized(n, n, _ONE))
    edge: Any = "normalize" if exclude_outside else "repeat and normalize" if antialias else "repeat"
    return Filter(x.step, x.start, kernel, edge, stretch, dyadic, x.cancels).axis(n, m)


def _choice(name: str, *values: str) -> Parameter:
    return Parameter(name, "choice", "mode", default=values[0], values=values)


_PARAMETERS = (
    Parameter("roi", "reals", "region", default=None, halves=True),
    Parameter("scales", "scales", "scale", default=None),
    Parameter("sizes", "integers", "size", default=None),
    AXES,
    _choice("mode", "nearest", "linear", "cubic"),
    _choice("coordinate_transformation_mode", *TRANSFORMATIONS),
    _choice("nearest_mode", *_ROUNDINGS),
    Parameter("cubic_coeff_a", "real", "coefficient", default=-0.75),
    Parameter("exclude_outside", "flag", "mode", default=False),
    Parameter("antialias", "flag", "mode", default=False),
    Parameter("extrapolation_value", "number", "fill", default=0),
    _choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"),
)
_INTEGERS = [DTYPES[name] for name in ("int8", "uint8", "int16", "uint16")]
OPS = [forward_only(onnx_resize, Signature([ANY_IMAGE], [*FLOATS, *_INTEGERS]), _PARAMETERS, "weighted")]
