"""A finding once it has been investigated. It is plain data, so that it can travel from a worker or a cluster."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class WriteUp:
    """One failing case, described."""

    op: str
    backend: str
    kind: str
    signature: str
    cause: str
    cause_id: str
    alternatives: list[str]  # the ids of other causes that fit alike
    confirmations: int
    message: str
    call: str
    elements: list[dict[str, Any]]
    grids: list[dict[str, Any]]
    weights: list[dict[str, Any]] | None  # measured, where no model gives them
    smallest: dict[str, Any]  # as a case file holds it
    script: str

    def document(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class RegionEvidence:
    """Fresh cases inside and outside a region: how many failed, and how many there were."""

    confirmed: bool
    inside: list[int]
    outside: list[int]


@dataclass(frozen=True)
class StatedFinding:
    example: WriteUp
    key: str
    origin: list[int]
    count: int
    where: list[str]  # the region in words
    when: dict[str, Any]  # and as a condition
    region: RegionEvidence
    dtypes: list[str]
    hint: str
    narrowest: dict[str, Any]  # the known divergence that would excuse it
    cut: str = ""  # what its diagnosis had no time for
    peers: dict[str, str] = field(default_factory=dict)  # what each other backend makes of the example

    def document(self) -> dict[str, Any]:
        """As it stands in the results."""
        return self.example.document() | {name: value for name, value in asdict(self).items() if name != "example"}
