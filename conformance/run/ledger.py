"""All that a run has learnt of one backend."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from opconform.conformance.run.tally import Tally
from opconform.conformance.run.units import Unit
from opconform.conformance.workers.subject import Subject
from opconform.oracle import Op

_ENOUGH_TO_GIVE_UP = 3  # ops


@dataclass(eq=False)
class Ledger:
    subject: Subject
    units: list[Unit]
    tallies: defaultdict[Op, Tally] = field(default_factory=lambda: defaultdict(Tally))
    finished: set[str] = field(default_factory=set)  # the keys of units
    findings: list[dict[str, Any]] = field(default_factory=list)
    pinned: dict[str, dict[str, Any] | str | None] = field(default_factory=dict)  # by divergence
    conventions: dict[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.subject.target.label

    @property
    def code(self) -> set[tuple[str, str]]:
        """Each file of the backend, with each digest that it has had."""
        return {
            *self.subject.declaration.code.items(),
            *(each for tally in self.tallies.values() for each in tally.code),
        }

    @property
    def changed_files(self) -> list[str]:
        return sorted(name for name, count in Counter(name for name, _ in self.code).items() if count > 1)

    def gave_up_on(self, op: Op) -> bool:
        return (
            op in self.tallies
            and self.tallies[op].events["gave up"] > 0
            and not self.tallies[op].total("conforms", "differs")
        )

    @property
    def dead(self) -> bool:
        """It has crashed or hung on every case, of enough ops that the rest are not worth the wait."""
        enough = min(_ENOUGH_TO_GIVE_UP, len({unit.op for unit in self.units}))
        alive = any(tally.total("conforms", "differs", "known") for tally in self.tallies.values())
        return not alive and sum(map(self.gave_up_on, self.tallies)) >= enough > 0
