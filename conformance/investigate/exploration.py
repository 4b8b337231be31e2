"""Finds the region of a failure by experiment: learn one, test it on fresh cases on both sides, and learn again."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import Condition, about_values, holds
from opconform.conformance.diagnose.features import facts_for, may_choose_a_path, value_of
from opconform.conformance.diagnose.region import Region, learn
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.investigate import mutations

_EFFORT = 90  # for a round, where a small call is 1. It is counted, not timed, so that a region is reproducible.
_ELEMENTS_PER_EFFORT = 100_000
_MOST_PROPOSED = 240  # for a round
_FAR = ("", "")  # the side of the cases that fail several tests
_NEARLY_ALL = 0.98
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
        self._tried = 0
        self._rows: dict[int, list[Any]] = {}
        self._seen = {_key(sample.case) for sample in samples}
        self._specs = mutations.drawn(self._draw, self._first, support)

    def explore(self, rounds: int, among: Callable[[Case], bool] | None = None) -> Explored:
        """With `among`, the region is a path that the kernel takes, within the cases that `among` selects."""
        facts = [name for name in self._costs if not among or may_choose_a_path(name)]

        def relevant(samples: Sequence[Sample]) -> list[Sample]:
            return [each for each in samples if among is None or each.failed or among(each.case)]

        samples = relevant(self.samples)
        everywhere = _counts({}, samples)[0]
        if among and self._tried >= _EFFORT / 2 and everywhere[0] >= _NEARLY_ALL * everywhere[1]:
            return Explored({}, True, everywhere, (0, len(self.samples) - everywhere[1]))
        region, tested = self._learnt(samples, facts), list[Sample]()
        confirmed: Condition | None = None
        for _ in range(rounds):
            self.samples += (fresh := self._round(region, samples))
            self._tried += len(fresh)
            samples += (counted := relevant(fresh))
            tested += counted
            if _confirms(region.condition, tested):
                confirmed = region.condition
            if any(holds(region.condition, case) != failed for case, failed in counted):
                earlier, region = region, self._learnt(samples, facts)
                tested = tested if region.condition == earlier.condition else []
            if confirmed == region.condition or not fresh:
                break
        condition = region.condition if confirmed is None else confirmed
        inside, (missed, _) = _counts(condition, samples)
        holding = confirmed is not None and inside[0] >= _LEAST_RECALL * (inside[0] + missed)
        return Explored(condition, holding, inside, (missed, len(self.samples) - inside[1]))

    def recounted(self, explored: Explored) -> Explored:
        """With the cases that have been tried since."""
        inside, outside = _counts(explored.condition, self.samples)
        holding = explored.confirmed and inside[0] >= _LEAST_RECALL * (inside[0] + outside[0])
        return Explored(explored.condition, holding, inside, outside)

    def _learnt(self, samples: Sequence[Sample], facts: Sequence[str]) -> Region:
        for case, _ in samples:
            if id(case) not in self._rows:
                self._rows[id(case)] = [value_of(case, name) for name in self._costs]
        columns = dict(zip(self._costs, zip(*(self._rows[id(case)] for case, _ in samples), strict=True), strict=True))
        return learn({name: columns[name] for name in facts}, self._costs, [each.failed for each in samples])

    def _round(self, region: Region, samples: Sequence[Sample]) -> list[Sample]:
        """Spends half of its effort inside. The rest goes evenly to cases that fail just one test, and to others."""
        condition, fresh, invalid = region.condition, list[Sample](), self._first.violation is not None
        sides = [*((name,) for name in condition), *([_FAR] if condition else [])]
        left: dict[tuple[str, ...], float] = {(): _EFFORT / 2, **dict.fromkeys(sides, _EFFORT / 2 / max(len(sides), 1))}
        for case in filter(None, islice(self._proposals(region, samples), _MOST_PROPOSED // (1 + 4 * invalid))):
            unmet = tuple(name for name, test in condition.items() if not holds({name: test}, case))
            side = unmet if len(unmet) < 2 else _FAR
            side = side if left[side] > 0 or not unmet or len(condition) > 1 else _FAR
            if left[side] > 0 and (key := _key(case)) not in self._seen:
                self._seen.add(key)
                failed, cost = self._probe(case)
                left[side] -= 1 + cost + min(case.size / _ELEMENTS_PER_EFFORT, 7 if case.size < 2**28 else 25)
                fresh += [] if failed is None else [Sample(case, failed)]
            if max(left.values()) <= 0:
                break
        return fresh

    def _proposals(self, region: Region, samples: Sequence[Sample]) -> Iterator[Case | None]:
        draw, condition = self._draw, region.condition
        failures = sorted((each.case for each in samples if each.failed), key=lambda case: case.size)
        failures = [case for case in failures if case.size <= 8 * failures[0].size + 5000]  # these are quick to try
        targets = [] if self._first.violation else draw.shuffled(list(_targets(region, samples)))
        while True:
            parent = draw.choice(failures)
            if targets:
                yield mutations.aimed(draw, parent, *targets.pop())
            once = mutations.mutated(draw, parent, self._support)
            yield once if once is None or draw.chance(0.6) else mutations.mutated(draw, once, self._support)
            if not self._first.giant:
                yield self._drawn(condition, inside=draw.chance(0.5))

    def _drawn(self, condition: Condition, inside: bool) -> Case:
        """A case as a run would draw it; if wanted, one that lies inside, where a few draws find one."""
        geometry = {name: test for name, test in condition.items() if not about_values({name: test})}
        specs = islice(self._specs, 8 if inside and not self._first.violation else 1)
        return (next((each for each in specs if holds(geometry, each.case)), None) or next(self._specs)).materialize()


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
    return hash((case.specialization, case.route, *case.inputs.values()))
