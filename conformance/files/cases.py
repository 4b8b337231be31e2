"""Case files: reading, and writing."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.arrays import raw, with_raw
from opconform.conformance.case import Case
from opconform.conformance.conditions import layout_kind
from opconform.conformance.errors import UsageError, unknown
from opconform.conformance.files import limits
from opconform.conformance.files.elements import data_from, data_to, number_from, number_to
from opconform.conformance.files.text import at, check_version, read_document, table, typed
from opconform.conformance.generate.values import COUNTING_PERIOD
from opconform.conformance.layout import Layout
from opconform.conformance.memory import settled
from opconform.conformance.names import dtype_named, op_named
from opconform.conformance.verdict import comparable
from opconform.oracle import Op, Params, Quantization, Shape, Tensor
from opconform.reports.ownership import not_ours
from opconform.reports.write import case_text

REFUSAL = "refusal"
SAVED_PERIOD = 1009  # a large tensor whose values repeat with this period is saved as one period
_CASE_KEYS = ("version", "op", "params", "inputs", "expected", "out", "before", "twice", "route")
_TENSOR_KEYS = ("dtype", "shape", "data", "repeat", "sampled", "layout", "quantization")


def read_cases(path: Path) -> list[Case]:
    document = read_document(path)
    with at(path):
        if not isinstance(document, list):
            return [case_from(document)]
        cases = []
        for number, each in enumerate(document, 1):
            with at(f"case {number}"):
                cases.append(case_from(each))
        return cases


def case_from(document: Any) -> Case:
    notes = _notes(table(document), _CASE_KEYS)
    source = table(document, required=("op", "inputs"))
    check_version(source)
    op = op_named(source["op"])
    with at("params"):
        params = params_from(op, source.get("params") or {})
    inputs, layouts = {}, {}
    with at("inputs"):
        given = table(source["inputs"], op.tensors, op.tensors)
    for name in op.tensors:
        with at(f"inputs.{name}"):
            inputs[name] = comparable(name, _tensor_from(given[name]))
            notes |= {f"{name}.{key}": note for key, note in _notes(given[name], _TENSOR_KEYS).items()}
            if given[name].get("layout") is not None:
                layouts[name] = _layout_from(given[name]["layout"], inputs[name].shape)
                if not inputs[name].repeats and settled(inputs, layouts)[name] != inputs[name]:
                    raise UsageError("the data varies along an axis that the layout broadcasts")
    case = Case(
        op,
        params,
        inputs,
        layouts,
        twice=typed(source, "twice", bool, False),
        route=typed(source, "route", str, ""),
        notes=notes,
    )
    if len({tensor.repeats for tensor in inputs.values()}) > 1:
        raise UsageError("its tensors differ in shape")
    case = replace(case, expected=_expected_from(case, source.get("expected")), before=_before_from(source))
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
    for name in table(given):
        if name not in names:
            raise unknown(f"parameter of {op.name}:", name, names)
    return op.spell_out(
        {name: number_from(value) if name == "value" else _whole(value) for name, value in given.items()}
    )


def _whole(value: Any) -> Any:
    """Some tools write every number with a point."""
    if isinstance(value, list):
        return [_whole(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _notes(source: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """Other keys are notes, unless one looks like a slip for a key that is absent."""
    notes = {key: value for key, value in source.items() if key not in known}
    absent = [key for key in known if key not in source]
    for key in notes:
        if near := difflib.get_close_matches(key.strip().lower()[:40], absent, n=1, cutoff=0.8):
            raise UsageError(f"unknown key {key!r}; did you mean {near[0]!r}?")
    return notes


def _before_from(source: Mapping[str, Any]) -> tuple[Case, ...]:
    cases = []
    for number, each in enumerate(typed(source, "before", list, []), 1):
        with at(f"before {number}"):
            cases.append(case_from(each))
    return tuple(cases)


def _expected_from(case: Case, expected: Any) -> dict[str, Tensor]:
    if expected == REFUSAL:
        if not case.broken:
            raise UsageError("it expects a refusal, but the case is valid")
        return {}
    if case.broken:
        raise UsageError(f'{case.broken} To test that it is refused, add "expected": "{REFUSAL}".')
    with at("expected"):
        given = table(expected or {}, case.op.results)
    tensors = {}
    for name, each in given.items():
        with at(f"expected.{name}"):
            tensors[name] = _tensor_from(each, case.first.quantization)
            _notes(each, _TENSOR_KEYS)
            if case.giant or tensors[name].repeats:
                raise UsageError("a giant cannot have an expected result")
    return tensors


def _tensor_from(document: Any, quantization: Quantization | None = None) -> Tensor:
    _notes(table(document), _TENSOR_KEYS)
    source = table(document, required=("dtype", "data"))
    dtype, repeats = dtype_named(source["dtype"]), typed(source, "repeat", bool, False)
    values, nesting = _flattened(source["data"])
    shape = sizes_from(source["shape"], "shape") if source.get("shape") is not None else nesting
    limits.check_shape(shape, giant=repeats)
    count = prod(shape)
    if len(nesting) > 1 and nesting != shape[: len(nesting) if not count else None]:
        raise UsageError(f"the data is nested as {list(nesting)}, but the shape is {list(shape)}")
    if len(values) != count and not (repeats and 0 < len(values) < count):
        raise UsageError(f"shape {list(shape)} needs {count} values, got {len(values)}")
    if "quantization" in source:
        quantization = _quantization_from(
            source["quantization"], dtype.lowest if dtype.quantized else 0, dtype.largest if dtype.quantized else 0
        )
    if dtype.quantized != (quantization is not None):
        raise UsageError("qint8, quint8 and qint32 need a quantization, and other dtypes take none")
    with at("data"):
        tensor = Tensor(dtype, shape, data_from(values, dtype), quantization)
    stays_short = count >= limits.GIANT_FROM or typed(source, "sampled", bool, False)
    return with_raw(tensor, np.resize(raw(tensor), count)) if tensor.repeats and not stays_short else tensor


def _quantization_from(document: Any, lowest: float, largest: float) -> Quantization:
    with at("quantization"):
        source = table(document, Quantization._fields, Quantization._fields)
        scale, zero_point = typed(source, "scale", float, 0), typed(source, "zero_point", int, 0)
        if not (1e-30 < scale < 1e30 and lowest <= zero_point <= largest):
            raise UsageError("it needs a quantized dtype, a positive scale, and a zero point within the dtype")
        return Quantization(float(scale), zero_point)


def _flattened(data: Any) -> tuple[list[Any], Shape]:
    values, shape = [data], []
    while any(isinstance(each, list) for each in values):
        if not all(isinstance(each, list) and len(each) == len(values[0]) for each in values):
            raise UsageError("the data is nested unevenly")
        shape.append(len(values[0]))
        values = [item for each in values for item in each]
    return values, tuple(shape)


def sizes_from(value: Any, what: str) -> Shape:
    sizes = _whole(value)
    if not isinstance(sizes, list) or not all(type(n) is int and n >= 0 for n in sizes):
        raise UsageError(f"{what} must be a list of integers, none negative; got {value!r:.60}")
    return tuple(sizes)


def _layout_from(document: Any, shape: Shape) -> Layout:
    rank = len(shape)
    if isinstance(document, str):
        return Layout.of_kind(layout_kind(document), rank)
    with at("layout"):
        source = table(document, ("order", "step", "gap", "offset", "strides"))
        lists = {key: sizes_from(value, key) for key, value in source.items() if key != "offset"}
        (offset,) = sizes_from([source.get("offset", 0)], "offset")
        if any(len(each) != rank for each in lists.values()):
            raise UsageError(f"each list needs {rank} entries")
        if "strides" in lists:
            layout = Layout.from_strides(shape, lists["strides"], offset) if len(lists) == 1 else None
            if layout is None:
                raise UsageError("strides must not make elements overlap, and come without order, step and gap")
            return layout
        plain = Layout.of_kind("contiguous", rank)
        if sorted(lists.get("order", plain.order)) != list(plain.order):
            raise UsageError("order must list each axis once")
        return Layout(
            lists.get("order", plain.order), lists.get("step", plain.step), lists.get("gap", plain.gap), offset
        )


def case_to(case: Case, *, whole: bool = False) -> dict[str, Any]:
    """With `whole`, every element is listed, even of a tensor that repeats."""
    params = {name: number_to(value) for name, value in case.params.items() if value is not None}
    inputs = {name: tensor_to(tensor, whole, case.layouts.get(name)) for name, tensor in case.inputs.items()}
    optional = {
        "out": _layout_to(case.layouts["out"]) if "out" in case.layouts else None,
        "before": [case_to(other) for other in case.before],
        "twice": case.twice,
        "route": case.route,
        "expected": REFUSAL if case.broken else {name: tensor_to(each, whole) for name, each in case.expected.items()},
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
    return document | ({"repeat": True} if tensor.repeats else {}) | {"data": data_to(tensor)}


def one_period(tensor: Tensor) -> Tensor:
    """The same tensor with shorter data, if it repeats as shrunk cases do."""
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
    lists = {
        key: list(getattr(layout, key))
        for key in ("order", "step", "gap")
        if getattr(layout, key) != getattr(plain, key)
    }
    return lists | ({"offset": layout.offset} if layout.offset else {})


def cases_text(cases: Iterable[Case], *, whole: bool = False) -> str:
    return "[\n" + ",\n".join(case_text(case_to(case, whole=whole)) for case in cases) + "\n]\n"


def refuse_to_replace_cases(path: Path, written_by_us: Callable[[Case], bool]) -> list[Case]:
    """The cases that are about to be replaced. Raises FileExistsError if the file holds anything of the user's."""
    try:
        cases = read_cases(path) if path.exists() and path.stat().st_size else []
    except UsageError:
        raise not_ours(path) from None
    if not all(map(written_by_us, cases)):
        raise not_ours(path)
    return cases
