"""What came of some cases of one op on one backend. Its size does not grow with their number."""

from collections import Counter
from dataclasses import dataclass, field, fields
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

MOST_FAILURES = 1000
_MOST_REASONS = 40


class Failure(NamedTuple):
    """Enough to make the case again. The smallest sort first, and replayed ones last."""

    replayed: bool
    size: int
    stream: int
    chunk: int
    number: int
    route: str
    kind: str
    message: str


@dataclass
class Tally:
    cells: Counter[str] = field(default_factory=Counter)  # by "dtype status"
    known: Counter[str] = field(default_factory=Counter)  # by "dtype id"
    met: Counter[str] = field(default_factory=Counter)  # coverage classes
    left_out: Counter[str] = field(default_factory=Counter)  # by the fact that put a case outside the domain
    unsupported: Counter[str] = field(default_factory=Counter)  # by reason, as is the next
    skipped: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)  # traits, undecided elements, replays, sweeps
    failures: list[Failure] = field(default_factory=list)

    def total(self, *statuses: str) -> int:
        return sum(count for key, count in self.cells.items() if key.partition(" ")[2] in statuses)

    def add(self, other: "Tally") -> None:
        for name in _COUNTERS:
            getattr(self, name).update(getattr(other, name))
        for reason, count in self.unsupported.most_common()[_MOST_REASONS:]:
            del self.unsupported[reason]
            self.unsupported["other reasons"] += count
        if other.failures:
            # The limit is for each kind, so that a common one cannot crowd out a rare one.
            merged = sorted(self.failures + other.failures, key=lambda each: (each.kind, each))
            kept = (islice(alike, MOST_FAILURES) for _, alike in groupby(merged, lambda each: each.kind))
            self.failures = sorted(chain.from_iterable(kept))

    def to_json(self) -> dict[str, Any]:
        return {name: dict(getattr(self, name)) for name in _COUNTERS} | {"failures": self.failures}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Tally":
        failures = [Failure(*each) for each in document["failures"]]
        return cls(**{name: Counter(document[name]) for name in _COUNTERS}, failures=failures)


_COUNTERS = [each.name for each in fields(Tally) if each.name != "failures"]
