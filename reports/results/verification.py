"""What `verify` found. The fields are the keys of its JSON, in order, and one that keeps its default is left out."""

from typing import Any, Literal

from opconform.reports.results.findings import Diagnosis, Grid, Record
from opconform.reports.verdict import STATUS, Exit, conclude

FaultKind = Literal["meaning", "kernel", "measured", "optimizer", "runtime", "output", "precision", "random"]
KeepingArgument = Literal["nodes_to_exclude", "node_block_list"]
Error = float | None  # None if it is not a finite number


class Agreement(Record):
    agree: int
    of: int


class OutputResult(Record, omit_defaults=True):
    name: str
    error: Error  # the worst over the samples
    budget: float
    where: str
    sample: str
    top_1: Agreement | None = None

    @property
    def is_off(self) -> bool:
        return self.error is None or self.error > self.budget


class ReportedFault(Record, omit_defaults=True):
    node: str
    op: str
    cause: str
    remedy: str
    kind: FaultKind
    layer: str
    source_op: str
    line: str
    changes: dict[str, Any]
    seen: str
    grids: list[Grid]
    finding: Diagnosis | None = None


class Keeping(Record):
    argument: KeepingArgument  # of ONNX Runtime's converter, which takes the list
    error: Error  # what the outputs are expected to have with it
    unnamed: int


class RankedNode(Record, omit_defaults=True):
    node: str
    op: str
    nodes: int  # how many were narrow together, from this one on
    place: int
    error: Error
    kept: bool
    cause: str | None = None
    kind: str | None = None


class OpaqueNode(Record):
    node: str
    op: str
    reason: str


class NodeError(Record):
    node: str
    op: str
    layer: str
    error: Error  # its own, as a share of the size of its result
    allowed: Error
    departs: bool


class Repair(Record, omit_defaults=True):
    file: str  # empty if none was written, and so verified
    problem: str
    conforms: bool | None = None
    inconclusive: list[str] | None = None
    first: ReportedFault | None = None


class Verification(Record, kw_only=True, omit_defaults=True):
    version: int
    source: str
    export: str
    conforms: bool
    complete: bool
    inconclusive: list[str]
    runtime: str
    precision: str
    samples: list[str]
    outputs: list[OutputResult]
    nodes: int
    judged: int
    measured: int
    not_reached: int
    first: ReportedFault | None = None
    later: list[ReportedFault]
    keep_in_float32: list[str] | None = None
    keeping: Keeping | None = None
    ranking: list[RankedNode] | None = None
    not_entered: list[OpaqueNode]
    notes: list[str]
    errors: list[NodeError]
    errors_in_float32: bool
    fix: Repair | None = None

    @property
    def faults(self) -> list[ReportedFault]:
        return [self.first, *self.later] if self.first else []

    @property
    def status(self) -> Exit:
        return STATUS[conclude(failures=len(self.faults), evidence=len(self.samples), doubts=self.inconclusive)]
