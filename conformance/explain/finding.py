"""Investigates one failure: shrinks it, names its cause, maps where it occurs, and writes it up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from opconform.conformance.case import Case
from opconform.conformance.conditions import holds
from opconform.conformance.explain.cause import (
    UNKNOWN,
    Cause,
    cause_from,
    confirmed_cause,
    evident_cause,
    giving_whole,
    observation_of,
)
from opconform.conformance.explain.provenance import call_text, provenance
from opconform.conformance.explain.repro import repro
from opconform.conformance.explain.rules import RULES
from opconform.conformance.explain.scope import Limit, limits_of
from opconform.conformance.explain.shrink import shrink
from opconform.conformance.explain.source import source_of
from opconform.conformance.files.cases import case_to
from opconform.conformance.generate.giants import miniature
from opconform.conformance.verdict import ATE_MEMORY, WRONG_RESULT
from opconform.conformance.workers.examiner import Examiner
from opconform.conformance.workers.subject import Subject, Trial

HANG_PROBE = 0.12  # seconds; what comes of shrinking with it is confirmed with a longer wait
_COST_OF_A_WORKER = 50  # in calls


@dataclass
class Finding:
    smallest: Trial
    cause: Cause
    limits: list[Limit]
    members: list[Case] = field(default_factory=list)  # the failures that it accounts for
    count: int = 0
    origin: Sequence[int] = ()

    @property
    def key(self) -> tuple[Any, ...]:
        """Findings with one key are one finding."""
        where = [limit.condition for limit in self.limits if limit.condition] if self.cause.id == UNKNOWN else []
        case, verdict = self.smallest.case, self.smallest.verdict
        return verdict.signature, self.cause.id, case.broken is None, repr(where), self._dtype_class(case)

    @property
    def when(self) -> dict[str, Any]:
        """A condition that holds for every failure seen, and is as narrow as the probes showed it can be."""
        tests = {name: test for limit in self.limits for name, test in limit.condition.items()}
        if "dtype" in tests:
            tests["dtype"] = sorted({*tests["dtype"], *(case.dtype.name for case in self.members)})
        return {name: test for name, test in tests.items() if all(holds({name: test}, case) for case in self.members)}

    def narrow(self, trial: Trial, subject: Subject) -> None:
        """Of rules that fit alike so far, keeps those that give another failure of this finding whole."""
        if len(self.cause.rules) > 1 and trial.case.dtype is self.smallest.case.dtype:
            kept = giving_whole(self.cause.rules, observation_of(trial, subject))
            self.cause = cause_from(kept, self.smallest.case, self.cause.confirmations, whole=self.cause.whole)

    def resembles(self, trial: Trial) -> bool:
        """For a cause that no rule states: the same kind of failure, in the same place."""
        ours = self.smallest
        if trial.verdict.signature != ours.verdict.signature or bool(trial.case.broken) != bool(ours.case.broken):
            return False
        if self.cause.id == UNKNOWN:
            return all(holds(limit.condition, trial.case) for limit in self.limits)
        seen_in = [limit.condition for limit in self.limits if "dtype" in limit.condition]
        in_class = self._dtype_class(trial.case) == self._dtype_class(ours.case)
        return in_class or all(holds(condition, trial.case) for condition in seen_in)

    def _dtype_class(self, case: Case) -> str:
        """A check that is missing in only some dtypes is another check for floats, for integers and when quantized."""
        in_some = self.smallest.verdict.kind == "accepted" and any("dtype" in each.condition for each in self.limits)
        return "" if not in_some else "quantized" if case.dtype.quantized else case.dtype.kind


def explained(trial: Trial, findings: Sequence[Finding], subject: Subject) -> Finding | None:
    """The finding whose rule gives this wrong result. Where it takes several rules, the first of their findings."""
    named = [finding for finding in findings if finding.cause.rules]
    if not named or trial.verdict.kind not in WRONG_RESULT or trial.case.giant:
        return None
    seen = observation_of(trial, subject)
    if alone := next((finding for finding in named if seen.explained_by(finding.cause.rules)), None):
        return alone
    rules = [rule for finding in named for rule in finding.cause.rules]
    known = [RULES[name] for entry in subject.known if entry.admits(trial.case, trial.verdict) for name in entry.causes]
    return named[0] if (known or len(named) > 1) and seen.explained_by(rules + known) else None


def investigate(examiner: Examiner, failure: Trial, found: Sequence[Finding] = ()) -> Finding:
    """Looks for a cause other than those already `found`."""
    subject = examiner.subject
    hangs = failure.verdict.kind == "hang"
    stateful = False
    if failure.case.before and not failure.case.broken and not hangs:
        alone = examiner.trial(failure.case.relaid(failure.case.layouts, ()), fresh=True)
        stateful = not alone.verdict.fails or alone.verdict.signature != failure.verdict.signature
        failure = failure if stateful else alone

    def attempt(case: Case, fresh: bool = False) -> Trial:
        if not subject.takes(replace(case, before=()) if len(case.before) > 1 else case):
            return failure._replace(verdict=replace(failure.verdict, status="unsupported", kind=""))
        return examiner.trial(case, fresh=fresh or stateful, seconds=HANG_PROBE if hangs else None)

    def counts(trial: Trial) -> bool:
        excused = trial.verdict.fails and (subject.excuse(*trial) or explained(trial, found, subject))
        return trial.verdict.status != "unsupported" and not excused

    def same(trial: Trial) -> bool:
        return trial.verdict.fails and trial.verdict.signature == failure.verdict.signature and counts(trial)

    def tried(case: Case | None) -> Trial | None:
        trial = attempt(case) if case else None
        return trial if trial and counts(trial) else None

    smallest = _smallest(examiner, failure, attempt, same)
    if smallest is None:
        return unreproduced(failure)
    cause = evident_cause(smallest) or confirmed_cause(smallest, [failure], tried, subject)

    def fails(case: Case | None) -> bool | None:
        trial = tried(case)
        return trial and same(trial)

    dear = hangs or subject.dearness > 10 or smallest.verdict.message.startswith(ATE_MEMORY)
    dear = dear or smallest.verdict.kind == "expected"
    dtypes = subject.declaration.ops[smallest.case.op].dtypes
    return Finding(smallest, cause, [] if dear else limits_of(smallest.case, fails, dtypes))


def _smallest(
    examiner: Examiner, failure: Trial, attempt: Callable[..., Trial], same: Callable[[Trial], bool]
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
        shrunk = shrink(failure, attempt, same, examiner.subject.dearness)
        cases = [failure.case] if shrunk is failure else [shrunk.case, failure.case]
        trials = (examiner.trial(case, fresh=True, seconds=examiner.subject.timeout(case) / 2) for case in cases)
        return next(filter(same, trials), None)
    for fresh in (False, True):  # the second time, for a failure that earlier attempts' state had a part in
        cost = examiner.subject.dearness + fresh * _COST_OF_A_WORKER
        smallest = shrink(failure, partial(attempt, fresh=fresh), same, cost)
        if smallest is failure or same(examiner.trial(smallest.case, fresh=True)):
            return smallest
    return failure


def unreproduced(reported: Trial) -> Finding:
    verdict = replace(reported.verdict, wrong=None, result="")
    sentence = (
        f"it failed in the run ({verdict.message}), but not when tried again, so it depends on timing or on chance"
    )
    return Finding(reported._replace(verdict=verdict), Cause("intermittent", sentence), [])


def written_up(examiner: Examiner, trial: Trial, cause: Cause) -> dict[str, Any]:
    """The part of a finding that describes one failing case."""
    subject, case = examiner.subject, trial.case
    source = examiner.worker.ask(source_of, subject.target, case)
    return {
        "op": case.op.name,
        "backend": subject.target.label,
        "kind": trial.verdict.kind,
        "signature": trial.verdict.signature,
        "cause": cause.sentence,
        "cause_id": cause.id,
        "alternatives": [rule.id for rule in cause.rules[1:]],
        "confirmations": cause.confirmations,
        "message": trial.verdict.message,
        "call": call_text(case),
        **provenance(trial),
        "smallest": case_to(case),
        "script": repro(subject, trial, source, cause.sentence),
    }
