"""What is wrong with one node of an export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array, from_numpy
from opconform.conformance.diagnose.provenance import grid_around
from opconform.conformance.verify.load.graph import Step
from opconform.reports.results.findings import Diagnosis, Grid
from opconform.reports.results.verification import FaultKind, ReportedFault

_DIGITS = 4


@dataclass(frozen=True)
class Fault:
    step: Step | None  # the export's node, unless the fault cannot be pinned on one
    kind: FaultKind
    cause: str
    remedy: str
    source: Step | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)  # the attributes and inputs that would mend an ONNX node
    seen: str = ""
    grids: list[Grid] = field(default_factory=list)
    finding: Diagnosis | None = None  # A wrong kernel has one, with its smallest case and its repro.
    source_constants: Sequence[str] = ()  # the source's values that mend it
    confirmed: bool = True  # Its cause is known, and not only its place.
    may_be_rounding: bool = False  # The node computes on integers, and could not be run in float32.
    lacks_source: bool = False  # The export has nothing for the source's step, so every reader of it departs.

    def reported(self) -> ReportedFault:
        node = (self.step.name, self.step.op) if self.step else ("", "")
        layer = (self.source.name, self.source.op, self.source.line) if self.source else ("", "", "")
        changes, seen = dict(self.changes), self.seen
        return ReportedFault(*node, self.cause, self.remedy, self.kind, *layer, changes, seen, self.grids, self.finding)


def difference_grids(right: Array, got: Array, allowed: float, channels_last: bool = False) -> list[Grid]:
    """Returns the grids that show both results around the first element that is far off."""
    if right.shape != got.shape or not right.size:
        return []
    if channels_last and right.ndim > 2:
        right, got = np.moveaxis(right, -1, 1), np.moveaxis(got, -1, 1)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.where(np.isnan(got) == np.isnan(right), abs(got - right), np.inf), nan=0).ravel()
    around = int(np.argmax(errors >= errors.max() / 2))
    marked = _PlacesAbove(errors, min(3 * allowed, errors.max() / 2))
    results = {"source": right, "export": got}
    grids = [grid_around(title, from_numpy(each), around, marked, "wrong", (4, 5)) for title, each in results.items()]
    for cell in (cell for grid in grids for row in grid.rows for cell in row):
        cell.text = f"{float(cell.text):.{_DIGITS}g}"
    return grids


@dataclass(frozen=True)
class _PlacesAbove:
    errors: Array
    limit: float

    def __contains__(self, position: Any) -> bool:
        return bool(self.errors[position] > self.limit)
