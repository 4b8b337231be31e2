"""Learns where a failure occurs, as a condition, from cases that failed and cases that passed.

Of the conditions that hold for the failures, it takes the one that gives the shortest description of the data:
each test has to pay for itself with the passes that it rules out. A set of cases is the bits of an integer.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from math import gcd, log
from operator import and_, or_
from typing import Any, NamedTuple

from opconform.conformance.core.conditions import EITHER, Condition, passes

_MISS = 14.0  # the cost of leaving a failure outside. All costs are in nats.
_BEAM, _MOST_TESTS, _MOST_BRANCHES = 3, 7, 3
_MOST_VALUES = 12  # of one fact, at which tests are tried
_TEMPER = 120  # failures. Past that, a test has to pay more: fresh cases are alike, and not independent evidence.
_WORTH_SAYING = 0.04  # by how much a test has to raise the share of a region that fails
_MULTIPLES = (2, 3, 4, 8, 16, 32, 64)


class Uniform(NamedTuple):
    """The value of a list whose entries are all the same. Only equality is tested on it."""

    entry: Any


class Test(NamedTuple):
    fact: str
    test: Any  # as in a condition
    cases: int  # those that pass it
    cost: float


class Region(NamedTuple):
    """All of `tests` hold, and all of one of the `branches`, if there are any."""

    tests: Sequence[Test] = ()
    branches: Sequence[Sequence[Test]] = ()

    @property
    def condition(self) -> Condition:
        either = {EITHER: [_condition(branch) for branch in self.branches]} if self.branches else {}
        return _condition(self.tests) | either

    @property
    def every_test(self) -> list[Test]:
        return [*self.tests, *(test for branch in self.branches for test in branch)]


def learn(columns: Mapping[str, Sequence[Any]], costs: Mapping[str, float], failed: Sequence[bool]) -> Region:
    """`columns` holds each fact's value in every case, and `costs` how far-fetched it is.

    The first case is a failure, and the region always holds it.
    """
    everything, failures = (1 << len(failed)) - 1, _bits(k for k, each in enumerate(failed) if each)
    distinct: dict[int, Test] = {}
    temper = 1 + failures.bit_count() / _TEMPER
    for name, values in columns.items():
        for test in _tests_of(name, values, failures, costs[name]):
            if (
                test.cases != everything
                and test.cases & failures
                and test.cost < distinct.get(test.cases, _NO_TEST).cost
            ):
                distinct[test.cases] = test
    tests = [test._replace(cost=test.cost * temper) for test in distinct.values()]
    search = _Search(tests, failures, everything, _MISS * temper)
    shared = Region(search.conjunction(everything, failures, search.miss))
    options = [shared, search.branched(shared.tests), search.branched(())]
    return search.simplified(min(map(search.pruned, options), key=search.length))


_NO_TEST = Test("", None, 0, float("inf"))


class _Search:
    def __init__(self, tests: Sequence[Test], failures: int, everything: int, miss: float) -> None:
        self.tests, self.failures, self.everything, self.miss = tests, failures, everything, miss

    def length(self, region: Region) -> float:
        cost = sum(test.cost for test in region.every_test) + self.miss / 3 * len(region.branches)
        return cost + _data_length(self._inside(region), self.failures, self.everything, self.miss)

    def conjunction(self, among: int, failures: int, miss: float) -> Sequence[Test]:
        """A beam search. With a low cost for a `miss`, it finds a part of the failures that has no passes in it."""
        least = failures.bit_count() * (0.97 if miss else 0.04)
        useful = [test for test in self.tests if (test.cases & failures).bit_count() >= least and among & ~test.cases]
        best: tuple[float, int, tuple[Test, ...]] = (_data_length(among, failures, among, miss), among, ())
        beam = [best]
        for _ in range(_MOST_TESTS):
            longer: dict[int, tuple[float, int, tuple[Test, ...]]] = {}
            for _, cases, chosen in beam:
                cost = sum(test.cost for test in chosen)
                for test in useful:
                    if (inside := cases & test.cases) != cases and inside & failures:
                        length = cost + test.cost + _data_length(inside, failures, among, miss)
                        if inside not in longer or length < longer[inside][0]:
                            longer[inside] = (length, inside, (*chosen, test))
            beam = sorted(longer.values(), key=lambda each: each[0])[:_BEAM]
            if not beam or beam[0][0] > best[0] + 5:
                break
            best = min(best, beam[0], key=lambda each: each[0])
        return best[2]

    def branched(self, shared: Sequence[Test]) -> Region:
        """Covers the failures part by part."""
        among, branches = self._cases(shared), list[Sequence[Test]]()
        while among & self.failures and len(branches) < _MOST_BRANCHES:
            last = len(branches) == _MOST_BRANCHES - 1
            branch = self.conjunction(among, among & self.failures, self.miss * last)
            if not branch:
                return Region(shared)
            branches.append(branch)
            among &= ~(self._cases(branch) & self.failures)
        return Region(shared, branches) if len(branches) > 1 else Region([*shared, *(branches or [()])[0]])

    def pruned(self, region: Region) -> Region:
        while (shorter := min(_with_a_test_fewer(region), key=self.length, default=region)) is not region:
            if self.length(shorter) > self.length(region):
                break
            region = shorter
        return region

    def simplified(self, region: Region) -> Region:
        """Without the tests that rule out only a few passes, which are true but tell a reader nothing."""
        least, inside = self._rate(region) * (1 - _WORTH_SAYING), self._inside(region)
        while wider := [
            each for each in _with_a_test_fewer(region) if not inside & self.failures & ~self._inside(each)
        ]:
            if self._rate(best := max(wider, key=self._rate)) < least:
                break
            region = best
        return region

    def _rate(self, region: Region) -> float:
        inside = self._inside(region)
        return (inside & self.failures).bit_count() / max(inside.bit_count(), 1)

    def _inside(self, region: Region) -> int:
        return self._cases(region.tests) & (reduce(or_, map(self._cases, region.branches), 0) or self.everything)

    def _cases(self, tests: Sequence[Test]) -> int:
        return reduce(and_, (test.cases for test in tests), self.everything)


def _with_a_test_fewer(region: Region) -> Iterator[Region]:
    for test in region.tests:
        yield region._replace(tests=[each for each in region.tests if each is not test])
    for branch in region.branches:
        others = [each for each in region.branches if each is not branch]
        yield Region(region.tests, others) if len(others) > 1 else Region([*region.tests, *others[0]])
        for test in branch if len(branch) > 1 else ():
            yield Region(region.tests, [*others, [each for each in branch if each is not test]])
    if region.branches:
        yield Region(region.tests)


def _data_length(inside: int, failures: int, among: int, miss: float) -> float:
    """What it takes to say which cases failed, with one rate inside a region and a lower one outside."""
    cases, failed = inside.bit_count(), (inside & failures).bit_count()
    others, missed = among.bit_count() - cases, failures.bit_count() - failed
    if failed * others < missed * cases:
        return float("inf")
    lacks_first = bool(miss and failures & ~inside & 1)
    return _entropy(failed, cases) + _entropy(missed, others) + miss * missed + 1e9 * lacks_first


def _entropy(some: int, count: int) -> float:
    return count * log(count) - some * log(some) - (count - some) * log(count - some) if 0 < some < count else 0.0


def _tests_of(name: str, values: Sequence[Any], failures: int, cost: float) -> Iterator[Test]:
    places = defaultdict(list)
    for k, value in enumerate(values):
        if value is not None:
            places[value].append(k)
    cases = {value: _bits(each) for value, each in places.items()}
    failing = sorted(value for value in cases if cases[value] & failures)
    if not failing:
        return

    def test(of: Any, extra: float) -> Test:
        return Test(name, of, reduce(or_, (cases[each] for each in cases if _passes(of, each)), 0), cost + extra)

    if isinstance(failing[0], Uniform):
        yield from (Test(name, each.entry, cases[each], cost + _oddness(each.entry)) for each in failing[:_MOST_VALUES])
        return
    if isinstance(failing[0], tuple):  # several kinds at once
        for kind in sorted({kind for each in cases for kind in each}):
            yield from (test({"any": kind}, 0), test({"not": {"any": kind}}, 0))
        return
    commonest = sorted(cases, key=lambda value: -(cases[value] & failures).bit_count())[:_MOST_VALUES]
    yield from (Test(name, value, cases[value], cost + _oddness(value)) for value in commonest)
    if isinstance(failing[0], bool):
        return
    present = reduce(or_, cases.values())
    for value in sorted(cases, key=lambda value: -(cases[value] & ~failures).bit_count())[:_MOST_VALUES]:
        if isinstance(value, str) or value in (0, 1):
            yield Test(name, {"not": [value]}, present & ~cases[value], cost + 2)
    if isinstance(failing[0], str):
        yield test(failing, 0.8 * min(len(failing), len(cases) - len(failing)))
        return
    yield from _bounds(name, cases, failing, cost)
    if all(type(value) is int for value in cases) and len(cases) > 3:
        for step in _MULTIPLES:
            multiples = reduce(or_, (each for value, each in cases.items() if value % step == 0), 0)
            yield Test(name, {"multiple_of": step}, multiples, cost + 1 + (step > 2))
            yield Test(name, {"not": {"multiple_of": step}}, present & ~multiples, cost + 1 + step // 4 * 2)
        if len(failing) > 3 and (step := gcd(*(value - failing[0] for value in failing))) > 2:
            rest = failing[0] % step
            alike = reduce(or_, (each for value, each in cases.items() if value % step == rest))
            yield (
                Test(f"{name}%{step}", rest, alike, cost + 3)
                if rest
                else Test(name, {"multiple_of": step}, alike, cost + 2)
            )


def _bounds(name: str, cases: Mapping[Any, int], failing: Sequence[Any], cost: float) -> Iterator[Test]:
    for operator, descending in (("min", True), ("max", False)):
        from_the_edge = sorted(failing, reverse=not descending)
        wanted = {*from_the_edge[:6], *from_the_edge[:: len(failing) // _MOST_VALUES + 1]}
        passed = 0
        for value in sorted(cases, reverse=descending):
            passed |= cases[value]
            if value in wanted:  # few kernels are wrong only up to some size
                yield Test(name, {operator: value}, passed, cost + 0.5 + _oddness(value) * (1 if descending else 5))


def _oddness(value: Any) -> float:
    return 0 if isinstance(value, str | bool) else min(log(1 + abs(value)) / 2, 2.5)


def _passes(test: Any, value: Any) -> bool:
    return passes(test, list(value) if isinstance(value, tuple) else value)


def _bits(places: Iterable[int]) -> int:
    return sum(1 << place for place in places)


def _condition(tests: Sequence[Test]) -> dict[str, Any]:
    """The tests of one fact become one table."""
    condition: dict[str, Any] = {}
    for fact, test, _, _ in tests:
        earlier = condition.get(fact)
        if earlier is None or not isinstance(test, dict):
            condition[fact] = test
        elif isinstance(earlier, list):
            condition[fact] = [value for value in earlier if passes(test, value)]
        elif isinstance(earlier, dict):
            condition[fact] = _joined(earlier, test)
    return condition


def _joined(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """Two tests with one operator that cannot be joined leave the first, which can only widen the region."""
    if isinstance(one.get("not"), list) and isinstance(other.get("not"), list):
        return one | {"not": sorted(one["not"] + other["not"])}
    tighter = {
        name: pick(one[name], other[name])
        for name, pick in (("min", max), ("max", min))
        if name in one and name in other
    }
    return other | one | tighter
