"""Everything that a run asks of a backend. Each task borrows a worker, so it can run on any machine."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from opconform.conformance.backends.declaration import Declaration
from opconform.conformance.backends.target import Target
from opconform.conformance.case import Case
from opconform.conformance.errors import UsageError
from opconform.conformance.explain.cause import Cause
from opconform.conformance.explain.conventions import conventions_of
from opconform.conformance.explain.finding import written_up
from opconform.conformance.explain.triage import Suspect, triage
from opconform.conformance.generate.draft import Draft
from opconform.conformance.generate.streams import Stream
from opconform.conformance.known import Divergence, excuse
from opconform.conformance.run.execute import execute, record
from opconform.conformance.run.tally import Failure, Tally
from opconform.conformance.run.units import Cursor, Unit
from opconform.conformance.verdict import Outcome, Verdict, judge
from opconform.conformance.workers.client import Lost, Stopped, Worker
from opconform.conformance.workers.examiner import PATIENCE, Examiner
from opconform.conformance.workers.pool import Pool
from opconform.conformance.workers.subject import Subject, Trial

_MOST_HISTORY = 1000
GAVE_UP = "given up after repeated crashes or hangs"
OUT_OF_TIME = "--max-time ran out"


class Done(NamedTuple):
    tally: Tally
    finished: bool = True  # false if the run was stopped meanwhile


def describe(pool: Pool, target: Target) -> Declaration | str:
    """The backend's declaration, or why it cannot run."""
    try:
        with pool.borrow(target) as worker:
            return worker.declaration()
    except UsageError as error:
        return str(error)


def run_unit(pool: Pool, subject: Subject, unit: Unit, seconds: float | None) -> Done:
    tally = Tally()
    try:
        with pool.borrow(subject.target) as worker:
            invalid = unit.stream == Stream.INVALID or any(case.broken for case in unit.cases)
            worker.prepare(unit.op.name if unit.stream != Stream.LARGE else "", invalid=invalid)
            _drive(worker, subject, unit, tally, seconds)
    except Stopped:
        return Done(tally, finished=False)
    return Done(tally)


def _drive(worker: Worker, subject: Subject, unit: Unit, tally: Tally, seconds: float | None) -> None:
    """Runs a unit to its end, in as many workers as it kills."""
    cursor: Cursor | None = Cursor()
    done: set[int] = set()
    worker.declaration()
    deadline, doubted = time.monotonic() + (seconds or float("inf")), None
    while cursor is not None:
        reason = OUT_OF_TIME if time.monotonic() > deadline else GAVE_UP if _hopeless(tally) else None
        if reason:
            tally.skipped[reason] += max(unit.share - tally.cells.total(), 0)
            tally.events["gave up"] += reason == GAVE_UP
            tally.events["unswept"] += unit.stream == Stream.SWEEP
            return
        try:
            for progress in worker.stream(execute, subject, unit, cursor, done, worker.patience):
                tally.add(progress.tally)
                cursor = progress.cursor
                if cursor is not None and time.monotonic() > deadline:
                    break
            if cursor is not None:
                worker.end_child()
        except Lost as lost:
            if lost.beat.number < 0 or lost.beat.number in done:
                raise RuntimeError(f"a worker was lost outside any case of {unit.key}: {lost}") from None
            if lost.kind == "hang" and not worker.has_hung and worker.patience == 1:
                worker.patience, doubted = PATIENCE, lost.beat.number  # it may be compiling
                continue
            if lost.kind == "hang" and doubted == lost.beat.number:
                worker.patience, worker.has_hung = 1, True
            done.add(lost.beat.number)
            _record_loss(tally, subject, unit, lost)


def _record_loss(tally: Tally, subject: Subject, unit: Unit, lost: Lost) -> None:
    support = subject.declaration.ops[unit.op]
    case = unit.case(lost.beat.number, support)
    case = case.routed(case.route or support.routes[lost.beat.route])
    outcome = Outcome(trouble=lost.kind, message=str(lost))
    trial = Trial(case, outcome, judge(case, outcome, subject.standard))
    record(tally, subject, unit, lost.beat.number, Draft(case), [trial])


def _hopeless(tally: Tally) -> bool:
    kinds = Counter(failure.kind for failure in tally.failures)
    most_hangs, most_crashes = (3, 25) if tally.total("conforms", "differs") else (2, 5)
    return kinds["hang"] >= most_hangs or kinds["crash"] >= most_crashes


def sort_failures(
    pool: Pool, subject: Subject, failures: Sequence[Failure], units: Sequence[Unit]
) -> list[dict[str, Any]]:
    support = subject.declaration.ops[units[0].op]
    by_place = {(unit.stream, unit.chunk): unit for unit in units}

    def history(unit: Unit, number: int) -> list[Case]:
        earlier = takewhile(lambda each: each[0].number < number, unit.scan(support, Cursor(), Counter()))
        return [case for _, draft in deque(earlier, _MOST_HISTORY) if not (case := draft.build()).giant]

    def suspects() -> Iterator[Suspect]:
        for failure in failures:
            unit = by_place[failure.stream, failure.chunk]
            case = unit.case(failure.number, support).routed(failure.route)
            verdict = Verdict("fails", failure.kind, failure.message)
            yield Suspect(case, verdict, partial(history, unit, failure.number), not failure.replayed, failure[:5])

    with pool.borrow(subject.target) as worker:
        findings = triage(Examiner(subject, worker), suspects())
        worker.end_child()
        return findings


def check_pinned(pool: Pool, subject: Subject, entry: Divergence) -> dict[str, Any] | str | None:
    """The pinned case written up; what it does instead, if the entry is stale; or None if it cannot be tried."""
    if not subject.takes(entry.case):
        return None
    with pool.borrow(subject.target) as worker:
        examiner = Examiner(subject, worker)
        trials = examiner.on_each_route(entry.case)
        if failing := [trial for trial in trials if trial.verdict.fails and excuse([entry], *trial)]:
            return written_up(examiner, failing[0], Cause(entry.id, entry.reason))
        verdict = trials[0].verdict
        return "now conforms" if verdict.status == "conforms" else f"now gives: {verdict.message}"


def measure_conventions(pool: Pool, subject: Subject) -> dict[str, str]:
    with pool.borrow(subject.target) as worker:
        return conventions_of(Examiner(subject, worker))


def second_opinions(pool: Pool, subject: Subject, cases: Sequence[Case]) -> list[str]:
    """What another backend makes of each case."""

    def opinion(examiner: Examiner, case: Case) -> str:
        support = subject.declaration.ops.get(case.op)
        case = support.fitted(case).routed("") if support else case
        if case.giant or not subject.takes(case):
            return "unsupported"
        trial = examiner.trial(case)
        if not trial.verdict.fails:
            return trial.verdict.status
        return "known divergence" if subject.excuse(*trial) else "fails too"

    with pool.borrow(subject.target) as worker:
        return [opinion(Examiner(subject, worker), case) for case in cases]
