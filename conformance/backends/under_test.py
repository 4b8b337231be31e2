"""A backend under test, with what it is held to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from opconform.conformance.backends.capabilities import Capabilities
from opconform.conformance.backends.reference import BackendRef, start_method
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.known import Divergence, excuses_for, match_known
from opconform.conformance.formats.respelling import respelt
from opconform.conformance.judge.verdict import FATAL, Outcome, Standard, Trial, Verdict, tried
from opconform.oracle import Op
from opconform.oracle.registry import DIALECTS

_GIANT_SECONDS = 600


@dataclass(frozen=True)
class BackendUnderTest:
    ref: BackendRef
    capabilities: Capabilities
    standard: Standard
    known: tuple[Divergence, ...] = ()
    void: tuple[Divergence, ...] = ()  # entries that excuse nothing, since their pinned case now does otherwise
    noted: tuple[Divergence, ...] = ()  # entries that are counted, though a strict run lets them excuse nothing

    def for_op(self, op: Op) -> "BackendUnderTest":
        """Returns what the cases of one op need, which is far less to send to a worker."""

        def relevant(entries: Iterable[Divergence]) -> tuple[Divergence, ...]:
            # A crash may be that of an earlier call, of another op.
            return tuple(each for each in entries if each.concerns(op) or any(kind in FATAL for kind in each.kinds))

        capabilities = replace(self.capabilities, ops={op: self.capabilities.ops[op]})
        return replace(self, capabilities=capabilities, known=relevant(self.known), noted=relevant(self.noted), void=())

    def match_known(self, case: Case, outcome: Outcome, verdict: Verdict) -> Divergence | None:
        return match_known(self.known, Trial(case, outcome, verdict), self.standard)

    def tried(self, case: Case, outcome: Outcome, about: str = "") -> Trial:
        """Judges an outcome. The verdict is about a check that no entry excuses: of the kind `about`, if one is."""
        trial = tried(case, outcome, self.standard)
        if not trial.verdict.others:
            return trial
        excuses = excuses_for(self.known, trial, self.standard)
        ranked = sorted(excuses, key=lambda each: (each[1] is not None, each[0].kind != about))
        return trial._replace(verdict=Verdict.of_checks([check for check, _ in ranked]))

    def timeout(self, case: Case) -> float:
        if case.giant:
            return _GIANT_SECONDS
        return self.capabilities.timeout * (min(1 + case.size / 20_000, 6) + len(case.prior_calls) / 20)

    @property
    def relative_cost(self) -> int:
        """How much one call costs, where 1 is an ordinary backend's."""
        return 1 if self.capabilities.shapes else max(round(0.2 / self.capabilities.budget), 1)

    @property
    def restart_cost(self) -> int:
        """What a fresh worker costs, in those units. A GPU's context takes seconds, as do a spawned one's imports."""
        return 0 if self.capabilities.device == "cpu" and start_method() == "fork" else 100

    def takes(self, case: Case) -> bool:
        support = self.capabilities.ops.get(case.op)
        return support is not None and not support.excludes(case) and support.fitted(case) is case

    def in_its_dialect(self, case: Case) -> Case | None:
        """Returns the call as it is, or else one that means the same in a dialect that the backend has."""
        if case.op in self.capabilities.ops:
            return case
        others = (respelt(case, dialect) for dialect in DIALECTS if dialect != case.op.dialect)
        return next((each.case for each in others if each and self.takes(each.case)), None)
