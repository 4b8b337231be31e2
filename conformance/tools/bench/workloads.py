"""What is timed: calls with real shapes, whose values repeat and so are made on the device."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.conditions import layout_kind
from opconform.conformance.core.errors import UsageError, at
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.core.layout import Layout
from opconform.conformance.core.names import op_named
from opconform.conformance.diagnose.provenance import call_text
from opconform.conformance.formats import limits
from opconform.conformance.formats.cases import SIZES, case_from, params_from
from opconform.conformance.formats.schema import TABLE, TEXT, VERSION, closed_object, validate
from opconform.conformance.formats.text import read_document
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.giants import with_repeating_values
from opconform.conformance.generate.patterns import Pattern
from opconform.oracle import DType
from opconform.oracle.axes import Axis, itself

BUILT_IN = Path(__file__).with_name("workloads.json")
_WORKLOAD = closed_object(("op", "shape"), version=VERSION, name=TEXT, op={}, shape=SIZES, params={}, layout={})


class Workload(NamedTuple):
    name: str
    case: Case  # without values
    group: str = ""  # whose mean is reported apart

    def with_values(self) -> Case:
        return with_repeating_values(self.case, Pattern.ORDINARY, 0)

    @property
    def least_bytes(self) -> int:
        """What any kernel has to read and write. An element that is cropped away need not be read."""
        case, plan = self.case, self.case.base
        index_bytes = 8 * plan.outputs * case.op.selects
        if case.transposed:
            read = prod(sum(bool(axis.reads(o)) for o in range(axis.length)) for axis in plan.axes)
        else:
            read = prod(_inputs_read(axis) for axis in plan.axes)
        return (read + prod(case.result_shape)) * case.dtype.size + index_bytes


def _inputs_read(axis: Axis) -> int:
    return axis.size if axis.reads is itself else len({i for o in range(axis.length) for i in axis.reads(o)})


def read_workloads(path: Path, dtypes: Sequence[DType]) -> list[Workload]:
    """Entries with a `shape` are timed in each of `dtypes`. Cases keep their own, and each call is timed once."""
    document = read_document(path)
    found: dict[str, Workload] = {}
    for number, entry in enumerate(document if isinstance(document, list) else [document], 1):
        with at(f"{path}: workload {number}"):
            for workload in _workloads_from(validate(entry, TABLE), dtypes):
                found.setdefault(call_text(workload.case), workload)
    return list(found.values())


def _workloads_from(entry: Mapping[str, Any], dtypes: Sequence[DType]) -> Iterator[Workload]:
    if "inputs" in entry:
        case = case_from(entry)
        layouts = {name: each for name, each in case.layouts.items() if name != "out" and 0 not in each.step}
        if not case.violation and case.size:
            yield Workload(
                f"{case.notes.get('layer', '')} {case.op}".strip(),
                case_without_values(case.op, case.dtype, case.geometry).with_layouts(layouts, ()),
            )
        return
    validate(entry, _WORKLOAD)
    op, shape, kind = (
        op_named(entry["op"]),
        tuple(map(int, entry["shape"])),
        layout_kind(entry.get("layout", "contiguous")),
    )
    limits.check_shape(shape, giant=True)
    params = params_from(op.forward_op, entry.get("params", {}))
    layouts = dict.fromkeys(op.tensors, Layout.of_kind(kind, len(shape))) if kind != "contiguous" else {}
    for dtype in dtypes:
        case = case_without_values(op, dtype, Geometry.of(op, shape, params)).with_layouts(layouts, ())
        limits.check_shape(case.output_shape, giant=True)
        if kind == "broadcast" or not case.plan.outputs or not case.plan.inputs:
            raise UsageError("a workload must be neither broadcast nor empty")
        yield Workload(entry.get("name", op.name), case)


def perturbed(workload: Workload, seed: int) -> Workload:
    """With each spatial size a few elements off. A resize keeps its ratio."""
    case, draw = workload.case, Seeded(f"perturb/{seed}/{workload.name}")
    rank = len(case.shape)
    spatial = range(1, rank - 1) if case.op.channels_last else range(rank - (case.op.rank or min(rank, 2)), rank)
    for _ in range(1000):
        shape = tuple(
            max(n + draw.choice((-4, -3, -2, -1, 1, 2, 3, 4)), 1) if axis in spatial else n
            for axis, n in enumerate(case.shape)
        )
        params = case.geometry.params
        if size := case.op.parameter("size"):
            axes = zip(params[size.name][::-1], shape[::-1], case.shape[::-1], strict=False)
            params[size.name] = [round(n * new / old) for n, new, old in axes][::-1]
        other = case_without_values(case.op, case.dtype, Geometry.of(case.op, shape, params))
        if not other.violation:
            return Workload(workload.name, replace(other, layouts=case.layouts))
    return workload
