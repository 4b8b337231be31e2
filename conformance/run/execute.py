"""Runs a batch, inside a worker. Counts go back as it goes, so that a crash loses only a few cases' work."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product, starmap
from typing import NamedTuple

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.case import Case
from opconform.conformance.core.messages import without_figures
from opconform.conformance.diagnose.known import excuses_for, match_known
from opconform.conformance.generate.coverage import classes_met
from opconform.conformance.generate.specs import CaseSpec
from opconform.conformance.generate.streams import Stream
from opconform.conformance.judge.evidence import evidence_of
from opconform.conformance.judge.verdict import FATAL, SHORT_OF_MEMORY, SIDE_EFFECTS, Outcome, Trial
from opconform.conformance.run.batches import GIVEN, REPLAYED, Batch, Cursor
from opconform.conformance.run.counts import MOST_PASSES, Counts, Failure, Pass, Sighting
from opconform.conformance.workers.attempts import needs_restart, watched_attempt
from opconform.conformance.workers.server import Session, mark_fresh_memory
from opconform.reports.results.events import Event

_REPORT_EVERY = 0.1  # seconds
GROUP_CASES, _GROUP_ELEMENTS = 96, 300_000
_WRONG_KEPT = 8  # elements of a failure
_WORST_FIRST = ("crashes", "differs", "known", "conforms", "skipped", "unsupported")


class Progress(NamedTuple):
    counts: Counts
    cursor: Cursor | None  # where to go on from; None at the end


def execute(
    session: Session,
    backend: BackendUnderTest,
    batch: Batch,
    cursor: Cursor,
    done: Collection[int],
    timeout_factor: float,
    decided: Counter[tuple[str, str]],
) -> Iterator[Progress]:
    """Runs a batch from `cursor` on, and stops early after a case that may have tainted this worker.

    `done` holds the cases that have killed a worker, and `decided` the dtypes and results that need no more evidence.
    """
    counts = Counts(decided=decided)
    left_out = counts.left_out
    specs = batch.scan(backend.capabilities.ops[batch.op], cursor, left_out)
    most, reported = 1, 0.0  # the first case is reported at once
    while group := list(_next_group(specs, most)):
        started, attempted = time.monotonic(), []
        cases = [spec.materialize() for _, spec in group]
        for (at, spec), case in zip(group, cases, strict=True):
            outcomes = [] if at.number in done else _attempts(session, backend, case, at.number, timeout_factor)
            if outcomes:
                attempted.append((at.number, spec, outcomes))
            if tainted := case.giant or any(needs_restart(*each, backend.capabilities.device) for each in outcomes):
                break
        mark_fresh_memory(False)
        judged = [(number, spec, [backend.tried(*each) for each in outcomes]) for number, spec, outcomes in attempted]
        for number, spec, trials in judged:
            record(counts, backend, batch, number, spec, trials)
        now = time.monotonic()
        most = min(2 * most, GROUP_CASES) if now - started < _REPORT_EVERY else 1
        if tainted or now - reported > _REPORT_EVERY:
            counts.code.update(session.backend.code().items())
            yield Progress(counts, Cursor(at.number + 1, at.taken + 1))
            if tainted:
                return
            left_out.clear()
            counts, reported = Counts(left_out=left_out, decided=decided), now
    counts.code.update(session.backend.code().items())
    yield Progress(counts, None)


def remake_case(backend: BackendUnderTest, batches: Sequence[Batch], place: Failure | Pass | Sighting) -> Case:
    """Makes a case again from where the counts say that it was."""
    batch = batch_at(batches, place)
    return batch.case(place.number, backend.capabilities.ops[batch.op]).routed(place.route)


def batch_at(batches: Sequence[Batch], place: Failure | Pass | Sighting) -> Batch:
    return next(batch for batch in batches if (batch.stream, batch.chunk) == (place.stream, place.chunk))


def _next_group(specs: Iterator[tuple[Cursor, CaseSpec]], most: int) -> Iterator[tuple[Cursor, CaseSpec]]:
    """Yields the next few specs. Making, trying and judging them together keeps each stage in the CPU's caches."""
    elements = 0
    for at, spec in islice(specs, most):
        yield at, spec
        elements += spec.case.size
        if spec.case.violation or elements > _GROUP_ELEMENTS:
            return


def _attempts(
    session: Session, backend: BackendUnderTest, case: Case, number: int, timeout_factor: float
) -> list[tuple[Case, Outcome]]:
    support, seconds = backend.capabilities.ops[case.op], backend.timeout(case) * timeout_factor
    return [
        (routed, watched_attempt(session, routed, seconds, number, support.routes.index(routed.route)))
        for routed in support.on_each_route(case)
    ]


def record(
    counts: Counts, backend: BackendUnderTest, batch: Batch, number: int, spec: CaseSpec, trials: list[Trial]
) -> None:
    """Counts a case once, by the worst that any of its routes did."""
    case, message = trials[0].case, trials[0].verdict.message
    met: set[str] = set()
    statuses = [_record_route(counts, backend, batch, number, trial, met) for trial in trials]
    status = min(statuses, key=_WORST_FIRST.index)
    for id in met:  # a replayed case adds nothing, but still notes that the entry was met
        counts.known[case.dtype.name, id] += batch.stream != REPLAYED
    if batch.stream == REPLAYED:
        counts.events[Event.REPLAYED] += 1
    elif status == "skipped":
        counts.skipped[SHORT_OF_MEMORY] += 1
    elif status == "unsupported":
        counts.cells[case.dtype.name, status] += 1
        counts.unsupported[_short_reason(message)] += 1
        counts.events[Event.UNSWEPT] += batch.stream == Stream.SWEEP
    else:
        counts.cells[case.dtype.name, status] += 1
        counts.met.update(classes_met(case, spec))
        counts.events[Event.SWEPT] += batch.stream == Stream.SWEEP
        counts.events[Event.UNDECIDED] += trials[0].verdict.undecided
        _note_traits(counts, trials[0].outcome)
        _note_evidence(counts, backend, trials[0], given=batch.stream == GIVEN, pin=batch.pin.name if batch.pin else "")
        if batch.stream == GIVEN:
            counts.given[number] = 1


def _record_route(
    counts: Counts, backend: BackendUnderTest, batch: Batch, number: int, trial: Trial, met: set[str]
) -> str:
    """Returns the trial's status, and adds to `met` the known divergence that it shows."""
    case, verdict = trial.case, trial.verdict
    counts.routes[case.route] += verdict.judged
    if verdict.status == "unsupported":
        counts.route_reasons.setdefault(case.route, _short_reason(verdict.message))
    elif verdict.status == "conforms" and number < 10 * MOST_PASSES:
        counts.passes.append(Pass(number, batch.chunk, int(batch.stream), case.route))
    if not verdict.fails:
        return verdict.status
    place = (int(batch.stream), batch.chunk, number, case.route)
    if entry := backend.match_known(*trial):
        met.add(entry.id)
        if batch.stream != REPLAYED and not case.giant:
            counts.add_sighting((case.dtype.name, entry.id), Sighting(case.size, *place))
        return "known"
    if entry := match_known(backend.noted, trial, backend.standard):
        met.add(entry.id)
    # A side effect is a fault of its own, whatever else is wrong.
    effects = [each for each in verdict.others if each.kind in SIDE_EFFECTS]
    for check in [verdict, *(each for each in effects if not backend.match_known(case, trial.outcome, each))]:
        wrong: list[int] = [] if check.wrong is None else check.wrong[:_WRONG_KEPT].tolist()
        failure = Failure(batch.stream == REPLAYED, case.size, *place, check.kind, check.message)
        counts.failures.append(failure._replace(returned=list(trial.outcome.results), result=check.result, wrong=wrong))
    return "crashes" if verdict.kind in FATAL else "differs"


def _note_evidence(counts: Counts, backend: BackendUnderTest, trial: Trial, *, given: bool, pin: str) -> None:
    """Counts evidence. A given case has to be conclusive, and a generated one also to expose a trivial kernel.

    A shape that was asked for needs evidence of its own, as a dtype does.
    """
    case, outcome, verdict = trial
    dtype, due = case.dtype.name, backend.capabilities.ops[case.op].results_due(case.op)
    if case.violation and given:
        counts.decided.update((dtype, name) for name in due)
    if case.violation or not outcome.results:
        return
    counts.withheld.update(name for name in due if name not in outcome.results)
    subjects = [dtype, pin] if pin else [dtype]
    if not given and (case.giant or all(each in counts.decided for each in product(subjects, outcome.results))):
        return
    # A wrong result is evidence only if a known cause says what its elements hold.
    excuses = excuses_for(backend.known, trial, backend.standard) if verdict.fails else ()
    unexplained = {
        check.result for check, entry in excuses if check.wrong is None or not (entry and entry.predicts_values)
    }
    judged = replace(outcome, results={name: each for name, each in outcome.results.items() if name not in unexplained})
    found = list(evidence_of(trial._replace(outcome=judged), backend.standard.precision_for(case)))
    shown = [each.name for each in found if each.conclusive and (given or not each.trivial)]
    counts.decided.update(product(subjects, shown))
    counts.events[Event.BLUNT] += given and not all(each.conclusive for each in found)


def _short_reason(message: str) -> str:
    return without_figures(message).lstrip("#: ")[:160] if len(message) > 100 else message


def _note_traits(counts: Counts, outcome: Outcome) -> None:
    if outcome.again is not None:
        counts.events[Event.REPEAT_SAME if outcome.again == outcome.results else Event.REPEAT_DIFFERS] += 1
    if outcome.kept_format is not None:
        counts.events[Event.FORMAT_KEPT if outcome.kept_format else Event.FORMAT_LOST] += 1


def rehearse(
    session: Session, backend: BackendUnderTest, batch: Batch, cursor: Cursor, outcomes: Mapping[int, Sequence[Outcome]]
) -> Iterator[None]:
    """Makes and judges cases without calling the backend, so that any error here is opconform's own."""
    support = backend.capabilities.ops[batch.op]
    for at, spec in islice(batch.scan(support, cursor, Counter()), len(outcomes)):
        routed = zip(support.on_each_route(spec.materialize()), outcomes[at.number], strict=False)
        if trials := list(starmap(backend.tried, routed)):
            record(Counts(), backend, batch, at.number, spec, trials)
    yield None
