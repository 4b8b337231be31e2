"""What is timed: calls with real shapes, whose values repeat and so are made on the device."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from opconform.conformance.case import Case, hollow
from opconform.conformance.conditions import layout_kind
from opconform.conformance.errors import UsageError
from opconform.conformance.explain.provenance import call_text
from opconform.conformance.files import limits
from opconform.conformance.files.cases import case_from, params_from, sizes_from
from opconform.conformance.files.text import at, check_version, read_document, table, typed
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.giants import with_repeating_values
from opconform.conformance.layout import Layout
from opconform.conformance.names import op_named
from opconform.oracle import DType

BUILT_IN = Path(__file__).with_name("workloads.json")
_KEYS = ("version", "name", "op", "shape", "params", "layout")


class Workload(NamedTuple):
    name: str
    case: Case  # without values

    def with_values(self) -> Case:
        return with_repeating_values(self.case, "ordinary values", 0)

    @property
    def least_bytes(self) -> int:
        """What any kernel has to read and write. An element that is cropped away need not be read."""
        case, plan = self.case, self.case.plan
        index_bytes = 8 * plan.outputs * case.op.selects
        if case.op.forward:
            read = prod(sum(bool(axis.reads(o)) for o in range(axis.length)) for axis in plan.axes)
        else:
            read = prod(len({i for o in range(axis.length) for i in axis.reads(o)}) for axis in plan.axes)
        return (read + prod(case.result_shape)) * case.dtype.size + index_bytes


def read_workloads(path: Path, dtypes: Sequence[DType]) -> list[Workload]:
    """Entries with a `shape` are timed in each of `dtypes`. Cases keep their own, and each call is timed once."""
    document = read_document(path)
    found: dict[str, Workload] = {}
    for number, entry in enumerate(document if isinstance(document, list) else [document], 1):
        with at(f"{path}: workload {number}"):
            for workload in _workloads_from(table(entry), dtypes):
                found.setdefault(call_text(workload.case), workload)
    return list(found.values())


def _workloads_from(entry: Mapping[str, Any], dtypes: Sequence[DType]) -> Iterator[Workload]:
    if "inputs" in entry:
        case = case_from(entry)
        layouts = {name: each for name, each in case.layouts.items() if name != "out" and 0 not in each.step}
        if not case.broken and case.size:
            yield Workload(
                f"{case.notes.get('layer', '')} {case.op}".strip(),
                hollow(case.op, case.dtype, case.shape, case.forward_params).relaid(layouts, ()),
            )
        return
    check_version(table(entry, _KEYS, ("op", "shape")))
    op, shape, kind = (
        op_named(entry["op"]),
        sizes_from(entry["shape"], "shape"),
        layout_kind(entry.get("layout", "contiguous")),
    )
    limits.check_shape(shape, giant=True)
    params = params_from(op.forward or op, entry.get("params", {}))
    layouts = dict.fromkeys(op.tensors, Layout.of_kind(kind, len(shape))) if kind != "contiguous" else {}
    for dtype in dtypes:
        case = hollow(op, dtype, shape, params).relaid(layouts, ())
        limits.check_shape(case.plan.output.shape, giant=True)
        if kind == "broadcast" or not case.plan.outputs or not case.plan.inputs:
            raise UsageError("a workload must be neither broadcast nor empty")
        yield Workload(typed(entry, "name", str, op.name), case)


def perturbed(workload: Workload, seed: int) -> Workload:
    """With each spatial size a few elements off. A resize keeps its ratio."""
    case, draw = workload.case, Seeded(f"perturb/{seed}/{workload.name}")
    rank = len(case.shape)
    spatial = range(1, rank - 1) if case.op.channel_axis == -1 else range(rank - (case.op.rank or min(rank, 2)), rank)
    for _ in range(1000):
        shape = tuple(
            max(n + draw.choice((-4, -3, -2, -1, 1, 2, 3, 4)), 1) if axis in spatial else n
            for axis, n in enumerate(case.shape)
        )
        params = case.forward_params
        if "output_size" in params:
            params["output_size"] = [
                round(size * new / old)
                for size, new, old in zip(params["output_size"], shape[2:], case.shape[2:], strict=True)
            ]
        other = hollow(case.op, case.dtype, shape, params)
        if not other.broken:
            return Workload(workload.name, replace(other, layouts=case.layouts))
    return workload
