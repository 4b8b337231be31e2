"""Judges the results of a formula. An element is right if some value in its ball is stored as it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, lru_cache
from math import prod

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, raw
from opconform.conformance.judge.answers import Expected, ExpectedResults, Ranges
from opconform.conformance.judge.balls import enclose
from opconform.conformance.judge.balls.arithmetic import Arithmetic, Balls, least_normal
from opconform.conformance.judge.sums import rounding_slack
from opconform.oracle import DType, Op, Precision, Tensor
from opconform.oracle.bounds import stored_range
from opconform.oracle.formulas.nodes import Node, in_order
from opconform.oracle.formulas.plan import Formula
from opconform.oracle.precision import DEFAULT_PRECISION, accumulator_for

_MANY_STEPS = 2.0**30
_SHORT = 256  # terms, up to which the worst case of a sum is near the usual one


@dataclass(frozen=True)
class Evaluation:
    """The results of one call, which share most of their nodes. They are worked out once for each precision."""

    results: Mapping[str, Node]
    operands: Mapping[str, Tensor]
    dtype: DType
    assumed: Mapping[str, str] = field(default_factory=dict)  # by a fault model, besides the backend's precision
    _balls: dict[Precision, dict[str, Balls]] = field(default_factory=dict, init=False, repr=False)

    def answers(self) -> ExpectedResults:
        return {name: Enclosed(self, name) for name in self.results}

    def held_to(self, precision: Precision) -> Precision:
        return Precision(**{**precision._asdict(), **self.assumed})

    def balls(self, precision: Precision) -> dict[str, Balls]:
        if precision not in self._balls:
            found = self.enclosing(list(self.results.values()), Arithmetic(self.dtype, self.held_to(precision)))
            self._balls[precision] = {
                name: each.moved(np.ravel) for name, each in zip(self.results, found, strict=True)
            }
        return self._balls[precision]

    def enclosing(self, nodes: Sequence[Node], arithmetic: Arithmetic) -> list[Balls]:
        return enclose(
            nodes, {name: numbers(raw(each), each.dtype) for name, each in self.operands.items()}, arithmetic
        )

    def middles(self, name: str) -> Array:
        """Returns the true values of a result, which are the same under every precision."""
        return self.balls(next(iter(self._balls), DEFAULT_PRECISION))[name].mid


class Enclosed(Expected):
    def __init__(self, evaluation: Evaluation, name: str) -> None:
        self.evaluation, self.name = evaluation, name
        self.dtype, self.shape = evaluation.dtype, evaluation.results[name].shape

    def balls(self, precision: Precision) -> Balls:
        return self.evaluation.balls(precision)[self.name]

    def typical(self) -> Array:
        return self._typical

    @property
    def middles(self) -> Array:
        return self.evaluation.middles(self.name)

    @cached_property
    def _typical(self) -> Array:
        return _stored(self.middles, self.dtype)

    def interval(self, precision: Precision) -> tuple[Array, Array]:
        """Returns each element's middle and radius. What is only an underflow beside the result counts as no radius."""
        balls = self.balls(precision)
        underflow = least_normal(accumulator_for(self.dtype)) * _MANY_STEPS
        is_negligible = np.abs(balls.finite).max(initial=0) > underflow * _MANY_STEPS
        return balls.finite, np.where(is_negligible & (balls.radius < underflow), 0, balls.radius)

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        balls, values = self.balls(precision), numbers(raw(got), self.dtype)
        wrong = is_outside(values, balls, self.dtype, self.evaluation.held_to(precision))
        return wrong, int(np.count_nonzero(balls.is_open))

    def is_unusual(self, got: Array, precision: Precision) -> Array:
        """Marks the elements that only the worst case of a long sum accounts for."""
        node, precision = self.evaluation.results[self.name], self.evaluation.held_to(precision)
        if max(prod(each.shape) for each in in_order([node])) <= _SHORT:
            return np.zeros(len(got), bool)
        (usual,) = self.evaluation.enclosing([node], Arithmetic(self.dtype, precision, is_usual=True))
        return is_outside(got, usual.moved(np.ravel), self.dtype, precision)

    def allowed(self, k: int, precision: Precision) -> list[Ranges]:
        balls, precision = self.balls(precision), self.evaluation.held_to(precision)
        mid, radius = balls.mid[k], balls.radius[k]
        if radius == np.inf:
            return [[(-np.inf, np.inf), (np.nan, np.nan)]]
        if not np.isfinite(mid):
            return [[(float(mid), float(mid))]]
        low, high = (Fraction(*end.as_integer_ratio()) for end in (mid - radius, mid + radius))
        is_flushed = precision.subnormals == "flush" and abs(mid) - radius < least_normal(self.dtype)
        return [[stored_range(self.dtype, low, high, precision), *([(0.0, 0.0)] if is_flushed else [])]]


@lru_cache(maxsize=4)  # a trial's verdict, its evidence and its diagnosis all ask
def formula_answers(op: Op, plan: Formula, *operands: tuple[str, Tensor]) -> ExpectedResults:
    """Returns the results that follow if the forward op has this plan."""
    inputs = dict(operands)
    return Evaluation(plan.results_of(op), inputs, inputs[op.tensors[0]].dtype).answers()


def is_outside(got: Array, balls: Balls, dtype: DType, precision: Precision) -> Array:
    """Marks the elements that no value in their ball would be stored as. All arrays are flat."""
    with np.errstate(all="ignore"):
        wrong = ~(np.abs(got - balls.mid) <= balls.radius) & ~balls.is_open
        doubtful = np.flatnonzero(wrong)
        got, mid, radius = got[doubtful], balls.mid[doubtful], balls.radius[doubtful]
        error, reach = np.abs(got - mid), radius + rounding_slack(dtype, got, mid, precision)
        right = error < reach
        ties = np.flatnonzero(error == reach)
        right[ties] = got[ties] == numbers(_stored(mid[ties] + np.sign(got - mid)[ties] * radius[ties], dtype), dtype)
        right &= np.isfinite(got) & np.isfinite(mid)
        right |= (got == mid) | (np.isnan(got) & np.isnan(mid))
        outward = mid * np.sign(got) + radius
        right |= np.isinf(got) & (outward >= mid.dtype.type(dtype.largest) * (1 + 2.0 ** -(dtype.precision + 1)))
        if precision.store == "truncate":
            right |= (np.abs(got) == dtype.largest) & np.isfinite(mid) & (outward >= dtype.largest)
        if precision.subnormals == "flush":
            right |= (got == 0) & (np.abs(mid) - radius < least_normal(dtype))
    wrong[doubtful[right]] = False
    return np.asarray(wrong)


def _stored(values: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        return raw(cast(from_numpy(values.astype(np.float64)), dtype))
