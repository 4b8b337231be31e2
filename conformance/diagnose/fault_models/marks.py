"""Models that name no cause. They only mark out the elements that a known divergence may excuse."""

from collections.abc import Callable

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, is_subnormal, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import spatial_axes
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.judge.answers import Exact, ExpectedResults
from opconform.conformance.judge.expected import expected
from opconform.oracle import Op


def _gathers(op: Op) -> bool:
    by_axes = op.combines not in ("sampled", "product", "formula")
    return by_axes and not (op.is_backward or op.sums or op.index_operand or op.spec_file)


def _gathers_or_is_a_formula(op: Op) -> bool:
    return _gathers(op) or (op.is_formula and not op.is_backward)


def marking(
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


def _starts_past_32_bits(case: Case) -> Array:
    marks = np.zeros(case.result_shape, bool)
    for k in spatial_axes(case.op, marks.ndim):
        size, length = case.shape[k], case.result_shape[k]
        ends = np.arange(1, length + 1) * size + length - 1  # before the division that rounds them up
        marks |= (ends >= 2**31).reshape(-1, *[1] * (marks.ndim - 1 - k))
    return marks.ravel()


_PAST_32_BITS = "only the outputs differ whose position, times the input's size, is past 32 bits"
FAULT_MODELS = [
    marking("windows-past-32-bits", _PAST_32_BITS, _starts_past_32_bits),
    marking("nan-results", "only the elements differ that should be NaN", _gives_nan, _gathers_or_is_a_formula),
    marking("negative-taps", "only the elements differ that read a negative one", _reads_a_negative),
    marking("subnormal-taps", "only the elements differ that read a subnormal", _reads_a_subnormal),
    marking("long-windows", "only the windows differ whose taps the dtype cannot count", _has_uncountable_taps),
    marking("later-samples", "only the samples after the batch's first differ", _is_past_first_sample),
    marking("padding-elements", "only the padding differs", lambda case: case.sources < 0),
]
