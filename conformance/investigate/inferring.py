"""Infers the rule that a kernel follows, from fresh calls on plain values, and keeps it if it predicts them all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, islice

import numpy as np

from opconform.conformance.core.arrays import is_nan
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel, outcome_of
from opconform.conformance.diagnose.inference.rules import Rule
from opconform.conformance.diagnose.inference.search import Search
from opconform.conformance.diagnose.inference.simulation import differ, predicts_refusal
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.sizes import SizeClass
from opconform.conformance.generate.specs import drawn_case
from opconform.conformance.generate.variations import in_layout, reshaped

# It gives None for a call that does not count, and an observation with no results for one that the kernel refuses.
Observe = Callable[[Case], Observation | None]

_FIRST, _DRAWN, _VARIED = 40, 180, 80  # calls
_LEAST_FAILURES, _ENOUGH_FAILURES = 8, 30
_LARGEST = 1500  # elements
_MOST_CHECKS = 1200
_MOST_RIVALS, _MOST_TRIED_FOR_RIVALS, _MOST_TRIED_FOR_UNTOLD = 10, 75, 600
_MOST_SEARCHED, _MOST_DEGENERATE = 250, 16
_MOST_REFUSALS, _LEAST_TELLING_REFUSALS = 10, 3


class Undecidable(Exception):
    """Several rules give what the kernel returns, and no call tells them apart, or they are too many to try."""


def drawn_like(case: Case, draw: Draw) -> Iterator[Case]:
    """Yields small calls without values, in the dtype and on the route of a case. Some have one longer axis."""
    for number in count():
        focus = SizeClass("small", draw.choice(("small", "small", "trap", "trap", "usual")))
        if number % 4 == 3:
            focus = SizeClass("axis", draw.choice(("small", "trap")), draw.integer(0, 2), draw.integer(7, 70))
        yield drawn_case(draw, case.op, case.dtype, focus).routed(case.route)


class Inference:
    def __init__(self, smallest: Case, observe: Observe, relative_cost: int) -> None:
        """Makes a few calls, and many more if any of those fails. A fault that needs special values shows in none."""
        self.smallest, self.observe = smallest.with_layouts(smallest.layouts, (), repeat=False), observe
        self.draw, self.checks = Seeded(f"inference/{smallest.op}"), 0
        self.drawn = drawn_like(smallest, self.draw)
        self.seen: list[Observation] = []
        self.refused: list[Case] = []
        self._try([self.smallest] * 3)
        self._try(islice(self.drawn, _FIRST // relative_cost))
        if self.failures and smallest.size <= _LARGEST:
            self._try(islice(self.drawn, _DRAWN // relative_cost))
        for turn in range(3):
            if self.failures and (turn == 0 or not self._has_enough_failures()):
                self._try(self._near_a_failure() for _ in range(_VARIED // relative_cost))

    @property
    def failures(self) -> list[Observation]:
        return [each for each in self.seen if each.fails]

    @np.errstate(all="ignore")
    def rule(self, plain_only: bool) -> FaultModel | None:
        """Returns the shortest rule that predicts every call, or else one that gives every failure.

        With `plain_only`, it has to be a slip of one token that predicts every call. Raises Undecidable.
        """
        if len({each.case.specialization for each in self.failures}) < _LEAST_FAILURES:
            return None
        search, on_a_path = Search(self.seen), None
        for everywhere, on_failures in islice(search.rounds(), 1 if plain_only else None):
            rule = self._first_confirmed(everywhere, with_passes=True)
            if not (rule or on_a_path or plain_only):
                on_a_path = self._first_confirmed(on_failures, with_passes=False)
                rule = on_a_path and self._first_confirmed(search.with_conditions(on_a_path), with_passes=True)
            if rule:
                return search.model_of(rule)
        if self._is_exhausted and not (on_a_path or plain_only):
            raise Undecidable
        return search.model_of(on_a_path) if on_a_path else None

    @property
    def _is_exhausted(self) -> bool:
        return self.checks > _MOST_CHECKS + len(self.seen)

    def _failures_by_params(self) -> list[list[Case]]:
        groups: dict[str, list[Case]] = {}
        for each in self.failures:
            groups.setdefault(repr(each.case.params), []).append(each.case)
        return list(groups.values())

    def _has_enough_failures(self) -> bool:
        """Many rules agree on one window or one stride, so the failures have to differ in their parameters."""
        return len(self.failures) >= _ENOUGH_FAILURES and len(self._failures_by_params()) >= _LEAST_FAILURES

    def _first_confirmed(self, rules: Sequence[Rule], with_passes: bool) -> Rule | None:
        """Returns the first rule that holds, also on calls that tell it from the later ones, which are its rivals."""
        for k, rule in enumerate(rules):
            rivals = rules[k + 1 :]
            if self._holds(rule, self.seen, with_passes) and not self._loses_on_refusals(rule, rivals, with_passes):
                telling, untold = self._try_telling_calls(rule, rivals[:_MOST_RIVALS])
                if not self._holds(rule, [*telling, *self._try_degenerate_calls(rule)], with_passes):
                    continue
                if any(all(each.follows(rival.model()) for each in self.failures) for rival in untold):
                    raise Undecidable
                return rule
        return None

    def _loses_on_refusals(self, rule: Rule, rivals: Sequence[Rule], with_passes: bool) -> bool:
        """Returns whether another slip in the same formula fits too, and unlike the rule raises where the kernel does.

        A fault that mostly makes a kernel raise shows in few results, and many rules fit those by chance.
        """
        some = self.refused[:: len(self.refused) // _MOST_REFUSALS + 1]
        unexplained = [case for case in some if not predicts_refusal(rule, case)]
        least = max(len(unexplained) / 2, _LEAST_TELLING_REFUSALS)
        return len(unexplained) >= least and any(
            sum(map(partial(predicts_refusal, rival), unexplained)) >= least
            and self._holds(rival, self.seen, with_passes)
            for rival in rivals
            if rival.edits[0].step == rule.edits[0].step
        )

    def _holds(self, rule: Rule, observations: Sequence[Observation], with_passes: bool) -> bool:
        """A counterexample goes to the front, where the next rule and the next search meet it first."""
        model = rule.model()
        for each in observations:
            self.checks += with_passes or each.fails
            if self._is_exhausted:
                return False
            if (with_passes or each.fails) and not each.follows(model):
                self.seen.insert(0, self.seen.pop(self.seen.index(each)))
                return False
        return True

    def _try_telling_calls(self, rule: Rule, rivals: Sequence[Rule]) -> tuple[list[Observation], list[Rule]]:
        """Looks for a call that tells each rival from the rule, and looks longer for one that is known to differ.

        Returns the kernel's answers, and the rivals that differ only in how they would go out of range.
        """
        answered: list[Observation] = []
        untold: dict[Rule, None] = {}
        for turn in range(_MOST_TRIED_FOR_UNTOLD):
            rivals = rivals if turn < _MOST_TRIED_FOR_RIVALS else list(untold)
            if not rivals:
                break
            case = self._near_a_failure() if turn % 3 == 2 else next(self.drawn)
            if not case or case.size > _LARGEST:
                continue
            case, refusals = self._plain(case), len(self.refused)
            differing = rivals if turn >= _MOST_TRIED_FOR_RIVALS else differ(case, rule, rivals)
            if differing and (seen := self._try([case])):
                answered += seen
                told = differ(seen[0].case, rule, differing)
                rivals = [each for each in rivals if each not in told]
                untold = dict.fromkeys(each for each in untold if each not in told)
            elif len(self.refused) > refusals:
                untold |= dict.fromkeys(each for each in differing if each in untold or predicts_refusal(each, case))
        return answered, list(untold)

    def _try_degenerate_calls(self, rule: Rule) -> list[Observation]:
        """Tries calls for which the rule predicts NaN, as for an empty window. A kernel may do anything there."""
        if not (self.smallest.dtype.inexact and self.smallest.op.weighs):
            return []
        drawn = (self._plain(each) for each in islice(self.drawn, _MOST_SEARCHED) if each.size <= _LARGEST)
        return self._try(islice((case for case in drawn if _predicts_nan(rule, case)), _MOST_DEGENERATE))

    def _near_a_failure(self) -> Case | None:
        draw = self.draw
        case = draw.choice(draw.choice(self._failures_by_params()))
        geometry = case.geometry
        for _ in range(draw.integer(1, 3)):
            integers, dimension = list(geometry.integers()), draw.choice(geometry.dimensions or [None])
            if integers and draw.chance(0.5):
                path, old = draw.choice(integers)
                geometry = geometry.with_integer(path, old + draw.integer(-2, 3 + abs(old) // 2))
            elif dimension:
                size = dimension.size + draw.integer(-2, 3 + dimension.size // 2)
                geometry = geometry.resized(dimension, max(size, 1))
        return reshaped(case, geometry)

    def _plain(self, case: Case) -> Case:
        """Returns a call on ordinary values, in the kind of layout that the smallest failure has."""
        case = with_values(case, Pattern.ORDINARY, self.draw.integer(0, 2**31))
        layout = self.smallest.layouts.get(case.op.tensors[0])
        return in_layout(case, layout.kinds[0]) if layout and not case.layouts else case

    def _try(self, cases: Iterable[Case | None]) -> list[Observation]:
        known = len(self.seen)
        for case in cases:
            seen = case and case.size <= max(_LARGEST, 2 * self.smallest.size) and self.observe(self._plain(case))
            if seen and seen.results:
                self.seen.append(seen)
            elif seen:
                self.refused.append(seen.case)
        return self.seen[known:]


def _predicts_nan(rule: Rule, case: Case) -> bool:
    predicted = outcome_of(rule.predict, case)
    return isinstance(predicted, dict) and any(is_nan(each.typical(), each.dtype).any() for each in predicted.values())
