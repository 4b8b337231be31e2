"""Maps where each finding of an op occurs, and keeps a named cause only if it predicts fresh cases there."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import holds
from opconform.conformance.diagnose.cause import INTERMITTENT, MARKED, STATEFUL, UNKNOWN, unknown_cause
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.diagnose.observation import Fit
from opconform.conformance.diagnose.second_faults import too_many_unexplained
from opconform.conformance.investigate.confirm import observation_of
from opconform.conformance.investigate.exploration import Explorer, Sample
from opconform.conformance.investigate.investigation import HANG_PROBE, Finding, explained
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.verdict import WRONG_RESULT, Standard, Trial
from opconform.conformance.workers.attempts import needs_restart

_COSTS = {"crash": 3, "accepted": 2, "hang": 12}  # beyond a small call
_COST_OF_EATING_MEMORY = 60
# Of the cases on its path that a cause would change, the share that must fail: if it affects all elements, or some.
_LEAST_PREDICTED = {True: 0.8, False: 0.4}
_MOST_STRAYS = 1 / 12  # of its failures, those on its path that it does not give
_MOST_PREDICTED_ELEMENTS = 5000  # a larger pass of the run is not held against a cause, to save time
_MOSTLY, _NEGLIGIBLE = 0.8, 1 / 6
_PLAIN_PATHS = ("dtype", "route", "strides", "rank", "out")


def map_findings(runner: CaseRunner, findings: list[Finding], passes: Sequence[Case]) -> None:
    """A finding whose cause does not stand the test becomes part of the one that has no rule."""
    named = sorted((each for each in findings if each.cause.rules), key=lambda each: each.count)
    for finding in named:
        if wider := next((each for each in named if each in findings and _accounts_for(each, finding)), None):
            _absorb(wider, finding, findings)
    for finding in [each for each in findings if each.cause.rules]:
        if not _Mapper(runner, finding, findings).confirm_cause(passes):
            _unname(runner, finding, findings)
    for finding in [each for each in findings if each.cause.id == UNKNOWN]:
        if owner := _owner_of_all(runner, finding, findings):  # it was met before that finding's cause was known
            _absorb(owner, finding, findings)
    for finding in [each for each in findings if not each.cause.rules]:
        _Mapper(runner, finding, findings).explore(passes)
    unnamed = next((each for each in findings if each.cause.id in (UNKNOWN, *MARKED)), None)
    if unnamed and (parts := [each for each in findings if each.cause.rules and _is_part_of(each, unnamed)]):
        for finding in parts:
            _unname(runner, finding, findings)
        _Mapper(runner, unnamed, findings).explore(passes)


def _accounts_for(one: Finding, other: Finding) -> bool:
    """One fault may look like two, where the first case to fail happened to fit a narrower rule."""
    return one is not other and all(each.explained_by(one.cause.rules) for each in other.observations)


def _owner_of_all(runner: CaseRunner, unnamed: Finding, findings: Sequence[Finding]) -> Finding | None:
    """Returns the finding whose cause explains every failure of one that has none."""
    owner = None
    for case in (unnamed.smallest.case, *unnamed.members):
        if not any(each.cause.rules for each in findings) or case.giant or not runner.takes(case):
            return None
        if not (owner := explained(runner.trial(case), findings, runner.backend)):
            return None
    return owner


def _absorb(finding: Finding, other: Finding, findings: list[Finding]) -> None:
    findings.remove(other)
    finding.members += other.members
    finding.count += other.count


def _is_part_of(named: Finding, unnamed: Finding) -> bool:
    """A rule may fit some cases of a fault by chance.

    Those then lie where the fault's other failures do, or the rule holds only on a path made to measure.
    """
    region, path = unnamed.region, named.path
    if region is None or path is None or unnamed.count < _NEGLIGIBLE * named.count:
        return False
    within = sum(holds(region.condition, case) for case in named.members) / max(len(named.members), 1)
    if region.confirmed and region.rate >= _MOSTLY:
        return within >= _MOSTLY
    contradicted = sum(holds(path.condition, case) and named.would_change(case) for case in unnamed.members[:200])
    made_to_measure = not set(path.condition) <= set(_PLAIN_PATHS) or path.rate < 0.9
    return made_to_measure or contradicted > _NEGLIGIBLE * named.count


def _unname(runner: CaseRunner, finding: Finding, findings: list[Finding]) -> None:
    members = [finding.smallest.case, *finding.members]
    finding.cause, finding.path = unknown_cause(finding.smallest.verdict), None
    if unnamed := next(
        (each for each in findings if each is not finding and each.cause.id in (UNKNOWN, *MARKED)), None
    ):
        _absorb(unnamed, finding, findings)
    for case in members:
        if not runner.is_late() and (trial := runner.trial(case)).verdict.fails:
            (unnamed or finding).note(trial, runner.backend)


def _changes(rule: FaultModel, standard: Standard, case: Case) -> bool:
    return rule.changes(case, standard.precision_for(case))


class _Mapper:
    def __init__(self, runner: CaseRunner, finding: Finding, findings: Sequence[Finding]) -> None:
        self.runner, self.finding, self.findings = runner, finding, findings
        self.backend, self.hangs = runner.backend, finding.smallest.verdict.kind == "hang"
        self.strays: list[Trial] = []

    def explore(self, passes: Sequence[Case]) -> Explorer | None:
        finding, smallest = self.finding, self.finding.smallest.case
        repeatable = finding.cause.id not in (INTERMITTENT, STATEFUL) and finding.smallest.verdict.kind != "expected"
        if not repeatable or (smallest.prior_calls and not smallest.violation and not self.hangs):
            return None
        # A worker may have died in an earlier call of a case, so only those with none say where it does.
        failures = [
            case for case in finding.members if not case.prior_calls or finding.kinds.isdisjoint(("crash", "hang"))
        ]
        samples = [Sample(case.with_layouts(case.layouts, ()), True) for case in (smallest, *failures)]
        samples += [Sample(case, False) for case in passes if self._is_comparable(case)]
        explorer = Explorer(samples, self._probe, self.backend.capabilities.ops[smallest.op])
        too_slow = self.hangs and not any(self._probe(case)[0] is False for case in passes[:3])
        few = smallest.size > 2**28 or smallest.violation or (finding.cause.rules and len(failures) > 30)
        finding.region = explorer.explore(rounds=0 if too_slow else 3 if few else 8)
        return explorer

    def confirm_cause(self, passes: Sequence[Case]) -> bool:
        finding = self.finding
        with self.runner.spending(0.6):
            explorer = self.explore(passes)
        if explorer is None or finding.region is None:
            return False
        rule, whole = self._as_written()
        most = max(_MOST_PREDICTED_ELEMENTS, 8 * finding.smallest.case.size)

        changes = finding.would_change = partial(_changes, rule, self.backend.standard)
        path = finding.path = explorer.explore(5, lambda each: each.size <= most and not each.giant and changes(each))
        finding.region = finding.region.recounted()
        # A failure in another dtype may be another kernel's.
        alike = (each for each in self.strays if each.case.dtype is finding.smallest.case.dtype)
        strays = [each for each in alike if holds(path.condition, each.case)]
        predicts = path.inside[0] > 3 and path.rate >= _LEAST_PREDICTED[whole]
        return predicts and not self._refute(strays, rule, int(_MOST_STRAYS * path.inside[0]))

    def _refute(self, strays: Sequence[Trial], rule: FaultModel, allowed: int) -> bool:
        """Where results are exact, a failure is nothing against a rule if a second fault accounts for the rest."""
        if len(strays) <= allowed or any(each.case.op.weighs or each.case.giant for each in strays):
            return len(strays) > allowed
        return too_many_unexplained(rule, [observation_of(each, self.backend) for each in strays], allowed)

    def _as_written(self) -> tuple[FaultModel, bool]:
        """The rule, cut down to the variant that the kernel follows, and whether it does so in every element."""
        rule = self.finding.cause.rules[0]
        seen = self.finding.observations
        if rule.per_element:
            return rule, False
        variants = [replace(rule, variants=[each], loose=None) for each in rule.variants]
        fits = [Counter(each.fit(variant) for each in seen) for variant in variants]
        best = max(range(len(variants)), key=lambda k: 2 * fits[k][Fit.WHOLE] + fits[k][Fit.PART])
        return variants[best], fits[best][Fit.WHOLE] >= 0.9 * len(seen)

    def _is_comparable(self, case: Case) -> bool:
        """Returns whether a case could fail in this way. An empty result has no element to get wrong."""
        smallest = self.finding.smallest
        if case.violation or smallest.case.violation:
            return bool(case.violation and smallest.case.violation)
        return smallest.verdict.kind not in ("value", "index") or 0 not in case.result_shape

    def _probe(self, case: Case) -> tuple[bool | None, float]:
        if not self._is_comparable(case) or not self.runner.takes(case):
            return None, -1
        trial = self.runner.trial(case, seconds=HANG_PROBE * (1 + case.size / 2000) if self.hangs else None)
        cost = _COST_OF_EATING_MEMORY if trial.outcome.killer == "memory-limit" else _COSTS.get(trial.verdict.kind, 0)
        cost += self.backend.restart_cost // 8 * needs_restart(case, trial.outcome)
        failed = self._is_ours(trial) or None if trial.verdict.fails else False if trial.verdict.judged else None
        return failed, cost + self.backend.relative_cost - 1

    def _is_ours(self, trial: Trial) -> bool:
        if self.backend.match_known(*trial):
            return False
        owner = explained(trial, self.findings, self.backend)
        owner = owner or next((each for each in self.findings if not each.cause.rules and each.resembles(trial)), None)
        if owner is None and trial.verdict.kind in WRONG_RESULT:
            self.strays.append(trial)
        if owner is not self.finding:
            return False
        self.finding.note(trial, self.backend)
        return True
