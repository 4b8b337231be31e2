"""Finds whether narrow arithmetic is what spoils an export's outputs, and if so which nodes to keep in float32."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.load.graph import Step
from opconform.conformance.verify.load.inputs import feeds_for
from opconform.conformance.verify.outputs.judge import OutputJudge, reported_error
from opconform.conformance.verify.outputs.reference import Trial
from opconform.conformance.verify.precision.causes import ROUNDING, Cause, CauseFinder
from opconform.conformance.verify.precision.half import Overflow, find_overflows
from opconform.conformance.verify.precision.ranking import Share, ranked_shares, shortest_list
from opconform.conformance.verify.precision.twin import INTEGER_PRODUCTS, Recipe, Twin, Unit
from opconform.reports.results.verification import Keeping, KeepingArgument, RankedNode
from opconform.reports.text import plural

_MARGIN = 0.9  # of the budget, since a model that is converted again rounds a little otherwise
_EXPLAINED = 3  # nodes whose cause is looked for


class Advice(NamedTuple):
    fault: Fault
    keep_in_float32: list[str] | None = None
    keeping: Keeping | None = None
    ranking: list[RankedNode] | None = None


class Analysis:
    def __init__(self, twin: Twin, judge: OutputJudge, trials: Sequence[Trial], runtime_is_off: bool) -> None:
        """The worst trial comes first."""
        self.twin, self.judge, self.trials, self.runtime_is_off = twin, judge, trials, runtime_is_off

    def errors(self, recipe: Recipe) -> Iterator[float]:
        """Yields the error on each trial, running one only when it is asked for."""
        recipes = [recipe]
        if self.runtime_is_off and not self.twin.quantized and recipe.sites:
            # A CPU rounds the constants but not the values, and that may do harm which rounding both does not.
            recipes.append(recipe._replace(sites=()))
        runners = list(map(self.twin.runner, recipes))
        for trial in self.trials:
            yield max(self.judge.outcome(trial, run).error for run in runners)

    def error(self, recipe: Recipe) -> float:
        return next(self.errors(recipe))

    def _recorder(self, recipe: Recipe) -> Callable[[Trial], dict[str, Array]]:
        """Returns a function that gives each site before its rounding, and the inputs of the integer products."""
        twin = self.twin
        operands = [each.wide[0].input[0] for each in twin.switchable if each.op in INTEGER_PRODUCTS]
        wanted = [name for name in dict.fromkeys([*twin.sites, *operands]) if name not in twin.export.graph.inputs]
        run = twin.runner(recipe, wanted)

        def values(trial: Trial) -> dict[str, Array]:
            feeds = feeds_for(twin.export, trial.sample.inputs)
            return feeds | (run(feeds) if wanted else {})

        return values

    def overflows(self) -> list[Overflow]:
        """Returns the largest of each site over all the trials, in the order of the graph."""
        run = self._recorder(Recipe(rounded=set(self.twin.units)))
        found = [each for trial in self.trials for each in find_overflows(self.twin, run(trial))]
        largest = {each.site: each for each in sorted(found, key=lambda each: each.peak)}
        return [largest[name] for unit in self.twin.units for name in unit.writes if name in largest]

    def advice(self, overflowing: Sequence[Overflow] = ()) -> Advice | None:
        """Returns None unless the twin is off while it is narrow, and within the budget once it is all in float32."""
        twin, budget, units = self.twin, self.judge.budget, self.twin.switchable
        floor = max(self.errors(Recipe(as_a_file=True)))
        if floor > budget or not (overflowing or self.error(twin.recipe(units, True)) > _MARGIN * budget):
            return None
        target = max(_MARGIN * budget, floor)

        def suffices(kept: Sequence[Unit]) -> bool:
            return all(error <= target for error in self.errors(self._recipe_keeping(kept)))

        sites = {each.site for each in overflowing}
        forced = [each for each in units if not sites.isdisjoint((*each.reads, *each.writes))]
        free = [each for each in units if each not in forced]
        shares = [Share([each], self.error(twin.recipe([each]))) for each in forced]
        kept = forced
        errors = list(self.errors(self._recipe_keeping(forced))) if forced else [np.inf]
        if max(errors) > target:
            worst = self.trials[int(np.argmax(errors))]
            self.trials = [worst, *(each for each in self.trials if each is not worst)]
            ranked = ranked_shares(free, lambda some: self.error(twin.recipe(some)), target / 2)
            order = [unit for share in ranked for unit in share.units]
            needed = {each.units[0] for each in ranked if len(each.units) == 1 and each.error > 2 * target}
            kept = forced + shortest_list(order, needed, lambda some: suffices([*forced, *some]))
            shares += ranked
        shares.sort(key=Share.rank)
        return self._advice(kept, shares, overflowing)

    def _recipe_keeping(self, kept: Sequence[Unit]) -> Recipe:
        return self.twin.recipe(set(self.twin.switchable) - set(kept), as_a_file=True)

    def _advice(self, kept: Sequence[Unit], shares: Sequence[Share], overflowing: Sequence[Overflow]) -> Advice:
        twin = self.twin
        finder = CauseFinder(twin, self._recorder(Recipe())(self.trials[0]) if twin.quantized else {}, self.error)
        causes = {each.unit: Cause("overflow", each.cause) for each in overflowing}
        if not causes:
            singles = [each for each in shares if len(each.units) == 1][:_EXPLAINED]
            causes = {each.units[0]: finder.of_unit(each.units[0], each.error) for each in singles}
        first = next(iter(causes), kept[0])
        found = list(filter(None, (finder.of_the_calibration(self.judge.budget), causes.get(first)))) or [ROUNDING]
        names, after = self._names(kept), max(self.errors(self._recipe_keeping(kept)))
        remedies = [each.remedy for each in found if each.remedy]
        remedies.append(f"keep {plural(len(names), 'node')} in float32, which brings the error to {after:.2g}")
        cause, remedy = "; ".join(each.text for each in found), "; or ".join(dict.fromkeys(remedies))
        place, ranking = {unit: k for k, unit in enumerate(twin.units)}, []
        for units, error in shares:
            unit, name = units[0], units[0].name or units[0].node
            row = RankedNode(name, unit.op, len(units), place[unit], reported_error(error), unit in kept)
            if unit in causes:
                row.cause, row.kind = causes[unit].text, causes[unit].kind
            ranking.append(row)
        argument: KeepingArgument = "nodes_to_exclude" if twin.quantized else "node_block_list"
        keeping = Keeping(argument, reported_error(after), unnamed=sum(not each.name for each in kept))
        return Advice(Fault(step_of_unit(twin, first), "precision", cause, remedy), names, keeping, ranking)

    def _names(self, kept: Sequence[Unit]) -> list[str]:
        """Returns the names to list. A Constant node is converted too, so one that this spoils is among them."""
        names = [each.name or each.node for each in kept]
        for weight in (self.twin.weights[name] for unit in kept for name in unit.weights):
            if weight.maker and weight.exact is not None and not np.array_equal(weight.rounded, weight.exact):
                names.append(weight.maker)
        return list(dict.fromkeys(names))


def step_of_unit(twin: Twin, unit: Unit) -> Step | None:
    return next((step for step in twin.export.graph.steps if step.name == unit.node), None)
