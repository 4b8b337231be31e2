"""Finds the rules that give what a kernel was measured to do, the shortest first.

Each slip of each formula is a candidate. They are worked out together on a few outputs at a time, and the rest of the
recipe only once for each distinct value. Nearly all fall at the first wrong output.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from math import prod
from statistics import mode
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.diagnose.inference.evaluation import STORES, Edit, Evaluation
from opconform.conformance.diagnose.inference.expressions import Expression, Name, call, leaves_of, substituted
from opconform.conformance.diagnose.inference.recipes import Recipe, Step, recipe_for, recipes_for
from opconform.conformance.diagnose.inference.rules import HABITS, Rule, parse_rule
from opconform.conformance.diagnose.inference.simulation import Measurement
from opconform.conformance.diagnose.inference.sketches import HOLES, Sketch, conditional, larger_slips, small_slips
from opconform.conformance.diagnose.observation import Observation
from opconform.oracle.plan import Linear, Max

_EFFORT = 260_000_000  # in elements. It is counted, not timed, so that a kernel always gets the same rule.
_COST_OF_A_SKETCH, _COST_OF_A_RUN = 2500, 60_000
_MOST_AT_ONCE = 2**19  # terms
_MOST_MEASURED, _MOST_RULES = 16, 100
_LARGEST_MEASURED = 4000  # elements
_COMMON_NUMBERS, _OTHER_NUMBERS = (
    (0, 1, 2, 0.5),
    (-1, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128, 256, 1024, 2048, 65536, 0.25, 1.5),
)


class Setting(NamedTuple):
    axis: int | None  # along which a formula is changed, if not along all
    habit: tuple[Edit, ...] = ()


class Fits(NamedTuple):
    everywhere: list[Rule]
    on_failures: list[Rule]  # these would change some cases that passed, which may have taken another path


class Search:
    def __init__(self, observations: Sequence[Observation]) -> None:
        """The observations may grow, or be put in another order, at any time. The first ones are measured."""
        self.observations, self.effort = observations, 0
        self._measured: dict[tuple[int, str], Measurement | None] = {}
        failing = [each.case for each in observations if each.fails]
        forms = [(recipe.text, len(recipe.axes)) if (recipe := recipe_for(each, "")) else None for each in failing]
        self.recipes = recipes_for(failing[forms.index(mode(forms))])

    def rounds(self) -> Iterator[Fits]:
        """Yields what fits among the slips of one token, then among those with a habit, then among larger ones."""
        first = self._round(small_slips, [()])
        yield first
        if _MOST_RULES in map(len, first):  # the right one may not have been listed, and there is more evidence now
            yield self._round(small_slips, [()])
        yield self._round(small_slips, [parse_rule(text).edits for text in HABITS])
        yield self._round(larger_slips, [()])

    def _round(self, slips: Callable[[Step, Recipe], Iterator[Sketch]], habits: Sequence[tuple[Edit, ...]]) -> Fits:
        found = []
        for recipe in self.recipes:
            measurements = self._measurements(recipe)
            for step in _steps_to_change(measurements[0]) if measurements else ():
                found.append(self._sift(step, slips(step, recipe), _settings(recipe, step, habits), measurements))
            if any(len(everywhere) for everywhere, _ in found) and len(measurements) > _MOST_MEASURED:
                break
        return Fits(*(_cheapest(each[k] for each in found) for k in range(2)))

    def with_conditions(self, rule: Rule) -> list[Rule]:
        """Returns rules that fit everywhere, made from one that fits the failures by a test on the call's sizes."""
        (name, axis, formula), *habit = rule.edits
        recipe = next(each for each in self.recipes if each.style == rule.style)
        step = recipe.step(name)
        settings = [Setting(axis, tuple(habit))]
        tests = conditional(step, formula, [*recipe.numbers, "out"])
        return _cheapest([self._sift(step, tests, settings, self._measurements(recipe))[0]])

    def model_of(self, rule: Rule) -> FaultModel:
        return rule.model(next(each for each in self.recipes if each.style == rule.style))

    def _measurements(self, model: Recipe) -> list[Measurement]:
        """Returns those of calls with the same formulas as one recipe: some failures, and then some passes."""
        found: dict[bool, list[Measurement]] = {True: [], False: []}
        for seen in self.observations:
            alike = found[seen.fails]
            if len(alike) < _MOST_MEASURED and seen.case.size <= _LARGEST_MEASURED:
                if (key := (id(seen), model.style)) not in self._measured:
                    recipe = recipe_for(seen.case, model.style)
                    same = recipe and (recipe.text, len(recipe.axes)) == (model.text, len(model.axes))
                    self._measured[key] = Measurement.of(seen, recipe) if recipe and same else None
                alike += filter(None, [self._measured[key]])
        return sorted(found[True], key=lambda each: each.case.size) + found[False] if found[True] else []

    def _sift(
        self, step: Step, sketches: Iterable[Sketch], settings: Sequence[Setting], measurements: Sequence[Measurement]
    ) -> tuple[list[tuple[float, Rule]], list[tuple[float, Rule]]]:
        """Returns the rules that fit all the measurements, and those that fit the failures, each with its cost."""
        if not settings or self.effort > _EFFORT:
            return [], []
        candidates, on_failures = _Candidates(measurements[0].recipe, step, sketches, settings), None
        for measurement in measurements:
            if not measurement.fails and on_failures is None:
                on_failures = candidates.rules()
            self.effort += candidates.keep_those_that_fit(measurement, _EFFORT - self.effort)
            if not candidates.sketches:
                break
        return candidates.rules(), on_failures or []


def _cheapest(groups: Iterable[list[tuple[float, Rule]]]) -> list[Rule]:
    ranked = sorted((each for group in groups for each in group), key=lambda each: each[0])
    return list(dict.fromkeys(rule for _, rule in ranked))[:_MOST_RULES]


def _steps_to_change(first: Measurement) -> list[Step]:
    case, steps = first.case, first.recipe.steps
    fixed = {"o", "j", "checked", "adds", "blank", "empty", *first.recipe.computed}
    if not isinstance(case.base, Linear) and not case.op.sums:
        fixed |= {"weight", "count", "divisor"}
    if not isinstance(case.base, Linear | Max):
        fixed |= {"first", "taps"}
    if first.shape != case.result_shape:
        steps = steps[: steps.index(Step("o"))]
    return [each for each in steps if each.name not in fixed]


def _settings(recipe: Recipe, step: Step, habits: Sequence[tuple[Edit, ...]]) -> list[Setting]:
    """Leaves out the habits that this recipe cannot have, and those that come before the step."""
    names = [each.name for each in recipe.steps]
    usable = [
        habit
        for habit in habits
        if all(edit.step in names[names.index(step.name) :] for edit in habit)
        and all(Name("size") not in leaves_of(edit.formula) or "size" in names for edit in habit)
    ]
    axes = [None] if step.once or len(recipe.axes) == 1 else [None, *range(-len(recipe.axes), 0)]
    return [Setting(axis, habit) for habit in usable for axis in axes]


class _Candidates:
    """Every way to fill the holes of some sketches of one step, in each of some settings."""

    def __init__(self, recipe: Recipe, step: Step, sketches: Iterable[Sketch], settings: Sequence[Setting]) -> None:
        self.step, self.settings, self.style = step, settings, recipe.style
        self.place = recipe.steps.index(step)
        earlier = [each for each in recipe.steps[: self.place] if each.name not in ("size", "allocated")]
        if Step("o") in earlier:
            earlier += [Step("c", once=True), Step("n", once=True)]
        costs: dict[Expression, float] = {float(each): 1 for each in _COMMON_NUMBERS}
        costs |= {Name(each.name): 1.6 if step.once and not each.once else 1.02 for each in (*earlier, step)}
        counts = {"common": len(costs)}
        costs |= {float(each): 1.1 if each <= 16 else 1.4 for each in _OTHER_NUMBERS}
        counts["own"] = len(costs)
        others = range(-len(recipe.axes), 0) if len(recipe.axes) > 1 else ()
        costs |= {Name(each.name, k): 1.2 for each in (*earlier, step) if not each.once for k in others}
        costs |= {call("other", Name(each.name)): 1.3 for each in (*earlier, step) if not each.once and others}
        counts["any"] = len(costs)
        self.leaves, self.leaf_costs = list(costs), np.array(list(costs.values()))

        self.names_an_axis = np.array([isinstance(each, Name) and each.axis is not None for each in costs])
        cheapest = {each.formula: each for each in sorted(sketches, key=lambda each: -each.cost)}
        holes = (len({*HOLES} & {*leaves_of(each)}) for each in cheapest)
        self.sketches = [
            (each, _fills(counts[each.fillers], n)) for each, n in zip(cheapest.values(), holes, strict=True)
        ]
        self.alive = np.ones((len(settings), sum(len(each) for _, each in self.sketches)), bool)

    def keep_those_that_fit(self, measurement: Measurement, allowed: int) -> int:
        """Returns the effort that it took. Past what is `allowed`, no candidate is kept."""
        case, steps = measurement.case, measurement.recipe.steps
        positions = measurement.positions[: max(min(8000 // self.alive.shape[1], 400), 2)]
        if case.transposed or self.step.name in STORES:
            positions = np.arange(case.base.outputs)
        before = Evaluation(case, measurement.recipe, positions, measurement.most_taps).run(steps[: self.place + 1])
        right = before.values[self.step.name]
        values = self._values(before, allowed)
        effort = _COST_OF_A_SKETCH * len(self.sketches) * len(values) + 4 * sum(each.size for each in values)
        keys = [_fingerprints(each, seed) for seed, each in enumerate(values)]
        terms = max(len(positions), 1) * (measurement.most_taps // 2 - 2) ** len(before.axes)
        terms += case.base.inputs * case.transposed
        for alive, (axis, habit) in zip(self.alive, self.settings, strict=True):
            chosen = np.flatnonzero(alive)
            key = (sum(keys) if axis is None else keys[axis])[chosen]  # type: ignore[index]
            _, firsts, inverse = np.unique(key, return_index=True, return_inverse=True)
            fits = np.zeros(len(firsts), bool)
            for start in range(0, len(firsts), size := max(_MOST_AT_ONCE // terms, 1)):
                some = chosen[firsts[start : start + size]]
                effort += _COST_OF_A_RUN + 4 * len(some) * terms
                if effort > allowed:
                    break
                run = before.fork()
                changed = [values[k % len(values)][some] for k in run.axes]
                run.values[self.step.name] = [
                    changed[k] if axis is None or k == run.axes[axis] else right[k] for k in run.axes
                ]
                run.edited.add(self.step.name)
                fits[start : start + size] = _fits(run, measurement, steps[self.place :], habit)
            alive[chosen] = fits[inverse]
        self._drop_the_dead()
        return effort

    def rules(self) -> list[tuple[float, Rule]]:
        """Returns the cheapest that are left, with their costs."""
        if not self.sketches:
            return []
        owners = [(sketch, fill) for sketch, fills in self.sketches for fill in fills]
        costs = np.concatenate([each.cost + self.leaf_costs[fills].sum(axis=1) for each, fills in self.sketches])
        names_an_axis = np.concatenate([self.names_an_axis[fills].any(axis=1) for _, fills in self.sketches])
        settings, chosen = np.nonzero(self.alive)
        # A formula is likelier wrong along every axis than along one, unless it takes a value from one.
        is_for_all = np.array([axis is None for axis, _ in self.settings])[settings]
        habits = np.array([len(habit) for _, habit in self.settings])[settings]
        costs = costs[chosen] + habits + 0.01 * (is_for_all == names_an_axis[chosen])
        found = []
        for k in np.argsort(costs, kind="stable")[:_MOST_RULES]:
            (sketch, fill), (axis, habit) = owners[chosen[k]], self.settings[settings[k]]
            formula = substituted(sketch.formula, {HOLES[hole]: self.leaves[leaf] for hole, leaf in enumerate(fill)})
            found.append((round(costs[k], 3), Rule((Edit(self.step.name, axis, formula), *habit), self.style)))
        return found

    def _values(self, before: Evaluation, allowed: int) -> list[Array]:
        """Returns every candidate's value of the step: along each axis, or for a step that has one, just that."""
        leaves = [[before.value(leaf, axis) for leaf in self.leaves] for axis in before.axes]
        shape = np.broadcast_shapes((1,) * before.ndim, *(np.shape(each) for row in leaves for each in row))[1:]
        stacks = np.empty((len(leaves), len(self.leaves), *shape))
        for stack, row in zip(stacks, leaves, strict=True):
            for k, leaf in enumerate(row):
                stack[k : k + 1] = leaf
        shape = np.broadcast_shapes((1, *shape), *map(np.shape, before.values[self.step.name]))[1:]
        axes, run, start = [-1] if self.step.once else before.axes, before.fork(), 0
        if self.alive.shape[1] * prod(shape) * len(axes) > min(allowed, 2**25):
            self.alive[:] = False
            return [np.zeros((self.alive.shape[1], 1))] * len(axes)
        values = np.empty((len(axes), self.alive.shape[1], *shape))
        for sketch, fills in self.sketches:
            for hole, column in zip(HOLES, fills.T, strict=False):
                run.values[hole.name] = stacks[:, column]  # type: ignore[assignment]
            for along, axis in zip(values, axes, strict=True):
                try:
                    along[start : start + len(fills)] = run.value(sketch.formula, axis)
                except (ValueError, LookupError):  # it takes the total of what has no taps, or mixes up tuples
                    along[start : start + len(fills)] = np.nan
            start += len(fills)
        return list(values)

    def _drop_the_dead(self) -> None:
        alive = np.asarray(self.alive.any(axis=0))
        starts = np.cumsum([0, *(len(fills) for _, fills in self.sketches)])
        self.sketches = [
            (self.sketches[k][0], self.sketches[k][1][alive[starts[k] : starts[k + 1]]])
            for k in np.flatnonzero(np.logical_or.reduceat(alive, starts[:-1]))
        ]
        self.alive = self.alive[:, alive]


@cache
def _fills(leaves: int, holes: int) -> Array:
    """Returns a row for each way to choose a leaf for each hole."""
    return np.array(list(product(range(leaves), repeat=holes)), np.int64)


def _fingerprints(values: Array, seed: int) -> Array:
    """Returns a number for each candidate, which is the same for those with the same values."""
    rows = np.nan_to_num(values.reshape(len(values), -1), nan=12345.678, posinf=23456.789, neginf=-34567.891)
    return np.asarray((rows * (1 + np.sin(np.arange(rows.shape[1]) + 1000 * seed + 1) / 2)).sum(axis=1))


def _fits(run: Evaluation, measurement: Measurement, steps: Sequence[Step], habit: Sequence[Edit]) -> Array | bool:
    """Marks the variants that fit a measurement, given their values of the first of some steps."""
    try:
        run.apply(steps[0], habit)
        run.run(steps[1:], habit)
        fits = measurement.has_shape(run)
        return fits & measurement.matches(run).all(axis=1) if fits.any() and measurement.results[0].size else fits
    except (ValueError, ArithmeticError):
        return False
