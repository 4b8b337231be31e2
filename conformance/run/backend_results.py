"""All that a run has learnt of one backend."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.investigate.examples import Unseen
from opconform.conformance.run.batches import Batch
from opconform.conformance.run.counts import Counts
from opconform.conformance.run.tasks import DiagnosedOp
from opconform.conformance.run.undiagnosed import undiagnosed_findings
from opconform.oracle import OPS, Op
from opconform.reports.results.events import Event
from opconform.reports.results.findings import Diagnosis, WriteUp
from opconform.reports.results.records import Example

_ENOUGH_TO_GIVE_UP = 3  # ops


@dataclass(eq=False)
class BackendResults:
    backend: BackendUnderTest
    batches: list[Batch]
    counts: defaultdict[Op, Counts] = field(default_factory=lambda: defaultdict(Counts))
    finished: set[str] = field(default_factory=set)  # the keys of batches
    findings: list[Diagnosis] = field(default_factory=list)
    diagnosed: set[Op] = field(default_factory=set)  # the ops whose failures are among the findings
    pinned: dict[str, WriteUp | str | Unseen | None] = field(default_factory=dict)  # by divergence
    examples: dict[Op, dict[tuple[str, str], Example]] = field(default_factory=dict)  # by dtype and divergence
    conventions: dict[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.backend.ref.label

    @property
    def code(self) -> set[tuple[str, str]]:
        """Returns each file of the backend, with each digest that it has had."""
        return set(self.backend.capabilities.code.items()).union(*(counts.code for counts in self.counts.values()))

    @property
    def changed_files(self) -> list[str]:
        return sorted(name for name, count in Counter(name for name, _ in self.code).items() if count > 1)

    def add_findings(self, op: Op, outcome: DiagnosedOp) -> None:
        self.findings += outcome.findings
        self.counts[op].add(outcome.correction)
        self.diagnosed.add(op)

    def batches_of(self, op: Op) -> list[Batch]:
        return [batch for batch in self.batches if batch.op is op]

    def failing_ops(self) -> list[Op]:
        """Returns the ops whose failures need a finding. For a backend that always dies, one stands for all."""
        failing = [op for op in OPS.values() if op in self.counts and self.counts[op].failures]
        return failing[:1] if self.always_dies else failing

    def all_findings(self) -> list[Diagnosis]:
        """Returns the findings, and the failures that have not been diagnosed."""
        findings = list(self.findings)
        for op in self.failing_ops():
            if op not in self.diagnosed:
                findings += undiagnosed_findings(self.backend, self.counts[op].failures, self.batches_of(op))
        return findings

    def gave_up_on(self, op: Op) -> bool:
        counts = self.counts.get(op)
        return counts is not None and counts.events[Event.GAVE_UP] > 0 and not counts.total("conforms", "differs")

    @property
    def always_dies(self) -> bool:
        """Returns whether it has died on every case of so many ops that the rest are not worth the wait."""
        enough = min(_ENOUGH_TO_GIVE_UP, len({batch.op for batch in self.batches}))
        alive = any(counts.total("conforms", "differs", "known") for counts in self.counts.values())
        return not alive and sum(map(self.gave_up_on, self.counts)) >= enough > 0
