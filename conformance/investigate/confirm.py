"""Names the cause of a wrong result: the rule that reproduces it, and goes on doing so on fresh cases."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice, product

import numpy as np

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.arrays import raw, real_parts
from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import with_size
from opconform.conformance.diagnose.cause import MARKED, Cause, cause_from, unknown_cause
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.diagnose.formulas.causes import formula_cause
from opconform.conformance.diagnose.inference.recipes import recipes_for
from opconform.conformance.diagnose.observation import Fit, Observation
from opconform.conformance.diagnose.registry import CAUSES, FAULT_MODELS
from opconform.conformance.diagnose.second_faults import is_one_of_two_faults, too_many_unexplained
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import patterns_for
from opconform.conformance.generate.sizes import SizeClass
from opconform.conformance.generate.specs import drawn_case
from opconform.conformance.generate.values import counting
from opconform.conformance.generate.variations import in_layout, reshaped, with_elements
from opconform.conformance.investigate.challenges import challenges
from opconform.conformance.investigate.inferring import Inference, Undecidable
from opconform.conformance.investigate.mutations import resized
from opconform.conformance.investigate.wandering import wandered
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.conformance.judge.verdict import WRONG_RESULT, Trial

_LEAST_SUPPORT = 3
_MOST_WEIGHED = 40  # failures of a weighted op, which take longer to hold against a model
_MOST_STEPS = 160  # of the walk away from a product's smallest failure
_LARGEST_VARIED = 5000  # elements; a larger case is confirmed on other values alone
Attempt = Callable[[Case], Trial | None]  # gives None for a case that does not count


def giant_cause(trial: Trial, attempt: Attempt) -> Cause:
    """A fresh giant has to go wrong in the same way."""
    case = trial.case
    if _right_until_offsets_overflow(trial):
        shapes = (with_size(case.shape, 0, case.shape[0] + more) for more in range(1, 65))
        larger = next(filter(None, (resized(case, case.geometry.with_shape(shape)) for shape in shapes)), None)
        if larger and (again := attempt(larger)) and _right_until_offsets_overflow(again):
            return Cause("offsets-32-bit", "offsets are held in 32 bits: every element before they overflow is right")
    return unknown_cause(trial.verdict)


def _right_until_offsets_overflow(trial: Trial) -> bool:
    case, positions, wrong = trial.case, trial.outcome.positions, trial.verdict.wrong
    if positions is None or wrong is None:
        return False
    touched = partial(case.plan.reads, operands=case.operands)
    widest = max(tensor.dtype.size for tensor in (*case.inputs.values(), *trial.outcome.results.values()))
    ratio = case.primary.count / max(positions[-1], 1)
    furthest = min(max(positions[k], int(positions[k] * ratio) + 2**16, *touched(positions[k])) for k in wrong)
    return bool(furthest * widest >= 2**31)


def confirmed_cause(
    smallest: Trial, others: Sequence[Trial], attempt: Attempt, backend: BackendUnderTest, infers: bool = True
) -> Cause:
    """Returns a listed model that predicts fresh cases, or else an inferred rule. `others` may share the cause."""
    if smallest.case.op.is_formula:
        return _cause_in_formula(smallest, others, attempt, backend)
    listed = _listed_cause(smallest, others, attempt, backend)
    if smallest.case.size > _LARGEST_VARIED or not recipes_for(smallest.case) or not (infers or listed.rules):
        return listed

    def observe(case: Case) -> Observation | None:
        trial = attempt(case)
        tells = trial and (trial.verdict.kind in (*WRONG_RESULT, "refused") or trial.verdict.status == "conforms")
        return observation_of(trial, backend) if trial and tells else None

    inference = Inference(smallest.case, observe, backend.relative_cost)
    if not inference.failures:
        return listed
    if exact := [rule for rule in listed.rules if _is_followed(rule, inference.seen)]:
        return cause_from(exact, smallest.case, listed.confirmations)
    stands = in_part = False  # It stands if it gives the failures, so that the passes may have taken another path.
    if listed.rules:
        rule = listed.rules[0]
        least = Fit.WHOLE if smallest.case.op.weighs and not rule.per_element else Fit.PART
        fits = {each: each.fit(rule) for each in inference.failures}
        misfits = [each for each, fit in fits.items() if fit < least and not _invalid(each, rule)]
        stands = is_one_of_two_faults(rule, list(filter(_is_gross, misfits)), len(fits))
        in_part = list(fits.values()).count(Fit.PART) > len(fits) / 10
    try:
        model = inference.rule(plain_only=stands and not in_part) if infers else None
    except Undecidable:
        model, stands = None, False
    if stands and not model:
        return cause_from(listed.rules, smallest.case, listed.confirmations, whole=False) if in_part else listed
    if model and observation_of(smallest, backend).follows(model):
        return cause_from([model], smallest.case, len(inference.failures))
    return unknown_cause(smallest.verdict) if listed.rules else listed


def _cause_in_formula(smallest: Trial, others: Sequence[Trial], attempt: Attempt, backend: BackendUnderTest) -> Cause:
    alike = [trial for trial in others if trial.case.dtype is smallest.case.dtype]
    trials = [
        smallest,
        *alike,
        *challenges(smallest.case, [each.case for each in alike], attempt, backend.relative_cost),
    ]
    failing = [observation_of(trial, backend) for trial in trials if trial.verdict.kind in WRONG_RESULT]
    passing = [observation_of(trial, backend) for trial in trials if trial.verdict.status == "conforms"]
    return formula_cause(failing, passing) or marked_cause(failing) or unknown_cause(smallest.verdict)


def _is_followed(rule: FaultModel, observations: Sequence[Observation]) -> bool:
    variants = (replace(rule, variants=[each]) for each in rule.variants)
    return any(all(each.follows(variant) or _invalid(each, rule) for each in observations) for variant in variants)


def _is_plain(failure: Observation) -> bool:
    """Whether a case holds only small whole numbers, on which no rounding can blur what a model predicts."""
    values = [real_parts(raw(each), each.dtype) for each in failure.case.inputs.values()]
    return failure.case.rounds or all(((each == np.rint(each)) & (abs(each) < 8)).all() for each in values)


def _is_gross(failure: Observation) -> bool:
    """Returns whether a result for plain values is off by more than any rounding."""
    for name, got in failure.results.items():
        right = expected(failure.case)[name]
        if got.shape != right.shape:
            return True
        errors = abs(real_parts(raw(got), got.dtype) - real_parts(right.typical(), right.dtype))
        if not (errors <= (0.1 if got.dtype.inexact else 2 * failure.case.op.weighs)).all():
            return True
    return False


def _listed_cause(smallest: Trial, others: Sequence[Trial], attempt: Attempt, backend: BackendUnderTest) -> Cause:
    observed = partial(observation_of, backend=backend)
    first = observed(smallest)
    candidates = [rule for rule in CAUSES if rule.id not in MARKED and (first.fit(rule) or _invalid(first, rule))]
    near, far = (
        [*filter(None, map(attempt, islice(cases(smallest.case), 200 // backend.relative_cost)))]
        for cases in (_nearby_cases, _unrelated_cases)
    )
    # Unless several unrelated calls fail, those that pass may take another path, and say nothing against a rule.
    general = sum(trial.verdict.fails for trial in far) >= _LEAST_SUPPORT
    alike = [trial for trial in others if trial.case.dtype is smallest.case.dtype]  # or it may be another kernel's
    trials = [*alike, *near, *(trial for trial in far if general or trial.verdict.fails)]
    if smallest.case.op.multiplies and candidates:
        starts = [trial.case for trial in (smallest, *alike) if trial.case.size <= _LARGEST_VARIED] or [smallest.case]
        trials = [*alike, *wandered(starts, attempt, _MOST_STEPS // backend.relative_cost), *trials[len(alike) :: 3]]
    failing = [observed(trial) for trial in trials if trial.verdict.kind in WRONG_RESULT and not trial.case.giant]
    unnamed = marked_cause(failing) or unknown_cause(smallest.verdict)
    if smallest.case.op.multiplies:  # hundreds of models fit a tiny case, and the most wrong failures rule most out
        worst = sorted(failing, key=lambda each: -each.wrong.sum())[:3]
        candidates = [rule for rule in candidates if rule.vague or any(each.fit(rule) for each in worst)]
    if smallest.case.weighs:  # an interval is wide enough to hold other faults, so a model has to give the bits
        failing = [each for each in failing if each.case.size <= _LARGEST_VARIED] or failing
        failing = failing[:: len(failing) // _MOST_WEIGHED + 1]
        candidates = list(filter(None, (_as_followed(rule, failing) for rule in candidates)))
    telling, vague = ([rule for rule in candidates if rule.vague == each] for each in (False, True))
    for some in (telling, *([rule] for rule in vague)):
        if some and (cause := _best_of(some, smallest, failing, (trials, far), attempt, backend, unnamed)):
            return cause
    return unnamed


def _invalid(failure: Observation, rule: FaultModel) -> bool:
    """Whether a misshapen result is from a call that the fault makes invalid. It is then no evidence either way."""
    return failure.is_misshapen and rule.refuses(failure.case)


def _as_followed(rule: FaultModel, failing: Sequence[Observation]) -> FaultModel | None:
    """The model with only the variants that the kernel follows, since one of many fits anything. None if none is."""
    some = sorted(failing, key=lambda each: -each.wrong.sum())[:6]
    variants = [replace(rule, variants=[each], loose=None) for each in rule.variants]
    fits = [sum(each.fit(variant) is Fit.WHOLE for each in some[:2]) for variant in variants]
    kept = [each for each, count in zip(rule.variants, fits, strict=True) if count == max(fits) > 0][:4]
    followed = replace(rule, variants=kept or rule.variants)
    if not rule.loose:
        return followed if kept or len(variants) < 6 else None
    exact = sum(each.fit(replace(followed, loose=None)) is Fit.WHOLE for each in failing)
    return followed if exact >= 0.6 * len(failing) else None


def _best_of(
    candidates: Sequence[FaultModel],
    smallest: Trial,
    failing: Sequence[Observation],
    tried: Sequence[Sequence[Trial]],
    attempt: Attempt,
    backend: BackendUnderTest,
    unnamed: Cause,
) -> Cause | None:
    observed = partial(observation_of, backend=backend)
    fits = {rule.id: [each.fit(rule) for each in failing] for rule in candidates}

    def support(rule: FaultModel) -> tuple[int, int]:
        return len(failing) - fits[rule.id].count(Fit.NONE), fits[rule.id].count(Fit.WHOLE)

    strongest = max(map(support, candidates), key=sum)
    best = [rule for rule in candidates if support(rule) == strongest]
    misfits = [each for each, fit in zip(failing, fits[best[0].id], strict=True) if not fit]
    against = [each for each in misfits if not _invalid(each, best[0])]
    # A product has so many models that some pair of them fits almost anything, so one has to give every plain failure.
    if smallest.case.op.multiplies and any(_is_plain(each) and not each.explained_by(best[:1]) for each in against):
        return None
    if strongest[0] < _LEAST_SUPPORT or too_many_unexplained(best[0], against, len(failing) // 12):
        return None
    whole = 2 * strongest[1] > strongest[0]
    if smallest.case.op.weighs and not (whole or best[0].per_element):  # errors of one step fit many a rule in part
        return None
    marker = FAULT_MODELS.get(unnamed.id)
    imitated = [each for each in misfits if marker and _marked_in_place_of(best[0], marker, each)]
    if len(imitated) >= _LEAST_SUPPORT:
        return None
    best = [rule for rule in best if rule.wholesale] or best
    if len(best) > 1:  # a rule that allows a range of results gives way to one that states the bits
        exact = [Observation(each.case, each.results, each.precision, loose=False) for each in failing]
        best = [rule for rule in best if not rule.loose or all(each.fit(rule) for each in exact)] or best
    if len(best) > 1:
        for some in tried:  # a rule that predicts every pass is better than one that needs a path of its own
            passing = [observed(trial) for trial in some if trial.verdict.status == "conforms"]
            best = [rule for rule in best if not any(_overreaches(rule, each) for each in passing)] or best
    for case in islice(_resized_cases(smallest.case), 400 // backend.relative_cost):
        if len(best) == 1:
            break
        if case and (trial := attempt(case)) and trial.verdict.kind in WRONG_RESULT:
            best = giving_whole(best, observed(trial))
    return cause_from(best, smallest.case, strongest[0], whole=whole)


def giving_whole(rules: Sequence[FaultModel], failure: Observation) -> list[FaultModel]:
    """Of rules that fit alike so far, those that give another failure whole; or all, if none does."""
    return [rule for rule in rules if failure.fit(rule) is Fit.WHOLE] or list(rules)


def marked_cause(failing: Sequence[Observation]) -> Cause | None:
    """Our marker in a result is proof by itself. Other failures show memory that the backend had used, which no
    rule can predict, so the cause has none."""
    for rule in (FAULT_MODELS[name] for name in MARKED):
        if sum(bool(each.fit(rule)) for each in failing) >= _LEAST_SUPPORT:
            return Cause(rule.id, rule.description)
    return None


def _marked_in_place_of(rule: FaultModel, marker: FaultModel, failure: Observation) -> bool:
    """Whether the marker is in just the elements that `rule` changes. Then stale memory has only imitated the rule."""
    if not failure.fit(marker):
        return False
    right = Observation(failure.case, {name: as_tensor(expected(failure.case)[name]) for name in failure.results})
    return any(np.array_equal(changed, failure.wrong) for changed in right.misses(rule))


def observation_of(trial: Trial, backend: BackendUnderTest) -> Observation:
    return Observation(trial.case, trial.outcome.results, backend.standard.precision_for(trial.case))


def _overreaches(rule: FaultModel, passing: Observation) -> bool:
    misses = [each.any() for each in passing.misses(rule)]
    return bool(misses) and all(misses)


def _nearby_cases(case: Case) -> Iterator[Case]:
    """The same call on other values, then grown, then with each parameter raised."""
    patterns = list(dict.fromkeys(patterns_for(case.op, case.dtype)))
    if case.size > _LARGEST_VARIED:
        yield from (with_values(case, pattern, seed) for seed, pattern in enumerate(patterns[:2] * 2))
        return
    yield from (with_values(case, pattern, seed) for seed, pattern in enumerate(patterns * 2))
    draw = Seeded(f"fresh/{case.op}")
    geometry = case.geometry
    for axis, dimension in enumerate(geometry.dimensions):
        for size in (dimension.size + 1, 2 * dimension.size, 2 * dimension.size + 3):
            if grown := reshaped(case, geometry.resized(dimension, size)):
                yield grown
                yield with_values(grown, draw.choice(patterns), axis)
    for path, number in geometry.integers():
        if other := reshaped(case, geometry.with_integer(path, number + 1)):
            yield other


def _resized_cases(case: Case) -> Iterator[Case | None]:
    """With one size and one parameter raised: alike, which keeps a tie between two positions, and then at random."""
    geometry = case.geometry
    pairs = list(product(geometry.dimensions, geometry.integers()))
    if not pairs or case.size > _LARGEST_VARIED:
        return
    draw = Seeded(f"resized/{case.op}")
    alike = (
        (axis, axis.size * factor, path, number * factor)
        for factor in range(2, 8)
        for axis, (path, number) in pairs
        if min(axis.size, number) > 1
    )
    at_random = (
        (axis, axis.size + draw.integer(1, 24), path, number + draw.integer(0, 40))
        for axis, (path, number) in cycle(pairs)
    )
    for axis, size, path, number in chain(alike, at_random):
        other = reshaped(case, geometry.with_integer(path, number).resized(axis, size))
        yield other and with_elements(other, counting(case.dtype, other.primary.count))


def _unrelated_cases(case: Case) -> Iterator[Case]:
    """Small calls in the same dtype and layout."""
    if case.size > _LARGEST_VARIED:
        return
    draw = Seeded(f"unrelated/{case.op}")
    kinds = case.layouts[case.op.tensors[0]].kinds if case.op.tensors[0] in case.layouts else ("contiguous",)
    for seed in range(60):
        other = drawn_case(
            draw, case.op, case.dtype, SizeClass("small", draw.choice(("small", "trap", "trap", "usual")))
        )
        if other.size < 3000:
            other = with_values(other, draw.choice(patterns_for(case.op, case.dtype)), seed)
            yield in_layout(other.routed(case.route), kinds[0])
