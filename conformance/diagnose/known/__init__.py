"""Known divergences: failures that are understood, each excused only within a narrow condition."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import Condition, holds
from opconform.conformance.core.messages import mentions
from opconform.conformance.diagnose.fault_models import FAULT_MODELS
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.diagnose.symptoms import symptoms_of
from opconform.conformance.judge.verdict import (
    FATAL,
    WRONG_RESULT,
    Outcome,
    Standard,
    Trial,
    Verdict,
    judge,
)
from opconform.oracle import Op
from opconform.oracle.precision import STORAGE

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
    gives: str = ""  # a digest of the pinned case's results; with other results, the entry excuses nothing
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
        return not (self.causes or self.symptoms) and bool(set(self.kinds) & set(WRONG_RESULT) or any_crash)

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
    """The entry that covers a failure. Where it takes several entries' causes together, the first of them."""
    case, outcome, verdict = trial
    if verdict.kind == "unrepeatable" and outcome.again:  # only the second answer is wrong, so it is the one to excuse
        second = Outcome(outcome.again)
        if entry := match_known(entries, Trial(case, second, judge(case, second, standard)), standard):
            return entry
    admitting = [entry for entry in entries if entry.admits(case, verdict)]
    if any(entry.symptoms for entry in admitting):
        shown = symptoms_of(case, outcome, verdict)
        admitting = [entry for entry in admitting if shown.issuperset(entry.symptoms)]
    ruled = [entry for entry in admitting if entry.causes]
    # A call that a fault makes invalid is refused, or by a kernel without checks given some other shape.
    if verdict.kind in ("refused", "shape") and (
        entry := next((each for each in ruled if any(FAULT_MODELS[name].refuses(case) for name in each.causes)), None)
    ):
        return entry
    if ruled and verdict.kind in WRONG_RESULT and not case.giant:
        precision = standard.precision_for(case)
        seen = Observation(case, outcome.results, precision)
        if entry := next(
            (each for each in ruled if seen.explained_by(FAULT_MODELS[cause] for cause in each.causes)), None
        ):
            return entry
        # One element may suffer from two causes: the wrong terms, summed in the storage dtype.
        causes = [cause for each in ruled for cause in each.causes]
        narrow = precision._replace(accumulate=STORAGE) if "sums-in-storage" in causes else precision
        together = Observation(case, outcome.results, narrow)
        if len(ruled) > 1 and together.explained_by(FAULT_MODELS[cause] for cause in causes):
            return ruled[0]
    return next((entry for entry in admitting if not entry.causes), None)
