"""Nearest and bilinear resizing."""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from math import ceil, floor

from opconform.oracle.axes import Axis, kept
from opconform.oracle.dtypes import FLOAT32, f32
from opconform.oracle.filters import HALF, LINEAR, Filter, is_dyadic
from opconform.oracle.integers import Pair, Rounded, RoundedInFloat32, TwoTaps
from opconform.oracle.op import constrained, forward_only, require
from opconform.oracle.ops.tf.spelling import IMAGE, NHWC, NUMBERS, require_nhwc
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Copy, Linear, Plan
from opconform.oracle.signature import Signature
from opconform.oracle.tensor import Tensor

_ONE = 1024  # in LiteRT's fixed point
_CONSTRAINTS = {
    **NHWC,
    "C3": "Each size is at least 1.",
    "C4": "`align_corners` and `half_pixel_centers` are not both set.",
}


@constrained(**_CONSTRAINTS)
def tf_resize_nearest(input: Tensor, size: Ints, align_corners: bool, half_pixel_centers: bool) -> Plan:
    """Output `o` reads `min(floor(o * step), n - 1)`, with each step in float32, where `step` is `n / size`.

    `half_pixel_centers` puts `o + 0.5` for `o`. With `align_corners` the step is `(n - 1) / (size - 1)`, unless the
    size is 1, and the product is rounded half up. A row `[1, 2, 3]` resized to 2 is `[1, 2]`, and with either flag
    `[1, 3]`.
    """
    return Copy.of(_axes(_nearest, input, size, align_corners, half_pixel_centers))


@constrained(**_CONSTRAINTS)
def tf_resize_bilinear(input: Tensor, size: Ints, align_corners: bool, half_pixel_centers: bool) -> Plan:
    """Mixes the two inputs around `o * step`, or with `half_pixel_centers` around `(o + 0.5) * step - 0.5`.

    The step is as for `tf_resize_nearest`, and the edge repeats. Any floating input is converted to float32, and
    gives float32. A row `[0, 4]` resized to 4 is `[0, 2, 4, 4]`, and with `half_pixel_centers` `[0, 1, 3, 4]`.

    For `int8` and `int16` the step is first rounded to a multiple of 1/1024, and half of it is rounded down to one.
    The sum is then exact, and its ties go away from zero. For `uint8` every step is in float32, without fused
    multiply-adds, and 0.5 is added before the result is truncated.
    """
    arguments = input, size, align_corners, half_pixel_centers
    if input.dtype.inexact:
        return Linear.of(_axes(_filtered, *arguments))
    if input.dtype.kind == "int":
        return Rounded.of(_axes(_in_fixed_point, *arguments))
    return RoundedInFloat32.of(_axes(_in_float32, *arguments))


def _axes(axis: Callable[..., Axis], input: Tensor, size: Ints, corners: bool, centres: bool) -> list[Axis]:
    require_nhwc(input.shape)
    require(min(size) >= 1, "C3", size)
    require(not (corners and centres), "C4", "both")
    resized = [axis(n, m, corners and m > 1, centres) for n, m in zip(input.shape[1:3], size, strict=True)]
    return [*kept(input.shape[:1]), *resized, *kept(input.shape[3:])]


def _nearest(n: int, m: int, corners: bool, centres: bool) -> Axis:
    step = f32(f32(n - corners) / f32(m - corners))
    return Axis(n, m, lambda o: (min(floor(f32(f32(f32(o) + 0.5 * centres) * step) + 0.5 * corners), n - 1),))


@lru_cache(maxsize=4096)
def _filtered(n: int, m: int, corners: bool, centres: bool) -> Axis:
    step, dyadic = Fraction(n - corners, m - corners), is_dyadic(n - corners, m - corners)
    return Filter(step, (step - 1) * HALF * centres, LINEAR, "stop", dyadic=dyadic).axis(n, m)


@lru_cache(maxsize=4096)
def _in_fixed_point(n: int, m: int, corners: bool, centres: bool) -> Axis:
    step = (_ONE * (n - corners) + (m - corners) // 2) // (m - corners)
    return TwoTaps(lambda o: _around((o * step + (step // 2 - _ONE // 2) * centres) / _ONE, n, float)).axis(n, m)


@lru_cache(maxsize=4096)
def _in_float32(n: int, m: int, corners: bool, centres: bool) -> Axis:
    step, half = f32(f32(n - corners) / f32(m - corners)), 0.5 * centres
    return TwoTaps(lambda o: _around(f32(f32(f32(f32(o) + half) * step) - half), n, f32)).axis(n, m)


def _around(x: float, n: int, rounded: Callable[[float], float]) -> Pair:
    low = min(max(floor(x), 0), n - 1)
    fraction = rounded(x - low)
    return (low, rounded(1 - fraction)), (min(ceil(x), n - 1), fraction)


_PARAMETERS = (
    Parameter("size", "per_axis", "size", 2, values=range(1, 9)),
    Parameter("align_corners", "flag", "mode", default=False),
    Parameter("half_pixel_centers", "flag", "mode", default=False),
)
_BILINEAR_DTYPES = [{"input": dtype, "output": FLOAT32 if dtype.inexact else dtype} for dtype in NUMBERS]
OPS = [
    forward_only(tf_resize_nearest, Signature([IMAGE], NUMBERS), _PARAMETERS, "copy"),
    forward_only(tf_resize_bilinear, Signature([IMAGE], _BILINEAR_DTYPES), _PARAMETERS, "weighted"),
]
