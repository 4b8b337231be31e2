"""Faults of sampling at a grid."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw, with_raw
from opconform.conformance.core.buffers import Placement
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.marks import marking
from opconform.conformance.diagnose.fault_models.model import Predictor, defined_in
from opconform.conformance.diagnose.fault_models.reweighting import assuming
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.expected import expected, expected_sums
from opconform.oracle import Precision
from opconform.oracle.ball import Ball, Number
from opconform.oracle.filters import HALF
from opconform.oracle.precision import STORAGE, Roundoffs, roundoffs
from opconform.oracle.sampling import Sampled, Sampler


@dataclass(frozen=True)
class _Altered(Sampler):
    altered: Callable[[Sampler, Number, Roundoffs], tuple[Ball, Ball]] = Sampler.sample

    def sample(self, g: Number, u: Roundoffs) -> tuple[Ball, Ball]:
        return self.altered(Sampler(self.size, self.kernel, self.outside, self.corners), g, u)


def _samplers(change: Callable[[Sampler], Sampler]) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        assert isinstance(case.base, Sampled)
        samplers = tuple(map(change, case.base.samplers))
        return None if samplers == case.base.samplers else expected_sums(case, replace(case.base, samplers=samplers))

    return predict


def _sampling(altered: Callable[[Sampler, Number, Roundoffs], tuple[Ball, Ball]], **only: Any) -> Predictor:
    predict = _samplers(lambda each: _Altered(each.size, each.kernel, each.outside, each.corners, altered=altered))
    return lambda case: predict(case) if only.items() <= case.params.items() else None


def _nudged(shift: Callable[[Number], Number]) -> Predictor:
    """Each sample of `nearest` is moved a little, which settles its ties in some direction."""

    def altered(own: Sampler, g: Number, u: Roundoffs) -> tuple[Ball, Ball]:
        x, speed = own.sample(g, u)
        return Ball(x.mid + shift(x.mid) * u.real(Fraction(1, 2**30)), x.radius), speed

    return _sampling(altered, mode="nearest")


def _clamped_outside(own: Sampler, g: Number, u: Roundoffs) -> tuple[Ball, Ball]:
    x, speed = own.sample(g, u)
    outside = abs(g) > 1
    return Ball(x.mid + outside * (x.clamped(0, own.size - 1).mid - x.mid), x.radius), speed


def _at_speed(speed_of: Callable[[Sampler, Number, Roundoffs], Ball]) -> Predictor:
    return _sampling(lambda own, g, u: (own.sample(g, u)[0], speed_of(own, g, u)))


def _unpadded(own: Sampler, g: Number, u: Roundoffs) -> Ball:
    return replace(own, outside="zeros").sample(g, u)[1]


def _unsigned(own: Sampler, g: Number, u: Roundoffs) -> Ball:
    speed = own.sample(g, u)[1]
    return Ball(abs(speed.mid), speed.radius)


def _other_mirror(own: Sampler, g: Number, u: Roundoffs) -> tuple[Ball, Ball]:
    x, speed = replace(own, outside="zeros").sample(g, u)
    folded, direction = replace(own, corners=not own.corners).reflected(Ball(x.mid, 4 * x.radius), u)
    return folded.clamped(0, own.size - 1), speed.times(direction)


def _swapped(case: Case) -> ExpectedResults | None:
    name, grid = "grid", case.inputs["grid"]
    return expected(case.with_inputs({name: with_raw(grid, np.flip(raw(grid).reshape(-1, grid.shape[-1]), 1))}))


def _samples_along_each_axis(case: Case) -> list[tuple[Sampler, Array]]:
    """Returns each spatial axis's sampler, with the grid's coordinates along that axis."""
    grid = case.operands.coordinates
    assert isinstance(case.base, Sampled)
    assert grid is not None
    coordinates = numbers(raw(grid), grid.dtype).astype(np.float64).reshape(grid.shape)
    return [(sampler, coordinates[..., -1 - k]) for k, sampler in enumerate(case.base.samplers)]


def _of_points(case: Case, marks_by_axis: Iterable[Array]) -> Array:
    """Spreads marks on the grid's points over the output or, for a backward, over the gradient of the grid."""
    marks = np.any(list(marks_by_axis), axis=0)
    spread = marks[..., None] if case.op.is_backward else marks[:, None]
    return np.broadcast_to(spread, case.shape_of(case.op.results[-1])).ravel()


def _has_a_far_tap(case: Case) -> Array:
    """Marks the samples with a tap so far out that the dtype cannot hold the halves of a reflection there."""
    farthest = (
        np.maximum((np.abs(coordinates) + 1) * sampler.size / 2 + 3, sampler.size)
        for sampler, coordinates in _samples_along_each_axis(case)
    )
    return _of_points(case, (each >= 2 ** (case.dtype.precision - 1) for each in farthest))


def _highest_taps(case: Case) -> list[Array]:
    """Returns, along each axis, the highest position that each sample may read with coordinates in its own dtype."""
    u, highest = roundoffs(Precision(coordinates=STORAGE), case.dtype, float), []
    for sampler, coordinates in _samples_along_each_axis(case):
        x, _ = replace(sampler, kernel=None).sample(coordinates, u)
        highest.append(np.clip(x.mid + x.radius + 3 + 2 * u.coordinates * sampler.size, 0, sampler.size - 1))
    return highest


def _may_reach_an_end(case: Case) -> Array:
    """Marks the samples that may reach the end of an axis whose last position the dtype cannot hold."""
    ends = zip(_highest_taps(case), case.shape[2:], strict=True)
    return _of_points(case, ((taps >= size - 1) & (size - 1 > 2**case.dtype.precision) for taps, size in ends))


def _has_an_offset_past_16_bits(case: Case) -> Array:
    strides = Placement.of(case.dtype, case.shape, case.layouts.get(case.op.forward_op.tensors[0])).strides
    offsets = np.sum([taps * stride for taps, stride in zip(_highest_taps(case), strides[2:], strict=True)], axis=0)
    return _of_points(case, [offsets >= 2**15])


_FILES = "torch.grid_sample", "onnx.grid_sample"
_samples = defined_in(*_FILES)
FAULT_MODELS = Table()
add = FAULT_MODELS.adder(_samples)
add("grid-axes-swapped", "the grid's x and y are swapped", _swapped)
_AWAY = "a sample halfway between two elements takes the later one, or the one further from 0, and not the even one"
add("ties-round-away", _AWAY, _nudged(lambda x: 1), _nudged(lambda x: (x > 0) * 2 - 1))
_floored = _nudged(lambda x: 1 - 2**29), _nudged(lambda x: (1 - 2**29) * ((x >= 0) * 2 - 1))
add("nearest-floors", "the sample is rounded down, not to the nearest", *_floored)
add(
    "rounds-before-reflecting",
    "a sample is rounded to an element before it is reflected, which settles a tie the other way",
    _samplers(lambda each: replace(each, rounds_first=each.kernel is None and each.outside == "reflection")),
)
_mirrored = _sampling(_other_mirror, padding_mode="reflection")
add("reflects-at-other-edge", "reflection is about the other of the edge pixel's centre and its border", _mirrored)
_CLAMPED = "a cubic sample outside the input is moved to the border, where each of its taps should be"
_clamped = [_sampling(_clamped_outside, mode=mode, padding_mode="border") for mode in ("cubic", "bicubic")]
add("cubic-sample-clamped", _CLAMPED, *_clamped, applies=defined_in(*_FILES, backward=False))
add(
    "narrow-coordinates",
    "the errors are no larger than coordinates and sums in {dtype} would make",
    assuming(lambda dtype: Precision(STORAGE, coordinates=STORAGE) if dtype.size == 2 else None),
    vague=True,
    declaration={"accumulate": STORAGE, "coordinates": STORAGE},
)
add = FAULT_MODELS.adder(defined_in(*_FILES, backward=True))
_unscaled = _at_speed(lambda own, g, u: own.sample(g, u)[1].times(Ball(u.real(1 / (max(own.extent, 1) * HALF)))))
add("grid-gradient-unscaled", "the grid's gradient is per pixel, and not scaled to the grid's range", _unscaled)
_UNPADDED = "the grid's gradient ignores that the sample has stopped at the border, or has been reflected"
add("grid-gradient-ignores-padding", _UNPADDED, _at_speed(_unpadded), _at_speed(_unsigned))
_FAR_IN = "only the samples differ that lie 2**15 elements or more from the start of their plane"
FAULT_MODELS += [
    marking("far-taps", "only the samples differ whose taps the dtype cannot number", _has_a_far_tap, _samples),
    marking("last-taps", "only the samples differ that may reach the end of a long axis", _may_reach_an_end, _samples),
    marking("offsets-past-16-bits", _FAR_IN, _has_an_offset_past_16_bits, _samples),
]
