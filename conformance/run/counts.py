"""What came of some cases of one op on one backend. Its size does not grow with their number."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

MOST_FAILURES = 1000
MOST_PASSES = 1500
_MOST_REASONS = 40


class Failure(NamedTuple):
    """A failed case, with enough to make it again. The smallest sort first, and replayed ones last."""

    replayed: bool
    size: int
    stream: int
    chunk: int
    number: int
    route: str
    kind: str
    message: str
    returned: Sequence[str] = ()  # the names of the results that came back
    result: str = ""  # the one that is wrong
    wrong: Sequence[int] = ()  # the first of its wrong elements

    @property
    def origin(self) -> tuple[int, ...]:
        """Identifies the case, whichever route it took."""
        return self.replayed, self.size, self.stream, self.chunk, self.number


class Pass(NamedTuple):
    """A passed case, with enough to make it again. The first of every stream sort first."""

    number: int
    chunk: int
    stream: int
    route: str


class Sighting(NamedTuple):
    """A case that a known divergence excused. The smallest sort first."""

    size: int
    stream: int
    chunk: int
    number: int
    route: str


@dataclass
class Counts:
    cells: Counter[tuple[str, str]] = field(default_factory=Counter)  # by dtype and status
    known: Counter[tuple[str, str]] = field(default_factory=Counter)  # by dtype and divergence
    decided: Counter[tuple[str, str]] = field(default_factory=Counter)  # each dtype and result that has evidence
    withheld: Counter[str] = field(default_factory=Counter)  # the cases in which a result did not come back
    met: Counter[tuple[str, ...]] = field(default_factory=Counter)  # coverage classes
    left_out: Counter[str] = field(default_factory=Counter)  # by the fact that put a case outside the domain
    unsupported: Counter[str] = field(default_factory=Counter)  # by reason, as is the next
    skipped: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)  # by Event
    routes: Counter[str] = field(default_factory=Counter)  # the cases that were judged on each route
    given: Counter[int] = field(default_factory=Counter)  # the numbers of the given cases that were judged
    code: Counter[tuple[str, str]] = field(default_factory=Counter)  # by file and digest
    route_reasons: dict[str, str] = field(default_factory=dict)  # one reason for which each was unsupported
    sightings: dict[tuple[str, str], Sighting] = field(default_factory=dict)  # the smallest, keyed as `known` is
    failures: list[Failure] = field(default_factory=list)
    passes: list[Pass] = field(default_factory=list)  # some, to learn where a failure does not occur

    def total(self, *statuses: str) -> int:
        return sum(count for (_, status), count in self.cells.items() if status in statuses)

    def add_sighting(self, key: tuple[str, str], sighting: Sighting) -> None:
        self.sightings[key] = min(sighting, self.sightings.get(key, sighting))

    def add(self, other: "Counts") -> None:
        for name in _COUNTERS:
            getattr(self, name).update(getattr(other, name))
        self.route_reasons = other.route_reasons | self.route_reasons
        for key, sighting in other.sightings.items():
            self.add_sighting(key, sighting)
        self.passes = sorted(self.passes + other.passes)[:MOST_PASSES]
        for reason, count in self.unsupported.most_common()[_MOST_REASONS:]:
            del self.unsupported[reason]
            self.unsupported["other reasons"] += count
        if other.failures:
            # The limit is for each kind, so that a common one cannot crowd out a rare one.
            merged = sorted(self.failures + other.failures, key=lambda each: (each.kind, each))
            kept = (islice(alike, MOST_FAILURES) for _, alike in groupby(merged, lambda each: each.kind))
            self.failures = sorted(chain.from_iterable(kept))

    def to_json(self) -> dict[str, Any]:
        counters = {name: list(getattr(self, name).items()) for name in _COUNTERS}
        cases = {"sightings": list(self.sightings.items()), "failures": self.failures, "passes": self.passes}
        return counters | cases | {"route_reasons": self.route_reasons}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Counts":
        counters: dict[str, Any] = {
            name: Counter({tuple(key) if isinstance(key, list) else key: count for key, count in document[name]})
            for name in _COUNTERS
        }
        return cls(
            **counters,
            route_reasons=dict(document["route_reasons"]),
            sightings={(dtype, id): Sighting(*each) for (dtype, id), each in document["sightings"]},
            failures=[Failure(*each) for each in document["failures"]],
            passes=[Pass(*each) for each in document["passes"]],
        )


_COUNTERS = [each.name for each in fields(Counts) if each.default_factory is Counter]
