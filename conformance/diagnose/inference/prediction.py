"""What a kernel returns if it follows a recipe with some edits, in the forms that the judge knows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, inf, isnan, nan, prod

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, numbers, raw, raw_element, real_parts, with_raw
from opconform.conformance.core.buffers import AROUND_INPUT, UNWRITTEN
from opconform.conformance.core.case import Case
from opconform.conformance.core.weights import Tabulated, Taps
from opconform.conformance.diagnose.fault_models.model import Moved, check_result_size, filled_with, usual_roundoffs
from opconform.conformance.diagnose.inference.evaluation import STORES, Edit, Evaluation, Table, marker
from opconform.conformance.diagnose.inference.expressions import Name, leaves_of, parse
from opconform.conformance.diagnose.inference.recipes import Recipe
from opconform.conformance.judge.answers import Derived, Exact, Expected, ExpectedResults, OneOf
from opconform.conformance.judge.expected import expected_selection, expected_sums
from opconform.conformance.judge.finishing import with_fill_or_clamp
from opconform.oracle import DType, InvalidCase, Precision, Shape, Tensor
from opconform.oracle.axes import Axis, kept
from opconform.oracle.ball import Ball
from opconform.oracle.integers import Rounded
from opconform.oracle.plan import NOWHERE, AxisStride, Either, IndexMap, Linear, Max
from opconform.oracle.precision import Roundoffs

_LEAST_NUDGE = 2.0**-50  # which holds the rounding of our own coordinates too
# A wrong weight may jump as a coordinate crosses a whole number. It is furthest off at the jump, short of the nudge.
_LEAST_JUMP, _PAST_A_JUMP = 0.25, 1.05
_OF_THE_WHOLE = {"divisor", "channel", "sample", "visited", "checked", "adds"}


def predict(case: Case, recipe: Recipe, edits: Sequence[Edit]) -> ExpectedResults | None:
    """Returns None if the edits change nothing. Raises InvalidCase where a kernel would index out of range."""
    edited = {each.step for each in edits} - {"empty"}
    last = max((k for k, step in enumerate(recipe.steps) if step.name in edited), default=0)
    run = Evaluation(case, recipe).run(recipe.steps[: last + 1], edits)
    if not run.edited:
        return None
    run.run(recipe.steps[last + 1 :], edits)
    shape = tuple(map(int, run.output_shape()))
    if min(shape, default=0) < 0:
        return None
    check_result_size(case, prod(shape))
    if not prod(shape):
        dtypes = {name: case.op.dtype_of(name, case.dtype) for name in case.op.results}
        empty: ExpectedResults = {name: Exact(each, shape, filled_with(0, each, 0)) for name, each in dtypes.items()}
        return None if case.transposed else empty
    destinations = run.destinations()[0] if _moves_outputs(run) else None
    if destinations is not None and destinations.max() >= prod(shape):
        raise InvalidCase("it stores an output outside the result")
    if destinations is not None and case.transposed:
        case = case.with_inputs({case.op.tensors[0]: with_raw(case.primary, raw(case.primary)[destinations])})
    weighs = isinstance(case.base, Linear) or run.edited & {"weight", "count", "divisor", "adds"}
    if recipe.coordinate_error:
        run = _with_nudged_coordinates(case, recipe, edits)
    results = (_weighted if weighs else _selected)(case, run, shape)
    if destinations is None or case.transposed:
        return results
    order = np.argsort(run.table().reads[0, :, 0], kind="stable") if recipe.in_input_order else np.arange(prod(shape))
    origins = np.full(prod(shape) + 1, NOWHERE)
    origins[destinations[order]] = order
    return {name: Moved(each, origins[:-1].reshape(shape), _blank(each.dtype, run)) for name, each in results.items()}


def _moves_outputs(run: Evaluation) -> bool:
    skips = not all(np.all(each) for each in (*run.values["written"], run.values["visited"][-1]))
    return skips or not STORES.isdisjoint(run.edited)


def _with_nudged_coordinates(case: Case, recipe: Recipe, edits: Sequence[Edit]) -> Evaluation:
    """Works out the recipe with each coordinate also at the two ends of its legal error."""
    run, nudge = Evaluation(case, recipe), max(usual_roundoffs(case).coordinates, _LEAST_NUDGE)
    if isinstance(case.base, Either):  # as further taps
        nudges = [run.oriented([0, -nudge, nudge], axis - len(run.axes)) for axis in run.axes]
    else:  # as variants, one axis at a time
        nudges = [run.oriented([0, *np.outer(row, [-nudge, nudge]).ravel()], 0) for row in np.eye(len(run.axes))]
    run.values["nudge"] = nudges
    nudged = Edit("x", None, parse(f"x + nudge * ({recipe.coordinate_error})"))
    builds_on_x = all(Name("x") in leaves_of(each.formula) for each in edits if each.step == "x")
    return run.run(recipe.steps, [nudged, *edits] if builds_on_x else [*edits, nudged])


def _selected(case: Case, run: Evaluation, shape: Shape) -> ExpectedResults:
    taps = run.table().reads[0]
    stray = _stray_outputs(run, taps, case.base.inputs)
    taps = np.where(taps < case.base.inputs, taps, NOWHERE)
    plan, sources = vectorized.with_taps(replace(case.base, output=IndexMap(shape)), taps), taps[:, 0]
    if not isinstance(plan, Max):
        return _patched(
            with_fill_or_clamp(plan, expected_selection(case, plan, sources)), stray & (not case.transposed), None
        )
    # An input may be read twice, with two indices, so the winners are found among the taps and not among the inputs.
    slots = np.where(taps < 0, NOWHERE, np.arange(taps.size).reshape(taps.shape))
    winners = vectorized.maxima(slots, numbers(raw(case.primary), case.dtype)[taps.ravel()])
    winners = np.where(winners < 0, np.arange(len(taps)) * taps.shape[1] + (taps >= 0).argmax(axis=1), winners)
    sources = taps.take(winners)
    empty, value = (sources < 0) & ~stray, run.values["empty"][-1]
    if empty.any() and isnan(value) and (run.destinations()[0][empty] >= 0).any():
        raise ValueError("a window has no tap")
    if renumbered := run.edited & {"term", "index"} or not plan.any_winner:
        plan = vectorized.with_taps(replace(plan, numbering=None, plane=plan.inputs), taps)
    results = with_fill_or_clamp(plan, expected_selection(case, plan, sources))
    if renumbered and (name := case.op.index_result):
        results[name] = _renumbered(results[name], run, taps, winners)
    return _patched(_patched(results, empty, None if value == inf else value), stray, None)


def _renumbered(answer: Expected, run: Evaluation, taps: Array, winners: Array) -> Expected:
    """Turns the winners' row-major positions into the indices that the recipe gives them."""
    indices = run.flattened([*run.coordinates, *run.values["j"]], run.values["index"][-1])[0][0].astype(np.int64)
    if not isinstance(answer, OneOf):
        return Exact(answer.dtype, answer.shape, indices.take(winners).view(np.uint64))
    columns = (taps[answer.targets] == answer.candidates.view(np.int64)[:, None]).argmax(axis=1)
    return replace(answer, candidates=indices[answer.targets, columns].view(np.uint64))


def _weighted(case: Case, run: Evaluation, shape: Shape) -> ExpectedResults:
    base, recipe = case.base, run.recipe
    if case.dtype.kind == "complex" or len(case.op.results) > 1:
        raise ValueError("its results are no weighted sums of real numbers")
    if _is_separable(run):
        axes, tables = kept(recipe.sizes), {k: run.table(axis) for axis, k in enumerate(recipe.axes)}
        sides = IndexMap(base.input.shape), IndexMap(shape)
    else:
        axes, tables = kept([base.inputs]), {0: run.table()}
        sides = IndexMap(base.input.shape, [AxisStride(base.inputs, 1)]), IndexMap(shape, [AxisStride(prod(shape), 1)])
    for k, table in tables.items():
        table = table if run.values["adds"][-1] else _with_last_writes_only(table)
        stray = _stray_outputs(run, table.reads[0], axes[k].size)
        weights = _Weights.of(table, axes[k].size, run, rank=len(run.axes) // len(tables))
        axes[k] = Axis(axes[k].size, len(stray), lambda o: (), weights)
    plan = (Rounded if isinstance(base, Rounded) else Linear)(axes, *sides, base.fill, 0, base.inside, base.clamp)
    results = with_fill_or_clamp(
        plan, expected_sums(case, replace(plan, may_truncate=getattr(base, "may_truncate", False)))
    )
    if all(np.isfinite(each.weights[0] / each.divisors[0]).all() for each in tables.values()) and not stray.any():
        return results
    reads, weights_, divisors = (each[0] for each in run.table())
    wild = ~np.isfinite(weights_ / divisors)
    if case.transposed:
        return _patched(results, np.isin(np.arange(base.inputs), reads[wild]), inf)
    results = _patched(_patched(results, wild.any(axis=1), inf), wild.any(axis=1) & (reads < 0).all(axis=1), nan)
    return _patched(results, (reads == base.inputs).any(axis=1), None)


def _with_last_writes_only(table: Table) -> Table:
    reads = np.full(table.reads.shape, NOWHERE)
    for kept_reads, all_reads in zip(reads, table.reads, strict=True):
        inputs, from_the_end = np.unique(all_reads.ravel()[::-1], return_index=True)
        kept_reads.put(-1 - from_the_end, inputs)
    return table._replace(reads=reads)


def _is_separable(run: Evaluation) -> bool:
    """Returns whether what an output reads along each axis depends on nothing but its position along that axis."""
    if run.edited & _OF_THE_WHOLE or run.recipe.computed or run.recipe.lengths != run.case.base.output.shape:
        return False
    for axis, k in enumerate(run.recipe.axes):
        arrays = [run.values[name][axis] for name in ("read", "looped", "inside", "written", "weight", "count")]
        shape = np.broadcast_shapes(*map(np.shape, arrays))
        if prod(shape) != shape[0] * shape[1 + k] * shape[axis - len(run.axes)]:
            return False
    return all(run.lengths[k] == n for k, n in enumerate(run.recipe.sizes) if k not in run.recipe.axes)


def _stray_outputs(run: Evaluation, reads: Array, size: int) -> Array:
    stray: Array = (reads == size).any(axis=1)
    if run.values["checked"][-1] and stray.any():
        raise InvalidCase("it reads outside the input")
    return stray


@dataclass(frozen=True, eq=False)
class _Weights(Tabulated):
    table: Taps  # each radius is how far the weight moves as the coordinates are nudged
    nudge: float
    roundings: int
    rank: int  # the number of axes whose weights have been multiplied

    @classmethod
    def of(cls, table: Table, size: int, run: Evaluation, rank: int) -> "_Weights":
        real = np.longdouble if run.case.dtype.size == 8 and len(table.reads) == 1 else np.float64
        weights, counts = table.weights.astype(real) / table.divisors, (table.reads >= 0) & (table.reads < size)
        variants, outputs, _ = np.nonzero(counts := counts & np.isfinite(weights))
        inputs, mid, spread = table.reads[counts], weights[counts], np.zeros(len(outputs))
        if len(weights) > 1:
            keys, places = np.unique(outputs * size + inputs, return_inverse=True)
            sums = np.bincount(variants * len(keys) + places, mid, len(weights) * len(keys)).reshape(len(weights), -1)
            (outputs, inputs), mid, moves = np.divmod(keys, size), sums[0], abs(sums[1:] - sums[0])
            spread = np.maximum(moves[::2], moves[1::2]).sum(axis=0)
            spread = np.where(spread > _LEAST_JUMP, spread * _PAST_A_JUMP, spread)
        nudge = max(usual_roundoffs(run.case).coordinates, _LEAST_NUDGE)
        return cls(Taps(outputs, inputs, Ball(mid, spread)), nudge, run.recipe.roundings, rank)

    @property
    def interpolates(self) -> bool:
        return self.roundings > 0

    @property
    def overshoots(self) -> bool:
        return self.interpolates and bool((self.table.weight.mid < 0).any())

    @property
    def gain(self) -> int:
        return ceil(float(abs(self.table.weight.mid).max(initial=1)))

    def table_for(self, u: Roundoffs) -> Taps:
        mid, spread = (each.astype(type(u.arithmetic)) for each in self.table.weight)
        radius = spread * max(u.coordinates / self.nudge, 1) + abs(mid) * u.weights + u.weight_step
        radius += abs(mid) * 2 * (self.rank - 1) * u.arithmetic
        if self.interpolates:
            absolute = self.roundings * max(u.coordinates, self.nudge) + u.weights + 2 * u.weight_step
            radius += self.rank * np.maximum(abs(mid), 1) * absolute
        return self.table._replace(weight=Ball(mid, radius))


class _Patched(Derived):
    """Some elements hold one value. `inf` stands for any that is not finite, and None for any at all."""

    def __init__(self, inner: Expected, marks: Array, value: float | None) -> None:
        super().__init__(inner)
        self.marks, self.value = marks, value
        stand_in = marker(self.dtype, AROUND_INPUT) if value is None else value
        self.element = raw_element(self.dtype.part.encode(stand_in), self.dtype)

    def typical(self) -> Array:
        return np.where(self.marks, self.element, self.inner.typical())

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        wrong = self.inner.check(with_raw(got, np.where(self.marks, self.inner.typical(), raw(got))), precision)[0]
        if self.value is None:
            return wrong & ~self.marks, 0
        if self.value == inf:
            return np.where(self.marks, np.isfinite(real_parts(raw(got), self.dtype)), wrong), 0
        return np.where(self.marks, Exact(self.dtype, self.shape, self.typical()).check(got, precision)[0], wrong), 0


def _patched(results: ExpectedResults, marks: Array, value: float | None) -> ExpectedResults:
    """Gives some elements of the first result a value, and leaves their indices open."""
    if not marks.any():
        return results
    return {name: _Patched(each, marks, None if k else value) for k, (name, each) in enumerate(results.items())}


def _blank(dtype: DType, run: Evaluation) -> Array:
    """Returns what an element holds if nothing is stored there. Where a maximum starts low, its index starts at -1."""
    blank = run.values["blank"][-1]
    if blank >= 0:
        return filled_with(UNWRITTEN if blank else 0, dtype, 1)
    return raw_element(dtype.encode(blank if dtype is run.case.dtype else -1), dtype)
