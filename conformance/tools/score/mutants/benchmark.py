"""Diagnoses each mutant as a run would, and holds the rules that are stated against fresh cases."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from multiprocessing import get_context
from threading import Event

import numpy as np

from opconform.conformance.backends import harness
from opconform.conformance.backends.loading import Backend, load
from opconform.conformance.backends.reference import backend_named
from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import Condition, holds
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.investigate.document import diagnosis_of
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.investigate.triage import Suspect, triage
from opconform.conformance.judge.verdict import WRONG_RESULT, Trial
from opconform.conformance.run.backends import prepare_backend
from opconform.conformance.run.batches import batches_for
from opconform.conformance.run.settings import Settings
from opconform.conformance.tools.score.mutants import kernels
from opconform.conformance.tools.score.mutants.edits import Mutant, random_mutants
from opconform.conformance.tools.score.trials import cases_of
from opconform.conformance.workers.client import Worker
from opconform.oracle import OPS
from opconform.reports.score import Grade, MutantScore

_RUN_CASES, _FRESH_CASES = 120, 200
_REF = backend_named(kernels.__name__)
Claim = tuple[Condition, Sequence[FaultModel]]  # a finding's region, and the rules that it states


class LocalRunner(CaseRunner):
    """Calls the kernels, or a mutant of them, in this process. None can crash, and none has a loop without an end."""

    def __init__(self, mutant: Mutant | None = None) -> None:
        self._loaded = replace(_unmutated(), module=mutant.module()) if mutant else _unmutated()
        backend = prepare_backend(_REF, self._loaded.capabilities, Settings())
        super().__init__(backend, Worker(_REF, {}, Event(), ()))

    def trial(self, case: Case, *, fresh: bool = False, seconds: float | None = None) -> Trial:
        with np.errstate(all="ignore"):
            return self.backend.tried(case, harness.attempt(self._loaded, case), self.about)


@cache
def _unmutated() -> Backend:
    return load(_REF)


@cache
def drawn_cases(op: str, seed: int, count: int) -> list[Case]:
    backend = LocalRunner().backend
    batches = batches_for(OPS[op], backend.capabilities, Settings(examples=count, seed=seed))
    return list(cases_of(backend, list(batches)))


def score_mutants(count: int, seed: int, jobs: int) -> Iterator[MutantScore]:
    executor = ProcessPoolExecutor(jobs, get_context("spawn"))
    try:
        yield from executor.map(partial(score_mutant, seed=seed), islice(wrong_mutants(seed), count))
    finally:
        executor.shutdown(cancel_futures=True)


def wrong_mutants(seed: int) -> Iterator[Mutant]:
    """Yields the mutants that give a wrong result in a run, leaving out any that gives just what an earlier one did."""
    seen = set()
    for mutant in random_mutants(seed):
        trials = map(LocalRunner(mutant).trial, drawn_cases(mutant.op, seed, _RUN_CASES))
        wrong = [(k, *each.outcome.results.values()) for k, each in enumerate(trials) if _is_wrong(each)]
        behaviour = hash((mutant.op, *wrong))
        if wrong and behaviour not in seen:
            seen.add(behaviour)
            yield mutant


def _is_wrong(trial: Trial) -> bool:
    return trial.verdict.kind in WRONG_RESULT


def score_mutant(mutant: Mutant, seed: int) -> MutantScore:
    runner = LocalRunner(mutant)
    trials = [runner.trial(case) for case in drawn_cases(mutant.op, seed, _RUN_CASES)]
    failures = sorted(filter(_is_wrong, trials), key=lambda each: each.case.size)
    passes = [each.case for each in trials if each.verdict.status == "conforms"]
    started = time.process_time()
    findings = triage(runner, [Suspect(each.case, each.verdict) for each in failures], passes).findings
    diagnoses = [diagnosis_of(runner, each) for each in findings]
    seconds = (time.process_time() - started) / len(findings)
    claims = [(said.when, each.cause.rules) for said, each in zip(diagnoses, findings, strict=True) if each.cause.rules]
    return MutantScore(
        grade=grade(claims, fresh_trials(runner, mutant.op, seed)) if claims else Grade.NO_RULE,
        op=mutant.op,
        edit=f"{mutant.kind}, line {mutant.line_number}: {mutant.line.strip()}",
        findings=[f"{each.cause} [{', '.join(each.where)}]" for each in diagnoses],
        seconds=seconds,
    )


def fresh_trials(runner: CaseRunner, op: str, seed: int) -> list[Trial]:
    """Returns trials of another seed's cases. A call that raises has no result to predict, so the next one is taken."""
    trials = map(runner.trial, drawn_cases(op, seed + 1_000_000, 3 * _FRESH_CASES))
    return list(islice((each for each in trials if each.outcome.results), _FRESH_CASES))


def grade(claims: Sequence[Claim], trials: Sequence[Trial]) -> Grade:
    """Returns how well some rules predict. One wrong element, within a rule's region, is a misprediction."""
    worst = Grade.PREDICTS
    for trial in trials:
        seen = Observation(trial.case, trial.outcome.results, loose=False)
        in_force = [rule for region, rules in claims if holds(region, trial.case) for rule in rules]
        if in_force and not any(_predicts(rule, seen) for rule in in_force):
            return Grade.MISPREDICTS
        if _is_wrong(trial) and not any(_predicts(rule, seen) for _, rules in claims for rule in rules):
            worst = Grade.PARTIAL
    return worst


def _predicts(rule: FaultModel, seen: Observation) -> bool:
    """Returns whether a rule gives every element. Where it would change nothing, it predicts a pass."""
    if not any(rule.predictions(seen.case, loose=False)):
        return not seen.wrong.any()
    return any(not misses.any() for misses in seen.misses(rule))
