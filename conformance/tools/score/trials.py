"""Puts one kernel of the catalogue to one suite."""

import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.arrays import numbers, raw, with_int64_indices
from opconform.conformance.core.case import Case
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.verdict import Outcome, Verdict
from opconform.conformance.run.batches import Batch, Cursor, batches_for
from opconform.conformance.run.settings import Settings
from opconform.conformance.workers.attempts import watched_attempt
from opconform.conformance.workers.client import WorkerDied
from opconform.conformance.workers.pool import Pool
from opconform.conformance.workers.server import Session
from opconform.reports.folder import write_output

Tolerances = Mapping[str, tuple[float, float]]
_WITHOUT_OPCONFORM = (
    "import runpy, sys; sys.modules['opconform'] = None; runpy.run_path(sys.argv[1], run_name='__main__')"
)


def all_batches(backend: BackendUnderTest, settings: Settings) -> list[Batch]:
    return [batch for op in backend.capabilities.ops for batch in batches_for(op, backend.capabilities, settings)]


def cases_of(backend: BackendUnderTest, batches: Sequence[Batch]) -> Iterator[Case]:
    for batch in batches:
        for _, spec in batch.scan(backend.capabilities.ops[batch.op], Cursor(), Counter()):
            yield spec.materialize()


def _first_failure(
    session: Session,
    backend: BackendUnderTest,
    batches: Sequence[Batch],
    tolerances: Tolerances | None,
    is_correct: bool,
) -> Iterator[tuple[int, Verdict] | None]:
    for number, case in enumerate(cases_of(backend, batches)):
        outcome = watched_attempt(session, case, backend.timeout(case), number)
        case, _, verdict = backend.tried(case, outcome)
        if verdict.fails and backend.match_known(case, outcome, verdict):
            continue
        if verdict.fails and (tolerances is None or _comparison_would_fail(case, outcome, verdict, tolerances)):
            yield number, verdict
            return
        if is_correct and tolerances and outcome.results and _is_beyond(tolerances, case, outcome):
            yield number, Verdict("fails", "value", "a legal result is outside the suite's tolerance")
            return
    yield None


def _comparison_would_fail(case: Case, outcome: Outcome, verdict: Verdict, tolerances: Tolerances) -> bool:
    """Returns whether a suite that only compares results, within a tolerance, would see a failure."""
    if verdict.kind not in ("value", "index"):
        return verdict.kind in ("shape", "dtype", "garbled", "refused", "accepted", "crash", "hang")
    return _is_beyond(tolerances, case, outcome)


def _is_beyond(tolerances: Tolerances, case: Case, outcome: Outcome) -> bool:
    for name, answer in expected(case).items():
        got = numbers(raw(with_int64_indices(case.op, name, outcome.results[name])), answer.dtype)
        right = numbers(answer.typical(), answer.dtype)
        tolerance = tolerances.get(answer.dtype.name)
        if not (np.allclose(got, right, *tolerance, equal_nan=True) if tolerance else np.array_equal(got, right)):
            return True
    return False


def first_catch(
    pool: Pool,
    backend: BackendUnderTest,
    batches: Sequence[Batch],
    tolerances: Tolerances | None,
    *,
    is_correct: bool = False,
) -> tuple[int, Verdict] | None:
    """Returns how many cases passed before the first that failed, and how that one did.

    A legal result that is outside the tolerances is a false alarm on a correct kernel, and no catch on a faulty one.
    """
    with pool.borrow(backend.ref) as worker:
        try:
            caught: tuple[int, Verdict] | None = worker.ask(_first_failure, backend, batches, tolerances, is_correct)
        except WorkerDied as lost:
            caught = lost.beat.number, Verdict("fails", lost.kind, str(lost))
        worker.end_child()
        return caught


def repro_works(script: str, faulty: Path, mended: Path) -> bool:
    """Returns whether a repro fails on the faulty kernel, and passes on the one in the folder `mended`."""
    path = faulty.parent.with_name("repros") / faulty.name
    write_output(path, script)
    codes = [
        subprocess.run(
            [sys.executable, "-c", _WITHOUT_OPCONFORM, str(path)], cwd=folder, capture_output=True, check=False
        ).returncode
        for folder in (faulty.parent, mended)
    ]
    return codes[0] != 0 and codes[1] == 0
