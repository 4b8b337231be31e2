"""A worker's side of trying one case."""

from collections.abc import Iterator

from opconform.conformance.backends import harness
from opconform.conformance.core.case import Case
from opconform.conformance.judge.verdict import SHORT_OF_MEMORY, Outcome
from opconform.conformance.workers.heartbeat import HARNESS_SECONDS
from opconform.conformance.workers.server import Session, mark_fresh_memory


def watched_attempt(session: Session, case: Case, seconds: float, number: int = -1, route: int = 0) -> Outcome:
    mark_fresh_memory(not case.giant and not case.violation)  # marking would touch every page of a huge result
    if case.giant and harness.bytes_needed(case) > 0.6 * session.backend.library.free_memory():
        return Outcome(error_kind="skipped", message=SHORT_OF_MEMORY)
    session.heartbeat.beat(number, route, seconds, case.giant)
    outcome = harness.attempt(session.backend, case)
    session.heartbeat.beat(number, route, HARNESS_SECONDS, case.giant)
    return outcome


def attempt_one(session: Session, case: Case, seconds: float) -> Iterator[Outcome]:
    yield watched_attempt(session, case, seconds)


def needs_restart(case: Case, outcome: Outcome, device: str = "cpu") -> bool:
    """Returns whether the worker's memory may be corrupt: it crashed, or it did not refuse an invalid case.

    An accelerator's memory plays no part in refusing more invalid cases, and its worker takes seconds to start. So
    that worker is kept until a valid case is due.
    """
    accepted = case.violation is not None and outcome.error_kind not in ("refused", "unsupported")
    return outcome.error_kind == "crash" or (accepted and device == "cpu")
