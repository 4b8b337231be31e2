"""Known divergences: failures that are understood, each excused only within a narrow condition."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from opconform.conformance.case import Case
from opconform.conformance.conditions import Condition, holds
from opconform.conformance.explain.observation import Observation
from opconform.conformance.explain.rules import RULES
from opconform.conformance.verdict import WRONG_RESULT, Outcome, Standard, Verdict, judge, without_figures
from opconform.oracle import Op

# By what the backend documents: the opposite of what it does, just what it does, or neither.
NATURES = ("bug", "convention", "unspecified")


@dataclass(frozen=True)
class Divergence:
    id: str
    backends: Sequence[str]  # globs, as are the ops
    ops: Sequence[str]
    kinds: Sequence[str]
    reason: str
    case: Case  # pinned: the entry is stale once this stops failing
    when: Condition
    causes: Sequence[str] = ()  # rules, which between them must reproduce every wrong element
    message: str = ""  # must occur in the failure's message, figures aside
    versions: str = ""
    link: str = ""
    nature: str = "bug"  # one of NATURES

    def concerns(self, op: Op) -> bool:
        return any(fnmatchcase(op.name, glob) for glob in self.ops)

    def admits(self, case: Case, verdict: Verdict) -> bool:
        """Everything but the causes."""
        said = self.message in verdict.message or self.message in without_figures(verdict.message)
        return verdict.kind in self.kinds and said and self.concerns(case.op) and holds(self.when, case)


def excuse(entries: Sequence[Divergence], case: Case, outcome: Outcome, verdict: Verdict) -> Divergence | None:
    """The entry that covers a failure. Where it takes several entries' causes together, the first of them."""
    if verdict.kind == "unrepeatable" and outcome.again:  # only the second answer is wrong, so it is the one to excuse
        second = Outcome(outcome.again)
        if entry := excuse(entries, case, second, judge(case, second, Standard())):
            return entry
    admitting = [entry for entry in entries if entry.admits(case, verdict)]
    ruled = [entry for entry in admitting if entry.causes]
    if ruled and verdict.kind in WRONG_RESULT and not case.giant:
        seen = Observation(case, outcome.results)
        if entry := next((each for each in ruled if seen.explained_by(RULES[cause] for cause in each.causes)), None):
            return entry
        # One element may suffer from two causes: the wrong terms, summed in the storage dtype.
        causes = [cause for each in ruled for cause in each.causes]
        together = Observation(case, outcome.results, storage="sums-in-storage" in causes)
        if len(ruled) > 1 and together.explained_by(RULES[cause] for cause in causes):
            return ruled[0]
    return next((entry for entry in admitting if not entry.causes), None)
