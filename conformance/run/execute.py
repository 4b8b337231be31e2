"""Runs a unit, inside a worker. Tallies go back as it goes, so that a crash loses only a few cases' work."""

import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from opconform.conformance.generate.coverage import classes_met
from opconform.conformance.generate.draft import Draft
from opconform.conformance.generate.streams import Stream
from opconform.conformance.run.tally import Failure, Tally
from opconform.conformance.run.units import REPLAYED, Cursor, Unit
from opconform.conformance.verdict import FATAL, Outcome, judge, without_figures
from opconform.conformance.workers.server import Session
from opconform.conformance.workers.subject import SHORT_OF_MEMORY, Subject, Trial, spoils_worker, watched_attempt

_REPORT_EVERY = 0.1  # seconds


class Progress(NamedTuple):
    tally: Tally
    cursor: Cursor | None  # where to go on from; None at the end


def execute(
    session: Session, subject: Subject, unit: Unit, cursor: Cursor, done: Collection[int], patience: float
) -> Iterator[Progress]:
    """`done` holds the cases that have killed a worker. It stops early after a case that may have spoilt this one."""
    support, tally, reported = (subject.declaration.ops[unit.op], Tally(), 0.0)  # the first case is reported at once
    left_out = tally.left_out
    for at, draft, case in unit.scan(support, cursor, left_out):
        spoilt = False
        if at.number not in done:
            trials = []
            for k, route in enumerate((case.route,) if case.route else support.routes):
                routed = replace(case, route=route) if route else case
                if not route or not support.excludes(routed):
                    outcome = watched_attempt(session, routed, subject.timeout(case) * patience, at.number, k)
                    trials.append(Trial(routed, outcome, judge(routed, outcome, subject.standard)))
                    spoilt = spoilt or spoils_worker(case, outcome)
            record(tally, subject, unit, at.number, draft, trials)
        if spoilt or case.giant or time.monotonic() - reported > _REPORT_EVERY:
            yield Progress(tally, Cursor(at.number + 1, at.taken + 1))
            if spoilt or case.giant:
                return
            left_out.clear()
            tally, reported = Tally(left_out=left_out), time.monotonic()
    yield Progress(tally, None)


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
    status = next(each for each in ("crashes", "differs", "known", "conforms", "unsupported") if each in statuses)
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
