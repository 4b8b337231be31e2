"""Models that name no cause. They only mark out the elements that a known divergence may excuse."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, is_subnormal, numbers, raw
from opconform.conformance.core.buffers import Placement
from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import lowest_windows, spatial_axes
from opconform.conformance.diagnose.fault_models.model import FaultModel, plan_with
from opconform.conformance.judge.answers import Exact, ExpectedResults
from opconform.conformance.judge.expected import expected
from opconform.oracle import Op, Precision
from opconform.oracle.filters import Filter
from opconform.oracle.precision import STORAGE, roundoffs
from opconform.oracle.sampling import Sampled, Sampler


def _gathers(op: Op) -> bool:
    return not (op.is_backward or op.sums or op.index_operand or op.coordinates_operand or op.origin)


def _samples(op: Op) -> bool:
    return bool(op.coordinates_operand)


def _marking(
    id: str, description: str, marks: Callable[[Case], Array], applies: Callable[[Op], bool] = _gathers
) -> FaultModel:
    def predict(case: Case) -> ExpectedResults:
        """Of a backward's results, only the last is marked."""
        free, right = marks(case), expected(case)
        marked = case.op.results[-1:] if case.op.is_backward else case.op.results
        return right | {
            name: Exact(right[name].dtype, right[name].shape, right[name].typical(), free) for name in marked
        }

    return FaultModel(id, description, [predict], applies, nameable=False)


def _gives_nan(case: Case) -> Array:
    right = expected(case)[case.op.results[0]]
    return np.isnan(numbers(right.typical(), right.dtype))


def _taps_among(case: Case, inputs: Array) -> Array:
    """Returns, for each output, how many of the marked inputs it reads."""
    if any(side.blocked for side in (case.plan.input, case.plan.output)):
        raise ValueError("its taps are not in the order of its outputs")
    return np.asarray(np.append(inputs, False)[vectorized.taps(case.plan)].sum(axis=1))


def _reads_a_negative(case: Case) -> Array:
    return _taps_among(case, numbers(raw(case.primary), case.dtype) < 0) > 0


def _reads_a_subnormal(case: Case) -> Array:
    return _taps_among(case, is_subnormal(raw(case.primary), case.dtype)) > 0


def _has_uncountable_taps(case: Case) -> Array:
    return np.asarray(_taps_among(case, np.ones(case.primary.count, bool)) > 2**case.dtype.precision)


def _is_past_first_sample(case: Case) -> Array:
    marks = np.ones(case.result_shape, bool)
    marks[:1] = False
    return marks.ravel()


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


def _on_an_element(case: Case) -> Array:
    """Of ONNX's Resize: along some axis that is not exact in floating point, the sample is a whole number."""
    if (case.op.dialect, case.op.family) != ("onnx", "resize"):
        raise ValueError("it has no samples")
    plan = plan_with(case, case.params | {"mode": "linear"})
    marks = np.zeros(plan.output.shape, bool)
    for k, axis in enumerate(plan.axes):
        if isinstance(filter := axis.weighting, Filter) and not filter.dyadic:
            samples = float(filter.start) + float(filter.step) * np.arange(axis.length)
            marks |= (abs(samples - np.rint(samples)) < 1e-9).reshape(-1, *[1] * (marks.ndim - 1 - k))
    if marks.shape != case.result_shape:
        raise ValueError("it is read with another size")
    return marks.ravel()


def _starts_past_32_bits(case: Case) -> Array:
    marks = np.zeros(case.result_shape, bool)
    for k in spatial_axes(case.op, marks.ndim):
        size, length = case.shape[k], case.result_shape[k]
        ends = np.arange(1, length + 1) * size + length - 1  # before the division that rounds them up
        marks |= (ends >= 2**31).reshape(-1, *[1] * (marks.ndim - 1 - k))
    return marks.ravel()


FAULT_MODELS = [
    _marking(
        "windows-past-32-bits",
        "only the outputs differ whose position, times the input's size, is past 32 bits",
        _starts_past_32_bits,
    ),
    _marking("whole-samples", "only the elements differ whose sample lies just on an input", _on_an_element),
    _marking("nan-results", "only the elements differ that should be NaN", _gives_nan),
    _marking("negative-taps", "only the elements differ that read a negative one", _reads_a_negative),
    _marking("subnormal-taps", "only the elements differ that read a subnormal", _reads_a_subnormal),
    _marking("long-windows", "only the windows differ whose taps the dtype cannot count", _has_uncountable_taps),
    _marking("later-samples", "only the samples after the batch's first differ", _is_past_first_sample),
    _marking("far-taps", "only the samples differ whose taps the dtype cannot number", _has_a_far_tap, _samples),
    _marking("last-taps", "only the samples differ that may reach the end of a long axis", _may_reach_an_end, _samples),
    _marking(
        "offsets-past-16-bits",
        "only the samples differ that lie 2**15 elements or more from the start of their plane",
        _has_an_offset_past_16_bits,
        _samples,
    ),
    _marking("lowest-windows", "only the windows differ that hold nothing but the lowest value", lowest_windows),
    _marking("padding-elements", "only the padding differs", lambda case: case.sources < 0),
]
