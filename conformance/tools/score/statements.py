"""Measures what a run says of a faulty kernel: its cause, its region, its repro, and the entry that accepts it."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

from opconform.conformance.backends.reference import BackendRef
from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.conditions import holds
from opconform.conformance.diagnose.known import Divergence
from opconform.conformance.diagnose.known.accepting import entry_for
from opconform.conformance.diagnose.known.files import divergence_from
from opconform.conformance.diagnose.symptoms import PASSES_ALONE
from opconform.conformance.investigate.document import diagnosis_of, region_to_state
from opconform.conformance.investigate.investigation import HANG_PROBE, Finding
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.verdict import FATAL, Trial
from opconform.conformance.run import tasks
from opconform.conformance.run.backends import prepare_backend, without_entries
from opconform.conformance.run.batches import Batch
from opconform.conformance.run.counts import Counts
from opconform.conformance.run.driver import run_batch
from opconform.conformance.run.settings import Settings
from opconform.conformance.tools.score.trials import all_batches, cases_of, first_catch, repro_works
from opconform.conformance.workers.pool import Pool

OTHER_SEED = 1000


def measure_findings(pool: Pool, backend: BackendUnderTest, settings: Settings, mended: Path) -> dict[str, Any] | None:
    """Holds the findings of a whole run against the cases of another seed. Returns None if it finds nothing."""
    counts, batches = _run_every_batch(pool, backend, settings)
    if not counts.failures:
        return None
    started = time.monotonic()
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker)
        findings = tasks.triage_failures(runner, counts, batches).findings
        diagnoses = [diagnosis_of(runner, finding) for finding in findings]
        seconds = time.monotonic() - started
        hangs = any(finding.smallest.verdict.kind == "hang" for finding in findings)
        trials = [
            runner.trial(case, seconds=HANG_PROBE * (2 + case.size / 2000) if hangs else None)
            for case in cases_of(backend, all_batches(backend, replace(settings, seed=OTHER_SEED)))
        ]
    regions = [_counts_around_region(finding, trials) for finding in findings]
    first, faulty = diagnoses[0], Path(backend.ref.path)
    entries = [entry_for(each, backend.ref.base) | {"id": str(k)} for k, each in enumerate(diagnoses) if each.narrowest]
    return {
        "causes": [first.cause_id, *first.alternatives],
        "findings": [[each.cause_id, *each.alternatives] for each in diagnoses],
        "call": first.call,
        "elements": prod(next(iter(first.smallest["inputs"].values()))["shape"]),
        "seconds": round(seconds, 2),
        "repro_works": all(repro_works(each.script, faulty, mended) for each in diagnoses),
        "regions": [region | {"where": each.where} for region, each in zip(regions, diagnoses, strict=True)],
        "entries": entries,
        "accepted_holds": _excuses_other_seed(pool, _with_accepted(pool, backend.ref, entries), trials, settings),
    }


def hides(pool: Pool, entries: Sequence[Mapping[str, Any]], other: BackendRef, settings: Settings) -> bool:
    """Returns whether a run of another faulty kernel passes, with one kernel's findings accepted."""
    backend = _with_accepted(pool, other, entries)
    if any(each.get("symptoms") == [PASSES_ALONE] or set(each["kinds"]) & set(FATAL) for each in entries):
        return _is_excused(pool, backend, settings)  # The quick way below cannot excuse such a failure.
    return first_catch(pool, backend, all_batches(backend, settings), None) is None


def _with_accepted(pool: Pool, target: BackendRef, entries: Sequence[Mapping[str, Any]]) -> BackendUnderTest:
    known: list[Divergence] = [divergence_from({**each, "backends": ["*"]}) for each in entries]
    with pool.borrow(target) as worker:
        backend = prepare_backend(target, worker.capabilities(), Settings(known=known))
    unconfirmed = [each for each in known if each.gives and not tasks.pinned_case_holds(pool, backend, each)]
    return without_entries(backend, unconfirmed)


def _excuses_other_seed(pool: Pool, backend: BackendUnderTest, trials: Sequence[Trial], settings: Settings) -> bool:
    if all(backend.match_known(*trial) for trial in trials if trial.verdict.fails):
        return True
    return _is_excused(pool, backend, replace(settings, seed=OTHER_SEED))  # Some are excused only on a second try.


def _is_excused(pool: Pool, backend: BackendUnderTest, settings: Settings) -> bool:
    counts, batches = _run_every_batch(pool, backend, settings)
    return not counts.failures or not tasks.diagnose_failures(pool, backend, counts, batches).findings


def _run_every_batch(pool: Pool, backend: BackendUnderTest, settings: Settings) -> tuple[Counts, list[Batch]]:
    counts, batches = Counts(), all_batches(backend, settings)
    for batch in batches:
        counts.add(run_batch(pool, backend, batch, None))
    return counts, batches


def _counts_around_region(finding: Finding, trials: Sequence[Trial]) -> dict[str, Any]:
    """Counts how the passes, and the failures of the finding's kind, fall on both sides of its stated region."""
    region = region_to_state(finding)
    if region is None or not region.confirmed:
        return {"stated": False, "inside": [0, 0], "outside": [0, 0]}
    counts: Counter[tuple[bool, bool]] = Counter()
    for trial in trials:
        case, verdict = trial.case, trial.verdict
        ours = finding.resembles(trial) or (verdict.kind in finding.kinds and not case.violation)
        if bool(case.violation) == bool(finding.smallest.case.violation) and (ours or verdict.status == "conforms"):
            counts[holds(region.condition, case), verdict.fails] += 1
    inside, outside = ([counts[side, True], counts[side, True] + counts[side, False]] for side in (True, False))
    return {"stated": True, "inside": inside, "outside": outside}
