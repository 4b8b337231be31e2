"""Sorts one op's failures into findings: one for each cause, with a count."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.diagnose.cause import UNKNOWN
from opconform.conformance.diagnose.known import Divergence
from opconform.conformance.diagnose.observation import Fit
from opconform.conformance.diagnose.registry import CAUSES
from opconform.conformance.diagnose.symptoms import PASSES_ALONE
from opconform.conformance.investigate.confirm import observation_of
from opconform.conformance.investigate.investigation import HANG_PROBE, Finding, explained, investigate, unreproduced
from opconform.conformance.investigate.mapping import map_findings
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.verdict import SIDE_EFFECTS, WRONG_RESULT, Outcome, Trial, Verdict

_MOST_INVESTIGATIONS = 8  # for each kind of failure
_MOST_SECOND_LOOKS = 12
_MANY_TAPS = 100_000
_FITS_FOR_A_LOOK = 2  # one failure may fit a model by chance


class Suspect(NamedTuple):
    """A case that failed in a run."""

    case: Case
    verdict: Verdict
    history: Callable[[], Sequence[Case]] = tuple  # the calls before it in its worker
    counts: bool = True  # a replayed failure is not one of the run's cases
    origin: Sequence[int] = ()  # its rank among the failures, whichever shard it is in


class Triaged(NamedTuple):
    findings: list[Finding]
    excused: list[tuple[Suspect, Divergence]]  # failures that, tried again, turned out to be known
    unsorted: list[Suspect]  # failures of a kind that there was no time for


def triage(runner: CaseRunner, suspects: Iterable[Suspect], passes: Sequence[Case] = ()) -> Triaged:
    """`passes` are cases of the same op that the backend got right."""
    # Refusals come last, since the cause of a wrong shape may account for some of them.
    failures = sorted(suspects, key=lambda each: (each.verdict.kind == "refused", _is_slow(each.case)))
    runner.has_compiled([*passes, *(suspect.case for suspect in failures)])
    # Each side effect is looked into by itself, since another failure of the same call would hide it.
    groups: defaultdict[str, list[Suspect]] = defaultdict(list)
    for suspect in failures:
        groups[suspect.verdict.kind if suspect.verdict.kind in SIDE_EFFECTS else ""].append(suspect)
    triaged = Triaged([], [], [])
    for done, (kind, group) in enumerate(groups.items()):
        runner.about = kind
        with runner.spending_time(1 / (len(groups) - done)):
            findings = _findings_of(runner, group, triaged)
            map_findings(runner, findings, passes)
        keys = {each.key for each in triaged.findings}
        triaged.findings.extend([each for each in findings if each.key not in keys])
    runner.about = ""
    return triaged


def _is_slow(case: Case) -> bool:
    """Returns whether a call weighs so many taps that it is better to investigate another one first."""
    if case.violation or not case.op.weighs:
        return False
    return bool(case.size * np.prod(by_role(case, "window") or 1, dtype=float) > _MANY_TAPS)


def _findings_of(runner: CaseRunner, suspects: Sequence[Suspect], triaged: Triaged) -> list[Finding]:
    """Adds to `triaged` the suspects that belong to no finding."""
    sorter = _Sorter(runner)
    with runner.spending_time(0.7):
        for suspect in suspects:
            found = sorter.guess(suspect) if runner.is_late() else sorter.sort(suspect)
            if found is None:
                triaged.unsorted.append(suspect)
            elif isinstance(found, Divergence):
                triaged.excused.append((suspect, found))
            else:
                found.members.append(suspect.case)
                found.count += suspect.counts
                found.origin = min(found.origin or suspect.origin, suspect.origin, key=tuple)
    return sorter.findings


class _Sorter:
    def __init__(self, runner: CaseRunner) -> None:
        self.runner, self.backend = runner, runner.backend
        self.findings: list[Finding] = []
        self.investigations: dict[str, int] = {}
        self.second_looks = 0
        self.fitted = Counter[str]()  # for each model, the failures of unknown cause that it has given

    def sort(self, suspect: Suspect) -> Finding | Divergence:
        if entry := self._excused_if_right_alone(suspect):
            return entry
        # A run keeps no results, so a case whose results are wrong is tried again.
        reported = Trial(suspect.case, Outcome(), suspect.verdict)
        quick = suspect.verdict.kind in WRONG_RESULT and not suspect.case.giant and self.findings
        again = self.runner.trial(suspect.case) if quick else reported
        found = self._among_findings(again if again.verdict.fails else reported) or self._investigated(suspect)
        if isinstance(found, Finding):
            found.note(again if again.verdict.fails else reported, self.backend)
        return found

    def guess(self, suspect: Suspect) -> Finding | None:
        """Returns a finding of the same kind, without trying the case again."""
        reported = Trial(suspect.case, Outcome(), suspect.verdict)
        return next((each for each in self.findings if each.resembles(reported)), None)

    def _excused_if_right_alone(self, suspect: Suspect) -> Divergence | None:
        case = suspect.case
        entries = (each for each in self.backend.known if PASSES_ALONE in each.symptoms)
        entry = next((each for each in entries if each.admits(case, suspect.verdict)), None)
        if entry and self.runner.trial(case.with_layouts(case.layouts, (), repeat=False), fresh=True).verdict.fails:
            return None
        return entry

    def _among_findings(self, trial: Trial) -> Finding | None:
        if (trial.outcome.results or trial.verdict.kind == "refused") and (
            finding := explained(trial, self.findings, self.backend)
        ):
            return finding
        alike = next((each for each in self.findings if not each.cause.rules and each.resembles(trial)), None)
        return None if alike and alike.cause.id == UNKNOWN and self._may_have_a_name(trial) else alike

    def _investigated(self, suspect: Suspect) -> Finding | Divergence:
        kind = suspect.verdict.signature.partition(":")[0]
        self.investigations[kind] = self.investigations.get(kind, 0) + 1
        if self.investigations[kind] > _MOST_INVESTIGATIONS:
            last = [each for each in self.findings if each.smallest.verdict.signature.startswith(kind)]
            if unnamed := [each for each in last if not each.cause.rules]:
                return unnamed[-1]
        failure = self._reproduced(suspect)
        if failure is None:
            return self._added(unreproduced(Trial(suspect.case, Outcome(), suspect.verdict)))
        if entry := self.backend.match_known(*failure):
            return entry
        finding = explained(failure, self.findings, self.backend) or self._added(
            investigate(self.runner, failure, self.findings)
        )
        # Shrinking may have isolated just one of the case's causes.
        while finding.cause.rules and not explained(failure, self.findings, self.backend) and not failure.case.giant:
            known = len(self.findings)
            finding = self._added(investigate(self.runner, failure, self.findings))
            if len(self.findings) == known:
                break
        return finding

    def _added(self, finding: Finding) -> Finding:
        same = next((each for each in self.findings if each.key == finding.key), None)
        if same is None:
            self.findings.append(finding)
        return same or finding

    def _may_have_a_name(self, trial: Trial) -> bool:
        if not trial.outcome.results or not 8 < trial.case.size < 2000:
            return False
        self.second_looks += 1
        in_vain = self.investigations.get(trial.verdict.signature, 0) > len(self.findings)
        if self.second_looks > _MOST_SECOND_LOOKS or in_vain:
            return False
        seen = observation_of(trial, self.backend)
        untried = (rule for rule in CAUSES if len(rule.variants) < 50 and self.fitted[rule.id] < _FITS_FOR_A_LOOK)
        fitting = [rule.id for rule in untried if seen.fit(rule) is Fit.WHOLE]
        self.fitted.update(fitting)
        return any(self.fitted[each] == _FITS_FOR_A_LOOK for each in fitting)

    def _reproduced(self, suspect: Suspect) -> Trial | None:
        """In a fresh worker: alone, then repeatedly, then after the calls that came before it."""
        case = suspect.case
        seconds = HANG_PROBE if suspect.verdict.kind == "hang" else None
        for attempt in range(1 if seconds or case.giant else 6):
            trial = self.runner.trial(case, fresh=attempt == 0, seconds=seconds)
            if trial.verdict.kind == suspect.verdict.kind == "hang":
                return trial._replace(verdict=suspect.verdict)  # which states the full wait
            if trial.verdict.fails:
                return trial if attempt == 0 else self._after(case, (replace(case, prior_calls=()),) * attempt) or trial
        return self._after(case, suspect.history())

    def _after(self, case: Case, history: Sequence[Case]) -> Trial | None:
        if not history:
            return None
        trial = self.runner.trial(case.with_layouts(case.layouts, (*history, *case.prior_calls)), fresh=True)
        return trial if trial.verdict.fails else None
