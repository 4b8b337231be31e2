"""Known divergences: failures that are understood, each excused only within a narrow condition."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import Condition, holds
from opconform.conformance.core.messages import mentions
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.diagnose.registry import fault_model
from opconform.conformance.diagnose.spoilers import spoilers_among, spoilers_of
from opconform.conformance.diagnose.symptoms import symptoms_of
from opconform.conformance.judge.verdict import FATAL, WRONG_RESULT, Outcome, Standard, Trial, Verdict, judge, tried
from opconform.oracle import Op

# By what the backend documents: the opposite of what it does, just what it does, or neither.
NATURES = ("bug", "convention", "unspecified")


@dataclass(frozen=True, eq=False)
class Divergence:
    id: str
    backends: Sequence[str]  # globs, as are the ops
    ops: Sequence[str]
    kinds: Sequence[str]
    reason: str
    case: Case  # pinned: the entry is stale once this stops failing
    when: Condition
    causes: Sequence[str] = ()  # rules, which between them must reproduce every wrong element
    symptoms: Sequence[str] = ()  # which a wrong result must all have
    may_be: Sequence[str] = ()  # of SPOILERS, which an entry excuses only if it names them or a cause gives their bits
    also_wrong: Sequence[str] = ()  # later results, which may be wrong along with the one that the entry is about
    gives: str = ""  # a digest of the pinned case's results; with other results, the entry excuses nothing
    baseline: str = ""  # which of some fixed calls were right; if one of those fails, the entry excuses nothing
    message: str = ""  # must occur in the failure's message, figures aside
    versions: str = ""
    link: str = ""
    nature: str = "bug"  # one of NATURES
    workaround: str = ""
    intermittent: bool = False  # it shows only on some processors or in some runs, so it is never stale

    def concerns(self, op: Op) -> bool:
        return any(fnmatchcase(op.name, glob) for glob in self.ops)

    def names(self, backend: str) -> bool:
        return any(backend == glob or fnmatchcase(backend, glob) for glob in self.backends)

    def covers(self, version: str) -> bool:
        # A worker in another environment may lack `packaging`, and never asks this.
        from packaging.specifiers import SpecifierSet
        from packaging.version import InvalidVersion, Version

        try:
            return not self.versions or SpecifierSet(self.versions).contains(Version(Version(version).base_version))
        except InvalidVersion:
            return False

    @property
    def is_wide(self) -> bool:
        """Whether it would excuse any wrong result or any crash, whatever the cause."""
        any_crash = set(self.kinds) & set(FATAL) and "constraint" not in self.when and not (self.message and self.when)
        return not (self.causes or self.symptoms) and bool(set(self.kinds) & {*WRONG_RESULT, "garbled"} or any_crash)

    @property
    def predicts_values(self) -> bool:
        """Whether its causes say what the wrong elements hold, and not just which they are."""
        return bool(self.causes) and all(fault_model(cause).nameable for cause in self.causes)

    @property
    def spoilers(self) -> set[str]:
        """Returns the spoilers that the entry names, in `may_be` or by a symptom."""
        return {*self.may_be, *spoilers_among(self.symptoms)}

    def admits(self, case: Case, verdict: Verdict) -> bool:
        """Everything but the causes and the symptoms. A worker may have died in one of the earlier calls."""
        said = mentions(verdict.message, self.message)
        calls = (case, *(each.routed(case.route) for each in case.prior_calls)) if verdict.kind in FATAL else (case,)
        return verdict.kind in self.kinds and said and any(self.concerns(c.op) and holds(self.when, c) for c in calls)


def result_digest(outcome: Outcome) -> str:
    digest = hashlib.sha256()
    for name, tensor in outcome.results.items():
        digest.update(repr((name, tensor.dtype, tensor.shape)).encode() + tensor.data)
    return digest.hexdigest()[:12]


def match_known(entries: Sequence[Divergence], trial: Trial, standard: Standard) -> Divergence | None:
    """Returns the entry that excuses a trial's first failed check, provided that every failed check is excused."""
    excuses = [entry for _, entry in excuses_for(entries, trial, standard)]
    return excuses[0] if excuses and all(excuses) else None


def excuses_for(
    entries: Sequence[Divergence], trial: Trial, standard: Standard
) -> Iterator[tuple[Verdict, Divergence | None]]:
    """Yields each failed check of a trial, with the entry that excuses it if there is one."""
    earlier: Divergence | None = None  # the excuse for an earlier wrong result
    for check in trial.verdict.failed_checks:
        alone = trial._replace(verdict=check)
        entry = earlier if earlier and _extends_to(earlier, alone) else _excuse(entries, alone, standard)
        if check.kind in WRONG_RESULT:
            earlier = earlier or entry
        yield check, entry or _excuse_of_one_gradient(entries, alone, standard)


def _excuse_of_one_gradient(entries: Sequence[Divergence], trial: Trial, standard: Standard) -> Divergence | None:
    """Each gradient of a product has a kernel of its own, so each may have another fault."""
    case, outcome, verdict = trial
    if not case.op.multiplies or len(outcome.results) < 2 or verdict.kind not in WRONG_RESULT:
        return None
    own = replace(outcome, results={verdict.result: outcome.results[verdict.result]})
    return _excuse(entries, Trial(case, own, verdict), standard)


def _extends_to(entry: Divergence, trial: Trial) -> bool:
    """Causes have to reproduce every result at once. Without them, an entry has to name a later result."""
    if trial.verdict.kind not in WRONG_RESULT:
        return False
    named = trial.verdict.result in entry.also_wrong and spoilers_of(trial) <= entry.spoilers
    return bool(entry.causes) or named


def _excuse(entries: Sequence[Divergence], trial: Trial, standard: Standard) -> Divergence | None:
    """Returns the entry that excuses one failed check."""
    case, outcome, verdict = trial
    if verdict.kind == "unrepeatable" and outcome.again:  # it is the second answer that has to be excused
        second = Outcome(outcome.again)
        if entry := match_known(entries, Trial(case, second, judge(case, second, standard)), standard):
            return entry
    admitting = [entry for entry in entries if entry.admits(case, verdict)]
    if any(entry.symptoms for entry in admitting):
        shown = symptoms_of(trial, standard.precision_for(case))
        admitting = [entry for entry in admitting if shown.issuperset(entry.symptoms)]
    if not admitting:
        return None

    spoilers = spoilers_of(trial)
    naming = [entry for entry in admitting if spoilers <= entry.spoilers]
    if entry := _by_causes([each for each in naming if each.causes], trial, standard):
        return entry
    if spoilers and (entry := _by_exact_causes([each for each in admitting if each.causes], trial, standard)):
        return entry
    if entry := _after_misreading(naming, entries, trial, standard):
        return entry
    return next((entry for entry in naming if not entry.causes), None)


def _after_misreading(
    admitting: Sequence[Divergence], entries: Sequence[Divergence], trial: Trial, standard: Standard
) -> Divergence | None:
    """A backend that misreads some parameters makes another call, in which its other faults may show as well."""
    case, params, used = trial.case, dict(trial.case.params), []
    for entry in admitting if trial.verdict.kind in WRONG_RESULT and not case.giant else ():
        for model in (fault_model(cause) for cause in entry.causes):
            if model.misreading and model.applies(case.op):
                params |= model.misreading(case)
                used.append(entry)
    if params == case.params or (misread := Case(case.op, params, case.inputs)).violation:
        return None
    again = tried(misread, Outcome(trial.outcome.results), standard)
    others = [entry for entry in entries if entry.causes and entry not in used]
    return used[0] if not again.verdict.fails or match_known(others, again, standard) else None


def _by_causes(entries: Sequence[Divergence], trial: Trial, standard: Standard) -> Divergence | None:
    """Where it takes several entries' causes together, returns the first of them."""
    case, outcome, verdict = trial
    # A call that a fault makes invalid is refused, or by a kernel without checks given some other shape.
    refusing = (each for each in entries if any(fault_model(name).refuses(case) for name in each.causes))
    if verdict.kind in ("refused", "shape") and (entry := next(refusing, None)):
        return entry
    if not entries or verdict.kind not in WRONG_RESULT or case.giant:
        return None
    precision = standard.precision_for(case)
    seen = Observation(case, outcome.results, precision)
    for entry in entries:
        if seen.explained_by(fault_model(cause) for cause in entry.causes):
            return entry
    models = [fault_model(cause) for entry in entries for cause in entry.causes]
    return entries[0] if len(entries) > 1 and _are_explained_together(seen, models) else None


def _are_explained_together(seen: Observation, models: Sequence[FaultModel]) -> bool:
    """One element may suffer from two causes: it has the wrong terms, and they are added in too poor an arithmetic."""
    bounds = [each for each in models if each.vague or each.loose]
    declared: dict[str, Any] = {part: value for each in bounds for part, value in each.declaration.items()}
    widened = [each.widened_by(bound.widening) for bound in bounds if bound.widening for each in models]
    together = Observation(seen.case, seen.results, seen.precision._replace(**declared))
    return together.explained_by([*models, *widened])


def _by_exact_causes(entries: Sequence[Divergence], trial: Trial, standard: Standard) -> Divergence | None:
    """Leaves out the causes that only bound an error or mark out elements, since a spoiled result may fit those."""
    if not entries or trial.case.giant:
        return None
    seen = Observation(trial.case, trial.outcome.results, standard.precision_for(trial.case), loose=False)
    models = [fault_model(cause) for entry in entries for cause in entry.causes]
    return entries[0] if seen.explained_by(each for each in models if each.is_exact) else None
