"""Faults of linear and cubic resizing: where the sample lies, which filter it meets, and what happens at an edge."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor, defined_by, defined_in
from opconform.conformance.diagnose.fault_models.reweighting import at_samples, with_axes, with_filter
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.expected import expected_sums
from opconform.oracle import Op
from opconform.oracle.axes import Axis
from opconform.oracle.ball import Ball
from opconform.oracle.filters import CUBIC, HALF, LINEAR, Filter, Kernel
from opconform.oracle.ops.torch.interpolate import upsample_bicubic, upsample_bicubic_aa, upsample_bilinear_aa
from opconform.oracle.registry import family_of
from opconform.oracle.sampling import Sampled

_resizes = defined_in("torch.interpolate")
_antialiases = defined_by(upsample_bilinear_aa, upsample_bicubic_aa)
_is_cubic = defined_by(upsample_bicubic, upsample_bicubic_aa)
_ZERO, _ONE = Fraction(0), Fraction(1)


def _filters(op: Op) -> bool:
    """The other dialects' modes are models by themselves, so only some of these rules add anything to them."""
    return family_of(op) == "resize" and op.weighs


def _plain(op: Op) -> bool:
    return _resizes(op) and not _antialiases(op)


def _stepping(step_of: Callable[[Filter, Axis], Fraction]) -> Predictor:
    def change(f: Filter, axis: Axis) -> Filter:
        step = step_of(f, axis)
        centred, stretch = f.start == (f.step - 1) * HALF, max(step, _ONE) if f.normalizes else _ONE
        return replace(f, step=step, start=(step - 1) * HALF * centred, stretch=stretch, dyadic=False)

    return with_filter(change)


def _is_half_pixel(case: Case) -> bool:
    if "coordinate_transformation_mode" in case.params:
        return "half_pixel" in case.params["coordinate_transformation_mode"]
    return bool(case.params.get("half_pixel_centers", not case.params["align_corners"]))


def _starting(start_of: Callable[[Filter, Axis], Fraction]) -> list[Predictor]:
    """Whether or not the corners are aligned, or only where they are not."""
    everywhere = with_filter(lambda f, axis: replace(f, start=start_of(f, axis)))
    return [lambda case: everywhere(case) if _is_half_pixel(case) else None, everywhere]


def _scale_applied(only_if_others_change: bool) -> Predictor:
    def change(case: Case, k: int, axis: Axis) -> Axis | None:
        f, scales = axis.weighting, case.params["scales"]
        copies = only_if_others_change and case.shape == case.output_shape
        if (
            not isinstance(f, Filter)
            or not scales
            or axis.size != axis.length
            or case.params["align_corners"]
            or copies
        ):
            return None
        step = 1 / Fraction(scales[k])
        stretch = max(step, _ONE) if f.normalizes else _ONE
        return axis._replace(weighting=replace(f, step=step, start=(step - 1) * HALF, stretch=stretch, dyadic=False))

    return with_axes(change)


def _copies_whole(case: Case) -> ExpectedResults | None:
    return _copies_axis(case) if case.shape == case.output_shape else None


def _setting(**fields: Any) -> Predictor:
    return with_filter(lambda f, axis: replace(f, **fields))


_copies_axis = with_filter(lambda f, axis: replace(f, step=_ONE, start=_ZERO) if axis.size == axis.length else None)


def _swapped(f: Filter, axis: Axis, x: Ball) -> Ball:
    at = np.maximum(x.mid, 0) if f.edge == "stop" else x.mid
    return Ball(2 * np.floor(at) + 1 - at, x.radius + 2 * ((abs(at - np.rint(at)) <= x.radius) & (at > 0)))


def _stuck(along: int) -> Predictor:
    def change(case: Case, k: int, axis: Axis) -> Axis | None:
        f = axis.weighting
        return axis._replace(weighting=replace(f, step=Fraction(0))) if k == along and isinstance(f, Filter) else None

    return with_axes(change)


def _coefficient(a: Fraction) -> FaultModel:
    def in_a_grid(case: Case) -> ExpectedResults | None:
        base = case.base
        if not isinstance(base, Sampled) or base.samplers[0].kernel in (None, LINEAR, Kernel(a)):
            return None
        return expected_sums(
            case, replace(base, samplers=tuple(replace(each, kernel=Kernel(a)) for each in base.samplers))
        )

    in_a_resize = with_filter(lambda f, axis: replace(f, kernel=Kernel(a)) if f.kernel.cubic else None)
    elsewhere = defined_in("onnx.resize", "torch.grid_sample", "onnx.grid_sample")
    said = f"the cubic's coefficient is {float(a):g}"
    return FaultModel(
        f"cubic-coefficient-{-float(a):g}", said, [in_a_resize, in_a_grid], lambda op: _is_cubic(op) or elsewhere(op)
    )


# The taps as if the input went on. Each statement holds for the recipes that have its names.
_UNCLAMPED = "held = x; low = floor(x); i = low + j; i = tap; start = floor(x - reach) + 1; end = ceil(x + reach)"
_OF_ANY_DIALECT = f"""
extrapolates: a sample before the first input is not held there, and extrapolates
    held = x; low = min(max(trunc(held), 0), in - 1)
edge-taps-zero: taps outside the input count as 0
    {_UNCLAMPED}; inside = 0 <= i < in
    {_UNCLAMPED}; inside = i < in; read = max(i, 0)
"""
_OF_PYTORCH = f"""
half-pixel-with-corners: the half-pixel offsets are applied although the corners are aligned
    x = (o + 0.5) * step - 0.5
lone-output-at-zero: an output of size 1 samples the first input, as in ONNX's pytorch_half_pixel mode
    x = 0 if out == 1 else x
lone-output-at-centre: with aligned corners, an output of size 1 samples the middle and not the first input
    x = x if step else (in - 1) / 2
edge-taps-mirrored: taps outside the input are mirrored into it
    {_UNCLAMPED}; read = reflect(i, in)
    {_UNCLAMPED}; read = symmetric(i, in)
edge-taps-wrap: taps outside the input wrap round to its other end
    {_UNCLAMPED}; read = i % in
    {_UNCLAMPED}; read = min(i, in - 1) % in
"""
_HELD = """
sample-held-inside: a cubic's sample is held within the input, as a linear one is
    x = min(max(x, 0), 2 * in + out)
    x = min(max(x, 0), in - 1)
"""
_OF_ANTIALIASING = f"""
edge-taps-repeat: taps outside the input repeat its edge, and are not left out
    {_UNCLAMPED}; read = min(max(i, 0), in - 1)
weights-not-normalized: the weights are not scaled to add up to 1
    weight = filtered
    weight = filtered / stretch
"""
FAULT_MODELS = Table()
add = FAULT_MODELS.adder(_resizes)
add("asymmetric", "output `o` samples at `o * step`, as in ONNX's asymmetric mode", *_starting(lambda f, axis: _ZERO))
FAULT_MODELS.add_rules(_resizes, _OF_PYTORCH)
add(
    "scale-on-equal-sizes",
    "a given scale is applied to an axis whose size stays the same",
    *map(_scale_applied, (False, True)),
)
_COPIED = "where the sizes stay the same, the input is copied and a given scale is ignored"
add("equal-sizes-copied", _COPIED, _copies_whole, _copies_axis)
add(
    "first-sample-for-all", "along one axis, every output has the taps and weights of the first", *map(_stuck, range(3))
)
add = FAULT_MODELS.adder(_filters)
_late = _starting(lambda f, axis: f.step * HALF)
add("half-pixel-not-subtracted", "half a pixel is added before scaling, and not subtracted after it", *_late)
add("step-upside-down", "the step is out / in, not in / out", _stepping(lambda f, axis: f.step and 1 / f.step))
add("step-in-integers", "the step is found by integer division", _stepping(lambda f, axis: Fraction(int(f.step))))
_from_sizes = _stepping(lambda f, axis: f.step if f.start else Fraction(axis.size, axis.length))
add("step-from-sizes", "the step is in / out although the corners are aligned", _from_sizes)
FAULT_MODELS += map(_coefficient, (Fraction(-1, 2), Fraction(-3, 4), Fraction(-1)))
add("is-linear", "the filter is linear, not cubic", _setting(kernel=LINEAR), applies=_is_cubic)
_SWAPPED = "the weights of the two sides are swapped: `t` stands where `1 - t` should"
add("fractions-swapped", _SWAPPED, at_samples(_swapped), applies=lambda op: _filters(op) and not _antialiases(op))
FAULT_MODELS.add_rules(_is_cubic, _HELD)
FAULT_MODELS.add_rules(_filters, _OF_ANY_DIALECT)
FAULT_MODELS.add_rules(_antialiases, _OF_ANTIALIASING)
_LEFT_OUT = "taps outside the input are left out, and the rest scaled up, as in Pillow"
add("edge-taps-left-out", _LEFT_OUT, _setting(edge="normalize"), applies=defined_by(upsample_bicubic))
_as_plain = with_filter(
    lambda f, axis: replace(f, stretch=_ONE, edge="repeat", kernel=CUBIC if f.overshoots else LINEAR)
)
_NOT_WIDENED = "the filter is not widened, so there is no antialiasing"
add("antialias-ignored", _NOT_WIDENED, _setting(stretch=_ONE), _as_plain, applies=_antialiases)
_widened = with_filter(lambda f, axis: replace(f, stretch=f.step, edge="normalize") if f.step > 1 else None)
add("antialiases", "the filter is widened where the image shrinks, which is antialiasing", _widened, applies=_plain)
