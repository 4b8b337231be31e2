"""Puts one kernel of the catalogue to one suite."""

import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from opconform.conformance.answers import Moves, answers
from opconform.conformance.arrays import numbers, raw
from opconform.conformance.case import Case
from opconform.conformance.run.units import Cursor, Unit
from opconform.conformance.verdict import Outcome, Verdict, comparable, judge
from opconform.conformance.workers.client import Lost
from opconform.conformance.workers.pool import Pool
from opconform.conformance.workers.server import Session
from opconform.conformance.workers.subject import Subject, watched_attempt

Tolerances = Mapping[str, tuple[float, float]]
_WITHOUT_OPCONFORM = (
    "import runpy, sys; sys.modules['opconform'] = None; runpy.run_path(sys.argv[1], run_name='__main__')"
)


def _cases_of(subject: Subject, units: Sequence[Unit]) -> Iterator[Case]:
    for unit in units:
        yield from (draft.build() for _, draft in unit.scan(subject.declaration.ops[unit.op], Cursor(), Counter()))


def _hunt(
    session: Session, subject: Subject, units: Sequence[Unit], tolerances: Tolerances | None
) -> Iterator[tuple[int, Verdict] | None]:
    for number, case in enumerate(_cases_of(subject, units)):
        outcome = watched_attempt(session, case, subject.timeout(case), number)
        verdict = judge(case, outcome, subject.standard)
        if verdict.fails and subject.excuse(case, outcome, verdict):
            continue
        if verdict.fails and (tolerances is None or _noticed(case, outcome, verdict, tolerances)):
            yield number, verdict
            return
    yield None


def _noticed(case: Case, outcome: Outcome, verdict: Verdict, tolerances: Tolerances) -> bool:
    """Whether a suite that only compares results, within a tolerance, would see a failure."""
    if verdict.kind not in ("value", "index"):
        return verdict.kind in ("shape", "dtype", "refused", "accepted", "crash", "hang")
    for name, answer in answers(case).items():
        got = numbers(raw(comparable(name, outcome.results[name])), answer.dtype)
        right = (
            numbers(answer.elements, answer.dtype)
            if isinstance(answer, Moves)
            else np.bincount(answer.targets, numbers(answer.terms, answer.dtype), answer.count)
        )
        tolerance = tolerances.get(answer.dtype.name)
        if not (np.allclose(got, right, *tolerance, equal_nan=True) if tolerance else np.array_equal(got, right)):
            return True
    return False


def first_catch(
    pool: Pool, subject: Subject, units: Sequence[Unit], tolerances: Tolerances | None
) -> tuple[int, Verdict] | None:
    """How many cases passed before the first that failed, and how that one did."""
    with pool.borrow(subject.target) as worker:
        try:
            caught: tuple[int, Verdict] | None = worker.ask(_hunt, subject, units, tolerances)
        except Lost as lost:
            caught = lost.beat.number, Verdict("fails", lost.kind, str(lost))
        worker.end_child()
        return caught


def repro_works(script: str, faulty: Path, mended: Path) -> bool:
    """It has to fail on the faulty kernel, and pass on the one in the folder `mended`."""
    path = faulty.parent.with_name("repros") / faulty.name
    path.write_text(script)
    codes = [
        subprocess.run(
            [sys.executable, "-c", _WITHOUT_OPCONFORM, str(path)], cwd=folder, capture_output=True, check=False
        ).returncode
        for folder in (faulty.parent, mended)
    ]
    return codes[0] != 0 and codes[1] == 0
