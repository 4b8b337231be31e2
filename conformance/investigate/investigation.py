"""Investigates one failure: shrinks it, proposes its cause, and writes it up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.case import Case
from opconform.conformance.core.messages import without_figures
from opconform.conformance.diagnose.cause import INTERMITTENT, UNKNOWN, Cause, cause_from, evident_cause, unknown_cause
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.diagnose.provenance import call_text, provenance
from opconform.conformance.diagnose.registry import fault_model
from opconform.conformance.diagnose.spoilers import spoilers_of
from opconform.conformance.diagnose.symptoms import symptoms_of
from opconform.conformance.formats.cases import case_to
from opconform.conformance.generate.giants import miniature
from opconform.conformance.generate.invalid import depends_on_dtype
from opconform.conformance.investigate.confirm import (
    confirmed_cause,
    giant_cause,
    giving_whole,
    marked_cause,
    observation_of,
)
from opconform.conformance.investigate.exploration import Explored
from opconform.conformance.investigate.repro import repro
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.investigate.shrink import shrink
from opconform.conformance.investigate.source import source_for
from opconform.conformance.judge.verdict import WRONG_RESULT, Outcome, Trial, Verdict
from opconform.reports.results.findings import WriteUp

HANG_PROBE = 0.12  # seconds; what comes of shrinking with it is confirmed with a longer wait
_MOST_OBSERVED = 20
_COST_OF_A_WORKER = 50  # in calls


@dataclass(eq=False)
class Finding:
    smallest: Trial
    cause: Cause
    members: list[Case] = field(default_factory=list)  # the run's failures that it accounts for
    count: int = 0
    origin: Sequence[int] = ()
    symptoms: set[str] | None = None  # those that every wrong result so far has had
    spoilers: set[str] = field(default_factory=set)  # those that some wrong result has been, at least in part
    later_results: set[str] = field(default_factory=set)  # those that were wrong along with an earlier one
    kinds: set[str] = field(default_factory=set)  # of its failures
    messages: set[str] = field(default_factory=set)  # of its crashes and refusals, without figures
    observations: list[Observation] = field(default_factory=list)  # of some of its wrong results
    _noted: int = 0
    region: Explored | None = None
    path: Explored | None = None  # for a named cause: the region among the cases that the cause would change
    would_change: Callable[[Case], bool] = field(default=lambda case: True)

    @property
    def key(self) -> tuple[Any, ...]:
        """Findings with one key are one finding."""
        case, verdict = self.smallest.case, self.smallest.verdict
        return verdict.signature, self.cause.id, case.violation is None, _dtype_class(self.smallest)

    def note(self, trial: Trial, backend: BackendUnderTest) -> None:
        """Takes in one more of its failures."""
        verdict = trial.verdict
        self.kinds.add(verdict.kind)
        if verdict.kind not in WRONG_RESULT:
            self.messages.add(without_figures(verdict.message))
        elif trial.outcome.results:
            if not self.cause.rules:
                own = symptoms_of(trial, backend.standard.precision_for(trial.case), with_margin=True)
                self.symptoms = own if self.symptoms is None else self.symptoms & own
            later = [each for each in verdict.others if each.kind in WRONG_RESULT]
            self.later_results.update(each.result for each in later)
            for check in (verdict, *later):
                self.spoilers |= spoilers_of(trial._replace(verdict=check), in_part=True)
            if not trial.case.giant:
                self._observe(trial, backend)

    def _observe(self, trial: Trial, backend: BackendUnderTest) -> None:
        self._noted += 1
        kept = self._noted <= _MOST_OBSERVED or (self._noted % 20 == 0 and trial.case.size < 5000)
        if kept:
            self.observations.append(observation_of(trial, backend))
        if len(self.cause.rules) > 1 and trial.case.size < 5000:  # keeps those that give this failure whole too
            rules = giving_whole(self.cause.rules, observation_of(trial, backend))
            self.cause = cause_from(rules, self.smallest.case, self.cause.confirmations, whole=self.cause.whole)
        elif kept and self.cause.id == UNKNOWN and self._noted % 5 == 0:
            self.cause = marked_cause(self.observations) or self.cause

    def resembles(self, trial: Trial) -> bool:
        """For a cause that no rule states: the same kind of failure."""
        ours = self.smallest
        same_class = bool(trial.case.violation) == bool(ours.case.violation) and _dtype_class(trial) == _dtype_class(
            ours
        )
        return trial.verdict.signature == ours.verdict.signature and same_class


def _dtype_class(trial: Trial) -> str:
    """A check of the dtype's range is another check for floats, for integers and when quantized."""
    case = trial.case
    if (
        trial.verdict.kind != "accepted"
        or not case.violation
        or not depends_on_dtype(case.op, case.violation.constraint)
    ):
        return ""
    return "quantized" if case.dtype.quantized else "float" if case.dtype.inexact else "integer"


def explained(trial: Trial, findings: Sequence[Finding], backend: BackendUnderTest) -> Finding | None:
    """The finding whose rule gives this wrong result. Where it takes several rules, the first of their findings."""
    named = [finding for finding in findings if finding.cause.rules]
    # Of a call that a fault makes invalid, a kernel without checks may return anything.
    refusing = (each for each in named if each.cause.rules[0].refuses(trial.case))
    if trial.verdict.kind == "refused":
        return next(refusing, None)
    if not named or trial.verdict.kind not in WRONG_RESULT or trial.case.giant:
        return None
    seen = observation_of(trial, backend)
    if alone := next((finding for finding in named if seen.explained_by(finding.cause.rules)), None):
        return alone
    rules = [rule for finding in named for rule in finding.cause.rules]
    known = [
        fault_model(name) for entry in backend.known if entry.admits(trial.case, trial.verdict) for name in entry.causes
    ]
    return named[0] if (known or len(named) > 1) and seen.explained_by(rules + known) else next(refusing, None)


def investigate(runner: CaseRunner, failure: Trial, found: Sequence[Finding]) -> Finding:
    """Looks for a cause other than those already `found`."""
    backend = runner.backend
    hangs = failure.verdict.kind == "hang"
    # Where another fault gives wrong shapes, those say nothing about these wrong values.
    values_only = failure.verdict.kind != "shape" and any(each.cause.rules and "shape" in each.kinds for each in found)
    stateful = False
    if failure.verdict.kind == "crash":
        failure = _where_it_died(runner, failure)
    if failure.case.prior_calls and not failure.case.violation and not hangs:
        alone = runner.trial(failure.case.with_layouts(failure.case.layouts, ()), fresh=True)
        stateful = not alone.verdict.fails or alone.verdict.signature != failure.verdict.signature
        failure = failure if stateful else alone

    def attempt(case: Case, fresh: bool = False) -> Trial:
        if not runner.takes(replace(case, prior_calls=()) if len(case.prior_calls) > 1 else case):
            return Trial(case, Outcome(), Verdict("unsupported"))
        return runner.trial(case, fresh=fresh or stateful, seconds=HANG_PROBE if hangs else None)

    def counts(trial: Trial) -> bool:
        excused = trial.verdict.fails and (backend.match_known(*trial) or explained(trial, found, backend))
        return trial.verdict.judged and not excused and not (values_only and trial.verdict.kind == "shape")

    def is_alike(trial: Trial) -> bool:
        return trial.verdict.fails and trial.verdict.signature == failure.verdict.signature

    def same(trial: Trial) -> bool:
        return is_alike(trial) and counts(trial)

    def tried(case: Case | None) -> Trial | None:
        trial = attempt(case) if case else None
        return trial if trial and counts(trial) else None

    # If an earlier cause cannot be held against so large a case, the size at which it can says nothing of the kernel.
    rules = [rule for each in found for rule in each.cause.rules]
    unchecked = not failure.case.giant and any(rule.is_too_costly_for(failure.case) for rule in rules)
    with runner.spending(0.4):
        smallest = _smallest(runner, failure, attempt, is_alike if unchecked else same)
    if smallest is None:
        return unreproduced(failure)
    if unchecked and (earlier := explained(smallest, found, backend)):
        return earlier
    with runner.spending(0.4):
        infers = not any(each.cause.id == UNKNOWN for each in found)  # or the search has failed once already
        cause = evident_cause(smallest) or confirmed_cause(smallest, [failure], tried, backend, infers)
        if cause.rules and runner.is_late():  # the case that refutes it may be one that there was no time for
            cause = unknown_cause(smallest.verdict)
        if smallest.case.giant and cause.id == UNKNOWN:
            cause = giant_cause(smallest, tried)
    finding = Finding(smallest, cause)
    finding.note(smallest, backend)
    return finding


def _where_it_died(runner: CaseRunner, failure: Trial) -> Trial:
    """The failure of an earlier call, if that is what ends the process."""
    for earlier in failure.case.prior_calls[-2:]:
        if earlier.op is failure.case.op:
            alone = runner.trial(earlier.routed(failure.case.route), fresh=True)
            if alone.verdict.kind == "crash":
                return alone
    return failure


def _smallest(
    runner: CaseRunner, failure: Trial, attempt: Callable[..., Trial], same: Callable[[Trial], bool]
) -> Trial | None:
    """None for a hang that does not recur."""
    if failure.case.giant:
        small = attempt(miniature(failure.case))
        if not same(small):
            return failure
        failure = small
    if failure.verdict.kind == "expected":
        return failure
    if failure.verdict.kind == "hang":
        # The wait is long, so the case is shrunk before it is confirmed.
        shrunk = shrink(failure, attempt, same, runner.backend.relative_cost, runner.backend.restart_cost)
        cases = [failure.case] if shrunk is failure else [shrunk.case, failure.case]
        trials = (runner.trial(case, fresh=True, seconds=runner.backend.timeout(case) / 2) for case in cases)
        return next(filter(same, trials), None)
    for fresh in (False, True):  # the second time, for a failure that earlier attempts' state had a part in
        cost = runner.backend.relative_cost + fresh * (_COST_OF_A_WORKER + runner.backend.restart_cost)
        smallest = shrink(failure, partial(attempt, fresh=fresh), same, cost, runner.backend.restart_cost)
        if smallest is failure or same(runner.trial(smallest.case, fresh=True)):
            return smallest
    return failure


def unreproduced(reported: Trial) -> Finding:
    verdict = replace(reported.verdict, wrong=None, result="")
    sentence = (
        f"it failed in the run ({verdict.message}), but not when tried again, so it depends on timing or on chance"
    )
    return Finding(reported._replace(verdict=verdict), Cause(INTERMITTENT, sentence), kinds={verdict.kind})


def write_up(runner: CaseRunner, trial: Trial, cause: Cause) -> WriteUp:
    """Describes one failing case, and writes its repro."""
    backend, case = runner.backend, trial.case
    source = source_for(runner, case)
    elements, grids = provenance(trial, backend.standard.precision_for(case))
    return WriteUp(
        op=case.op.name,
        backend=backend.ref.label,
        kind=trial.verdict.kind,
        signature=trial.verdict.signature,
        cause=cause.sentence,
        cause_id=cause.id,
        alternatives=[rule.id for rule in cause.rules[1:]],
        confirmations=cause.confirmations,
        message=trial.verdict.message,
        call=call_text(case),
        elements=elements,
        grids=grids,
        smallest=case_to(case),
        script=repro(backend, trial, source, cause.sentence),
    )
