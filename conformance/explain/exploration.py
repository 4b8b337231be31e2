"""Finds the region of a failure by experiment: learn one, test it on fresh cases on both sides, and learn again."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from opconform.conformance.backends.declaration import Support
from opconform.conformance.case import Case
from opconform.conformance.conditions import Condition, about_values, holds
from opconform.conformance.explain import mutations
from opconform.conformance.explain.features import facts_for, value_of
from opconform.conformance.explain.region import Region, learn
from opconform.conformance.generate.draw import Seeded

_MOST_ROUNDS = 6
_EFFORT = 160  # for a round, where a small call is 1. It is counted, not timed, so that a region is reproducible.
_ELEMENTS_PER_EFFORT = 8000
_MOST_PROPOSED = 400  # for a round
_LEAST_FAILURES, _LEAST_OUTSIDE, _LEAST_RECALL = 3, 2, 0.95


class Sample(NamedTuple):
    case: Case
    failed: bool


class Explored(NamedTuple):
    """A region, and the failures and all the cases on each side of it. Fresh cases may not have `confirmed` it."""

    condition: Condition
    confirmed: bool
    inside: tuple[int, int]
    outside: tuple[int, int]

    @property
    def rate(self) -> float:
        return self.inside[0] / max(self.inside[1], 1)


# Tries a case. It gives None for one that says nothing of this failure, and what the try cost beyond a small call.
Probe = Callable[[Case], tuple[bool | None, float]]


class Explorer:
    def __init__(self, samples: Sequence[Sample], probe: Probe, support: Support) -> None:
        """`samples` start with the smallest failure."""
        self.samples, self._probe, self._support = list(samples), probe, support
        self._first = samples[0].case
        self._draw = Seeded(f"region/{self._first.op}")
        self._costs = facts_for([sample.case for sample in samples])
        self._rows: dict[int, list[Any]] = {}
        self._seen = {_key(sample.case) for sample in samples}
        self._drafts = mutations.drawn(self._draw, self._first, support)

    def explore(self, relevant: Callable[[Sample], bool] = lambda sample: True, rounds: int = _MOST_ROUNDS) -> Explored:
        """Only the `relevant` cases count."""
        samples = list(filter(relevant, self.samples))
        region, tested = self._learnt(samples), list[Sample]()
        confirmed: Condition | None = None
        for _ in range(rounds):
            fresh = self._round(region, samples)
            self.samples += fresh
            samples += (fresh := list(filter(relevant, fresh)))
            tested += fresh
            if _confirms(region.condition, tested):
                confirmed = region.condition
            earlier, region = region, self._learnt(samples)
            if region.condition != earlier.condition:
                tested = []
            elif confirmed == region.condition or not fresh:
                break
        inside, outside = _counts(region.condition if confirmed is None else confirmed, samples)
        if confirmed is None or inside[0] < _LEAST_RECALL * (inside[0] + outside[0]):
            return Explored(region.condition, False, *_counts(region.condition, samples))
        return Explored(confirmed, True, inside, outside)

    def _learnt(self, samples: Sequence[Sample]) -> Region:
        for case, _ in samples:
            if id(case) not in self._rows:
                self._rows[id(case)] = [value_of(case, name) for name in self._costs]
        columns = zip(*(self._rows[id(case)] for case, _ in samples), strict=True)
        return learn(dict(zip(self._costs, columns, strict=True)), self._costs, [each.failed for each in samples])

    def _round(self, region: Region, samples: Sequence[Sample]) -> list[Sample]:
        """Spends about half of its effort on each side."""
        condition, fresh = region.condition, list[Sample]()
        spent = {True: 0.0, False: 0.0}
        for case in filter(None, islice(self._proposals(region, samples), _MOST_PROPOSED)):
            side = holds(condition, case)
            if spent[side] < _EFFORT / 2 and (key := _key(case)) not in self._seen:
                self._seen.add(key)
                failed, cost = self._probe(case)
                spent[side] += 1 + cost + min(case.size / _ELEMENTS_PER_EFFORT, 14 if case.size < 2**28 else 40)
                fresh += [] if failed is None else [Sample(case, failed)]
            if spent[True] >= _EFFORT / 2 and (spent[False] >= _EFFORT / 2 or not condition):
                break
        return fresh

    def _proposals(self, region: Region, samples: Sequence[Sample]) -> Iterator[Case | None]:
        draw, condition = self._draw, region.condition
        failures = sorted((each.case for each in samples if each.failed), key=lambda case: case.size)
        targets = [] if self._first.broken else draw.shuffled(list(_targets(region, samples)))
        while True:
            parent = failures[draw.integer(0, draw.integer(0, len(failures) - 1))]  # small ones are quick to try
            if targets:
                yield mutations.aimed(draw, parent, *targets.pop())
            once = mutations.mutated(draw, parent, self._support)
            yield once if once is None or draw.chance(0.7) else mutations.mutated(draw, once, self._support)
            if not self._first.giant:
                yield self._drawn(condition, inside=draw.chance(0.5))

    def _drawn(self, condition: Condition, inside: bool) -> Case:
        """A case as a run would draw it; if wanted, one that lies inside, where a few draws find one."""
        geometry = {name: test for name, test in condition.items() if not about_values({name: test})}
        drafts = islice(self._drafts, 8 if inside and not self._first.broken else 1)
        return (next((each for each in drafts if holds(geometry, each.case)), None) or next(self._drafts)).build()


def _targets(region: Region, samples: Sequence[Sample]) -> Iterator[tuple[str, int]]:
    """Values at each numeric bound, and across the gap between it and the nearest case that has been tried."""
    for name, test, _, _ in region.every_test:
        operator, bound = next(iter(test.items())) if isinstance(test, dict) else ("", test)
        if type(bound) is not int or operator == "multiple_of" or "%" in name:
            continue
        yield from ((name, bound + step) for step in (-1, 0, 1, -2, 2, bound, -bound // 2))
        if operator:
            outward = 1 if operator == "max" else -1
            others = [test for test in region.tests if test.fact != name]
            alike = (case for case, _ in samples if holds(Region(others).condition, case))
            beyond = [outward * (n - bound) for case in alike if type(n := value_of(case, name)) is int]
            gap = min((each for each in beyond if each > 0), default=abs(bound))
            power = 1 << max(abs(bound) - 1, 1).bit_length() - (outward < 0)
            yield from ((name, n) for n in (power - 1, power, power + 1) if 0 < outward * (n - bound) < gap)
            yield from ((name, bound + outward * gap * k // 8) for k in range(1, 8) if gap > 1)


def _confirms(condition: Condition, fresh: Sequence[Sample]) -> bool:
    (failed, _), (missed, outside) = _counts(condition, fresh)
    both_sides = outside >= _LEAST_OUTSIDE or not condition
    return failed >= _LEAST_FAILURES and both_sides and failed >= _LEAST_RECALL * (failed + missed)


def _counts(condition: Condition, samples: Sequence[Sample]) -> tuple[tuple[int, int], tuple[int, int]]:
    inside = [failed for case, failed in samples if holds(condition, case)]
    return (sum(inside), len(inside)), (sum(failed for _, failed in samples) - sum(inside), len(samples) - len(inside))


def _key(case: Case) -> int:
    return hash((case.signature, case.route, *case.inputs.values()))
