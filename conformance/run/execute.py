"""Runs a unit, inside a worker. Tallies go back as it goes, so that a crash loses only a few cases' work."""

import time
from collections.abc import Collection, Iterator
from itertools import islice, starmap
from typing import NamedTuple

from opconform.conformance.case import Case
from opconform.conformance.generate.coverage import classes_met
from opconform.conformance.generate.draft import Draft
from opconform.conformance.generate.streams import Stream
from opconform.conformance.run.tally import MOST_PASSES, Failure, Pass, Tally
from opconform.conformance.run.units import GIVEN, REPLAYED, Cursor, Unit
from opconform.conformance.verdict import FATAL, SHORT_OF_MEMORY, Outcome, judge, without_figures
from opconform.conformance.workers.server import Session, mark_fresh_memory
from opconform.conformance.workers.subject import Subject, Trial, spoils_worker, watched_attempt

_REPORT_EVERY = 0.1  # seconds
_BATCH_CASES, _BATCH_ELEMENTS = 96, 300_000
_WORST_FIRST = ("crashes", "differs", "known", "conforms", "skipped", "unsupported")


class Progress(NamedTuple):
    tally: Tally
    cursor: Cursor | None  # where to go on from; None at the end


def execute(
    session: Session, subject: Subject, unit: Unit, cursor: Cursor, done: Collection[int], patience: float
) -> Iterator[Progress]:
    """`done` holds the cases that have killed a worker. It stops early after a case that may have spoilt this one."""
    tally = Tally()
    left_out, drafts = tally.left_out, unit.scan(subject.declaration.ops[unit.op], cursor, tally.left_out)
    most, reported = 1, 0.0  # the first case is reported at once
    while batch := list(_batch(drafts, most)):
        started, attempted = time.monotonic(), []
        cases = [draft.build() for _, draft in batch]
        for (at, draft), case in zip(batch, cases, strict=True):
            outcomes = [] if at.number in done else _attempts(session, subject, case, at.number, patience)
            if outcomes:
                attempted.append((at.number, draft, outcomes))
            if spoilt := case.giant or any(starmap(spoils_worker, outcomes)):
                break
        mark_fresh_memory(False)
        judged = [
            (number, draft, [Trial(*each, judge(*each, subject.standard)) for each in outcomes])
            for number, draft, outcomes in attempted
        ]
        for number, draft, trials in judged:
            record(tally, subject, unit, number, draft, trials)
        now = time.monotonic()
        most = min(2 * most, _BATCH_CASES) if now - started < _REPORT_EVERY else 1
        if spoilt or now - reported > _REPORT_EVERY:
            tally.code.update(session.backend.code().items())
            yield Progress(tally, Cursor(at.number + 1, at.taken + 1))
            if spoilt:
                return
            left_out.clear()
            tally, reported = Tally(left_out=left_out), now
    tally.code.update(session.backend.code().items())
    yield Progress(tally, None)


def _batch(drafts: Iterator[tuple[Cursor, Draft]], most: int) -> Iterator[tuple[Cursor, Draft]]:
    """Making, trying and judging several cases at a time keeps each stage in the processor's caches."""
    elements = 0
    for at, draft in islice(drafts, most):
        yield at, draft
        elements += draft.case.size
        if draft.case.broken or elements > _BATCH_ELEMENTS:
            return


def _attempts(
    session: Session, subject: Subject, case: Case, number: int, patience: float
) -> list[tuple[Case, Outcome]]:
    support, seconds = subject.declaration.ops[case.op], subject.timeout(case) * patience
    return [
        (routed, watched_attempt(session, routed, seconds, number, support.routes.index(routed.route)))
        for routed in support.on_each_route(case)
    ]


def record(tally: Tally, subject: Subject, unit: Unit, number: int, draft: Draft, trials: list[Trial]) -> None:
    """Counts a case once, by the worst that any of its routes did."""
    case, message = trials[0].case, trials[0].verdict.message
    status = min((_record_route(tally, subject, unit, number, trial) for trial in trials), key=_WORST_FIRST.index)
    if unit.stream == REPLAYED:
        tally.events["replayed"] += 1
    elif status == "skipped":
        tally.skipped[SHORT_OF_MEMORY] += 1
    elif status == "unsupported":
        tally.cells[case.dtype.name, status] += 1
        tally.unsupported[_reason(message)] += 1
        tally.events["unswept"] += unit.stream == Stream.SWEEP
    else:
        tally.cells[case.dtype.name, status] += 1
        tally.met.update(classes_met(case, draft))
        tally.events["swept"] += unit.stream == Stream.SWEEP
        tally.events["undecided"] += trials[0].verdict.undecided
        _note_traits(tally, trials[0].outcome)
        if unit.stream == GIVEN:
            tally.given[number] = 1


def _record_route(tally: Tally, subject: Subject, unit: Unit, number: int, trial: Trial) -> str:
    case, verdict = trial.case, trial.verdict
    tally.routes[case.route] += verdict.judged
    if verdict.status == "unsupported":
        tally.route_reasons.setdefault(case.route, _reason(verdict.message))
    elif verdict.status == "conforms" and number < 10 * MOST_PASSES:
        tally.passes.append(Pass(number, unit.chunk, int(unit.stream), case.route))
    if not verdict.fails:
        return verdict.status
    if entry := subject.excuse(*trial):
        tally.known[case.dtype.name, entry.id] += unit.stream != REPLAYED
        return "known"
    place = (int(unit.stream), unit.chunk, number, case.route)
    tally.failures.append(Failure(unit.stream == REPLAYED, case.size, *place, verdict.kind, verdict.message))
    return "crashes" if verdict.kind in FATAL else "differs"


def _reason(message: str) -> str:
    return without_figures(message)[:160] if len(message) > 100 else message


def _note_traits(tally: Tally, outcome: Outcome) -> None:
    if outcome.again is not None:
        tally.events["repeat same" if outcome.again == outcome.results else "repeat differs"] += 1
    if outcome.kept_format is not None:
        tally.events["format kept" if outcome.kept_format else "format lost"] += 1
