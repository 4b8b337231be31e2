"""Fresh calls on which the right cause of a formula's failure parts from its rivals."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice

from opconform.conformance.core.case import Case
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import Pattern, patterns_for
from opconform.conformance.generate.variations import reshaped
from opconform.conformance.investigate.wandering import placed_like, wandered
from opconform.conformance.judge.verdict import Trial

_MOST_GROWN, _MOST_STEPS = 70, 90  # calls
# Each is a factor and an addition, for one dimension.
_GROWTHS = ((2, 1), (1, 3), (1.5, 7), (1, 300), (1, 38), (1.25, 12), (1, 1), (4, 75), (1.75, 21), (2, 0), (1, 1100))
_LARGEST = 6000  # elements, unless the smallest failure is nearly so large


def challenges(
    smallest: Case, others: Sequence[Case], attempt: Callable[[Case], Trial | None], relative_cost: int
) -> list[Trial]:
    """Tries other values, then each dimension at other sizes with the values that failed, and then a random walk."""
    patterns = list(dict.fromkeys(patterns_for(smallest.op, smallest.dtype)))
    refilled = {each: attempt(with_values(smallest, each, seed)) for seed, each in enumerate(patterns)}
    failing = [each for each, trial in refilled.items() if trial and trial.verdict.fails]
    failing.sort(key=lambda each: each != Pattern.SAME_SIGN)  # in a long sum, these tell one narrow format from another
    largest = max(_LARGEST, 5 * smallest.size)
    grown = _grown(smallest, failing[:3], largest)
    trials = [
        *filter(None, refilled.values()),
        *filter(None, map(attempt, islice(grown, _MOST_GROWN // relative_cost))),
    ]
    starts = [smallest, *(each for each in others if each.size <= largest)]
    return [*trials, *wandered(starts, attempt, _MOST_STEPS // relative_cost, largest)]


def _grown(case: Case, patterns: Sequence[Pattern], largest: int) -> Iterator[Case]:
    """The sizes leave other tails after blocks of every length. With no pattern that fails, the values repeat."""
    geometry, turns = case.geometry, cycle(enumerate(patterns))
    dimensions = sorted(geometry.dimensions, key=lambda each: -each.size)
    for factor, more in _GROWTHS:
        for dimension in dimensions:
            resized = geometry.resized(dimension, int(dimension.size * factor) + more)
            if not patterns:
                yield from filter(None, [reshaped(case, resized)])
            elif (other := placed_like(case, resized)) and other.size <= largest:
                seed, pattern = next(turns)
                yield with_values(other, pattern, seed + more)
