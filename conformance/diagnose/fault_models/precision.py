"""Weighted sums in too narrow an arithmetic. Each variant follows the rounding closely enough to tell them apart."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, numpy_type, raw, raw_element, spacing
from opconform.conformance.core.case import Case
from opconform.conformance.core.sampling import check_coordinates
from opconform.conformance.core.weights import Taps, filter_taps, taps_of
from opconform.conformance.diagnose.fault_models.model import (
    Predictor,
    before_finishing,
    defined_in,
    narrower,
    usual_roundoffs,
)
from opconform.conformance.diagnose.fault_models.reweighting import (
    Between,
    assuming,
    at_samples,
    divisors_of,
    from_interval,
    stored,
    with_taps,
)
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import Derived, ExpectedResults
from opconform.conformance.judge.expected import expected, sums_of
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import DTYPES, DType, Op, Precision, Tensor
from opconform.oracle.axes import Axis, Mean, kept
from opconform.oracle.ball import Ball
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.filters import Filter
from opconform.oracle.plan import Linear, Operands, Transposed
from opconform.oracle.precision import DEFAULT_PRECISION, STORAGE, Roundoffs

_HALVES = (DTYPES["float16"], DTYPES["bfloat16"])
_MOST_TERMS = 300_000
Rounding = Callable[[Array], Array]


def _by_axes(op: Op) -> bool:
    return op.combines == "weighted"


def _hull(rounding: Rounding, ball: Ball) -> Ball:
    low, high = rounding(ball.mid - ball.radius), rounding(ball.mid + ball.radius)
    return Ball((low + high) / 2, (high - low) / 2)


def _split_at_the_end(axis: Axis, u: Roundoffs) -> Taps:
    """Past the last input, many kernels keep two taps and point both at it."""
    if not isinstance(axis.weighting, Filter) or axis.weighting.edge != "stop":
        return taps_of(axis, u)
    f = replace(axis.weighting, edge="repeat")
    x = f.sample(axis, np.arange(axis.length, dtype=type(u.arithmetic)), u)
    taps = filter_taps(f, axis, x.clamped(0, 2 * axis.size + axis.length), u)
    return taps._replace(inputs=np.clip(taps.inputs, 0, axis.size - 1))


def _weights(rounding: Rounding, listed: Callable[[Axis, Roundoffs], Taps] = taps_of) -> Predictor:
    def change(axis: Axis, u: Roundoffs) -> Taps:
        taps = listed(axis, u)
        exact = rounding(taps.weight.mid) == taps.weight.mid
        mid, radius = _hull(rounding, taps.weight)
        return taps._replace(
            weight=Ball(np.where(exact, taps.weight.mid, mid), radius * (1 + exact) + 2 * u.arithmetic)
        )

    return with_taps(change)


def _fractions(rounding: Rounding) -> Predictor:
    """Only `t` is rounded, and the weights follow from it."""

    def moved(f: Filter, axis: Axis, x: Ball) -> Ball:
        mid, radius = _hull(lambda at: np.floor(at) + rounding(at - np.floor(at)), x)
        return Ball(mid, radius + 2.0**-24)

    return at_samples(moved)


def _reciprocal(rounding: Rounding) -> Predictor:
    """The one weight of a whole pooling window is rounded."""

    def change(case: Case, answer: Weighted, mid: Array, radius: Array) -> tuple[Array, Array] | None:
        axes = case.base.axes
        if case.transposed or not any(isinstance(axis.weighting, Mean) for axis in axes):
            return None
        divisors = divisors_of(case.base)
        mid = mid * divisors * rounding(1 / divisors)
        return stored(mid - 2 * radius, case.dtype), stored(mid + 2 * radius, case.dtype)

    return from_interval(change)


def _fixed(bits: int, rounding: Rounding) -> Rounding:
    return lambda x: rounding(x * 2**bits) / 2**bits


def _coordinates(dtype: DType) -> list[Predictor]:
    q = partial(stored, dtype=dtype)

    def formula(f: Filter, axis: Axis, inner: Rounding) -> Ball:
        centre = 0.5 * (f.start != 0 or f.step == 1)
        x = inner(inner(inner(np.arange(axis.length) + centre) * q(np.array(float(f.step)))) - centre)
        return Ball(x, (abs(x) + 1) * 2.0**-22)

    return [
        at_samples(lambda f, axis, x: _widened(_hull(q, x))),
        at_samples(lambda f, axis, x: formula(f, axis, q)),
        at_samples(lambda f, axis, x: formula(f, axis, lambda each: each)),
    ]


def _widened(x: Ball) -> Ball:
    return Ball(x.mid, x.radius + 2.0**-24)


def _drifting(f: Filter, axis: Axis, x: Ball) -> Ball:
    steps = np.full(axis.length, np.float32(f.step), np.float32)
    steps[:1] = np.float32(0.5) * steps[:1] - np.float32(0.5) if f.start else 0
    return Ball(np.cumsum(steps).astype(x.mid.dtype), 0 * x.radius + 2.0**-23)


def _in_passes(between: Callable[[DType], DType | None], step: int) -> Predictor:
    """One axis at a time, with what each pass gives rounded to a dtype."""

    def predict(case: Case) -> ExpectedResults | None:
        dtype, answer = between(case.dtype), expected(case)[case.op.results[0]]
        order = [k for k, axis in enumerate(case.base.axes) if axis.weighting][::step]
        if dtype is None or len(order) < 2 or not case.size or not isinstance(answer, Weighted):
            return None
        values = numbers(raw(case.primary), case.dtype).astype(np.float64).reshape(case.primary.shape)
        x = Ball(values, 0 * values)
        for k in order:
            x = _one_pass(case, k, x if k == order[0] else _hull(partial(stored, dtype=dtype), x))
        low, high = (stored(x.mid + sign * x.radius, case.dtype).ravel() for sign in (-1, 1))
        return {
            case.op.results[0]: Between(
                case.dtype, answer.shape, low, high, answer.is_wild() | ~np.isfinite(low + high)
            )
        }

    return before_finishing(predict)


def _one_pass(case: Case, k: int, x: Ball) -> Ball:
    base = Linear.of([*kept(x.mid.shape[:k]), case.base.axes[k], *kept(x.mid.shape[k + 1 :])])
    plan = base.transposed() if case.transposed else base
    assert isinstance(plan, Linear | Transposed)
    (mid, radius), (spread, _) = (
        Weighted(plan, Operands(cast(from_numpy(each), FLOAT32))).interval(DEFAULT_PRECISION) for each in x
    )
    return Ball(mid.reshape(plan.output.shape), (radius + 2 * abs(spread)).reshape(plan.output.shape))


def _added_in_storage(order: str, rounds_terms: bool, divides_last: bool) -> Predictor:
    """Term by term, with a rounding after each addition."""

    def predict(case: Case) -> ExpectedResults | None:
        if (
            case.dtype not in _HALVES
            or not case.weighs
            or case.operands.data.dtype is not case.dtype
            or not case.size
            or not _by_axes(case.op)
        ):
            return None
        answer = expected(case)[case.op.results[0]]
        assert isinstance(answer, Weighted)
        if divides_last and (case.transposed or answer.plan.scheme.interpolates):
            return None
        outputs, inputs, weights = _terms(case, order)
        targets, sources = (inputs, outputs) if case.transposed else (outputs, inputs)
        values = numbers(raw(case.primary), case.dtype)[sources]
        terms = values if divides_last else (values * weights).astype(np.float32)
        totals = np.zeros(answer.plan.outputs, numpy_type(case.dtype))
        np.add.at(totals, targets, terms.astype(totals.dtype) if rounds_terms else terms)
        result = totals.astype(np.float64)
        if divides_last:
            result[targets] = stored(result[targets] * weights, case.dtype)
        return {
            case.op.results[0]: Between(
                case.dtype, answer.shape, result, result, answer.is_wild() | ~np.isfinite(result)
            )
        }

    return before_finishing(predict)


def _terms(case: Case, order: str) -> tuple[Array, Array, Array]:
    """Every term of the base plan: output by output, or tap by tap."""
    outputs, inputs, ordinals, weights = np.zeros(1, int), np.zeros(1, int), np.zeros(1, int), np.ones(1)
    for axis in case.base.axes:
        taps = taps_of(axis, usual_roundoffs(case))
        taps = taps.where(taps.weight.mid != 0)
        if len(outputs) * len(taps.outputs) > _MOST_TERMS:
            raise OverflowError
        own = np.arange(len(taps.outputs)) - np.searchsorted(taps.outputs, taps.outputs)
        outputs, inputs, ordinals = (
            np.add.outer(so_far * extent, each).ravel()
            for so_far, extent, each in (
                (outputs, axis.length, taps.outputs),
                (inputs, axis.size, taps.inputs),
                (ordinals, own.max(initial=0) + 1, own),
            )
        )
        weights = np.multiply.outer(weights, taps.weight.mid).ravel()
    chosen = np.lexsort((ordinals, outputs) if order == "outputs" else (outputs, ordinals))
    return outputs[chosen], inputs[chosen], weights[chosen]


def _truncated(case: Case, answer: Weighted, mid: Array, radius: Array) -> tuple[Array, Array] | None:
    def towards_zero(x: Array) -> Array:
        if not case.dtype.inexact:
            return np.asarray(np.clip(np.trunc(x), case.dtype.lowest, case.dtype.largest))
        step = spacing(case.dtype, abs(x))
        return np.asarray(np.trunc(x / step) * step)

    return (towards_zero(mid - radius), towards_zero(mid + radius)) if case.dtype.size < 4 else None


def _through(name: str) -> Predictor:
    """The input and the result are rounded to a narrower dtype, and the arithmetic between them is in float32."""

    def predict(case: Case) -> ExpectedResults | None:
        narrow = DTYPES[name]
        if (
            not case.weighs
            or not case.dtype.inexact
            or narrow is case.dtype
            or case.operands.data.dtype is not case.dtype
            or narrow.size > case.dtype.size
            or not case.size
        ):
            return None
        inputs = {name: cast(cast(each, narrow), FLOAT32) for name, each in case.inputs.items()}
        operands = case.op.by_role(inputs)
        check_coordinates(case.with_inputs(inputs))
        results = {}
        for result, right in expected(case).items():
            assert isinstance(right, Weighted)
            answer = sums_of(right.plan, operands)
            mid, radius = answer.interval(DEFAULT_PRECISION)
            low, high = (stored(stored(mid + sign * radius, narrow), case.dtype) for sign in (-1, 1))
            results[result] = _Narrow(case.dtype, right.shape, low, high, answer.is_wild(), narrow)
        return dict(results)

    return before_finishing(predict)


@dataclass(frozen=True)
class _Narrow(Between):
    """And each element is a value of a narrower dtype."""

    narrow: DType = FLOAT32

    def typical(self) -> Array:
        return raw(cast(cast(from_numpy(self.low / 2 + self.high / 2), self.narrow), self.dtype))

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        values = numbers(raw(got), self.dtype)
        with np.errstate(all="ignore"):
            foreign = (stored(stored(values, self.narrow), self.dtype) != values) & (values == values)
        return super().check(got, precision)[0] | foreign, 0


@before_finishing
def _spreading(case: Case) -> ExpectedResults | None:
    if not case.weighs or not case.dtype.inexact or not case.size:
        return None
    answers = {name: each for name, each in expected(case).items() if isinstance(each, Weighted)}
    spread: ExpectedResults = {name: _Spread(each) for name, each in answers.items()}
    return spread if any(each.is_wild().any() for each in answers.values()) else None


class _Spread(Derived):
    """The right result, except that any element of a plane that holds an infinity or NaN may be one too."""

    inner: Weighted

    def typical(self) -> Array:
        return np.where(self.inner.is_wild(), raw_element(self.dtype.encode(np.nan), self.dtype), self.inner.typical())

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        return self.inner.check(got, precision._replace(non_finite="plane"))


def _half_weights(dtype: DType) -> list[Predictor]:
    makers: list[Callable[[Rounding], Predictor]] = [_weights, _fractions, _reciprocal]
    makers.append(partial(_weights, listed=_split_at_the_end))
    return [each(partial(stored, dtype=dtype)) for each in makers]


def _in_fixed_point() -> Iterator[Predictor]:
    ways = (_weights, np.trunc), (_fractions, np.floor), (_reciprocal, np.trunc)
    for bits, (rounded, downward) in product((8, 11, 7, 10, 12, 4, 5, 6, 9, 14, 15, 16), ways):
        yield from (rounded(_fixed(bits, np.rint)), rounded(_fixed(bits, downward)))


def _between_passes(half: DType | None) -> list[Predictor]:
    """Models passes that store in a half dtype where the tensors are wider, or else in their own narrow dtype."""

    def between(dtype: DType) -> DType | None:
        return half if dtype.size >= 4 else None if half else dtype

    return [_in_passes(between, step) for step in (-1, 1)]


THROUGH = {name: [_through(name)] for name in ("float32", "float16", "bfloat16")}
TRUNCATED = from_interval(_truncated)
SUMS_IN_STORAGE = [_added_in_storage(order, rounds, False) for order in ("outputs", "taps") for rounds in (True, False)]
SUMS_IN_STORAGE.insert(2, _added_in_storage("outputs", True, divides_last=True))
ANY_SUMS_IN_STORAGE = assuming(lambda dtype: Precision(STORAGE) if dtype in _HALVES else None)
_RESIZES = "torch.interpolate", "onnx.resize", "tf.resize"
_BETWEEN = "what one axis gives is rounded to {} before the next is done"
FAULT_MODELS = Table()
add, add_of_resizes = FAULT_MODELS.adder(_by_axes), FAULT_MODELS.adder(defined_in(*_RESIZES))
for half in _HALVES:
    add(
        f"weights-in-{half}",
        f"the weights are rounded to {half}",
        *_half_weights(half),
        declaration={"weights": half.name},
    )
for half in _HALVES:
    said, declared = f"the coordinates are worked out in {half}", {"coordinates": half.name}
    add_of_resizes(f"coordinates-in-{half}", said, *_coordinates(half), declaration=declared)
_DRIFTS = "the coordinate is found by adding up steps, and drifts along the row"
add_of_resizes("coordinate-drifts", _DRIFTS, at_samples(_drifting))
add("weights-in-fixed-point", "the weights are in fixed point", *_in_fixed_point())
add(
    "intermediates-in-storage",
    _BETWEEN.format("{dtype}"),
    *_between_passes(None),
    declaration={"intermediates": STORAGE},
)
for half in _HALVES:
    add(
        f"intermediates-in-{half}",
        _BETWEEN.format(half),
        *_between_passes(half),
        declaration={"intermediates": half.name},
    )
add = FAULT_MODELS.adder(lambda op: op.weighs, vague=True)
_SPREADS = "an infinity or NaN reaches outputs of its plane that do not read it"
add("non-finite-spreads", _SPREADS, _spreading, per_element=True, declaration={"non_finite": "plane"})
add(
    "coordinates-in-float32",
    "the errors are no larger than coordinates or weights in float32 would make",
    assuming(lambda dtype: Precision(coordinates="float32") if dtype.size == 8 else None),
    applies=defined_in(*_RESIZES, "torch.grid_sample", "onnx.grid_sample"),
    declaration={"coordinates": "float32"},
)
add(
    "narrow-arithmetic",
    "the errors are no larger than arithmetic in {narrower} would make",
    assuming(lambda dtype: Precision(name, name, name, "float32") if (name := narrower(dtype)) else None),
    declaration=dict.fromkeys(("accumulate", "intermediates", "weights"), "{narrower}"),
)
