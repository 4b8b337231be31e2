"""Learns where a failure occurs, as a condition, from cases that failed and cases that passed.

Of the conditions that hold for the failures, it takes the one that gives the shortest description of the data:
each test has to pay for itself with the passes that it rules out. A set of cases is the bits of an integer.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from math import gcd, inf, log
from operator import add, and_, or_
from typing import Any, NamedTuple

from opconform.conformance.core.conditions import EITHER, Condition, passes

_MISS = 14.0  # the cost of leaving a failure outside. All costs are in nats.
_BEAM, _MOST_TESTS, _MOST_BRANCHES = 3, 7, 3
_MOST_VALUES = 12  # of one fact, at which tests are tried
_TEMPER = 120  # failures. Past that, a test has to pay more: fresh cases are alike, and not independent evidence.
_WORTH_SAYING = 0.04  # by how much a test has to raise the share of a region that fails
_MULTIPLES = (2, 3, 4, 8, 16, 32, 64)
_RATIOS = (0.25, 0.5, 1, 1.5, 2, 3, 4, 8, 16, 32, 64)  # A ratio is compared only with these.

CasesByValue = Mapping[Any, int]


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

    def replacing(self, old: Test, new: Test) -> "Region":
        def within(tests: Sequence[Test]) -> list[Test]:
            return [new if each is old else each for each in tests]

        return Region(within(self.tests), list(map(within, self.branches)))

    def beside(self, test: Test) -> "Region":
        """Returns what has to hold along with one of the tests."""
        branch = next((each for each in self.branches if test in each), None)
        others = [each for each in (*self.tests, *(branch or ())) if each is not test]
        return Region(others, () if branch else self.branches)

    def widenings(self) -> Iterator["Region"]:
        """Yields the region without each of its tests in turn, and without its branches."""
        for test in self.tests:
            yield self._replace(tests=[each for each in self.tests if each is not test])
        for branch in (each for each in self.branches if len(each) > 1):
            others = [each for each in self.branches if each is not branch]
            yield from (Region(self.tests, [*others, wider.tests]) for wider in Region(branch).widenings())
        if self.branches:
            yield Region(self.tests)


def learn(columns: Mapping[str, Sequence[Any]], costs: Mapping[str, float], failed: Sequence[bool]) -> Region:
    """Returns a region that holds the first case, which has to be a failure.

    `columns` holds each fact's value in every case, and `costs` how far-fetched the fact is.
    """
    everything, failures = (1 << len(failed)) - 1, _bits(k for k, each in enumerate(failed) if each)
    candidates = (test for name, values in columns.items() for test in _tests_of(name, values, failures, costs[name]))
    distinct: dict[int, Test] = {}
    for test in sorted(candidates, key=lambda each: each.cost):
        if test.cases != everything and test.cases & failures:
            distinct.setdefault(test.cases, test)
    temper = 1 + failures.bit_count() / _TEMPER
    tests = [test._replace(cost=test.cost * temper) for test in distinct.values()]
    search = _Search(tests, failures, everything, _MISS * temper)
    shared = Region(search.conjunction(everything, failures, search.miss))
    options = [shared, search.branched(shared.tests), search.branched(())]
    return search.simplified(min(map(search.pruned, options), key=search.length))


class _Search:
    def __init__(self, tests: Sequence[Test], failures: int, everything: int, miss: float) -> None:
        self.tests, self.failures, self.everything, self.miss = tests, failures, everything, miss

    def length(self, region: Region) -> float:
        cost = sum(test.cost for test in region.every_test) + self.miss / 3 * len(region.branches)
        return cost + _data_length(self._inside(region), self.failures, self.everything, self.miss)

    def conjunction(self, among: int, failures: int, miss: float) -> Sequence[Test]:
        """Returns the tests that a beam search finds. If a `miss` is free, they may hold only some failures."""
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
        return _region(shared, branches)

    def pruned(self, region: Region) -> Region:
        """Drops each test and each branch that does not pay for itself."""
        shorter = list(region.widenings())
        for branch in region.branches:
            shorter.append(_region(region.tests, [each for each in region.branches if each is not branch]))
        best = min(shorter, key=self.length, default=None)
        return self.pruned(best) if best is not None and self.length(best) <= self.length(region) else region

    def simplified(self, region: Region) -> Region:
        """Drops the tests that rule out only a few passes, which are true but tell a reader nothing."""
        least = self._rate(region) * (1 - _WORTH_SAYING)
        while wider := [each for each in region.widenings() if self._rate(each) >= least]:
            region = max(wider, key=self._rate)
        return region

    def _rate(self, region: Region) -> float:
        inside = self._inside(region)
        return (inside & self.failures).bit_count() / max(inside.bit_count(), 1)

    def _inside(self, region: Region) -> int:
        return self._cases(region.tests) & (_union(map(self._cases, region.branches)) or self.everything)

    def _cases(self, tests: Sequence[Test]) -> int:
        return reduce(and_, (test.cases for test in tests), self.everything)


def _region(shared: Sequence[Test], branches: Sequence[Sequence[Test]]) -> Region:
    return Region([*shared, *branches[0]]) if len(branches) == 1 else Region(shared, branches)


def _data_length(inside: int, failures: int, among: int, miss: float) -> float:
    """Returns what it takes to say which cases failed, with one rate inside a region and a lower one outside."""
    cases, failed = inside.bit_count(), (inside & failures).bit_count()
    others, missed = among.bit_count() - cases, failures.bit_count() - failed
    lacks_first = miss and failures & ~inside & 1
    if lacks_first or failed * others < missed * cases:
        return inf
    return _entropy(failed, cases) + _entropy(missed, others) + miss * missed


@lru_cache(maxsize=2**16)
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
        return Test(name, of, _union(cases[each] for each in cases if _passes(of, each)), cost + extra)

    if isinstance(failing[0], Uniform):
        yield from (Test(name, each.entry, cases[each], cost + _oddness(each.entry)) for each in failing[:_MOST_VALUES])
    elif isinstance(failing[0], tuple):  # It holds several kinds at once.
        for kind in sorted({kind for each in cases for kind in each}):
            yield from (test({"any": kind}, 0), test({"not": {"any": kind}}, 0))
    elif isinstance(failing[0], Fraction):
        yield from _ratio_tests(name, cases, cost)
    else:
        yield from _equalities(name, cases, failures, cost)
        if isinstance(failing[0], str):
            yield test(failing, 0.8 * min(len(failing), len(cases) - len(failing)))
        elif not isinstance(failing[0], bool):
            yield from _bounds(name, cases, failing, cost)
        if all(type(value) is int for value in cases) and len(cases) > 3:
            yield from _remainders(name, cases, failing, cost)


def _equalities(name: str, cases: CasesByValue, failures: int, cost: float) -> Iterator[Test]:
    for value in sorted(cases, key=lambda value: -(cases[value] & failures).bit_count())[:_MOST_VALUES]:
        yield Test(name, value, cases[value], cost + _oddness(value))
    for value in sorted(cases, key=lambda value: -(cases[value] & ~failures).bit_count())[:_MOST_VALUES]:
        if isinstance(value, str) or (value in (0, 1) and not isinstance(value, bool)):
            yield Test(name, {"not": [value]}, _union(cases.values()) & ~cases[value], cost + 2)


def _ratio_tests(name: str, cases: CasesByValue, cost: float) -> Iterator[Test]:
    ratios = {float(ratio): each for ratio, each in cases.items()}
    for bound in _RATIOS:
        above, at = _union(each for ratio, each in ratios.items() if ratio > bound), ratios.get(bound, 0)
        price = cost + _oddness(max(bound, 1 / bound))
        yield from (Test(name, {"not": {"max": bound}}, above, price), Test(name, {"min": bound}, above | at, price))
        yield Test(name, {"max": bound}, _union(ratios.values()) & ~above, price + 1)


def _remainders(name: str, cases: CasesByValue, failing: Sequence[int], cost: float) -> Iterator[Test]:
    for step in _MULTIPLES:
        multiples = _union(each for value, each in cases.items() if value % step == 0)
        yield Test(name, {"multiple_of": step}, multiples, cost + 1 + (step > 2))
        yield Test(name, {"not": {"multiple_of": step}}, _union(cases.values()) & ~multiples, cost + 1 + step // 4 * 2)
    if len(failing) > 3 and (step := gcd(*(value - failing[0] for value in failing))) > 2:
        rest = failing[0] % step
        alike = _union(each for value, each in cases.items() if value % step == rest)
        yield (
            Test(f"{name}%{step}", rest, alike, cost + 3)
            if rest
            else Test(name, {"multiple_of": step}, alike, cost + 2)
        )


def _bounds(name: str, cases: CasesByValue, failing: Sequence[Any], cost: float) -> Iterator[Test]:
    for operator, descending in (("min", True), ("max", False)):
        from_the_edge = sorted(failing, reverse=not descending)
        wanted = {*from_the_edge[:6], *from_the_edge[:: len(failing) // _MOST_VALUES + 1]}
        passed = 0
        for value in sorted(cases, reverse=descending)[:-1]:  # The last bound would only say that there is a value.
            passed |= cases[value]
            if value in wanted:  # Few kernels are wrong only up to some size, so that costs more.
                yield Test(name, {operator: value}, passed, cost + 0.5 + _oddness(value) * (1 if descending else 5))


def _oddness(value: Any) -> float:
    return 0 if isinstance(value, str | bool) else min(log(1 + abs(value)) / 2, 2.5)


def _passes(test: Any, value: Any) -> bool:
    return passes(test, list(value) if isinstance(value, tuple) else value)


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


def _bits(places: Iterable[int]) -> int:
    return sum(1 << place for place in places)


def _condition(tests: Sequence[Test]) -> dict[str, Any]:
    """Returns the tests as a condition, in which those of one fact become one table."""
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
    """Returns one table for two. Of two `not` tables the first is kept, which can only widen the region."""
    joined = other | one
    for operator, tighter in (("min", max), ("max", min), ("not", add)):
        if operator in one and operator in other and dict not in (type(one[operator]), type(other[operator])):
            joined[operator] = tighter(one[operator], other[operator])
    if type(least := joined.get("min")) is int and joined.get("not") == [least]:
        return {key: least + 1 if key == "min" else each for key, each in joined.items() if key != "not"}
    return joined
