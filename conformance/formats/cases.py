"""Reads and writes case files."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import raw, with_int64_indices, with_raw
from opconform.conformance.core.buffers import broadcast_inputs
from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import layout_kind
from opconform.conformance.core.errors import UsageError, at, unknown
from opconform.conformance.core.layout import Layout
from opconform.conformance.core.names import dtype_named, op_named
from opconform.conformance.formats import limits, schema
from opconform.conformance.formats.elements import parse_data, parse_number, spell_data, spell_number
from opconform.conformance.formats.schema import closed_object, validate
from opconform.conformance.formats.text import read_document
from opconform.conformance.generate.values import COUNTING_PERIOD
from opconform.oracle import OPS, Op, Params, Quantization, Shape, Tensor
from opconform.reports.ownership import not_ours
from opconform.reports.text import case_text

REFUSAL = "refusal"
SAVED_PERIOD = 1009  # a large tensor whose values repeat with this period is saved as one period
_SIZE = {**schema.INTEGER, "minimum": 0}
SIZES = {**schema.LIST, "items": _SIZE}
_PARTS: dict[str, Any] = {name: {} for name in ("op", "params", "inputs", "expected", "out")}  # each is checked apart
_CASE = closed_object(
    ("op", "inputs"), version=schema.VERSION, **_PARTS, before=schema.LIST, twice=schema.FLAG, route=schema.TEXT
)
_SCALE = {**schema.NUMBER, "minimum": 1e-30, "maximum": 1e30}
_QUANTIZATION = closed_object(Quantization._fields, scale=_SCALE, zero_point=schema.INTEGER)
_FLAGS = dict.fromkeys(("repeat", "sampled"), schema.FLAG)
_TENSOR = closed_object(
    ("dtype", "data"), dtype={}, shape=SIZES, data={}, **_FLAGS, layout={}, quantization=_QUANTIZATION
)
_PER_AXIS = ("order", "step", "gap")  # the fields of a layout that are lists
_LAYOUT = closed_object(order=SIZES, step=SIZES, gap=SIZES, offset=_SIZE, strides=SIZES)


def read_cases(path: Path) -> list[Case]:
    document = read_document(path)
    with at(path):
        return _cases_from(document, "case", OPS) if isinstance(document, list) else [case_from(document)]


def case_from(document: Any, ops: Mapping[str, Op] = OPS) -> Case:
    source, notes = _with_notes(document, _CASE)
    op = op_named(source["op"], ops)
    with at("params"):
        params = params_from(op, source.get("params") or {})
    inputs, layouts = {}, {}
    required = [each.name for each in op.signature.operands if not each.optional]
    with at("inputs"):
        given = validate(source["inputs"], closed_object(required, **{name: {} for name in op.tensors}))
    for name in (name for name in op.tensors if name in given):
        with at(f"inputs.{name}"):
            inputs[name] = with_int64_indices(op, name, _tensor_from(given[name]))
            notes |= {f"{name}.{key}": note for key, note in given[name].items() if key not in _TENSOR["properties"]}
            if given[name].get("layout") is not None:
                layouts[name] = _layout_from(given[name]["layout"], inputs[name].shape)
                if not inputs[name].repeats and broadcast_inputs(inputs, layouts)[name] != inputs[name]:
                    raise UsageError("the data varies along an axis that the layout broadcasts")
    repeat, route = source.get("twice", False), source.get("route", "")
    case = Case(op, params, inputs, layouts, repeat=repeat, route=route, notes=notes)
    if len({tensor.repeats for tensor in inputs.values()}) > 1:
        raise UsageError("its tensors differ in shape")
    case = replace(case, expected=_expected_from(case, source.get("expected")))
    case = replace(case, prior_calls=tuple(_cases_from(source.get("before", []), "before", ops)))
    if source.get("out") is not None:
        with at("out"):
            out = _layout_from(source["out"], case.result_shape)
            if 0 in out.step:
                raise UsageError("it cannot be broadcast")
        case = replace(case, layouts={**layouts, "out": out})
    limits.check_case(case)
    return case


def params_from(op: Op, given: Any) -> Params:
    names = [parameter.name for parameter in op.parameters]
    for name in validate(given, schema.TABLE, nulls=True):
        if name not in names:
            raise unknown(f"parameter of {op.name}:", name, names)
    numbers = [each.name for each in op.parameters if each.kind in ("number", "real", "reals")]
    return op.normalize({name: parse_number(each) if name in numbers else _whole(each) for name, each in given.items()})


def _whole(value: Any) -> Any:
    """Makes integers of whole floats, since some tools write every number with a point."""
    if isinstance(value, list):
        return [_whole(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _with_notes(document: Any, allowed: schema.Schema) -> tuple[dict[str, Any], dict[str, Any]]:
    """Splits off the keys that the schema lacks, as notes, unless one looks like a slip for a key that is absent."""
    known = allowed["properties"]
    items = document.items() if isinstance(document, dict) else ()
    notes = {key: value for key, value in items if key not in known}
    absent = [key for key in known if notes and key not in document]
    for key in notes:
        if near := difflib.get_close_matches(key.strip().lower()[:40], absent, n=1, cutoff=0.8):
            raise UsageError(f"unknown key {key!r}; did you mean {near[0]!r}?")
    return validate({key: value for key, value in items if key in known} if notes else document, allowed), notes


def _cases_from(documents: Iterable[Any], label: str, ops: Mapping[str, Op]) -> list[Case]:
    cases = []
    for number, each in enumerate(documents, 1):
        with at(f"{label} {number}"):
            cases.append(case_from(each, ops))
    return cases


def _expected_from(case: Case, expected: Any) -> dict[str, Tensor]:
    if expected == REFUSAL:
        if not case.violation:
            raise UsageError("it expects a refusal, but the case is valid")
        return {}
    if case.violation:
        raise UsageError(f'{case.violation} To test that it is refused, add "expected": "{REFUSAL}".')
    with at("expected"):
        given = validate(expected or {}, closed_object(**{name: {} for name in case.op.results}))
    tensors = {}
    for name, each in given.items():
        with at(f"expected.{name}"):
            tensors[name] = _tensor_from(each, case.primary.quantization)
            if case.giant or tensors[name].repeats:
                raise UsageError("a giant cannot have an expected result")
    return tensors


def _tensor_from(document: Any, quantization: Quantization | None = None) -> Tensor:
    source = _with_notes(document, _TENSOR)[0]
    dtype, repeats = dtype_named(source["dtype"]), source.get("repeat", False)
    values, nesting = _flattened(source["data"])
    shape = tuple(map(int, source["shape"])) if "shape" in source else nesting
    limits.check_shape(shape, giant=repeats)
    count = prod(shape)
    if len(nesting) > 1 and nesting != shape[: len(nesting) if not count else None]:
        raise UsageError(f"the data is nested as {list(nesting)}, but the shape is {list(shape)}")
    if len(values) != count and not (repeats and 0 < len(values) < count):
        raise UsageError(f"shape {list(shape)} needs {count} values, got {len(values)}")
    if "quantization" in source:
        quantization = Quantization(float(source["quantization"]["scale"]), int(source["quantization"]["zero_point"]))
        within = dtype.quantized and dtype.lowest <= quantization.zero_point <= dtype.largest
        if dtype.quantized and not (within and quantization.scale > 0):
            raise UsageError("quantization: it needs a positive scale, and a zero point within the dtype")
    if dtype.quantized != (quantization is not None):
        raise UsageError("qint8, quint8 and qint32 need a quantization, and other dtypes take none")
    with at("data"):
        tensor = Tensor(dtype, shape, parse_data(values, dtype), quantization)
    stays_short = count >= limits.GIANT_FROM or source.get("sampled", False)
    return with_raw(tensor, np.resize(raw(tensor), count)) if tensor.repeats and not stays_short else tensor


def _flattened(data: Any) -> tuple[list[Any], Shape]:
    values, shape = [data], []
    while any(isinstance(each, list) for each in values):
        if not all(isinstance(each, list) and len(each) == len(values[0]) for each in values):
            raise UsageError("the data is nested unevenly")
        shape.append(len(values[0]))
        values = [item for each in values for item in each]
    return values, tuple(shape)


def _layout_from(document: Any, shape: Shape) -> Layout:
    rank = len(shape)
    if isinstance(document, str):
        return Layout.of_kind(layout_kind(document), rank)
    with at("layout"):
        source = validate(document, _LAYOUT)
        lists = {key: tuple(map(int, value)) for key, value in source.items() if key != "offset"}
        offset = int(source.get("offset", 0))
        if any(len(each) != rank for each in lists.values()):
            raise UsageError(f"each list needs {rank} entries")
        if "strides" in lists:
            layout = Layout.from_strides(shape, lists["strides"], offset) if len(lists) == 1 else None
            if layout is None:
                raise UsageError("strides must not make elements overlap, and come without order, step and gap")
            return layout
        plain = Layout.of_kind("contiguous", rank)
        order, step, gap = (lists.get(key, getattr(plain, key)) for key in _PER_AXIS)
        if sorted(order) != list(plain.order):
            raise UsageError("order must list each axis once")
        return Layout(order, step, gap, offset)


def case_to(case: Case, *, whole: bool = False) -> dict[str, Any]:
    """Returns a case as a document. With `whole`, every element is listed, even of a tensor that repeats."""
    params = {name: spell_number(value) for name, value in case.params.items() if value is not None}
    inputs = {name: tensor_to(tensor, whole, case.layouts.get(name)) for name, tensor in case.inputs.items()}
    results = {name: tensor_to(each, whole) for name, each in case.expected.items()}
    optional = {
        "out": _layout_to(case.layouts["out"]) if "out" in case.layouts else None,
        "before": [case_to(other) for other in case.prior_calls],
        "twice": case.repeat,
        "route": case.route,
        "expected": REFUSAL if case.violation else results,
    }
    given = {key: value for key, value in optional.items() if value}
    return {"version": 1, "op": case.op.name, "params": params, "inputs": inputs, **given, **case.notes}


def tensor_to(tensor: Tensor, whole: bool, layout: Layout | None = None) -> dict[str, Any]:
    document: dict[str, Any] = {"dtype": tensor.dtype.name, "shape": list(tensor.shape)}
    if layout:
        document["layout"] = _layout_to(layout)
    if tensor.quantization:
        document["quantization"] = tensor.quantization._asdict()
    if tensor.repeats and tensor.count < limits.GIANT_FROM:
        document["sampled"] = True
    if tensor.count > 1000 and not whole:
        tensor = one_period(tensor)
    return document | ({"repeat": True} if tensor.repeats else {}) | {"data": spell_data(tensor)}


def one_period(tensor: Tensor) -> Tensor:
    """Returns the same tensor with shorter data, if it repeats as shrunk cases do."""
    for period in (1, 2, 8, 16, COUNTING_PERIOD, SAVED_PERIOD):
        step = period * tensor.dtype.size
        if not tensor.repeats and step < len(tensor.data) and tensor.data[step:] == tensor.data[:-step]:
            return replace(tensor, data=tensor.data[:step])
    return tensor


def _layout_to(layout: Layout) -> Any:
    rank = len(layout.order)
    if layout == Layout.of_kind(layout.kinds[0], rank):
        return layout.kinds[0]
    plain = Layout.of_kind("contiguous", rank)
    lists = {key: list(getattr(layout, key)) for key in _PER_AXIS if getattr(layout, key) != getattr(plain, key)}
    return lists | ({"offset": layout.offset} if layout.offset else {})


def cases_text(cases: Iterable[Case], *, whole: bool = False) -> str:
    return "[\n" + ",\n".join(case_text(case_to(case, whole=whole)) for case in cases) + "\n]\n"


def refuse_to_replace_cases(path: Path, written_by_us: Callable[[Case], bool]) -> list[Case]:
    """Returns the cases that are about to be replaced, or raises FileExistsError if any is the user's."""
    try:
        cases = read_cases(path) if path.exists() and path.stat().st_size else []
    except UsageError:
        raise not_ours(path) from None
    if not all(map(written_by_us, cases)):
        raise not_ours(path)
    return cases
