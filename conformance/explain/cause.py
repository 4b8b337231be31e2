"""Names the cause of a wrong result: the rule that reproduces it, and goes on doing so on fresh cases."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, cycle, islice, product
from typing import NamedTuple

import numpy as np

from opconform.conformance.answers import answers, as_tensor
from opconform.conformance.case import Case
from opconform.conformance.explain.mutations import resized
from opconform.conformance.explain.observation import Fit, Observation
from opconform.conformance.explain.rules import CAUSES, RULES, Rule
from opconform.conformance.explain.variations import in_layout, integers, reshaped, revalued, with_integer, with_size
from opconform.conformance.generate.draft import geometry
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.focus import Focus
from opconform.conformance.generate.values import counting, filled, patterns_for
from opconform.conformance.verdict import KINDS, WRONG_RESULT, Verdict
from opconform.conformance.workers.subject import Subject, Trial
from opconform.oracle.pointwise import Pointwise

UNKNOWN, WRONG_SHAPE, INTERMITTENT, STATEFUL = "unknown", "wrong-shape", "intermittent", "state-left-over"
_LEAST_SUPPORT = 3
_MOST_MISFITS = 16  # that are each held against every other rule
_LARGEST_VARIED = 5000  # elements; a larger case is confirmed on other values alone
MARKED = ("gradient-not-cleared", "unwritten", "reads-outside")
_IN_PART = ", on some elements only, as when a vector body and a scalar tail follow different rules"
_IDS = {
    "refused": "refuses-valid",
    "accepted": "accepts-invalid",
    "mutated": "input-changed",
    "aliased": "aliases-input",
    "overrun": "writes-outside",
    "clobbered": "result-overwritten",
    "dtype": "wrong-dtype",
    "format": "format-lost",
}


Attempt = Callable[[Case], Trial | None]  # gives None for a case that does not count


class Cause(NamedTuple):
    id: str
    sentence: str
    rules: Sequence[Rule] = ()  # all that fit, where no case told them apart
    confirmations: int = 0
    whole: bool = True  # most failures follow the rule in every element


def cause_from(rules: Sequence[Rule], case: Case, confirmations: int = 0, *, whole: bool = True) -> Cause:
    sentences = [rule.says.format(dtype=case.dtype) for rule in rules]
    sentence = sentences[0] if len(rules) == 1 else "one of these, which fit alike: " + "; or ".join(sentences)
    return Cause(rules[0].id, sentence + ("" if whole or rules[0].piecemeal else _IN_PART), rules, confirmations, whole)


def unknown_cause(verdict: Verdict, seen: Sequence[str] = ()) -> Cause:
    """`seen` describes what all of its failures have in common."""
    return Cause(UNKNOWN, f"no known rule reproduces this: {'; '.join(seen) or verdict.message}")


def evident_cause(trial: Trial, attempt: Attempt = lambda case: None) -> Cause | None:
    """The cause of a failure that needs no rival rule."""
    case, verdict = trial.case, trial.verdict
    if verdict.kind in WRONG_RESULT and case.before:
        return Cause(STATEFUL, "state is left over from an earlier call: alone, this call is right")
    if verdict.kind in WRONG_RESULT:
        return _giant_cause(trial, attempt) if case.giant else None
    on_invalid = f", on an invalid case ({case.broken})" if case.broken and verdict.kind != "accepted" else ""
    after = ", after an earlier call" if case.before and verdict.kind != "clobbered" and not case.broken else ""
    detail = "" if verdict.message == KINDS[verdict.kind] else f": {verdict.message}"
    return Cause(_IDS.get(verdict.kind, verdict.kind), f"{KINDS[verdict.kind]}{after}{detail}{on_invalid}")


def _giant_cause(trial: Trial, attempt: Attempt) -> Cause:
    """A fresh giant has to go wrong in the same way."""
    case = trial.case
    if _right_until_offsets_overflow(trial):
        shapes = (with_size(case.shape, 0, case.shape[0] + more) for more in range(1, 65))
        larger = next(filter(None, (resized(case, shape, case.forward_params) for shape in shapes)), None)
        if larger and (again := attempt(larger)) and _right_until_offsets_overflow(again):
            return Cause("offsets-32-bit", "offsets are held in 32 bits: every element before they overflow is right")
    return unknown_cause(trial.verdict)


def _right_until_offsets_overflow(trial: Trial) -> bool:
    case, positions, wrong = trial.case, trial.outcome.positions, trial.verdict.wrong
    if positions is None or wrong is None:
        return False
    oracle = Pointwise(case.plan, case.inputs)
    touched = oracle.terms if case.op.forward else oracle.window
    widest = max(tensor.dtype.size for tensor in (*case.inputs.values(), *trial.outcome.results.values()))
    ratio = case.first.count / max(positions[-1], 1)
    furthest = min(max(positions[k], int(positions[k] * ratio) + 2**16, *touched(positions[k])) for k in wrong)
    return bool(furthest * widest >= 2**31)


def confirmed_cause(smallest: Trial, others: Sequence[Trial], attempt: Attempt, subject: Subject) -> Cause:
    """`others` are failures that may share the cause."""
    observed = partial(observation_of, subject=subject)
    first = observed(smallest)
    candidates = [rule for rule in CAUSES if rule.id not in MARKED and first.fit(rule)]
    near, far = (
        [*filter(None, map(attempt, islice(cases(smallest.case), 200 // subject.dearness)))]
        for cases in (_nearby_cases, _unrelated_cases)
    )
    # Unless several unrelated calls fail, those that pass may take another path, and say nothing against a rule.
    general = sum(trial.verdict.fails for trial in far) >= _LEAST_SUPPORT
    alike = [trial for trial in others if trial.case.dtype is smallest.case.dtype]  # or it may be another kernel's
    trials = [*alike, *near, *(trial for trial in far if general or trial.verdict.fails)]
    failing = [observed(trial) for trial in trials if trial.verdict.kind in WRONG_RESULT and not trial.case.giant]
    unnamed = marked_cause(failing) or unknown_cause(smallest.verdict)
    if not candidates:
        return unnamed
    fits = {rule.id: [each.fit(rule) for each in failing] for rule in candidates}

    def support(rule: Rule) -> tuple[int, int]:
        return len(failing) - fits[rule.id].count(Fit.NONE), fits[rule.id].count(Fit.WHOLE)

    strongest = max(map(support, candidates), key=sum)
    best = [rule for rule in candidates if support(rule) == strongest]
    misfits = [each for each, fit in zip(failing, fits[best[0].id], strict=True) if not fit]
    if strongest[0] < _LEAST_SUPPORT or _too_many_unexplained(best[0], misfits, len(failing) // 12):
        return unnamed
    marker = RULES.get(unnamed.id)
    imitated = [each for each in misfits if marker and _marked_in_place_of(best[0], marker, each)]
    if len(imitated) >= _LEAST_SUPPORT:
        return unnamed
    if len(best) > 1:  # a rule that allows a range of results gives way to one that states the bits
        exact = [Observation(each.case, each.results, storage=each.storage, loose=False) for each in failing]
        best = [rule for rule in best if not rule.loose or all(each.fit(rule) for each in exact)] or best
    if len(best) > 1:
        for some in (trials, far):  # a rule that predicts every pass is better than one that needs a path of its own
            passing = [observed(trial) for trial in some if trial.verdict.status == "conforms"]
            best = [rule for rule in best if not any(_overreaches(rule, each) for each in passing)] or best
    for case in islice(_resized_cases(smallest.case), 400 // subject.dearness):
        if len(best) == 1:
            break
        if case and (trial := attempt(case)) and trial.verdict.kind in WRONG_RESULT:
            best = giving_whole(best, observed(trial))
    return cause_from(best, smallest.case, strongest[0], whole=2 * strongest[1] > strongest[0])


def giving_whole(rules: Sequence[Rule], failure: Observation) -> list[Rule]:
    """Of rules that fit alike so far, those that give another failure whole; or all, if none does."""
    return [rule for rule in rules if failure.fit(rule) is Fit.WHOLE] or list(rules)


def marked_cause(failing: Sequence[Observation]) -> Cause | None:
    """Our marker in a result is proof by itself. Other failures show memory that the backend had used, which no
    rule can predict, so the cause has none."""
    for rule in (RULES[name] for name in MARKED):
        if sum(bool(each.fit(rule)) for each in failing) >= _LEAST_SUPPORT:
            return Cause(rule.id, rule.says)
    return None


def _marked_in_place_of(rule: Rule, marker: Rule, failure: Observation) -> bool:
    """Whether the marker is in just the elements that `rule` changes. Then stale memory has only imitated the rule."""
    if not failure.fit(marker):
        return False
    right = Observation(failure.case, {name: as_tensor(answers(failure.case)[name]) for name in failure.results})
    return any(np.array_equal(changed, failure.wrong) for changed in right.misses(rule))


def _too_many_unexplained(rule: Rule, misfits: Sequence[Observation], allowed: int) -> bool:
    """A failure that the rule does not give counts against it, unless a second fault accounts for the rest."""
    others = [other for other in CAUSES if misfits and other.applies(misfits[0].case.op)]
    step = len(misfits) // _MOST_MISFITS + 1
    misfits, allowed = misfits[::step], allowed // step
    for each in misfits:
        second = next((other for other in others if each.explained_by([rule, other])), None)
        if second:
            others.sort(key=lambda other: other is not second)
        elif (allowed := allowed - 1) < 0:
            return True
    return False


def observation_of(trial: Trial, subject: Subject) -> Observation:
    return Observation(trial.case, trial.outcome.results, storage=subject.standard.storage)


def _overreaches(rule: Rule, passing: Observation) -> bool:
    misses = [each.any() for each in passing.misses(rule)]
    return bool(misses) and all(misses)


def _nearby_cases(case: Case) -> Iterator[Case]:
    """The same call on other values, then grown, then with each parameter raised."""
    patterns = list(dict.fromkeys(patterns_for(case.op, case.dtype)))
    if case.size > _LARGEST_VARIED:
        yield from (filled(case, pattern, seed) for seed, pattern in enumerate(patterns[:2] * 2))
        return
    yield from (filled(case, pattern, seed) for seed, pattern in enumerate(patterns * 2))
    draw = Seeded(f"fresh/{case.op}")
    for axis, n in enumerate(case.shape):
        for size in (n + 1, 2 * n, 2 * n + 3):
            if grown := reshaped(case, with_size(case.shape, axis, size), case.forward_params):
                yield grown
                yield filled(grown, draw.choice(patterns), axis)
    for path, number in integers(case.forward_params):
        if other := reshaped(case, case.shape, with_integer(case.forward_params, path, number + 1)):
            yield other


def _resized_cases(case: Case) -> Iterator[Case | None]:
    """With one size and one parameter raised: alike, which keeps a tie between two positions, and then at random."""
    pairs = list(product(enumerate(case.shape), integers(case.forward_params)))
    if not pairs or case.size > _LARGEST_VARIED:
        return
    draw = Seeded(f"resized/{case.op}")
    alike = (
        (axis, n * factor, path, number * factor)
        for factor in range(2, 8)
        for (axis, n), (path, number) in pairs
        if min(n, number) > 1
    )
    at_random = (
        (axis, n + draw.integer(1, 24), path, number + draw.integer(0, 40))
        for (axis, n), (path, number) in cycle(pairs)
    )
    for axis, size, path, number in chain(alike, at_random):
        other = reshaped(case, with_size(case.shape, axis, size), with_integer(case.forward_params, path, number))
        yield other and revalued(other, counting(case.dtype, other.first.count))


def _unrelated_cases(case: Case) -> Iterator[Case]:
    """Small calls in the same dtype and layout."""
    if case.size > _LARGEST_VARIED:
        return
    draw = Seeded(f"unrelated/{case.op}")
    kinds = case.layouts[case.op.tensors[0]].kinds if case.op.tensors[0] in case.layouts else ("contiguous",)
    for seed in range(60):
        other = geometry(draw, case.op, case.dtype, Focus("small", draw.choice(("small", "trap", "trap", "usual"))))
        if other.size < 3000:
            other = filled(other, draw.choice(patterns_for(case.op, case.dtype)), seed)
            yield in_layout(other.routed(case.route), kinds[0])
