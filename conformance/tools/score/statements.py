"""Measures what a run says of a faulty kernel: its cause, its region, its repro, and the entry that accepts it."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

from opconform.conformance.backends.reference import BackendRef
from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import holds
from opconform.conformance.diagnose.known import Divergence
from opconform.conformance.diagnose.known.accepting import entry_for
from opconform.conformance.diagnose.known.files import divergence_from
from opconform.conformance.diagnose.symptoms import PASSES_ALONE
from opconform.conformance.investigate.document import stated, stated_region
from opconform.conformance.investigate.investigation import HANG_PROBE, Finding
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.verdict import FATAL, Trial
from opconform.conformance.run import tasks
from opconform.conformance.run.backends import under_test, without
from opconform.conformance.run.batches import Batch, Cursor, batches_for
from opconform.conformance.run.counts import Counts
from opconform.conformance.run.settings import Settings
from opconform.conformance.tools.score.trials import first_catch, repro_works
from opconform.conformance.workers.pool import Pool

OTHER_SEED = 1000


def statements(pool: Pool, backend: BackendUnderTest, settings: Settings, mended: Path) -> dict[str, Any] | None:
    """Of a whole run with these settings, held against the cases of another seed. None if it finds nothing."""
    counts, batches = _run(pool, backend, settings)
    if not counts.failures:
        return None
    started = time.monotonic()
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker)
        findings = tasks.triaged(runner, counts, batches).findings
        documents = [stated(runner, finding).document() for finding in findings]
        seconds = time.monotonic() - started
        hangs = any(finding.smallest.verdict.kind == "hang" for finding in findings)
        trials = [
            runner.trial(case, seconds=HANG_PROBE * (2 + case.size / 2000) if hangs else None)
            for case in _cases(backend, replace(settings, seed=OTHER_SEED))
        ]
    regions = [_region(finding, trials) for finding in findings]
    first, faulty = documents[0], Path(backend.ref.path)
    entries = [entry_for(each, backend.ref.base) | {"id": str(k)} for k, each in enumerate(documents)]
    return {
        "causes": [first["cause_id"], *first["alternatives"]],
        "findings": [[each["cause_id"], *each["alternatives"]] for each in documents],
        "call": first["call"],
        "elements": prod(next(iter(first["smallest"]["inputs"].values()))["shape"]),
        "seconds": round(seconds, 2),
        "repro_works": all(repro_works(each["script"], faulty, mended) for each in documents),
        "regions": [region | {"where": each["where"]} for region, each in zip(regions, documents, strict=True)],
        "entries": entries,
        "accepted_holds": _holds(pool, _accepting(pool, backend.ref, entries), trials, settings),
    }


def hides(pool: Pool, entries: Sequence[Mapping[str, Any]], other: BackendRef, settings: Settings) -> bool:
    """Whether a run of another faulty kernel passes, with one kernel's findings accepted."""
    backend = _accepting(pool, other, entries)
    if any(each.get("symptoms") == [PASSES_ALONE] or set(each["kinds"]) & set(FATAL) for each in entries):
        return _is_excused(pool, backend, settings)  # the quick way below cannot excuse such a failure
    batches = [batch for op in backend.capabilities.ops for batch in batches_for(op, backend.capabilities, settings)]
    return first_catch(pool, backend, batches, None) is None


def _accepting(pool: Pool, target: BackendRef, entries: Sequence[Mapping[str, Any]]) -> BackendUnderTest:
    known: list[Divergence] = [divergence_from({**each, "backends": ["*"]}) for each in entries]
    with pool.borrow(target) as worker:
        backend = under_test(target, worker.capabilities(), Settings(known=known))
    return without(backend, [each for each in known if each.gives and not tasks.still_holds(pool, backend, each)])


def _holds(pool: Pool, backend: BackendUnderTest, trials: Sequence[Trial], settings: Settings) -> bool:
    if all(backend.match_known(*trial) for trial in trials if trial.verdict.fails):
        return True
    return _is_excused(pool, backend, replace(settings, seed=OTHER_SEED))  # some are excused only when tried again


def _is_excused(pool: Pool, backend: BackendUnderTest, settings: Settings) -> bool:
    counts, batches = _run(pool, backend, settings)
    return not counts.failures or not tasks.sort_failures(pool, backend, counts, batches).findings


def _run(pool: Pool, backend: BackendUnderTest, settings: Settings) -> tuple[Counts, list[Batch]]:
    (op,), counts = backend.capabilities.ops, Counts()
    batches = list(batches_for(op, backend.capabilities, settings))
    for batch in batches:
        counts.add(tasks.run_batch(pool, backend, batch, None).counts)
    return counts, batches


def _cases(backend: BackendUnderTest, settings: Settings) -> Iterator[Case]:
    for op, support in backend.capabilities.ops.items():
        for batch in batches_for(op, backend.capabilities, settings):
            yield from (spec.materialize() for _, spec in batch.scan(support, Cursor(), Counter()))


def _region(finding: Finding, trials: Sequence[Trial]) -> dict[str, Any]:
    """How the passes, and the failures of the finding's kind, fall on both sides of the region that it states."""
    region, by_cause = stated_region(finding)
    if region is None or not region.confirmed:
        return {"stated": False, "inside": [0, 0], "outside": [0, 0]}
    counts: Counter[tuple[bool, bool]] = Counter()
    for trial in trials:
        case, verdict = trial.case, trial.verdict
        ours = finding.resembles(trial) or (verdict.kind in finding.kinds and not case.violation)
        if bool(case.violation) == bool(finding.smallest.case.violation) and (ours or verdict.status == "conforms"):
            inside = holds(region.condition, case) and (not by_cause or finding.would_change(case))
            counts[inside, verdict.fails] += 1
    sides = {side: [counts[side, True], counts[side, True] + counts[side, False]] for side in (True, False)}
    return {"stated": True, "inside": sides[True], "outside": sides[False]}
