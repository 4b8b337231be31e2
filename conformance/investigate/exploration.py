"""Finds the region of a failure by experiment: learn one, test it on fresh cases on both sides, and learn again."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import count, islice, product
from typing import Any, NamedTuple

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import Condition, about_values, holds
from opconform.conformance.diagnose.features import facts_for, may_choose_a_path, value_of
from opconform.conformance.diagnose.region import Region, Test, learn
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.investigate import mutations

_EFFORT = 90  # for a round, where a small call is 1. It is counted, not timed, so that a region is reproducible.
_ELEMENTS_PER_EFFORT = 100_000
_MOST_PROPOSED = 200  # for each half of a round
_ENOUGH_ROUNDS = 3  # after which only a failure outside the region calls for another
_MOST_PARENTS, _NEAREST_VALUES = 2, 3  # from which, and at which, cases are made beyond a bound
_NEARLY_ALL = 0.98
_LEAST_FAILURES, _LEAST_OUTSIDE, _LEAST_RECALL = 3, 2, 0.95
_LEAST_PREVENTED = 1.5  # the failures that a clause has to keep out, if its cases had failed as often as those inside
_COST_OF_AN_EXCEPTION = 25  # in those failures, for each one that breaks the clause


class Sample(NamedTuple):
    case: Case
    failed: bool


class Explored(NamedTuple):
    """A region, and the failures and all the cases on each side of it. Fresh cases may not have `confirmed` it."""

    condition: Condition
    confirmed: bool
    inside: tuple[int, int]
    outside: tuple[int, int]
    samples: Sequence[Sample]  # the explorer's own list, which may still grow

    @property
    def rate(self) -> float:
        return self.inside[0] / max(self.inside[1], 1)

    def recounted(self, samples: Sequence[Sample] = ()) -> "Explored":
        """Returns the region as counted on some samples, by default on all."""
        inside, outside = _counts(self.condition, samples or self.samples)
        holding = self.confirmed and inside[0] >= _LEAST_RECALL * (inside[0] + outside[0])
        return self._replace(confirmed=holding, inside=inside, outside=outside)


# Tries a case. It gives None for one that says nothing of this failure, and what the try cost beyond a small call.
Probe = Callable[[Case], tuple[bool | None, float]]


class Explorer:
    def __init__(self, samples: Sequence[Sample], probe: Probe, support: Support) -> None:
        """Starts from samples whose first is the smallest failure."""
        self.samples, self._probe, self._support = list(samples), probe, support
        self._first, self._given = samples[0].case, len(samples)
        self._draw = Seeded(f"region/{self._first.op}")
        self._costs = facts_for([sample.case for sample in samples])
        self._largest = 8 * self._first.size + 5000  # A case of up to so many elements is quick to try.
        self._values: dict[int, dict[str, Any]] = {}  # of each sample's facts
        self._seen = {_key(sample.case) for sample in samples}
        self._specs = mutations.drawn(self._draw, self._first, support)

    def explore(self, rounds: int, among: Callable[[Case], bool] | None = None) -> Explored:
        """Returns the failure's region or, with `among`, the kernel's path within the cases that this selects."""
        facts = [name for name in self._costs if not among or may_choose_a_path(name)]

        def relevant(samples: Sequence[Sample]) -> list[Sample]:
            return [each for each in samples if among is None or each.failed or among(each.case)]

        given, fresh = relevant(self.samples[: self._given]), relevant(self.samples[self._given :])
        everywhere = Explored({}, True, (0, 0), (0, 0), self.samples).recounted(given + fresh)
        if among and len(self.samples) - self._given >= _EFFORT / 2 and everywhere.rate >= _NEARLY_ALL:
            return everywhere
        region, since_learnt = self._learnt(given + fresh, facts), list[Sample]()
        confirmed: Region | None = None
        for turn in range(1, rounds + 1):
            self.samples += (tried := self._round(region, given + fresh))
            fresh += (counted := relevant(tried))
            since_learnt += counted
            tested = region
            (failed, inside), (missed, _) = _counts(tested.condition, counted)
            if _confirms(tested.condition, since_learnt):
                confirmed = tested
            if missed or failed < inside:
                region = self._learnt(given + fresh, facts)
            if region.condition == tested.condition:
                settled = turn >= _ENOUGH_ROUNDS or _without_idle_clauses(tested, fresh) is tested
            else:
                settled, since_learnt = turn >= _ENOUGH_ROUNDS and not missed, []
            if not tried or (settled and confirmed is tested):
                break
        region, known = confirmed or region, len(self.samples)
        for test in region.every_test if rounds and not self._first.violation and not self._first.giant else ():
            region = self._with_true_bound(region, test)
        fresh += relevant(self.samples[known:])
        if confirmed is not None:  # Few fresh cases can be had of an invalid call, so the run's count too.
            region = _without_idle_clauses(region, given + fresh if self._first.violation else fresh)
        return everywhere._replace(condition=region.condition, confirmed=confirmed is not None).recounted(given + fresh)

    def _with_true_bound(self, region: Region, test: Test) -> Region:
        """Moves a bound outwards, in steps that double and then halve, for as long as cases beyond it fail."""
        operator, bound = _operator_and_operand(test)
        if operator not in ("min", "max") or type(bound) is not int:
            return region
        others, outward = region.beside(test).condition, 1 if operator == "max" else -1
        inside = [case for case, failed in self.samples if failed and holds(Region([test]).condition, case)]
        parents = sorted((case for case in inside if holds(others, case)), key=lambda case: case.size)[:_MOST_PARENTS]
        left: dict[Hashable, float] = {True: _EFFORT / 2}
        step, grows = 1, True
        while step and left[True] > 0:
            # Another clause may rule out the nearest values, as one on evenness does.
            targets = [bound + outward * (step + k) for k in range(_NEAREST_VALUES if step == 1 else 2)]
            cases = (
                case
                for target, parent in product(targets, parents)
                for case in islice(mutations.with_fact(parent, test.fact, target, self._draw), 2)
            )
            self.samples += self._tried(cases, partial(holds, others), left)
            failures = (case for case, failed in self.samples if failed and holds(others, case))
            beyond = [case for case in failures if value_of(case, test.fact) in targets]
            if beyond:
                parents = [max(beyond, key=lambda case: outward * value_of(case, test.fact)), *parents[:-1]]
                bound = value_of(parents[0], test.fact)
            grows = grows and bool(beyond)
            step = step * 2 if grows else step if beyond else step // 2
        return region.replacing(test, test._replace(test={operator: bound}))

    def _learnt(self, samples: Sequence[Sample], facts: Sequence[str]) -> Region:
        for case, _ in samples:
            if id(case) not in self._values:
                self._values[id(case)] = {name: value_of(case, name) for name in self._costs}
        rows = [self._values[id(case)] for case, _ in samples]
        columns = {name: [row[name] for row in rows] for name in facts}
        return learn(columns, self._costs, [each.failed for each in samples])

    def _round(self, region: Region, samples: Sequence[Sample]) -> list[Sample]:
        """Tries changes to failing cases that break just one clause, and then cases inside and anywhere outside."""
        condition = region.condition
        failures = [case for case, failed in samples if failed and case.size <= self._largest]
        targets = self._draw.shuffled(list(_targets(region, samples)))
        neighbours = self._neighbours(failures, targets)
        mixed = (next(neighbours) if self._first.giant or turn % 2 else self._drawn(condition) for turn in count())

        def broken(case: Case) -> Hashable:
            return tuple(name for name, test in condition.items() if not holds({name: test}, case))

        for_each_clause: dict[Hashable, float] = {(name,): 0.4 * _EFFORT / len(condition) for name in condition}
        fresh = self._tried(self._neighbours(failures, targets), broken, for_each_clause)
        for_each_side: dict[Hashable, float] = {True: 0.45 * _EFFORT, False: 0.15 * _EFFORT if condition else 0}
        return fresh + self._tried(mixed, partial(holds, condition), for_each_side)

    def _tried(
        self, cases: Iterator[Case | None], group_of: Callable[[Case], Hashable], left: dict[Hashable, float]
    ) -> list[Sample]:
        """Tries each new case whose group has some effort left."""
        fresh = []
        for case in filter(None, islice(cases, _MOST_PROPOSED // 5 if self._first.violation else _MOST_PROPOSED)):
            if max(left.values(), default=0) <= 0:
                break
            group, key = group_of(case), _key(case)
            if left.get(group, 0) > 0 and key not in self._seen and not mutations.has_stale_scales(case):
                self._seen.add(key)
                failed, cost = self._probe(case)
                left[group] -= 1 + cost + min(case.size / _ELEMENTS_PER_EFFORT, 7 if case.size < 2**28 else 25)
                if failed is not None:
                    fresh.append(Sample(case, failed))
        return fresh

    def _neighbours(self, failures: Sequence[Case], targets: Sequence[tuple[str, int]]) -> Iterator[Case | None]:
        """Yields failures with one or two things changed, and among them a case for each of the targets."""
        draw = self._draw
        for turn in count():
            parent = draw.choice(failures)
            if turn < len(targets):
                yield mutations.aimed(draw, parent, *targets[turn])
            once = mutations.mutated(draw, parent, self._support)
            yield once if once is None or draw.chance(0.6) else mutations.mutated(draw, once, self._support)

    def _drawn(self, condition: Condition) -> Case | None:
        """Returns a case as a run would draw it. Half of the time it takes a few draws to find one inside."""
        geometry = {name: test for name, test in condition.items() if not about_values({name: test})}
        specs = islice(self._specs, 8 if self._draw.chance(0.5) and not self._first.violation else 0)
        spec = next((each for each in specs if holds(geometry, each.case)), None) or next(self._specs)
        return spec.materialize() if spec.case.size <= self._largest else None


def _without_idle_clauses(region: Region, samples: Sequence[Sample]) -> Region:
    """Keeps a clause only if the cases that break just that one pass, and are too many to do so by chance."""
    (failed, inside), _ = _counts(region.condition, samples)

    def evidence(wider: Region) -> float:
        (more_failed, more_inside), _ = _counts(wider.condition, samples)
        return (more_inside - inside) * failed / max(inside, 1) - _COST_OF_AN_EXCEPTION * (more_failed - failed)

    weakest = min(region.widenings(), key=evidence, default=None)
    if weakest is None or evidence(weakest) >= _LEAST_PREVENTED:
        return region
    return _without_idle_clauses(weakest, samples)


def _operator_and_operand(test: Test) -> tuple[str, Any]:
    return next(iter(test.test.items())) if isinstance(test.test, dict) else ("", test.test)


def _targets(region: Region, samples: Sequence[Sample]) -> Iterator[tuple[str, int]]:
    """Yields values at each numeric bound, and across the gap between it and the nearest case that has been tried."""
    for own in region.every_test:
        name, (operator, bound) = own.fact, _operator_and_operand(own)
        if type(bound) is not int or operator == "multiple_of":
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
