"""Sorts one op's failures into findings: one for each cause, with a count."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from opconform.conformance.case import Case
from opconform.conformance.explain.cause import UNKNOWN, observation_of
from opconform.conformance.explain.finding import HANG_PROBE, Finding, explained, investigate, unreproduced, written_up
from opconform.conformance.explain.hint import hint
from opconform.conformance.explain.observation import Fit
from opconform.conformance.explain.rules import RULES
from opconform.conformance.verdict import WRONG_RESULT, Outcome, Verdict
from opconform.conformance.workers.examiner import Examiner
from opconform.conformance.workers.subject import Trial

_MOST_INVESTIGATIONS = 8  # for each kind of failure
_MOST_SECOND_LOOKS = 25


class Suspect(NamedTuple):
    """A case that failed in a run."""

    case: Case
    verdict: Verdict
    history: Callable[[], Sequence[Case]] = tuple  # the calls before it in its worker
    counts: bool = True  # a replayed failure is not one of the run's cases
    origin: Sequence[int] = ()  # its rank among the failures, whichever shard it is in


def triage(examiner: Examiner, suspects: Iterable[Suspect]) -> list[dict[str, Any]]:
    findings: list[Finding] = []
    sorter = _Sorter(examiner, findings)
    for suspect in suspects:
        if finding := sorter.finding_for(suspect):
            finding.members.append(suspect.case)
            finding.count += suspect.counts
            finding.origin = finding.origin or suspect.origin
    return [_document(examiner, finding) for finding in findings]


class _Sorter:
    def __init__(self, examiner: Examiner, findings: list[Finding]) -> None:
        self.examiner, self.findings = examiner, findings
        self.subject = examiner.subject
        self.investigations: dict[str, int] = {}
        self.second_looks = 0

    def finding_for(self, suspect: Suspect) -> Finding | None:
        """None for a failure that, tried again, is a known divergence."""
        reported = Trial(suspect.case, Outcome(), suspect.verdict)
        if finding := self._by_rule(suspect):
            return finding
        alike = [each for each in self.findings if not each.cause.rules and each.resembles(reported)]
        if alike and not (alike[0].cause.id == UNKNOWN and self._may_have_a_name(suspect)):
            return alike[0]

        kind = suspect.verdict.signature.partition(":")[0]
        self.investigations[kind] = self.investigations.get(kind, 0) + 1
        if self.investigations[kind] > _MOST_INVESTIGATIONS:
            return next(
                (each for each in self.findings[::-1] if each.smallest.verdict.signature.startswith(kind)), None
            )
        failure = self._reproduced(suspect)
        if failure is None:
            return self._added(unreproduced(reported))
        if self.subject.excuse(*failure):
            return None
        finding = explained(failure, self.findings, self.subject) or self._added(
            investigate(self.examiner, failure, self.findings)
        )
        # Shrinking may have isolated just one of the case's causes.
        while finding.cause.rules and not explained(failure, self.findings, self.subject) and not failure.case.giant:
            known = len(self.findings)
            finding = self._added(investigate(self.examiner, failure, self.findings))
            if len(self.findings) == known:
                break
        return finding

    def _by_rule(self, suspect: Suspect) -> Finding | None:
        """The finding whose rule gives the suspect's results. A run keeps none, so the case is tried again."""
        named = any(finding.cause.rules for finding in self.findings)
        if not named or suspect.verdict.kind not in WRONG_RESULT or suspect.case.giant:
            return None
        trial = self.examiner.trial(suspect.case)
        if finding := explained(trial, self.findings, self.subject):
            finding.narrow(trial, self.subject)
        return finding

    def _added(self, finding: Finding) -> Finding:
        same = next((each for each in self.findings if each.key == finding.key), None)
        if same is None:
            self.findings.append(finding)
        return same or finding

    def _may_have_a_name(self, suspect: Suspect) -> bool:
        self.second_looks += 1
        if self.second_looks > _MOST_SECOND_LOOKS or not 8 < suspect.case.size < 2000:
            return False
        trial = self.examiner.trial(suspect.case)
        if trial.verdict.kind not in WRONG_RESULT:
            return False
        seen = observation_of(trial, self.subject)
        return any(seen.fit(rule) is Fit.WHOLE for rule in RULES.values())

    def _reproduced(self, suspect: Suspect) -> Trial | None:
        """In a fresh worker: alone, then repeatedly, then after the calls that came before it."""
        case = suspect.case
        seconds = HANG_PROBE if suspect.verdict.kind == "hang" else None
        for attempt in range(1 if seconds or case.giant else 6):
            trial = self.examiner.trial(case, fresh=attempt == 0, seconds=seconds)
            if trial.verdict.kind == suspect.verdict.kind == "hang":
                return trial._replace(verdict=suspect.verdict)  # which states the full wait
            if trial.verdict.fails:
                return trial if attempt == 0 else self._after(case, (replace(case, before=()),) * attempt) or trial
        return self._after(case, suspect.history())

    def _after(self, case: Case, history: Sequence[Case]) -> Trial | None:
        if not history:
            return None
        trial = self.examiner.trial(case.relaid(case.layouts, (*history, *case.before)), fresh=True)
        return trial if trial.verdict.fails else None


def _document(examiner: Examiner, finding: Finding) -> dict[str, Any]:
    when, trial = finding.when, finding.smallest
    holding = [limit for limit in finding.limits if all(when.get(name) is not None for name in limit.condition)]
    where = [f"only {', '.join(when['dtype'])}" if "dtype" in limit.condition else limit.phrase for limit in holding]
    dtypes = sorted({case.dtype.name for case in finding.members} | {trial.case.dtype.name})
    document = written_up(examiner, trial, finding.cause)
    return document | {
        "key": repr(finding.key),
        "origin": list(finding.origin),
        "count": max(finding.count, 1),
        "where": where,
        "when": when,
        "dtypes": dtypes,
        "hint": hint(trial, when),
    }
