"""A whole check: the trials at the stated sizes, the verdict, and what happens at other sizes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import isfinite

from opconform.conformance.check import sizes as resizing
from opconform.conformance.check.attempts import Attempt, Runner
from opconform.conformance.check.causes import bound_on, cause_of, hidden_cause
from opconform.conformance.check.process import Damaged, Died
from opconform.conformance.check.trials import DENSE, FEWEST, OPENING, TELLING, Problem, Sizes, Trial, trials_for
from opconform.conformance.core.errors import UsageError
from opconform.reports.check import Checked, Failure, OtherSizes, Tried
from opconform.reports.text import listed, plural

_SHRINKABLE = ("wrong values", "changed input")
_DAMAGE = Died, Damaged
_AT_OTHER_SIZES = 5  # trials


def judge_at(runner: Runner, sizes: Sizes = (), most: int | None = None) -> tuple[Checked, list[Attempt]]:
    """Returns the verdict at some sizes, and the attempts behind it."""
    problem, result = runner.problem(sizes), Checked(runner.rig.ask("device")[0])
    result.shapes = _shapes(problem)
    if obstacle := runner.obstacle(sizes):
        result.doubts.append(f"the stated sizes were not judged, since {obstacle}")
        return result, []
    trials = trials_for(problem, sizes)
    if most is None and runner.is_heavy(problem):
        result.notes.append(f"At this size only the first {FEWEST} of {len(trials)} trials are made.")
        most = FEWEST
    attempts = _attempts(runner, trials[:most])
    if problem.named("draw") and _first_failure(attempts, "wrong values"):
        attempts = _with_own_draws(runner, attempts, trials[:most], result)
    if runner.is_sampled(problem):
        result.notes.append(
            "Each result is judged in parts, which include the one in which the two models differ most."
        )
    _conclude(result, runner, problem, attempts)
    return result, attempts


def _attempts(runner: Runner, trials: Sequence[Trial]) -> list[Attempt]:
    """Stops at the first failure, though not before the opening trials have shown the reference's own arithmetic."""
    attempts: list[Attempt] = []
    for trial in trials:
        inherited = dict(runner.inherited)
        attempts.append(runner.attempt(trial))
        if inherited != runner.inherited:
            attempts = [runner.attempt(each.trial) if each.wrong else each for each in attempts]
        if (
            attempts[-1].outcome.kind
            or attempts[-1].lacks_memory
            or (len(attempts) >= OPENING and _first_failure(attempts))
        ):
            break
    return attempts


def _first_failure(attempts: Sequence[Attempt], kind: str = "") -> Attempt | None:
    return next((each for each in attempts if each.kind and kind in ("", each.kind)), None)


def _is_random(runner: Runner, trial: Trial) -> bool:
    try:
        runner.prepare(trial)
        return not [runner.rig.ask("call", True, seed, seconds=runner.timeout) for seed in (1, 2)][1].repeats
    except Died:
        return False


def _with_own_draws(runner: Runner, attempts: list[Attempt], trials: Sequence[Trial], result: Checked) -> list[Attempt]:
    """Judges a candidate that does not follow the reference's random numbers, which it need not."""
    if not _is_random(runner, trials[1]):
        result.notes.append("The reference draws random numbers, but the candidate gives one result under any seed.")
        return attempts
    runner.has_own_draws = True
    attempts = _attempts(runner, trials)
    if runner.reads_masks:
        result.notes.append("The candidate draws its own dropout mask, which was read off its results.")
        return attempts
    result.doubts.append("the candidate draws its own random numbers, so its results in training mode cannot be judged")
    in_eval = [each._replace(in_eval=True) for each in trials]
    if runner.problem(trials[0].sizes, True).named("draw") or _is_random(runner, in_eval[1]):
        return []
    result.notes.append("These trials are of both models in eval mode.")
    return _attempts(runner, in_eval)


def _conclude(result: Checked, runner: Runner, problem: Problem, attempts: Sequence[Attempt]) -> None:
    result.trials = [Tried(each.trial.title, _state_of(each), each.refusal) for each in attempts]
    if runner.inherited:
        declared = json.dumps(runner.inherited)
        result.notes.append(f"The reference itself leaves the interval, as under {declared}, so the candidate may too.")
    if strayed := [x.trial.title for x in attempts if any(each.reference_strays for _, each in x.judgements)]:
        where = listed(strayed, separator="; ")
        result.notes.append(f"The reference itself leaves the interval on {where}. The candidate may do no worse.")
    pairing = runner.pairing(attempts[0].trial.sizes if attempts else ())
    if failed := _first_failure(attempts):
        if failed.wrong and pairing.unpaired and not any(each.passed for each in attempts):
            names = listed(f"`{name}`" for name in pairing.unpaired)
            result.doubts.append(
                f"the results differ, but no weight of the candidate has the name or the values of {names}"
            )
        else:
            result.failure = _failure(failed, runner)
        return
    _weigh_updates(result, problem, attempts)
    if far := next((x for x in attempts if x.trial.inputs in DENSE and _reference_is_far_off(x)), None):
        result.doubts.append(f"on {far.trial.title}, the reference is too far from its own formula to judge by")
    if pairing.unvaried:
        names = listed(f"`{name}`" for name in pairing.unvaried)
        result.doubts.append(
            f"{names} could not be varied, since no weight of the candidate has the same name or values"
        )
    if short := next((each for each in attempts if each.lacks_memory), None):
        result.doubts.append(f"{short.refusal}, on {short.trial.title}")
    elif attempts and attempts[0].refusal and not attempts[0].trial.sizes:
        raise UsageError(f"the reference fails on its own inputs: {attempts[0].refusal.partition(': ')[2]}")
    for attempt in attempts:
        if count := sum(each.unusual for _, each in attempt.judgements):
            result.doubts.append(
                f"on {attempt.trial.title}, {plural(count, 'element')} lie further off than rounding usually explains, "
                "in sums that are too long to call that a fault"
            )
            break
    result.evidence = min(_evidence(attempts, k) for k in range(len(problem.results)))
    if attempts and not result.evidence:
        result.doubts.append(
            "the intervals are so wide, even on aimed inputs, that a wrong result would have passed too"
        )


def _reference_is_far_off(attempt: Attempt) -> bool:
    return any(each.reference_strays and not each.is_decisive for _, each in attempt.judgements)


def _weigh_updates(result: Checked, problem: Problem, attempts: Sequence[Attempt]) -> None:
    """Says which of the reference's updates the candidate was not seen to make. A later result may depend on one."""
    judged = {k for attempt in attempts for k, _ in attempt.judgements}
    unseen = [x.name for k, x in enumerate(problem.updates, len(problem.results)) if judged and k not in judged]
    if problem.untraced:
        names = listed(f"`{name}`" for name in problem.untraced)
        result.doubts.append(f"each call of the reference changes {names}, and only a first call can be judged")
    if read := [f"`{name}`" for name in unseen if name in problem.operands]:
        result.doubts.append(
            f"the next call reads what the reference leaves in {listed(read)}, "
            "and no tensor of the candidate has that name"
        )
    elif unseen:
        names = listed(f"`{name}`" for name in unseen)
        result.notes.append(
            f"The candidate was not seen to update {names}, as the reference does. "
            "Only its results are judged, which suits inference but not training."
        )


def _evidence(attempts: Sequence[Attempt], result: int) -> int:
    """Counts the telling trials in which a result was decisive. Zeros count only if it is never anything else."""
    judged = [(x.trial, [each for k, each in x.judgements if k == result]) for x in attempts if x.passed]
    is_always_zero = all(each.is_zero for trial, own in judged for each in own if trial.inputs in TELLING)
    telling = [own for trial, own in judged if trial.inputs in TELLING and trial.weights != "initial"]
    return sum(any(each.is_decisive and each.is_zero == is_always_zero for each in own) for own in telling)


def _state_of(attempt: Attempt) -> str:
    if not attempt.passed:
        return attempt.kind or "not made"
    return "decisive" if all(each.is_decisive for _, each in attempt.judgements) else "not decisive"


def _shapes(problem: Problem) -> dict[str, list[int]]:
    return {name: list(problem.operands[name].shape) for name in problem.named("input")}


def _failure(attempt: Attempt, runner: Runner) -> Failure:
    trial, message = attempt.trial, attempt.outcome.message
    problem = runner.problem(trial.sizes, trial.in_eval)
    if not message and (wrong := attempt.wrong):
        name = "output" if len(problem.results) == 1 else f"output {wrong.result}"
        if update := problem.update_numbered(wrong.result):
            name = f"after the call, {update.name}"
        within = f" ± {wrong.radius:.2g}" if wrong.radius and isfinite(wrong.due) else ""
        message = f"{name}{list(wrong.place)} is {wrong.got:.9g}, and should be {wrong.due:.9g}{within}"
        message += f"; wrong in {wrong.outside:,} of the {plural(wrong.among, 'element')} judged"
    return Failure(attempt.kind, trial.title, message, _shapes(problem), dict(trial.sizes))


def check(runner: Runner) -> tuple[Checked, Attempt | None]:
    """Returns the result, and the smallest failing attempt."""
    result, attempts = judge_at(runner)
    failed = _first_failure(attempts) if result.failure else None
    if failed and failed.kind not in _SHRINKABLE:
        return result, failed
    # The verdict stands from here on. At sizes that it was not written for, a candidate may damage its process.
    with suppress(*_DAMAGE):
        stated = runner.rig.ask("stated_sizes")
        if failed and result.failure:
            result.failure.cause = cause_of(failed, runner)
            control = next((each.trial for each in attempts if each.passed), None)
            first, failed = failed, resizing.shrunk(failed, control, stated, runner)
            result.smallest = replace(_failure(failed, runner), inputs=_small_inputs(failed))
            result.failure.cause = result.failure.cause or bound_on(first, failed, runner)
        else:
            _try_other_sizes(result, runner, resizing.other_sizes(runner, stated))
    return result, failed


def _try_other_sizes(result: Checked, runner: Runner, other_sizes: Sequence[Sizes]) -> None:
    """A failure there counts only if its cause shows at the stated sizes too."""
    tried = [_at_other_sizes(runner, each) for each in other_sizes]
    result.other_sizes = [each for each, _ in tried]
    normal = next(each for each in trials_for(runner.problem(()), ()) if each.inputs == "normal")
    trial = next((failed.trial for _, failed in tried if failed), normal)
    if result.state == "passed" and (cause := hidden_cause(trial, runner)):
        result.doubts.append(
            "at small sizes it has the following fault, and at the stated ones its results are nearer to that than to "
            f"the reference's, though the intervals hold both. {cause}"
        )


def _small_inputs(attempt: Attempt) -> dict[str, list[float]]:
    """Returns the values of the inputs that a wrong element depends on, if they are few enough to read."""
    pieces = attempt.sample.operands if attempt.sample else {}
    inputs = {piece.name: x.ravel().tolist() for piece, x in pieces.items() if not piece.name.startswith("self.")}
    return inputs if sum(map(len, inputs.values())) <= 16 else {}


def _at_other_sizes(runner: Runner, sizes: Sizes) -> tuple[OtherSizes, Attempt | None]:
    """Returns the verdict there, and an attempt that gave wrong values."""
    runner.timeout = min(runner.timeout, 20)
    try:
        result, attempts = judge_at(runner, sizes, _AT_OTHER_SIZES)
    except _DAMAGE as error:
        runner.rig.close()
        said = f"it could not be tried: {str(error).strip().splitlines()[-1]}"
        return OtherSizes(dict(sizes), "inconclusive", said), None
    said = f"{result.failure.kind}: {result.failure.message}" if result.failure else "; ".join(result.doubts)
    return OtherSizes(dict(sizes), result.state, said), _first_failure(attempts, "wrong values")
