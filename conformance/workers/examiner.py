"""Tries single cases on a backend, from the run's side."""

from opconform.conformance.case import Case
from opconform.conformance.verdict import Outcome, judge
from opconform.conformance.workers.client import Lost, Worker
from opconform.conformance.workers.subject import Subject, Trial, attempt_one, spoils_worker

PATIENCE = 4  # the first hang is tried again with this many times the timeout


class Examiner:
    def __init__(self, subject: Subject, worker: Worker) -> None:
        self.subject, self.worker = subject, worker
        worker.prepare()

    def trial(self, case: Case, *, fresh: bool = False, seconds: float | None = None) -> Trial:
        worker = self.worker
        if fresh:
            worker.end_child()
        try:
            outcome = worker.ask(attempt_one, case, seconds or self.subject.timeout(case) * worker.patience)
        except Lost as lost:
            if lost.kind == "hang" and seconds is None and not worker.has_hung and worker.patience == 1:
                return self._patiently(case)
            outcome = Outcome(trouble=lost.kind, message=str(lost))
        if spoils_worker(case, outcome) or case.giant:
            worker.end_child()
        return Trial(case, outcome, judge(case, outcome, self.subject.standard))

    def on_each_route(self, case: Case) -> list[Trial]:
        routes = (case.route,) if case.route else self.subject.declaration.ops[case.op].routes
        return [self.trial(case.routed(route)) for route in routes]

    def _patiently(self, case: Case) -> Trial:
        self.worker.patience = PATIENCE
        trial = self.trial(case)
        if trial.verdict.kind == "hang":
            self.worker.patience, self.worker.has_hung = 1, True
        return trial
