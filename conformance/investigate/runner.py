"""Tries single cases on a backend, from the run's side."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.case import Case
from opconform.conformance.judge.verdict import Trial
from opconform.conformance.workers.attempts import attempt_one, needs_restart
from opconform.conformance.workers.client import Worker, WorkerDied

LONGER_TIMEOUT = 4  # the first hang is tried again with this many times the timeout


class CaseRunner:
    def __init__(self, backend: BackendUnderTest, worker: Worker, seconds: float = math.inf) -> None:
        self.backend, self.worker = backend, worker
        self._compiled: set[object] = set()
        self.new_shapes_left = backend.capabilities.shapes or math.inf
        self._deadline = time.monotonic() + seconds
        self.cut = False  # something was left undone for lack of time
        self.about = ""  # the kind of check that a verdict is to be about, where several fail
        worker.prepare()

    def is_late(self) -> bool:
        """Whether the time is up. The caller is taken to leave something undone if it is."""
        late = time.monotonic() > self._deadline
        self.cut |= late
        return late

    def takes(self, case: Case) -> bool:
        """Whether the case is within the backend's domain, and within what is left of the shapes and the time."""
        affordable = self.new_shapes_left > 0 or case.specialization in self._compiled
        return affordable and not self.is_late() and self.backend.takes(case)

    @contextmanager
    def spending(self, share: float) -> Iterator[None]:
        """Within it, only a share of the shapes and the time that are left may be used."""
        kept = 0 if self.new_shapes_left == math.inf else int(self.new_shapes_left * (1 - share))
        self.new_shapes_left -= kept
        try:
            with self.spending_time(share):
                yield
        finally:
            self.new_shapes_left += kept

    @contextmanager
    def spending_time(self, share: float) -> Iterator[None]:
        deadline, now = self._deadline, time.monotonic()
        self._deadline = min(deadline, now + share * (deadline - now))
        try:
            yield
        finally:
            self._deadline = deadline

    def has_compiled(self, cases: Iterable[Case]) -> None:
        if self.backend.capabilities.shapes:
            self._compiled.update(case.specialization for case in cases)

    def trial(self, case: Case, *, fresh: bool = False, seconds: float | None = None) -> Trial:
        worker, device = self.worker, self.backend.capabilities.device
        if fresh:
            worker.end_child()
        if device != "cpu":
            worker.prepare(invalid=case.violation is not None)
        if self.backend.capabilities.shapes:
            self.new_shapes_left -= case.specialization not in self._compiled
            self._compiled.add(case.specialization)
        sent = self.backend.capabilities.ops[case.op].with_sibling(case)
        try:
            outcome = worker.ask(attempt_one, sent, seconds or self.backend.timeout(case) * worker.timeout_factor)
        except WorkerDied as lost:
            if lost.kind == "hang" and seconds is None and not worker.has_hung and worker.timeout_factor == 1:
                return self._with_longer_timeout(case)
            outcome = lost.outcome
        if needs_restart(case, outcome, device) or case.giant:
            worker.end_child()
        return self.backend.tried(case, outcome, self.about)

    def on_each_route(self, case: Case) -> list[Trial]:
        support = self.backend.capabilities.ops[case.op]
        return [self.trial(each) for each in ([case] if case.route else support.on_each_route(case))]

    def _with_longer_timeout(self, case: Case) -> Trial:
        self.worker.timeout_factor = LONGER_TIMEOUT
        trial = self.trial(case)
        if trial.verdict.kind == "hang":
            self.worker.timeout_factor, self.worker.has_hung = 1, True
        return trial
