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
from opconform.conformance.explain.document import finding_document
from opconform.conformance.explain.finding import written_up
from opconform.conformance.explain.triage import Suspect, Triaged, triage
from opconform.conformance.generate.draft import Draft
from opconform.conformance.generate.streams import Stream
from opconform.conformance.known import Divergence, excuse, result_digest
from opconform.conformance.run.execute import Progress, execute, record
from opconform.conformance.run.tally import Tally
from opconform.conformance.run.units import Cursor, Unit
from opconform.conformance.verdict import FATAL, Verdict, judge
from opconform.conformance.workers.client import Lost, Stopped, Worker
from opconform.conformance.workers.examiner import PATIENCE, Examiner
from opconform.conformance.workers.pool import Pool
from opconform.conformance.workers.subject import Subject, Trial
from opconform.reports.verdict import OUT_OF_TIME

_MOST_HISTORY = 1000
GAVE_UP = "given up after repeated crashes or hangs"


class Done(NamedTuple):
    tally: Tally
    finished: bool = True  # false if the run was stopped meanwhile


class Sorted(NamedTuple):
    findings: list[dict[str, Any]]
    correction: Tally  # moves the failures that, tried again, were known divergences


def describe(pool: Pool, target: Target) -> Declaration | str:
    """The backend's declaration, or why it cannot run."""
    try:
        with pool.borrow(target) as worker:
            return worker.declaration()
    except UsageError as error:
        return str(error)


def run_unit(pool: Pool, subject: Subject, unit: Unit, seconds: float | None) -> Done:
    tally, started = Tally(), time.monotonic()
    try:
        with pool.borrow(subject.target) as worker:
            invalid = unit.stream == Stream.INVALID or any(case.broken for case in unit.cases)
            follows = unit.stream in (Stream.LARGE, Stream.USUAL, Stream.PRODUCTS)
            worker.prepare("" if follows else unit.op.name, invalid=invalid)
            _drive(worker, subject, unit, tally, seconds)
    except Stopped:
        return Done(tally, finished=False)
    if not tally.failures:
        tally.events["seconds"] += int(time.monotonic() - started)
    return Done(tally)


def _drive(worker: Worker, subject: Subject, unit: Unit, tally: Tally, seconds: float | None) -> None:
    """Runs a unit to its end, in as many workers as it kills."""
    cursor: Cursor | None = Cursor()
    done: set[int] = set()
    worker.declaration()
    deadline, doubted, damage = time.monotonic() + (seconds or float("inf")), None, None
    while cursor is not None:
        reason = OUT_OF_TIME if time.monotonic() > deadline else GAVE_UP if _hopeless(tally) else None
        if reason:
            tally.skipped[reason] += max(unit.share - tally.cells.total(), 0)
            tally.events["gave up"] += reason == GAVE_UP
            tally.events["unswept"] += unit.stream == Stream.SWEEP
            return
        try:
            for progress in (
                _execute_here(Examiner(subject, worker), unit, cursor, done, damage)
                if damage
                else worker.stream(execute, subject, unit, cursor, done, worker.patience)
            ):
                tally.add(progress.tally)
                cursor = progress.cursor
                if cursor is not None and (time.monotonic() > deadline or (damage and _hopeless(tally))):
                    break
            if cursor is not None:
                worker.end_child()
        except Lost as lost:
            cursor = cursor or Cursor(2**62, unit.count)  # if it died after its last case, none is left
            if lost.damaged or lost.beat.number < cursor.number or lost.beat.number in done:
                damage = lost
            elif lost.kind == "hang" and not worker.has_hung and worker.patience == 1:
                worker.patience, doubted = PATIENCE, lost.beat.number  # it may be compiling
            else:
                if lost.kind == "hang" and doubted == lost.beat.number:
                    worker.patience, worker.has_hung = 1, True
                done.add(lost.beat.number)
                _record_loss(tally, subject, unit, lost.beat.number, lost)


def _execute_here(examiner: Examiner, unit: Unit, cursor: Cursor, done: set[int], damage: Lost) -> Iterator[Progress]:
    """Goes on after our own code has failed in a worker, with the cases made and judged in this process.

    A fault of ours then shows here. If none does, the backend has damaged the worker, and one case fails for that.
    """
    subject, blamed = examiner.subject, False
    for at, draft in unit.scan(subject.declaration.ops[unit.op], cursor, Counter()):
        tally = Tally()
        if at.number not in done:
            record(tally, subject, unit, at.number, draft, examiner.on_each_route(draft.build()))
            if not blamed and at.number >= damage.beat.number:
                tally, blamed = Tally(), True
                _record_loss(tally, subject, unit, at.number, damage)
        yield Progress(tally, Cursor(at.number + 1, at.taken + 1))
    tally = Tally()
    if not blamed and damage.beat.number >= 0:
        _record_loss(tally, subject, unit, damage.beat.number, damage)
    yield Progress(Tally(failures=tally.failures), None)


def _record_loss(tally: Tally, subject: Subject, unit: Unit, number: int, lost: Lost) -> None:
    support = subject.declaration.ops[unit.op]
    case = unit.case(number, support).routed(support.routes[lost.beat.route])
    trial = Trial(case, lost.outcome, judge(case, lost.outcome, subject.standard))
    record(tally, subject, unit, number, Draft(case), [trial])


def _hopeless(tally: Tally) -> bool:
    kinds = Counter(failure.kind for failure in tally.failures)
    most_hangs, most_crashes = (3, 25) if tally.total("conforms", "differs") else (2, 5)
    return kinds["hang"] >= most_hangs or kinds["crash"] >= most_crashes


def triaged(examiner: Examiner, tally: Tally, units: Sequence[Unit]) -> Triaged:
    support = examiner.subject.declaration.ops[units[0].op]
    by_place = {(unit.stream, unit.chunk): unit for unit in units}

    def history(unit: Unit, number: int) -> list[Case]:
        earlier = takewhile(lambda each: each[0].number < number, unit.scan(support, Cursor(), Counter()))
        return [case for _, draft in deque(earlier, _MOST_HISTORY) if not (case := draft.build()).giant]

    def suspects() -> Iterator[Suspect]:
        for failure in tally.failures:
            unit = by_place[failure.stream, failure.chunk]
            case = unit.case(failure.number, support).routed(failure.route)
            verdict = Verdict("fails", failure.kind, failure.message)
            yield Suspect(case, verdict, partial(history, unit, failure.number), not failure.replayed, failure[:5])

    passes = [by_place[each.stream, each.chunk].case(each.number, support).routed(each.route) for each in tally.passes]
    return triage(examiner, suspects(), passes)


def sort_failures(pool: Pool, subject: Subject, tally: Tally, units: Sequence[Unit]) -> Sorted:
    with pool.borrow(subject.target) as worker:
        examiner = Examiner(subject, worker)
        findings, excused = triaged(examiner, tally, units)
        documents = [finding_document(examiner, finding) for finding in findings]
        worker.end_child()
    correction = Tally()
    # A case is counted once, however many of its routes failed.
    for suspect, entry in {tuple(each[0].origin): each for each in excused if each[0].counts}.values():
        dtype = suspect.case.dtype.name
        correction.cells[dtype, "crashes" if suspect.verdict.kind in FATAL else "differs"] -= 1
        correction.cells[dtype, "known"] += 1
        correction.known[dtype, entry.id] += 1
    return Sorted(documents, correction)


def check_pinned(pool: Pool, subject: Subject, entry: Divergence) -> dict[str, Any] | str | None:
    """The pinned case written up; what it does instead, if the entry is stale; or None if it cannot be tried."""
    if not subject.takes(entry.case):
        return None
    with pool.borrow(subject.target) as worker:
        examiner = Examiner(subject, worker)
        trials = examiner.on_each_route(entry.case)
        if failing := [trial for trial in trials if trial.verdict.fails and excuse([entry], *trial)]:
            if any(entry.id == each.id for each in subject.void):
                return "now gives another wrong result, so the entry excuses nothing"
            return written_up(examiner, failing[0], Cause(entry.id, entry.reason))
        verdict = trials[0].verdict
        return "now conforms" if verdict.status == "conforms" else f"now gives: {verdict.message}"


def still_holds(pool: Pool, subject: Subject, entry: Divergence) -> bool:
    """Whether the pinned case fails here just as the entry says."""
    if not subject.takes(entry.case):
        return False
    with pool.borrow(subject.target) as worker:
        worker.end_child()
        trials = [trial for trial in Examiner(subject, worker).on_each_route(entry.case) if trial.verdict.fails]
    return any(excuse([entry], *trial) and entry.gives in ("", result_digest(trial.outcome)) for trial in trials)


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
