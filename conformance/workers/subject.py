"""A backend under test, with what it is held to, and the worker's side of trying one case on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from opconform.conformance.backends import harness
from opconform.conformance.backends.declaration import Declaration
from opconform.conformance.backends.target import Target
from opconform.conformance.case import Case
from opconform.conformance.known import Divergence, excuse
from opconform.conformance.verdict import SHORT_OF_MEMORY, Outcome, Standard, Verdict
from opconform.conformance.workers.pulse import HARNESS_SECONDS
from opconform.conformance.workers.server import Session, mark_fresh_memory

_GIANT_SECONDS = 600


@dataclass(frozen=True)
class Subject:
    target: Target
    declaration: Declaration
    standard: Standard
    known: tuple[Divergence, ...] = ()
    void: tuple[Divergence, ...] = ()  # entries that excuse nothing, since their pinned case now does otherwise

    def excuse(self, case: Case, outcome: Outcome, verdict: Verdict) -> Divergence | None:
        return excuse(self.known, case, outcome, verdict)

    def timeout(self, case: Case) -> float:
        if case.giant:
            return _GIANT_SECONDS
        return self.declaration.timeout * (min(1 + case.size / 20_000, 6) + len(case.before) / 20)

    @property
    def dearness(self) -> int:
        """How much one call costs, where 1 is an ordinary backend's."""
        return 1 if self.declaration.shapes else max(round(0.2 / self.declaration.budget), 1)

    def takes(self, case: Case) -> bool:
        support = self.declaration.ops.get(case.op)
        return support is not None and not support.excludes(case) and support.fitted(case) is case


class Trial(NamedTuple):
    case: Case
    outcome: Outcome
    verdict: Verdict


def watched_attempt(session: Session, case: Case, seconds: float, number: int = -1, route: int = 0) -> Outcome:
    mark_fresh_memory(not case.giant and not case.broken)  # marking would touch every page of a huge result
    if case.giant and harness.memory_needed(case) > 0.6 * session.backend.library.free_memory():
        return Outcome(trouble="skipped", message=SHORT_OF_MEMORY)
    session.pulse.beat(number, route, seconds, case.giant)
    outcome = harness.attempt(session.backend, case)
    session.pulse.beat(number, route, HARNESS_SECONDS, case.giant)
    return outcome


def attempt_one(session: Session, case: Case, seconds: float) -> Iterator[Outcome]:
    yield watched_attempt(session, case, seconds)


def spoils_worker(case: Case, outcome: Outcome) -> bool:
    """An invalid case that was not refused may have corrupted memory."""
    return outcome.trouble == "crash" or (case.broken is not None and outcome.trouble not in ("refused", "unsupported"))
