"""All that a run has learnt of one backend."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.diagnose.finding import StatedFinding, WriteUp
from opconform.conformance.run.batches import Batch
from opconform.conformance.run.counts import Counts, Event
from opconform.conformance.run.tasks import Sorted
from opconform.conformance.run.undiagnosed import undiagnosed
from opconform.oracle import OPS, Op

_ENOUGH_TO_GIVE_UP = 3  # ops


@dataclass(eq=False)
class BackendResults:
    backend: BackendUnderTest
    batches: list[Batch]
    counts: defaultdict[Op, Counts] = field(default_factory=lambda: defaultdict(Counts))
    finished: set[str] = field(default_factory=set)  # the keys of batches
    findings: list[StatedFinding] = field(default_factory=list)
    diagnosed: set[Op] = field(default_factory=set)  # the ops whose failures are among the findings
    pinned: dict[str, WriteUp | str | None] = field(default_factory=dict)  # by divergence
    examples: dict[Op, dict[tuple[str, str], dict[str, Any]]] = field(default_factory=dict)  # by dtype and divergence
    conventions: dict[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.backend.ref.label

    @property
    def code(self) -> set[tuple[str, str]]:
        """Each file of the backend, with each digest that it has had."""
        return {
            *self.backend.capabilities.code.items(),
            *(each for counts in self.counts.values() for each in counts.code),
        }

    @property
    def changed_files(self) -> list[str]:
        return sorted(name for name, count in Counter(name for name, _ in self.code).items() if count > 1)

    def add_findings(self, op: Op, outcome: Sorted) -> None:
        self.findings += outcome.findings
        self.counts[op].add(outcome.correction)
        self.diagnosed.add(op)

    def batches_of(self, op: Op) -> list[Batch]:
        return [batch for batch in self.batches if batch.op is op]

    def failing_ops(self) -> list[Op]:
        """Returns the ops whose failures need a finding. For a backend that always dies, one stands for all."""
        failing = [op for op in OPS.values() if op in self.counts and self.counts[op].failures]
        return failing[:1] if self.dead else failing

    def all_findings(self) -> list[StatedFinding]:
        """Returns the findings, and the failures that have not been diagnosed."""
        left = [op for op in self.failing_ops() if op not in self.diagnosed]
        return self.findings + [
            each for op in left for each in undiagnosed(self.backend, self.counts[op].failures, self.batches_of(op))
        ]

    def gave_up_on(self, op: Op) -> bool:
        return (
            op in self.counts
            and self.counts[op].events[Event.GAVE_UP] > 0
            and not self.counts[op].total("conforms", "differs")
        )

    @property
    def dead(self) -> bool:
        """It has crashed or hung on every case, of enough ops that the rest are not worth the wait."""
        enough = min(_ENOUGH_TO_GIVE_UP, len({batch.op for batch in self.batches}))
        alive = any(counts.total("conforms", "differs", "known") for counts in self.counts.values())
        return not alive and sum(map(self.gave_up_on, self.counts)) >= enough > 0
