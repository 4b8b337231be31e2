"""Infers the rule that a kernel follows, from fresh calls on plain values, and keeps it if it predicts them all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice

import numpy as np

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.diagnose.inference.rules import Rule
from opconform.conformance.diagnose.inference.search import Search
from opconform.conformance.diagnose.inference.simulation import differ
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.sizes import SizeClass
from opconform.conformance.generate.specs import drawn_case
from opconform.conformance.generate.variations import in_layout, reshaped

Observe = Callable[[Case], Observation | None]  # gives None for a call that does not count, or has no results

_FIRST, _DRAWN, _VARIED = 40, 180, 80  # calls
_LEAST_FAILURES, _ENOUGH_FAILURES = 8, 30
_LARGEST = 1500  # elements
_MOST_CHECKS = 1200
_MOST_RIVALS, _MOST_TRIED_FOR_RIVALS = 5, 60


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
        self._try([self.smallest] * 3)
        self._try(islice(self.drawn, _FIRST // relative_cost))
        if self.failures and smallest.size <= _LARGEST:
            self._try(islice(self.drawn, _DRAWN // relative_cost))
        for turn in range(3):
            if self.failures and (turn == 0 or len(self.failures) < _ENOUGH_FAILURES):
                self._try(self._near_a_failure() for _ in range(_VARIED // relative_cost))

    @property
    def failures(self) -> list[Observation]:
        return [each for each in self.seen if each.fails]

    @np.errstate(all="ignore")
    def rule(self, plain_only: bool) -> FaultModel | None:
        """Returns the shortest rule that predicts every call, or else one that gives every failure.

        With `plain_only`, it has to be a slip of one token that predicts every call.
        """
        if len({each.case.specialization for each in self.failures}) < _LEAST_FAILURES:
            return None
        search, partial = Search(self.seen), None
        for everywhere, on_failures in islice(search.rounds(), 1 if plain_only else None):
            rule = self._first_confirmed(everywhere, with_passes=True)
            if not (rule or partial or plain_only):
                partial = self._first_confirmed(on_failures, with_passes=False)
                rule = partial and self._first_confirmed(search.with_conditions(partial), with_passes=True)
            if rule:
                return search.model_of(rule)
        return search.model_of(partial) if partial else None

    def _first_confirmed(self, rules: Sequence[Rule], with_passes: bool) -> Rule | None:
        for k, rule in enumerate(rules):
            if self._holds(rule, self.seen, with_passes):
                telling = self._try(self._cases_that_tell(rule, rules[k + 1 :][:_MOST_RIVALS]))
                if self._holds(rule, telling, with_passes):
                    return rule
        return None

    def _holds(self, rule: Rule, observations: Sequence[Observation], with_passes: bool) -> bool:
        """A counterexample goes to the front, where the next rule and the next search meet it first."""
        model = rule.model()
        for each in observations:
            self.checks += with_passes or each.fails
            if self.checks > _MOST_CHECKS + len(self.seen):
                return False
            if (with_passes or each.fails) and not each.follows(model):
                self.seen.insert(0, self.seen.pop(self.seen.index(each)))
                return False
        return True

    def _cases_that_tell(self, rule: Rule, rivals: Sequence[Rule]) -> Iterator[Case]:
        """Yields, for each rival, a fresh call on which it and the rule differ, if one turns up."""
        for case in islice(self.drawn, _MOST_TRIED_FOR_RIVALS if rivals else 0):
            if case.size <= _LARGEST and (told := differ(self._plain(case), rule, rivals)):
                rivals = [each for each in rivals if each not in told]
                yield case

    def _near_a_failure(self) -> Case | None:
        draw, case = self.draw, self.draw.choice(self.failures).case
        geometry = case.geometry
        for _ in range(draw.integer(1, 2)):
            integers, dimension = list(geometry.integers()), draw.choice(geometry.dimensions or [None])
            if integers and draw.chance(0.5):
                path, old = draw.choice(integers)
                geometry = geometry.with_integer(path, old + draw.integer(-2, 3 + abs(old) // 2))
            elif dimension:
                geometry = geometry.resized(
                    dimension, max(dimension.size + draw.integer(-2, 3 + dimension.size // 2), 1)
                )
        return reshaped(case, geometry)

    def _plain(self, case: Case) -> Case:
        """Returns a call on ordinary values, in the kind of layout that the smallest failure has."""
        case = with_values(case, Pattern.ORDINARY, self.draw.integer(0, 2**31))
        layout = self.smallest.layouts.get(case.op.tensors[0])
        return in_layout(case, layout.kinds[0]) if layout and not case.layouts else case

    def _try(self, cases: Iterable[Case | None]) -> list[Observation]:
        known = len(self.seen)
        for case in cases:
            if (
                case
                and case.size <= max(_LARGEST, 2 * self.smallest.size)
                and (seen := self.observe(self._plain(case)))
            ):
                self.seen.append(seen)
        return self.seen[known:]
