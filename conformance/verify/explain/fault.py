"""What is wrong with one node of an export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from opconform.conformance.core.arrays import Array, from_numpy
from opconform.conformance.diagnose.provenance import grid_around
from opconform.conformance.verify.load.graph import Step
from opconform.reports.results.findings import Diagnosis, Grid

_DIGITS = 4


@dataclass(frozen=True)
class Fault:
    step: Step | None  # in the export; none where it cannot be pinned on one
    kind: Literal["meaning", "kernel", "measured", "optimizer", "runtime", "output", "precision", "random"]
    cause: str
    remedy: str
    source: Step | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)  # to an ONNX node's attributes and inputs, that mend it
    seen: str = ""
    grids: list[Grid] = field(default_factory=list)
    finding: Diagnosis | None = None  # of a kernel, with its smallest case and its repro
    source_constants: Sequence[str] = ()  # those of the source's values that mend it
    confirmed: bool = True  # its cause is known, and not only its place
    may_be_rounding: bool = False  # the node computes on integers, and could not be run in float32
    lacks_source: bool = False  # the export has nothing for the source's step, which every reader of it then misses

    def document(self) -> dict[str, Any]:
        return {
            "node": self.step.name if self.step else "",
            "op": self.step.op if self.step else "",
            "cause": self.cause,
            "remedy": self.remedy,
            "kind": self.kind,
            "layer": self.source.name if self.source else "",
            "source_op": self.source.op if self.source else "",
            "line": self.source.line if self.source else "",
            "changes": dict(self.changes),
            "seen": self.seen,
            "grids": [grid.document() for grid in self.grids],
            **({"finding": self.finding.document()} if self.finding else {}),
        }


def picture(right: Array, got: Array, allowed: float, channels_last: bool = False) -> list[Grid]:
    """Both results around the first element that is far off."""
    if right.shape != got.shape or not right.size:
        return []
    if channels_last and right.ndim > 2:
        right, got = np.moveaxis(right, -1, 1), np.moveaxis(got, -1, 1)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.where(np.isnan(got) == np.isnan(right), abs(got - right), np.inf), nan=0).ravel()
    around = int(np.argmax(errors >= errors.max() / 2))
    marked = _Above(errors, min(3 * allowed, errors.max() / 2))
    grids = [
        grid_around(title, from_numpy(each), around, marked, "wrong", (4, 5))
        for title, each in (("source", right), ("export", got))
    ]
    for cell in (cell for grid in grids for row in grid.rows for cell in row):
        cell.text = f"{float(cell.text):.{_DIGITS}g}"
    return grids


@dataclass(frozen=True)
class _Above:
    errors: Array
    limit: float

    def __contains__(self, position: Any) -> bool:
        return bool(self.errors[position] > self.limit)
