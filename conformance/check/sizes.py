"""Chooses other sizes than the stated ones: to try the candidate at, and to shrink a failure."""

import time
from collections.abc import Iterator, Mapping

from opconform.conformance.check.attempts import Attempt, Runner
from opconform.conformance.check.trials import Refused, Sizes, Trial

SMALL = 2**19  # elements, in a problem that takes no time
_MOST_ATTEMPTS, _MOST_SECONDS = 60, 20.0  # of shrinking, since a candidate may compile anew for each size


def _as_sizes(values: Mapping[str, int], stated: Mapping[str, int]) -> Sizes:
    return tuple((name, value) for name, value in values.items() if value != stated[name])


def _is_accepted(runner: Runner, sizes: Sizes) -> bool:
    try:
        problem = runner.problem(sizes)
    except Refused:
        return False
    return all(0 not in each.shape for each in problem.results)


def _changed(
    runner: Runner, stated: Mapping[str, int], start: Mapping[str, int], options: Mapping[str, list[int]]
) -> dict[str, int]:
    """Gives each size the first of its options that the reference accepts. Equal sizes may have to change together."""
    values = dict(start)
    together = values | {name: each[0] for name, each in options.items()}
    if _is_accepted(runner, _as_sizes(together, stated)):
        return together
    for name, choices in options.items():
        equal = [each for each in options if start[each] == start[name]]
        tried = (values | dict.fromkeys(names, value) for value in choices for names in ([name], equal))
        values = next((each for each in tried if _is_accepted(runner, _as_sizes(each, stated))), values)
    return values


def reduced(runner: Runner, stated: Mapping[str, int], work: int) -> Sizes:
    """Caps the sizes, ever lower, until the problem has no more than so many elements."""
    values = dict(stated)
    for cap in (512, 128, 32, 16, 8):
        if runner.problem(_as_sizes(values, stated)).work <= work:
            break
        options = {name: [cap, 2 * cap] for name, value in values.items() if value > cap}
        if cap <= 16:  # the first size is usually the batch
            options |= {name: [3, 4] for name in list(values)[:1] if values[name] > 4}
        values = _changed(runner, stated, values, options)
    return _as_sizes(values, stated)


def other_sizes(runner: Runner, stated: Mapping[str, int]) -> list[Sizes]:
    """Returns sizes that leave a tail after any block, small odd ones, and a first size of 1."""
    start = {**stated, **dict(reduced(runner, stated, SMALL))}
    longer = {name: [value + 1, value + value // 2] for name, value in start.items()}
    shorter = {name: [value // 3 | 1, value // 2] for name, value in start.items() if value > 2}
    choices = [longer, shorter, {name: [1] for name in list(start)[:1]}]
    found = [_as_sizes(_changed(runner, stated, start, each), stated) for each in choices]
    return [each for each in dict.fromkeys(found) if each and not runner.obstacle(each)]


def shrunk(failed: Attempt, control: Trial | None, stated: Mapping[str, int], runner: Runner) -> Attempt:
    """Returns the smallest failure of the same kind that it finds.

    A candidate may be wrong at other sizes for another reason. So it must still pass there the `control`, which is a
    trial that it passed at the stated sizes.
    """
    deadline, budget = time.monotonic() + _MOST_SECONDS, iter(range(_MOST_ATTEMPTS))
    best = failed

    def improves(trial: Trial) -> bool:
        nonlocal best
        if next(budget, None) is None or time.monotonic() > deadline or not _is_accepted(runner, trial.sizes):
            return False
        if control and trial.sizes != best.trial.sizes:
            if not runner.attempt(control._replace(sizes=trial.sizes)).passed:
                return False
        elif failed.outcome.repeats:
            runner.attempt(trial._replace(inputs="normal", seed=trial.seed + 1, kept=()))
        attempt = runner.attempt(trial)
        best = attempt if attempt.kind == failed.kind else best
        return best is attempt

    if (small := reduced(runner, stated, SMALL)) != failed.trial.sizes:
        improves(failed.trial._replace(sizes=small))
    for name in sorted(stated, key=stated.__getitem__, reverse=True):
        values = {**stated, **dict(best.trial.sizes)}
        for value in _smaller(values[name]):
            if improves(best.trial._replace(sizes=_as_sizes(values | {name: value}, stated))):
                break
    problem = runner.problem(best.trial.sizes, best.trial.in_eval)
    for name in problem.named("input") if problem.work <= 8 * SMALL else ():
        kept = range(problem.operands[name].size if problem.operands[name].dtype.inexact else 0)
        others = best.trial.kept
        while len(kept) > 1:
            halves = kept[len(kept) // 2 :], kept[: len(kept) // 2]
            kept = next((x for x in halves if improves(best.trial._replace(kept=(*others, (name, x))))), range(0))
    return best


def _smaller(size: int) -> Iterator[int]:
    return (each for each in sorted({1, 2, 4, size // 8, size // 2}) if 0 < each < size)
