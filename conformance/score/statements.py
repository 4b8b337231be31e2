"""Measures what a run says of a faulty kernel: its cause, its region, its repro, and the entry that accepts it."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

from opconform.conformance.backends.target import Target
from opconform.conformance.case import Case
from opconform.conformance.conditions import holds
from opconform.conformance.explain.document import finding_document, stated_region
from opconform.conformance.explain.finding import HANG_PROBE, Finding
from opconform.conformance.explain.symptoms import PASSES_ALONE
from opconform.conformance.known import Divergence
from opconform.conformance.known.accepting import entry_for
from opconform.conformance.known.files import divergence_from
from opconform.conformance.run import tasks
from opconform.conformance.run.settings import Settings
from opconform.conformance.run.subjects import subject_for, without
from opconform.conformance.run.tally import Tally
from opconform.conformance.run.units import Cursor, Unit, units_for
from opconform.conformance.score.trials import first_catch, repro_works
from opconform.conformance.verdict import FATAL
from opconform.conformance.workers.examiner import Examiner
from opconform.conformance.workers.pool import Pool
from opconform.conformance.workers.subject import Subject, Trial

OTHER_SEED = 1000


def statements(pool: Pool, subject: Subject, settings: Settings, mended: Path) -> dict[str, Any] | None:
    """Of a whole run with these settings, held against the cases of another seed. None if it finds nothing."""
    tally, units = _run(pool, subject, settings)
    if not tally.failures:
        return None
    started = time.monotonic()
    with pool.borrow(subject.target) as worker:
        examiner = Examiner(subject, worker)
        findings = tasks.triaged(examiner, tally, units).findings
        documents = [finding_document(examiner, finding) for finding in findings]
        seconds = time.monotonic() - started
        hangs = any(finding.smallest.verdict.kind == "hang" for finding in findings)
        trials = [
            examiner.trial(case, seconds=HANG_PROBE * (2 + case.size / 2000) if hangs else None)
            for case in _cases(subject, replace(settings, seed=OTHER_SEED))
        ]
    regions = [_region(finding, trials) for finding in findings]
    first, faulty = documents[0], Path(subject.target.path)
    entries = [entry_for(each, subject.target.base) | {"id": str(k)} for k, each in enumerate(documents)]
    return {
        "causes": [first["cause_id"], *first["alternatives"]],
        "findings": [[each["cause_id"], *each["alternatives"]] for each in documents],
        "call": first["call"],
        "elements": prod(next(iter(first["smallest"]["inputs"].values()))["shape"]),
        "seconds": round(seconds, 2),
        "repro_works": all(repro_works(each["script"], faulty, mended) for each in documents),
        "regions": [region | {"where": each["where"]} for region, each in zip(regions, documents, strict=True)],
        "entries": entries,
        "accepted_holds": _holds(pool, _accepting(pool, subject.target, entries), trials, settings),
    }


def hides(pool: Pool, entries: Sequence[Mapping[str, Any]], other: Target, settings: Settings) -> bool:
    """Whether a run of another faulty kernel passes, with one kernel's findings accepted."""
    subject = _accepting(pool, other, entries)
    if any(each.get("symptoms") == [PASSES_ALONE] or set(each["kinds"]) & set(FATAL) for each in entries):
        return _is_excused(pool, subject, settings)  # the quick way below cannot excuse such a failure
    units = [unit for op in subject.declaration.ops for unit in units_for(op, subject.declaration, settings)]
    return first_catch(pool, subject, units, None) is None


def _accepting(pool: Pool, target: Target, entries: Sequence[Mapping[str, Any]]) -> Subject:
    known: list[Divergence] = [divergence_from({**each, "backends": ["*"]}) for each in entries]
    with pool.borrow(target) as worker:
        subject = subject_for(target, worker.declaration(), Settings(known=known))
    return without(subject, [each for each in known if each.gives and not tasks.still_holds(pool, subject, each)])


def _holds(pool: Pool, subject: Subject, trials: Sequence[Trial], settings: Settings) -> bool:
    if all(subject.excuse(*trial) for trial in trials if trial.verdict.fails):
        return True
    return _is_excused(pool, subject, replace(settings, seed=OTHER_SEED))  # some are excused only when tried again


def _is_excused(pool: Pool, subject: Subject, settings: Settings) -> bool:
    tally, units = _run(pool, subject, settings)
    return not tally.failures or not tasks.sort_failures(pool, subject, tally, units).findings


def _run(pool: Pool, subject: Subject, settings: Settings) -> tuple[Tally, list[Unit]]:
    (op,), tally = subject.declaration.ops, Tally()
    units = list(units_for(op, subject.declaration, settings))
    for unit in units:
        tally.add(tasks.run_unit(pool, subject, unit, None).tally)
    return tally, units


def _cases(subject: Subject, settings: Settings) -> Iterator[Case]:
    for op, support in subject.declaration.ops.items():
        for unit in units_for(op, subject.declaration, settings):
            yield from (draft.build() for _, draft in unit.scan(support, Cursor(), Counter()))


def _region(finding: Finding, trials: Sequence[Trial]) -> dict[str, Any]:
    """How the passes, and the failures of the finding's kind, fall on both sides of the region that it states."""
    region, by_cause = stated_region(finding)
    if region is None or not region.confirmed:
        return {"stated": False, "inside": [0, 0], "outside": [0, 0]}
    counts: Counter[tuple[bool, bool]] = Counter()
    for trial in trials:
        case, verdict = trial.case, trial.verdict
        ours = finding.resembles(trial) or (verdict.kind in finding.kinds and not case.broken)
        if bool(case.broken) == bool(finding.smallest.case.broken) and (ours or verdict.status == "conforms"):
            inside = holds(region.condition, case) and (not by_cause or finding.would_change(case))
            counts[inside, verdict.fails] += 1
    sides = {side: [counts[side, True], counts[side, True] + counts[side, False]] for side in (True, False)}
    return {"stated": True, "inside": sides[True], "outside": sides[False]}
