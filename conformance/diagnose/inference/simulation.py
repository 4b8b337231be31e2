"""Holds many variants of a recipe at once against what a kernel returned, in float64 and with a plain tolerance.

That is quick enough to sift a million formulas. Only the judge decides whether one of those that are left is right.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, zip_longest
from math import inf, nan

import numpy as np

from opconform.conformance.core.arrays import Array, raw, real_parts
from opconform.conformance.core.buffers import AROUND_INPUT
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import outcome_of
from opconform.conformance.diagnose.inference.evaluation import STORES, Evaluation, marker
from opconform.conformance.diagnose.inference.recipes import Recipe, recipe_for
from opconform.conformance.diagnose.inference.rules import Rule
from opconform.conformance.diagnose.observation import Observation
from opconform.oracle import InvalidCase, Shape
from opconform.oracle.plan import Linear, Max

_MOST_POSITIONS = 200


def simulate(run: Evaluation) -> list[Array]:
    """Returns each result, with the axes [variant, element]. A variant that indexes out of range gives NaN only."""
    case, base = run.case, run.case.base
    nothing = -inf if isinstance(base, Max) else 0 if isinstance(base, Linear) else case.dtype.part.decode(base.fill)
    data = np.append(real_parts(raw(case.primary), case.dtype), [marker(case.dtype, AROUND_INPUT), nothing])
    table, places = run.table(), run.destinations()
    reads, weights, divisors, places = np.broadcast_arrays(*table, places[..., None])
    places, values = places[..., 0], data.take(reads, mode="wrap")
    broken = (reads == base.inputs).any(axis=(1, 2)) & bool(run.values["checked"][-1])
    if case.transposed:
        terms = weights / divisors * data.take(places, mode="clip")[..., None]
        results = [_scattered(reads, terms, base.inputs, 0, adds=case.op.combines not in ("move", "any"))]
    elif isinstance(base, Max):
        winners, has_taps = values.argmax(axis=2)[..., None], (reads >= 0).any(axis=2)
        results = [np.where(has_taps, values.max(axis=2), run.values["empty"][-1])]
        if case.op.index_result:
            indices = run.flattened([*run.coordinates, *run.values["j"]], run.values["index"][-1])[0]
            results.append(np.where(has_taps, np.take_along_axis(indices, winners, 2)[..., 0], inf))
    else:
        results = [(weights * values).sum(axis=2) / divisors[..., 0] if isinstance(base, Linear) else values[..., 0]]
    if not case.transposed:
        results[0], blank = np.clip(results[0], *base.clamp or (-inf, inf)), run.values["blank"][-1]
        blanks = zip(results, (blank, inf), strict=False)
        if run.edited & STORES:
            order = (
                np.argsort(reads[..., 0], kind="stable") if run.recipe.in_input_order else np.indices(places.shape)[1]
            )
            in_order = partial(np.take_along_axis, indices=order, axis=1)
            results = [_scattered(in_order(places), in_order(each), order.shape[1], start) for each, start in blanks]
        else:
            results = [np.where(places < 0, unwritten, each) for each, unwritten in blanks]
    return [*results, broken[:, None]]


def _scattered(places: Array, values: Array, count: int, start: float, adds: bool = False) -> Array:
    """Returns, for each variant, `count` elements at which the values have arrived."""
    places, values = (each.reshape(len(each), -1) for each in np.broadcast_arrays(places, values))
    flat = (np.clip(places, -1, count) + 1 + (count + 2) * np.arange(len(places))[:, None]).ravel()
    if adds:
        return np.bincount(flat, values.ravel(), len(places) * (count + 2)).reshape(len(places), -1)[:, 1:-1]
    result = np.full((len(places), count + 2), start, float)
    result.put(flat, values)
    return result[:, 1:-1]


@dataclass(frozen=True, eq=False)
class Measurement:
    """What a kernel returned for plain values, each of which shows where it went and with what weight."""

    case: Case
    recipe: Recipe
    shape: Shape
    results: list[Array]
    fails: bool
    positions: Array  # of some outputs to look at: wrong ones and right ones in turn
    most_taps: int

    @classmethod
    def of(cls, seen: Observation, recipe: Recipe) -> "Measurement | None":
        """Returns None where the unchanged recipe and the judge disagree, as on an error of a few roundings."""
        case, got = seen.case, list(seen.results.values())
        results = [real_parts(raw(each), each.dtype) for each in got]
        if not case.base.inputs or not case.base.outputs or len({each.shape for each in got}) > 1:
            return None
        run = Evaluation(case, recipe, np.arange(case.base.outputs)).run(recipe.steps)
        if recipe.coordinate_error and any(np.any(_is_nearly_whole(2 * x)) for x in run.values["x"]):
            return None  # a kernel may round such a coordinate either way, and a fault may make that matter
        most_taps = 2 * max(each.shape[k - len(run.axes)] for k, each in enumerate(run.values["j"])) + 6
        whole = cls(case, recipe, got[0].shape, results, seen.fails, np.arange(got[0].count), most_taps)
        order = np.random.default_rng(0).permutation(got[0].count)
        if got[0].shape != case.result_shape:
            return None if case.transposed else cls(case, recipe, got[0].shape, results, True, order, most_taps)
        wrong, misses = seen.wrong.reshape(len(got), -1).any(axis=0), ~whole.matches(run)[0]
        groups = order[(wrong & misses)[order]], order[~(wrong | misses)[order]]
        if (whole.fails and not len(groups[0])) or (case.transposed and (misses & ~wrong).any()):
            return None
        mixed = [each for each in chain(*zip_longest(*(each[:_MOST_POSITIONS] for each in groups))) if each is not None]
        return cls(case, recipe, got[0].shape, results, whole.fails, np.array(mixed, np.int64), most_taps)

    def matches(self, run: Evaluation) -> Array:
        """Marks, for each variant, the elements that it gives as the kernel did."""
        case, dtype = self.case, self.case.op.dtype_of(self.case.op.results[0], self.case.dtype).part
        first, *indices, broken = simulate(run)
        got, *got_indices = (each if case.transposed else each[run.positions] for each in self.results)
        if isinstance(case.base, Linear) or case.op.sums:
            noise = 2.0 ** (2 - dtype.precision) + 2.0**-19 * max(case.shape, default=1) if dtype.inexact else 0
            first = first if dtype.inexact else np.clip(first, dtype.lowest, dtype.largest)
            same = abs(first - got) <= (noise * (4 + abs(got)) if dtype.inexact else 1)
            same = np.where(np.isfinite(got), same, ~np.isfinite(first))
        else:
            same = (first == got) | (np.isnan(first) & np.isnan(got))
        if not run.values["checked"][-1]:  # outside the tensor, a kernel may guard its reads and give 0
            same = same | ((first == marker(case.dtype, AROUND_INPUT)) & (got == 0))
        for ours, theirs in zip(indices, got_indices, strict=False):
            same = same & ((ours == theirs) | (ours == inf))
        return np.asarray(same & ~broken)

    def has_shape(self, run: Evaluation) -> Array:
        """Marks the variants whose output has the shape that the kernel's had."""
        shape = self.case.base.output.shape if self.case.transposed else self.shape
        sizes = zip_longest(run.output_shape(), shape, fillvalue=nan)
        same = np.logical_and.reduce(np.broadcast_arrays(True, *(ours == theirs for ours, theirs in sizes)))
        return np.ravel(same)


def _is_nearly_whole(x: Array) -> Array:
    return np.asarray((x != np.rint(x)) & (abs(x - np.rint(x)) < 1e-9))


def predicts_refusal(rule: Rule, case: Case) -> bool:
    """Returns whether a kernel that follows the rule would raise, as by indexing out of range."""
    return isinstance(outcome_of(rule.predict, case), InvalidCase)


def differ(case: Case, rule: Rule, rivals: Sequence[Rule]) -> list[Rule]:
    """Returns the rivals that give other results for a case than the rule does."""

    def results(rule: Rule) -> Array:
        try:
            if recipe := recipe_for(case, rule.style):
                run = Evaluation(case, recipe, np.arange(case.base.outputs)).run(recipe.steps, rule.edits)
                return np.concatenate([np.ravel(each) for each in (*simulate(run), *run.output_shape())])
        except (ValueError, ArithmeticError):
            pass
        return np.zeros(0)

    with np.errstate(all="ignore"):
        ours, theirs = results(rule), map(results, rivals)
        pairs = zip(rivals, theirs, strict=True)
        return [rival for rival, each in pairs if len(each) != len(ours) or not np.allclose(each, ours, 0, 1e-4, True)]
