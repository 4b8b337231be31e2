"""Faults of linear and cubic resizing: where the sample lies, which filter it meets, and what happens at an edge."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.weights import Taps, filter_taps, taps_of
from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor, defined_by, defined_in
from opconform.conformance.diagnose.fault_models.reweighting import at_samples, with_axes, with_filter, with_taps
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.diagnose.inference.expressions import FUNCTIONS
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.expected import expected_sums
from opconform.oracle import Op
from opconform.oracle.axes import Axis
from opconform.oracle.ball import Ball
from opconform.oracle.filters import CUBIC, HALF, LINEAR, Filter, Kernel
from opconform.oracle.ops.torch.interpolate import upsample_bicubic, upsample_bicubic_aa, upsample_bilinear_aa
from opconform.oracle.precision import Roundoffs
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


def _unclamped_taps(f: Filter, axis: Axis, u: Roundoffs) -> Taps:
    """Returns the taps as if the input went on, before anything is done about its edges."""
    f = replace(f, edge="normalize" if f.normalizes else "repeat")
    margin = int(2 * f.stretch + abs(f.start)) + 3
    wider = axis._replace(size=axis.size + 2 * margin)
    x = _samples(f, wider, u)
    taps = filter_taps(f, wider, Ball(x.mid + margin, x.radius + 4 * margin * np.finfo(x.mid.dtype).eps), u)
    return taps._replace(inputs=taps.inputs - margin)


def _samples(f: Filter, axis: Axis, u: Roundoffs) -> Ball:
    return f.sample(axis, np.arange(axis.length, dtype=type(u.arithmetic)), u)


def _at_edges(inputs_of: Callable[[Array, int], Array]) -> Predictor:
    """Moves the taps that lie outside the input. One that `inputs_of` leaves there counts as 0."""

    def change(axis: Axis, u: Roundoffs) -> Taps | None:
        if not isinstance(axis.weighting, Filter):
            return None
        taps = _unclamped_taps(axis.weighting, axis, u)
        taps = taps._replace(inputs=inputs_of(taps.inputs, axis.size).astype(np.int64))
        return taps.where((taps.inputs >= 0) & (taps.inputs < axis.size))

    return with_taps(change)


def _not_normalized(divided: bool) -> Predictor:
    def change(axis: Axis, u: Roundoffs) -> Taps:
        f = axis.weighting
        assert isinstance(f, Filter)
        taps = filter_taps(f, axis, _samples(f, axis, u), u, normalize=False)
        return taps._replace(weight=taps.weight.times(Ball(u.real(1 / f.stretch if divided else _ONE))))

    return with_taps(change)


def _extrapolating(axis: Axis, u: Roundoffs) -> Taps | None:
    """A sample before the first input is truncated to it, and keeps its negative fraction."""
    if not isinstance(axis.weighting, Filter) or axis.weighting.overshoots:
        return None
    taps = taps_of(axis._replace(weighting=replace(axis.weighting, edge="stop")), u)
    x = _samples(replace(axis.weighting, edge="repeat"), axis, u)
    before = np.minimum(x.mid, 0)[taps.outputs] * (axis.size > 1)
    mid = taps.weight.mid + before * np.where(taps.inputs == 0, -1, taps.inputs == 1)
    return taps._replace(weight=Ball(mid, taps.weight.radius + x.radius[taps.outputs]))


# These are functions and no rules, since a rule has other intervals, and stored entries rely on theirs.
FAULT_MODELS = Table()
add = FAULT_MODELS.adder(_resizes)
add("asymmetric", "output `o` samples at `o * step`, as in ONNX's asymmetric mode", *_starting(lambda f, axis: _ZERO))
add(
    "half-pixel-with-corners",
    "the half-pixel offsets are applied although the corners are aligned",
    with_filter(lambda f, axis: replace(f, start=(f.step - 1) * HALF)),
)
add(
    "lone-output-at-zero",
    "an output of size 1 samples the first input, as in ONNX's pytorch_half_pixel mode",
    with_filter(lambda f, axis: replace(f, start=_ZERO) if axis.length == 1 else None),
)
add(
    "lone-output-at-centre",
    "with aligned corners, an output of size 1 samples the middle and not the first input",
    with_filter(lambda f, axis: None if f.step else replace(f, start=(axis.size - 1) * HALF)),
)
_mirrored = _at_edges(FUNCTIONS["reflect"]), _at_edges(FUNCTIONS["symmetric"])
add("edge-taps-mirrored", "taps outside the input are mirrored into it", *_mirrored)
_wrapped = _at_edges(np.mod), _at_edges(lambda i, n: np.minimum(i, n - 1) % n)
add("edge-taps-wrap", "taps outside the input wrap round to its other end", *_wrapped)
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
add(
    "sample-held-inside",
    "a cubic's sample is held within the input, as a linear one is",
    at_samples(lambda f, axis, x: x.clamped(0, 2 * axis.size + axis.length)),
    at_samples(lambda f, axis, x: x.clamped(0, axis.size - 1)),
    applies=_is_cubic,
)
add(
    "extrapolates",
    "a sample before the first input is not held there, and extrapolates",
    with_taps(_extrapolating),
    applies=lambda op: _filters(op) and not _antialiases(op) and not _is_cubic(op),
)
_left_outside = _at_edges(lambda i, n: i), _at_edges(lambda i, n: np.maximum(i, 0))
add("edge-taps-zero", "taps outside the input count as 0", *_left_outside)
_REPEATED = "taps outside the input repeat its edge, and are not left out"
add("edge-taps-repeat", _REPEATED, _at_edges(lambda i, n: np.clip(i, 0, n - 1)), applies=_antialiases)
_NOT_SCALED = "the weights are not scaled to add up to 1"
add("weights-not-normalized", _NOT_SCALED, *map(_not_normalized, (False, True)), applies=_antialiases)
_LEFT_OUT = "taps outside the input are left out, and the rest scaled up, as in Pillow"
add("edge-taps-left-out", _LEFT_OUT, _setting(edge="normalize"), applies=defined_by(upsample_bicubic))
_as_plain = with_filter(
    lambda f, axis: replace(f, stretch=_ONE, edge="repeat", kernel=CUBIC if f.overshoots else LINEAR)
)
_NOT_WIDENED = "the filter is not widened, so there is no antialiasing"
add("antialias-ignored", _NOT_WIDENED, _setting(stretch=_ONE), _as_plain, applies=_antialiases)
_widened = with_filter(lambda f, axis: replace(f, stretch=f.step, edge="normalize") if f.step > 1 else None)
add("antialiases", "the filter is widened where the image shrinks, which is antialiasing", _widened, applies=_plain)
