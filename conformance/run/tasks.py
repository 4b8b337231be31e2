"""What a run asks of a backend besides batches. Each task borrows a worker, so it can run on any machine."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product, takewhile
from typing import NamedTuple

from opconform.conformance.backends.capabilities import Capabilities
from opconform.conformance.backends.reference import BackendRef
from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import may_hold_for
from opconform.conformance.core.errors import UsageError
from opconform.conformance.diagnose.cause import Cause
from opconform.conformance.diagnose.known import Divergence, match_known, result_digest
from opconform.conformance.investigate.baseline import baseline_holds
from opconform.conformance.investigate.document import diagnosis_of
from opconform.conformance.investigate.examples import Unseen, example_candidates, example_of, unseen_repro
from opconform.conformance.investigate.investigation import write_up
from opconform.conformance.investigate.probes import conventions_of
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.investigate.triage import Suspect, Triaged, triage
from opconform.conformance.judge.verdict import FATAL, Verdict
from opconform.conformance.run.batches import Batch, Cursor
from opconform.conformance.run.counts import Counts, Failure, Sighting
from opconform.conformance.run.execute import batch_at, remake_case
from opconform.conformance.run.undiagnosed import undiagnosed_findings
from opconform.conformance.workers.pool import Pool
from opconform.oracle import Op
from opconform.reports.results.findings import Diagnosis, WriteUp
from opconform.reports.results.records import Example

_MOST_HISTORY = 1000
DIAGNOSIS_SECONDS = 300  # for one op, unless the run has a budget of its own


class DiagnosedOp(NamedTuple):
    findings: list[Diagnosis]
    correction: Counts  # moves the failures that, tried again, were known divergences


def load_capabilities(pool: Pool, ref: BackendRef) -> Capabilities | str:
    """Returns the backend's capabilities, or why it cannot run."""
    try:
        with pool.borrow(ref) as worker:
            return worker.capabilities()
    except UsageError as error:
        return str(error)


def triage_failures(runner: CaseRunner, counts: Counts, batches: Sequence[Batch]) -> Triaged:
    backend = runner.backend

    def history(failure: Failure) -> list[Case]:
        batch = batch_at(batches, failure)
        specs = batch.scan(backend.capabilities.ops[batch.op], Cursor(), Counter())
        earlier = takewhile(lambda each: each[0].number < failure.number, specs)
        return [case for _, spec in deque(earlier, _MOST_HISTORY) if not (case := spec.materialize()).giant]

    def suspect(failure: Failure) -> Suspect:
        case, verdict = remake_case(backend, batches, failure), Verdict("fails", failure.kind, failure.message)
        return Suspect(case, verdict, partial(history, failure), not failure.replayed, failure.origin)

    passes = [remake_case(backend, batches, each) for each in counts.passes]
    return triage(runner, map(suspect, counts.failures), passes)


def diagnose_failures(
    pool: Pool, backend: BackendUnderTest, counts: Counts, batches: Sequence[Batch], seconds: float = DIAGNOSIS_SECONDS
) -> DiagnosedOp:
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker, seconds)
        findings, excused, unsorted = triage_failures(runner, counts, batches)
        diagnoses = [diagnosis_of(runner, finding) for finding in findings]
        worker.end_child()
    left = {(*each.origin, each.verdict.kind) for each in unsorted}
    failures = [each for each in counts.failures if (*each.origin, each.kind) in left]
    diagnoses += undiagnosed_findings(backend, failures, batches)
    correction = Counts()
    # A case is counted once, however many of its routes failed.
    for suspect, entry in {tuple(each[0].origin): each for each in excused if each[0].counts}.values():
        dtype = suspect.case.dtype.name
        correction.cells[dtype, "crashes" if suspect.verdict.kind in FATAL else "differs"] -= 1
        correction.cells[dtype, "known"] += 1
        correction.known[dtype, entry.id] += 1
    return DiagnosedOp(diagnoses, correction)


def check_pinned(pool: Pool, backend: BackendUnderTest, entry: Divergence) -> WriteUp | str | Unseen | None:
    """Returns the pinned case's write-up; what it does instead, if the entry is stale; or else only its repro."""
    if not backend.takes(entry.case):
        return None
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker)
        trials = runner.on_each_route(entry.case)
        failing = [each for each in trials if each.verdict.fails and match_known([entry], each, backend.standard)]
        if failing:
            if any(entry.id == each.id for each in backend.void):
                or_baseline = ", or its baseline no longer holds" if entry.baseline else ""
                return f"now gives another wrong result{or_baseline}, so the entry excuses nothing"
            return write_up(runner, failing[0], Cause(entry.id, entry.reason))
        if entry.intermittent:
            return unseen_repro(runner, entry)
        verdict = trials[0].verdict
        return "now conforms" if verdict.status == "conforms" else f"now gives: {verdict.message}"


def find_examples(
    pool: Pool,
    backend: BackendUnderTest,
    op: Op,
    sightings: Mapping[tuple[str, str], Sighting],
    batches: Sequence[Batch],
    seconds: float,
) -> dict[tuple[str, str], Example]:
    """Returns an example of each known divergence of an op, by dtype and id, wherever one can be had."""
    support, found = backend.capabilities.ops[op], {}
    entries = [entry for entry in backend.known if entry.concerns(op) and "hang" not in entry.kinds]
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker, seconds)
        for entry, dtype in product(entries, filter(support.has, op.dtypes)):
            if not may_hold_for(entry.when, dtype) or runner.is_late():
                continue
            seen = sightings.get((dtype.name, entry.id))
            sighted = remake_case(backend, batches, seen) if seen else None
            if example := example_of(runner, entry, example_candidates(backend, entry, op, dtype, sighted)):
                found[dtype.name, entry.id] = example
    return found


def pinned_case_holds(pool: Pool, backend: BackendUnderTest, entry: Divergence) -> bool:
    """Returns whether the pinned case fails here just as the entry says, and the calls of its baseline do not."""
    if not backend.takes(entry.case):
        return False
    with pool.borrow(backend.ref) as worker:
        worker.end_child()
        runner = CaseRunner(backend, worker)
        trials = [trial for trial in runner.on_each_route(entry.case) if trial.verdict.fails]
        if entry.baseline and not baseline_holds(runner, entry.case.op, entry.baseline):
            return False
    return any(
        match_known([entry], trial, backend.standard) and entry.gives in ("", result_digest(trial.outcome))
        for trial in trials
    )


def measure_conventions(pool: Pool, backend: BackendUnderTest, seconds: float) -> dict[str, str]:
    """Returns the backend's conventions, or none of them unless there was time for all."""
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker, seconds)
        measured = conventions_of(runner)
    return {} if runner.cut else measured


def second_opinions(pool: Pool, backend: BackendUnderTest, cases: Sequence[Case]) -> list[str]:
    """Returns what another backend makes of each case."""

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
