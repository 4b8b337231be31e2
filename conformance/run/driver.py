"""Drives a batch to its end from the run's side, through every crash and hang of its workers."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.errors import UsageError
from opconform.conformance.generate.specs import CaseSpec
from opconform.conformance.generate.streams import Stream
from opconform.conformance.investigate.runner import LONGER_TIMEOUT, CaseRunner
from opconform.conformance.judge.verdict import Outcome, Trial, judge
from opconform.conformance.run.batches import Batch, Cursor
from opconform.conformance.run.counts import Counts
from opconform.conformance.run.execute import GROUP_CASES, Progress, execute, record, rehearse
from opconform.conformance.workers.client import Stopped, Worker, WorkerDied
from opconform.conformance.workers.pool import Pool
from opconform.reports.results.events import Event
from opconform.reports.verdict import OUT_OF_TIME

GAVE_UP = "given up after repeated crashes or hangs"


def run_batch(
    pool: Pool, backend: BackendUnderTest, batch: Batch, seconds: float | None, decided: Iterable[tuple[str, str]] = ()
) -> Counts:
    """Returns the batch's counts, or those so far if the run is stopped.

    `decided` holds the dtypes and results that earlier batches have found evidence for.
    """
    counts, started = Counts(decided=Counter(decided)), time.monotonic()
    invalid = batch.stream in (Stream.INVALID, Stream.INVALID_EDGES) or any(case.violation for case in batch.cases)
    shares_child = batch.stream in (Stream.LARGE, Stream.USUAL, Stream.PRODUCTS, Stream.EDGES)
    with suppress(Stopped), pool.borrow(backend.ref) as worker:
        worker.prepare("" if shares_child else batch.op.name, invalid=invalid)
        _drive(worker, backend, batch, counts, seconds)
        if not counts.failures:
            counts.events[Event.SECONDS] += int(time.monotonic() - started)
    return counts


def _drive(worker: Worker, backend: BackendUnderTest, batch: Batch, counts: Counts, seconds: float | None) -> None:
    """Runs a batch to its end, in as many workers as it kills."""
    cursor: Cursor | None = Cursor()
    done: set[int] = set()
    worker.capabilities()
    deadline = time.monotonic() + (seconds or float("inf"))
    of_op, slow_case, damage = backend.for_op(batch.op), None, None
    while cursor is not None:
        is_late = time.monotonic() > deadline
        if is_late or _dies_too_often(counts):
            counts.skipped[OUT_OF_TIME if is_late else GAVE_UP] += max(batch.share - counts.cells.total(), 0)
            counts.events[Event.GAVE_UP] += not is_late
            counts.events[Event.UNSWEPT] += batch.stream == Stream.SWEEP
            return
        if damage:
            steps = _execute_here(CaseRunner(backend, worker), batch, cursor, done, damage)
        else:
            decided = Counter(set(counts.decided))
            steps = worker.stream(execute, of_op, batch, cursor, done, worker.timeout_factor, decided)
        try:
            for progress in steps:
                counts.add(progress.counts)
                cursor = progress.cursor
                if cursor is not None and (time.monotonic() > deadline or (damage and _dies_too_often(counts))):
                    break
            if cursor is not None:
                worker.end_child()
        except WorkerDied as lost:
            cursor = cursor or Cursor(2**62, batch.count)  # if it died after its last case, none is left
            if lost.own_error or lost.beat.number < cursor.number or lost.beat.number in done:
                _rule_out_own_fault(CaseRunner(backend, worker), batch, cursor, done, lost)
                damage = lost
            elif lost.kind == "hang" and not worker.has_hung and worker.timeout_factor == 1:
                worker.timeout_factor, slow_case = LONGER_TIMEOUT, lost.beat.number  # it may be compiling
            else:
                if lost.kind == "hang" and slow_case == lost.beat.number:
                    worker.timeout_factor, worker.has_hung = 1, True
                done.add(lost.beat.number)
                _record_loss(counts, backend, batch, lost.beat.number, lost)


def _rule_out_own_fault(runner: CaseRunner, batch: Batch, cursor: Cursor, done: set[int], damage: WorkerDied) -> None:
    """Raises UsageError if our code fails again on these cases, in a fresh worker that never calls the backend."""
    if not damage.own_error:
        return
    backend, beyond = runner.backend, 0
    outcomes: dict[int, list[Outcome]] = {}
    for at, spec in batch.scan(backend.capabilities.ops[batch.op], cursor, Counter()):
        attempted = at.number <= damage.beat.number and at.number not in done
        outcomes[at.number] = [each.outcome for each in runner.on_each_route(spec.materialize())] if attempted else []
        beyond += at.number > damage.beat.number  # the worker may have been making the next cases
        if beyond == GROUP_CASES:
            break
    runner.worker.end_child()
    try:
        runner.worker.ask(rehearse, backend, batch, cursor, outcomes)
    except WorkerDied as lost:
        said = lost.own_error or lost
        raise UsageError(f"opconform's own code fails in the worker of {backend.ref.label}: {said}") from None


def _execute_here(
    runner: CaseRunner, batch: Batch, cursor: Cursor, done: set[int], damage: WorkerDied
) -> Iterator[Progress]:
    """Goes on after our own code has failed in a worker, with the cases made and judged in this process.

    A fault of ours then shows here. If none does, the backend has damaged the worker, and one case fails for that.
    """
    backend, blamed = runner.backend, False
    for at, spec in batch.scan(backend.capabilities.ops[batch.op], cursor, Counter()):
        counts = Counts()
        if at.number not in done:
            record(counts, backend, batch, at.number, spec, runner.on_each_route(spec.materialize()))
            if not blamed and at.number >= damage.beat.number:
                counts, blamed = Counts(), True
                _record_loss(counts, backend, batch, at.number, damage)
        yield Progress(counts, Cursor(at.number + 1, at.taken + 1))
    counts = Counts()
    if not blamed and damage.beat.number >= 0:
        _record_loss(counts, backend, batch, damage.beat.number, damage)
    yield Progress(Counts(failures=counts.failures), None)


def _record_loss(counts: Counts, backend: BackendUnderTest, batch: Batch, number: int, lost: WorkerDied) -> None:
    support = backend.capabilities.ops[batch.op]
    case = batch.case(number, support).routed(support.routes[lost.beat.route])
    trial = Trial(case, lost.outcome, judge(case, lost.outcome, backend.standard))
    record(counts, backend, batch, number, CaseSpec(case), [trial])


def _dies_too_often(counts: Counts) -> bool:
    kinds = Counter(failure.kind for failure in counts.failures)
    most_hangs, most_crashes = (3, 25) if counts.total("conforms", "differs") else (2, 5)
    return kinds["hang"] >= most_hangs or kinds["crash"] >= most_crashes
