"""The ways to make a fault model of a weighted op: change the taps of each axis, or state other results outright."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.weights import FixedTaps, Taps, filter_taps, taps_of
from opconform.conformance.diagnose.fault_models.model import Predictor, before_finishing, usual_roundoffs
from opconform.conformance.judge.answers import Expected, ExpectedResults
from opconform.conformance.judge.expected import expected, expected_sums
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import DType, Precision, Shape, Tensor
from opconform.oracle.axes import Axis, Mean
from opconform.oracle.ball import Ball
from opconform.oracle.filters import Filter
from opconform.oracle.plan import Linear, Plan
from opconform.oracle.precision import DEFAULT_PRECISION, Roundoffs


def divisors_of(plan: Plan) -> Array:
    """Returns the divisor of each output of a mean."""
    along = [
        [a.weighting.divisor(o) if isinstance(a.weighting, Mean) else 1 for o in range(a.length)] for a in plan.axes
    ]
    return reduce(np.multiply.outer, map(np.array, along)).ravel()


def with_axes(change: Callable[[Case, int, Axis], Axis | None]) -> Predictor:
    """`change` is given each weighted axis with its number among them, and gives None to leave it alone."""

    def predict(case: Case) -> ExpectedResults | None:
        if not case.op.weighs:
            return None
        base, axes = case.base, list(case.base.axes)
        for k, place in enumerate(place for place, axis in enumerate(axes) if axis.weighting):
            axes[place] = change(case, k, axes[place]) or axes[place]
        changed = any(a is not b for a, b in zip(axes, base.axes, strict=True))
        return (
            expected_sums(case, replace(base, axes=axes))
            if changed and isinstance(base, Linear) and case.size
            else None
        )

    return before_finishing(predict)


def with_filter(change: Callable[[Filter, Axis], Filter | None]) -> Predictor:
    def changed(case: Case, k: int, axis: Axis) -> Axis | None:
        other = change(axis.weighting, axis) if isinstance(axis.weighting, Filter) else None
        return None if other in (None, axis.weighting) else axis._replace(weighting=other)

    return with_axes(changed)


def with_taps(change: Callable[[Axis, Roundoffs], Taps | None]) -> Predictor:
    def changed(case: Case, k: int, axis: Axis) -> Axis | None:
        taps = change(axis, usual_roundoffs(case))
        return None if taps is None else axis._replace(weighting=FixedTaps(taps, axis.weighting))

    return with_axes(changed)


def keeping(kept: Callable[[Taps], Array]) -> Predictor:
    """With only some of the taps that have any weight."""

    def change(axis: Axis, u: Roundoffs) -> Taps:
        taps = taps_of(axis, u)
        taps = taps.where(taps.weight.mid != 0)
        return taps.where(kept(taps))

    return with_taps(change)


def assuming(precision_for: Callable[[DType], Precision | None]) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        precision = precision_for(case.dtype)
        if precision is None or not case.weighs:
            return None
        answers = {name: each for name, each in expected(case).items() if isinstance(each, Weighted)}
        coordinates = precision.coordinate(case.dtype)
        longest = max((each.longest_sampled_axis() for each in answers.values()), default=0)
        if coordinates.width < 32 and longest > 2 ** (coordinates.precision - 3):  # then any result would fit
            return None
        return {name: replace(each, assumed=precision) for name, each in answers.items()}

    return before_finishing(predict)


def stored(values: Array, dtype: DType) -> Array:
    """Numbers as a dtype holds them, and back as float64."""
    if not dtype.inexact:
        values = np.clip(np.floor(values + 0.5), dtype.lowest, dtype.largest)
    return (
        numbers(raw(cast(from_numpy(np.ravel(values).astype(np.float64)), dtype)), dtype)
        .astype(np.float64)
        .reshape(np.shape(values))
    )


@dataclass(frozen=True)
class Between(Expected):
    """Each element lies between two of the dtype's values. It is silent on those marked `free`."""

    dtype: DType
    shape: Shape
    low: Array
    high: Array
    free: Array | bool = False

    def typical(self) -> Array:
        return raw(cast(from_numpy(stored(self.low / 2 + self.high / 2, self.dtype)), self.dtype))

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        values = numbers(raw(got), self.dtype)
        return ~(((self.low <= values) & (values <= self.high)) | self.free), 0


def from_interval(change: Callable[[Case, Weighted, Array, Array], tuple[Array, Array] | None]) -> Predictor:
    """`change` turns the middle and the radius of the first result into its least and greatest stored values."""

    def predict(case: Case) -> ExpectedResults | None:
        if not case.weighs:
            return None
        results = expected(case)
        answer = results[case.op.results[0]]
        if not isinstance(answer, Weighted) or not case.size:
            return None
        ends = change(case, answer, *answer.interval(DEFAULT_PRECISION))
        if ends is None:
            return None
        wild = answer.is_wild()
        low, high = (np.where(wild, numbers(answer.typical(), answer.dtype), end) for end in ends)
        return results | {case.op.results[0]: Between(answer.dtype, answer.shape, low, high, wild)}

    return before_finishing(predict)


def at_samples(moved: Callable[[Filter, Axis, Ball], Ball | None]) -> Predictor:
    """With the usual weights around other samples."""

    def change(axis: Axis, u: Roundoffs) -> Taps | None:
        f = axis.weighting
        if not isinstance(f, Filter):
            return None
        f = replace(f, dyadic=False)
        x = moved(f, axis, replace(f, edge="repeat").sample(axis, np.arange(axis.length, dtype=type(u.arithmetic)), u))
        if x is None or not np.isfinite(x.mid).all():
            return None
        taps = filter_taps(f, axis, x.clamped(0, axis.size - 1) if f.edge == "stop" else x, u)
        return taps._replace(inputs=np.clip(taps.inputs, 0, axis.size - 1))

    return with_taps(change)
