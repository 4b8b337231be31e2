"""Runs a unit, inside a worker. Tallies go back as it goes, so that a crash loses only a few cases' work."""

import time
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from opconform.conformance.case import Case
from opconform.conformance.generate.coverage import classes_met
from opconform.conformance.generate.draft import Draft
from opconform.conformance.generate.streams import Stream
from opconform.conformance.run.tally import Failure, Tally
from opconform.conformance.run.units import REPLAYED, Cursor, Scanned, Unit
from opconform.conformance.verdict import FATAL, SHORT_OF_MEMORY, Outcome, judge, without_figures
from opconform.conformance.workers.server import Session
from opconform.conformance.workers.subject import Subject, Trial, spoils_worker, watched_attempt

_REPORT_EVERY = 0.1  # seconds
_BATCH_CASES, _BATCH_ELEMENTS = 96, 300_000
_WORST_FIRST = ("crashes", "differs", "known", "conforms", "unsupported")


class Progress(NamedTuple):
    tally: Tally
    cursor: Cursor | None  # where to go on from; None at the end


def execute(
    session: Session, subject: Subject, unit: Unit, cursor: Cursor, done: Collection[int], patience: float
) -> Iterator[Progress]:
    """`done` holds the cases that have killed a worker. It stops early after a case that may have spoilt this one."""
    tally = Tally()
    left_out, cases = tally.left_out, unit.scan(subject.declaration.ops[unit.op], cursor, tally.left_out)
    most, reported = 1, 0.0  # the first case is reported at once
    while batch := list(_batch(cases, most)):
        started, attempted = time.monotonic(), []
        for at, draft, case in batch:
            outcomes = [] if at.number in done else list(_attempts(session, subject, case, at.number, patience))
            if outcomes:
                attempted.append((at.number, draft, outcomes))
            if spoilt := case.giant or any(spoils_worker(*each) for each in outcomes):
                break
        for number, draft, outcomes in attempted:
            trials = [Trial(case, outcome, judge(case, outcome, subject.standard)) for case, outcome in outcomes]
            record(tally, subject, unit, number, draft, trials)
        now = time.monotonic()
        most = min(2 * most, _BATCH_CASES) if now - started < _REPORT_EVERY else 1
        if spoilt or now - reported > _REPORT_EVERY:
            yield Progress(tally, Cursor(at.number + 1, at.taken + 1))
            if spoilt:
                return
            left_out.clear()
            tally, reported = Tally(left_out=left_out), now
    yield Progress(tally, None)


def _batch(cases: Iterator[Scanned], most: int) -> Iterator[Scanned]:
    """Making, trying and judging several cases at a time keeps each stage in the processor's caches."""
    elements = 0
    for scanned in islice(cases, most):
        yield scanned
        elements += scanned.case.size
        if scanned.case.broken or elements > _BATCH_ELEMENTS:
            return


def _attempts(
    session: Session, subject: Subject, case: Case, number: int, patience: float
) -> Iterator[tuple[Case, Outcome]]:
    support = subject.declaration.ops[case.op]
    for k, route in enumerate((case.route,) if case.route else support.routes):
        routed = case.routed(route) if route else case
        if not route or not support.excludes(routed):
            yield routed, watched_attempt(session, routed, subject.timeout(case) * patience, number, k)


def record(tally: Tally, subject: Subject, unit: Unit, number: int, draft: Draft, trials: list[Trial]) -> None:
    """Counts a case once, by the worst that any of its routes did."""
    case, statuses = trials[0].case, set[str]()
    for trial in trials:
        verdict = trial.verdict
        if not verdict.fails:
            statuses.add(verdict.status)
        elif entry := subject.excuse(*trial):
            statuses.add("known")
            tally.known[f"{case.dtype} {entry.id}"] += unit.stream != REPLAYED
        else:
            statuses.add("crashes" if verdict.kind in FATAL else "differs")
            place = (int(unit.stream), unit.chunk, number, trial.case.route)
            tally.failures.append(Failure(unit.stream == REPLAYED, case.size, *place, verdict.kind, verdict.message))
    status = min(statuses, key=_WORST_FIRST.index)
    message = trials[0].verdict.message
    if unit.stream == REPLAYED:
        tally.events["replayed"] += 1
    elif status == "unsupported" and message.startswith(SHORT_OF_MEMORY):
        tally.skipped[f"giant: {SHORT_OF_MEMORY}"] += 1
    else:
        tally.cells[f"{case.dtype} {status}"] += 1
        if status == "unsupported":
            tally.unsupported[without_figures(message)[:160] if len(message) > 100 else message] += 1
        else:
            tally.met.update(classes_met(case, draft))
            tally.events["swept"] += unit.stream == Stream.SWEEP
            _note_traits(tally, trials[0].outcome)
            tally.events["undecided"] += trials[0].verdict.undecided
        tally.events["unswept"] += unit.stream == Stream.SWEEP and status == "unsupported"


def _note_traits(tally: Tally, outcome: Outcome) -> None:
    if outcome.again is not None:
        tally.events["repeat same" if outcome.again == outcome.results else "repeat differs"] += 1
    if outcome.kept_format is not None:
        tally.events["format kept" if outcome.kept_format else "format lost"] += 1
