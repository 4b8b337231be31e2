"""What can be stated of a finding, once it has been investigated."""

from typing import Any

from msgspec.structs import asdict

from opconform.conformance.core.conditions import holds
from opconform.conformance.diagnose.cause import INTERMITTENT, STATEFUL, UNKNOWN, WRONG_SHAPE, Cause, unknown_cause
from opconform.conformance.diagnose.hint import hint
from opconform.conformance.diagnose.known import result_digest
from opconform.conformance.diagnose.phrases import phrases
from opconform.conformance.diagnose.symptoms import MARKERS, PASSES_ALONE, UNWRITTEN_IF_LARGE, described, fewest
from opconform.conformance.investigate.baseline import measure_baseline
from opconform.conformance.investigate.exploration import Explored
from opconform.conformance.investigate.impulses import AxisWeights, measure_weights
from opconform.conformance.investigate.influence import miscounted
from opconform.conformance.investigate.investigation import Finding, write_up
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.verdict import WRONG_RESULT
from opconform.reports.results.findings import NO_REGION, Diagnosis, RegionEvidence

_EXACT, _MOST = 0.97, 0.5  # shares of the cases in a region that fail
_LEAST_FOR_SYMPTOMS = 12  # failures
_CUT = "time ran out, so a smaller case may fail, and some of these failures may have another cause"


def diagnosis_of(runner: CaseRunner, finding: Finding) -> Diagnosis:
    trial, region = finding.smallest, region_to_state(finding)
    condition = dict(region.condition) if region and region.confirmed else {}
    passes = [case for case, failed in region.samples if not failed] if region else []
    evidence = RegionEvidence(region.confirmed, list(region.inside), list(region.outside)) if region else NO_REGION
    symptoms = _symptoms(finding)
    weights = None if trial.case.op.is_formula else measure_weights(runner, trial)
    cause = _cause(runner, finding, symptoms, weights)
    if runner.cut and cause.id == UNKNOWN:
        cause = Cause(UNKNOWN, f"{trial.verdict.message}; no cause was found in the time allowed")
    written = write_up(runner, trial, cause)
    if weights:
        written.weights, written.weight_grids = weights.listed(), weights.grids()
    return Diagnosis(
        **asdict(written),
        key=repr(finding.key),
        origin=list(finding.origin),
        count=max(finding.count, 1),
        where=phrases(trial.case.op, condition),
        when=condition,
        region=evidence,
        dtypes=sorted({case.dtype.name for case in finding.members} | {trial.case.dtype.name}),
        hint=hint(trial, condition, finding.cause.id, passes),
        narrowest={} if runner.cut else _narrowest_entry(runner, finding, symptoms),
        cut=_CUT if runner.cut else "",
        peers={},
    )


def region_to_state(finding: Finding) -> Explored | None:
    """Returns the region of the failures, or the kernel's path if a larger share of that fails."""
    options = [each.recounted() for each in (finding.region, finding.path) if each]
    return max(options, key=lambda each: (each.confirmed, each.rate), default=None)


def _symptoms(finding: Finding) -> list[str]:
    """Returns the symptoms to state. Most need many failures, since a few share symptoms by chance."""
    if finding.cause.id in (INTERMITTENT, STATEFUL) or (finding.region is None and finding.smallest.case.prior_calls):
        return [PASSES_ALONE]
    symptoms = fewest(finding.symptoms or ()) if not finding.cause.rules else []
    if finding.cause.id != "unwritten":  # then it only says that no large case was seen to fail
        symptoms = [each for each in symptoms if each != UNWRITTEN_IF_LARGE]
    enough = finding.region is not None and finding.region.inside[0] >= _LEAST_FOR_SYMPTOMS
    certain = (*MARKERS, UNWRITTEN_IF_LARGE)
    return symptoms if enough else [each for each in symptoms if each.startswith("in(") or each in certain]


def _cause(runner: CaseRunner, finding: Finding, symptoms: list[str], weights: AxisWeights | None) -> Cause:
    verdict, seen = finding.smallest.verdict, described(symptoms, finding.smallest.case)
    if finding.cause.id != UNKNOWN:
        return finding.cause
    if finding.kinds == {"shape"}:
        return Cause(WRONG_SHAPE, f"{verdict.result} has the wrong shape" + (f": {', '.join(seen)}" if seen else ""))
    if finding.smallest.case.op.is_formula:
        measured = miscounted(runner, finding.smallest)
    else:
        measured = weights.sentence() if weights else ""
    return unknown_cause(verdict, [measured, *seen] if measured else seen)


def _narrowest_entry(runner: CaseRunner, finding: Finding, symptoms: list[str]) -> dict[str, Any]:
    """Returns what a known divergence would have to say to excuse this fault and no other, if anything would."""
    trial, region, rules = finding.smallest, finding.path or finding.region, finding.cause.rules
    wrong_result = trial.verdict.kind in WRONG_RESULT
    # Where most calls of the region pass, or some that fail lie outside it, a baseline does what the region cannot.
    is_loose = wrong_result and finding.cause.id == UNKNOWN and region is not None and region.rate < _MOST
    leaks = not rules and region is not None and (bool(region.recounted().outside[0]) or not region.confirmed)
    is_small = not (trial.case.violation or trial.case.giant or trial.verdict.kind == "hang")
    baseline = measure_baseline(runner, trial.case.op) if is_small and (is_loose or leaks) else ""
    if is_loose and not baseline and region and not region.condition:
        return {}  # it would excuse the many calls that pass today, whatever went wrong in them later
    entry: dict[str, Any] = {
        "baseline": baseline,
        "kinds": sorted(finding.kinds | set(WRONG_RESULT if rules else ())),
        "causes": [rule.id for rule in rules],
        "symptoms": symptoms,
        "may_be": [] if rules and all(rule.is_exact and not rule.loose for rule in rules) else sorted(finding.spoilers),
        "also_wrong": [] if rules else sorted(finding.later_results),
        "when": dict(region.condition) if region else {},
    }
    if rules and region and not (region.confirmed and region.rate >= _EXACT and not region.outside[0]):
        # The rule is narrow already, and a path that is only near the kernel's own would fail on another seed.
        entry["when"] = {name: test for name, test in region.condition.items() if name in ("dtype", "route")}
    if region and (rules or (leaks and baseline)):
        entry["when"] = _met_by_every_failure(entry["when"], region, plainest=not (rules or region.confirmed))
    messages = {_stable_part(each, trial.verdict.kind) for each in finding.messages}
    if not wrong_result and len(messages) == 1:
        entry["message"] = messages.pop()
    # Memory that holds no marker may hold something else in the next run.
    is_steady = finding.cause.id == UNKNOWN or not MARKERS.keys().isdisjoint(symptoms)
    if wrong_result and is_steady and region and not trial.case.giant:
        digest = result_digest(trial.outcome)
        entry["gives"] = digest if result_digest(runner.trial(trial.case, fresh=True).outcome) == digest else ""
    return {key: value for key, value in entry.items() if value}


def _met_by_every_failure(condition: dict[str, Any], region: Explored, *, plainest: bool) -> dict[str, Any]:
    """Drops each clause that some failure breaks. With `plainest`, only those on the dtype and the route may stay."""
    failures = [case for case, failed in region.samples if failed]
    clauses = ((name, test) for name, test in condition.items() if not plainest or name in ("dtype", "route"))
    return {name: test for name, test in clauses if all(holds({name: test}, case) for case in failures)}


def _stable_part(message: str, kind: str) -> str:
    """Returns the part of a message that stays the same. A dead process's last words depend on what it printed."""
    if kind in ("crash", "hang"):
        return message.partition(":")[0]
    return message if kind == "refused" else ""
