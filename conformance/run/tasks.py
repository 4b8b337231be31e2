"""Everything that a run asks of a backend. Each task borrows a worker, so it can run on any machine."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product, takewhile
from typing import Any, NamedTuple

from opconform.conformance.backends.capabilities import Capabilities
from opconform.conformance.backends.reference import BackendRef
from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import may_hold_for
from opconform.conformance.core.errors import UsageError
from opconform.conformance.diagnose.cause import Cause
from opconform.conformance.diagnose.finding import StatedFinding, WriteUp
from opconform.conformance.diagnose.known import Divergence, match_known, result_digest
from opconform.conformance.generate.specs import CaseSpec
from opconform.conformance.generate.streams import Stream
from opconform.conformance.investigate.conventions import conventions_of
from opconform.conformance.investigate.document import stated
from opconform.conformance.investigate.examples import candidates, example_of
from opconform.conformance.investigate.investigation import written_up
from opconform.conformance.investigate.runner import LONGER_TIMEOUT, CaseRunner
from opconform.conformance.investigate.triage import Suspect, Triaged, triage
from opconform.conformance.judge.verdict import FATAL, Outcome, Trial, Verdict, judge
from opconform.conformance.run.batches import Batch, Cursor
from opconform.conformance.run.counts import Counts, Event, Sighting
from opconform.conformance.run.execute import GROUP_CASES, Progress, execute, record, rehearse
from opconform.conformance.run.undiagnosed import undiagnosed
from opconform.conformance.workers.client import DAMAGED, Stopped, Worker, WorkerDied
from opconform.conformance.workers.pool import Pool
from opconform.oracle import Op
from opconform.reports.verdict import OUT_OF_TIME

_MOST_HISTORY = 1000
DIAGNOSIS_SECONDS = 300  # for one op, unless the run has a budget of its own
GAVE_UP = "given up after repeated crashes or hangs"


class Done(NamedTuple):
    counts: Counts
    finished: bool = True  # false if the run was stopped meanwhile


class Sorted(NamedTuple):
    findings: list[StatedFinding]
    correction: Counts  # moves the failures that, tried again, were known divergences


def describe(pool: Pool, ref: BackendRef) -> Capabilities | str:
    """The backend's capabilities, or why it cannot run."""
    try:
        with pool.borrow(ref) as worker:
            return worker.capabilities()
    except UsageError as error:
        return str(error)


def run_batch(
    pool: Pool, backend: BackendUnderTest, batch: Batch, seconds: float | None, decided: Iterable[tuple[str, str]] = ()
) -> Done:
    """`decided` holds the dtypes and results that earlier batches have found evidence for."""
    counts, started = Counts(decided=Counter(decided)), time.monotonic()
    try:
        with pool.borrow(backend.ref) as worker:
            invalid = batch.stream in (Stream.INVALID, Stream.INVALID_EDGES) or any(
                case.violation for case in batch.cases
            )
            follows = batch.stream in (Stream.LARGE, Stream.USUAL, Stream.PRODUCTS, Stream.EDGES)
            worker.prepare("" if follows else batch.op.name, invalid=invalid)
            _drive(worker, backend, batch, counts, seconds)
    except Stopped:
        return Done(counts, finished=False)
    if not counts.failures:
        counts.events[Event.SECONDS] += int(time.monotonic() - started)
    return Done(counts)


def _drive(worker: Worker, backend: BackendUnderTest, batch: Batch, counts: Counts, seconds: float | None) -> None:
    """Runs a batch to its end, in as many workers as it kills."""
    cursor: Cursor | None = Cursor()
    done: set[int] = set()
    worker.capabilities()
    deadline, doubted, damage = time.monotonic() + (seconds or float("inf")), None, None
    while cursor is not None:
        reason = OUT_OF_TIME if time.monotonic() > deadline else GAVE_UP if _is_not_worth_going_on(counts) else None
        if reason:
            counts.skipped[reason] += max(batch.share - counts.cells.total(), 0)
            counts.events[Event.GAVE_UP] += reason == GAVE_UP
            counts.events[Event.UNSWEPT] += batch.stream == Stream.SWEEP
            return
        try:
            for progress in (
                _execute_here(CaseRunner(backend, worker), batch, cursor, done, damage)
                if damage
                else worker.stream(
                    execute, backend, batch, cursor, done, worker.timeout_factor, Counter(set(counts.decided))
                )
            ):
                counts.add(progress.counts)
                cursor = progress.cursor
                if cursor is not None and (time.monotonic() > deadline or (damage and _is_not_worth_going_on(counts))):
                    break
            if cursor is not None:
                worker.end_child()
        except WorkerDied as lost:
            cursor = cursor or Cursor(2**62, batch.count)  # if it died after its last case, none is left
            if lost.damaged or lost.beat.number < cursor.number or lost.beat.number in done:
                _rule_out_own_fault(CaseRunner(backend, worker), batch, cursor, done, lost)
                damage = lost
            elif lost.kind == "hang" and not worker.has_hung and worker.timeout_factor == 1:
                worker.timeout_factor, doubted = LONGER_TIMEOUT, lost.beat.number  # it may be compiling
            else:
                if lost.kind == "hang" and doubted == lost.beat.number:
                    worker.timeout_factor, worker.has_hung = 1, True
                done.add(lost.beat.number)
                _record_loss(counts, backend, batch, lost.beat.number, lost)


def _rule_out_own_fault(runner: CaseRunner, batch: Batch, cursor: Cursor, done: set[int], damage: WorkerDied) -> None:
    """Raises UsageError if our code fails again on these cases, in a fresh worker that never calls the backend."""
    if not damage.damaged:
        return
    backend, outcomes, beyond = runner.backend, dict[int, list[Outcome]](), 0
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
        said = str(lost).removeprefix(DAMAGED)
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


def _is_not_worth_going_on(counts: Counts) -> bool:
    kinds = Counter(failure.kind for failure in counts.failures)
    most_hangs, most_crashes = (3, 25) if counts.total("conforms", "differs") else (2, 5)
    return kinds["hang"] >= most_hangs or kinds["crash"] >= most_crashes


def triaged(runner: CaseRunner, counts: Counts, batches: Sequence[Batch]) -> Triaged:
    support = runner.backend.capabilities.ops[batches[0].op]
    by_place = {(batch.stream, batch.chunk): batch for batch in batches}

    def history(batch: Batch, number: int) -> list[Case]:
        earlier = takewhile(lambda each: each[0].number < number, batch.scan(support, Cursor(), Counter()))
        return [case for _, spec in deque(earlier, _MOST_HISTORY) if not (case := spec.materialize()).giant]

    def suspects() -> Iterator[Suspect]:
        for failure in counts.failures:
            batch = by_place[failure.stream, failure.chunk]
            case = batch.case(failure.number, support).routed(failure.route)
            verdict = Verdict("fails", failure.kind, failure.message)
            yield Suspect(case, verdict, partial(history, batch, failure.number), not failure.replayed, failure[:5])

    passes = [by_place[each.stream, each.chunk].case(each.number, support).routed(each.route) for each in counts.passes]
    return triage(runner, suspects(), passes)


def sort_failures(
    pool: Pool, backend: BackendUnderTest, counts: Counts, batches: Sequence[Batch], seconds: float = DIAGNOSIS_SECONDS
) -> Sorted:
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker, seconds)
        findings, excused, unsorted = triaged(runner, counts, batches)
        statements = [stated(runner, finding) for finding in findings]
        worker.end_child()
    left = {(*each.origin, each.verdict.kind) for each in unsorted}
    statements += undiagnosed(backend, [each for each in counts.failures if (*each[:5], each.kind) in left], batches)
    correction = Counts()
    # A case is counted once, however many of its routes failed.
    for suspect, entry in {tuple(each[0].origin): each for each in excused if each[0].counts}.values():
        dtype = suspect.case.dtype.name
        correction.cells[dtype, "crashes" if suspect.verdict.kind in FATAL else "differs"] -= 1
        correction.cells[dtype, "known"] += 1
        correction.known[dtype, entry.id] += 1
    return Sorted(statements, correction)


def check_pinned(pool: Pool, backend: BackendUnderTest, entry: Divergence) -> WriteUp | str | None:
    """The pinned case written up; what it does instead, if the entry is stale; or None if that is not known."""
    if not backend.takes(entry.case):
        return None
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker)
        trials = runner.on_each_route(entry.case)
        if failing := [
            trial for trial in trials if trial.verdict.fails and match_known([entry], trial, backend.standard)
        ]:
            if any(entry.id == each.id for each in backend.void):
                return "now gives another wrong result, so the entry excuses nothing"
            return written_up(runner, failing[0], Cause(entry.id, entry.reason))
        if entry.intermittent:
            return None
        verdict = trials[0].verdict
        return "now conforms" if verdict.status == "conforms" else f"now gives: {verdict.message}"


def illustrate(
    pool: Pool,
    backend: BackendUnderTest,
    op: Op,
    sightings: Mapping[tuple[str, str], Sighting],
    batches: Sequence[Batch],
    seconds: float,
) -> dict[tuple[str, str], dict[str, Any]]:
    """An example of each known divergence of an op, by dtype and id, wherever one can be had."""
    support, by_place = backend.capabilities.ops[op], {(batch.stream, batch.chunk): batch for batch in batches}
    found = {}
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker, seconds)
        for entry, dtype in product(backend.known, filter(support.has, op.dtypes)):
            if (
                not entry.concerns(op)
                or not may_hold_for(entry.when, dtype)
                or "hang" in entry.kinds
                or runner.is_late()
            ):
                continue
            seen = sightings.get((dtype.name, entry.id))
            sighted = by_place[seen.stream, seen.chunk].case(seen.number, support).routed(seen.route) if seen else None
            if example := example_of(runner, entry, candidates(backend, entry, op, dtype, sighted)):
                found[dtype.name, entry.id] = example
    return found


def still_holds(pool: Pool, backend: BackendUnderTest, entry: Divergence) -> bool:
    """Whether the pinned case fails here just as the entry says."""
    if not backend.takes(entry.case):
        return False
    with pool.borrow(backend.ref) as worker:
        worker.end_child()
        trials = [trial for trial in CaseRunner(backend, worker).on_each_route(entry.case) if trial.verdict.fails]
    return any(
        match_known([entry], trial, backend.standard) and entry.gives in ("", result_digest(trial.outcome))
        for trial in trials
    )


def measure_conventions(pool: Pool, backend: BackendUnderTest, seconds: float) -> dict[str, str]:
    """Returns none unless there was time for all."""
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker, seconds)
        measured = conventions_of(runner)
    return {} if runner.cut else measured


def second_opinions(pool: Pool, backend: BackendUnderTest, cases: Sequence[Case]) -> list[str]:
    """What another backend makes of each case."""

    def opinion(runner: CaseRunner, case: Case) -> str:
        support = backend.capabilities.ops.get(case.op)
        case = support.fitted(case).routed("") if support else case
        if case.giant or not backend.takes(case):
            return "unsupported"
        trial = runner.trial(case)
        if not trial.verdict.fails:
            return trial.verdict.status
        return "known divergence" if backend.match_known(*trial) else "fails too"

    with pool.borrow(backend.ref) as worker:
        return [opinion(CaseRunner(backend, worker), case) for case in cases]
