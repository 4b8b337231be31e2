"""Other cases close to a given one: cut down or grown, in another dtype or layout, or with other values."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opconform.conformance.arrays import Array, cast, raw, with_raw
from opconform.conformance.case import Case, copied, hollow
from opconform.conformance.generate.values import counting, winning_indices
from opconform.conformance.layout import Layout
from opconform.conformance.memory import settled
from opconform.oracle import DType, Params, Shape, Tensor

_LARGEST_GROWTH = 4

Path = tuple[Any, ...]  # to one integer among the parameters


def reshaped(
    case: Case, shape: Shape, params: Params, starts: Mapping[int, int] | None = None, dropped: int | None = None
) -> Case | None:
    """The case on another input shape, its values cut from `starts` on or repeated. None if that changes validity.

    `dropped` names an axis of the case that `shape` lacks.
    """
    other = hollow(case.op, case.dtype, shape, params)
    if case.broken and case.op.forward:
        other = Case(case.op, other.params, case.inputs)
    if _constraint(other) != _constraint(case) or other.size > _LARGEST_GROWTH * case.size + 5000:
        return None
    if case.broken:
        inputs = (
            case.inputs
            if case.op.forward
            else {"input": with_raw(case.first, counting(case.dtype, other.first.count), shape)}
        )
        return Case(case.op, other.params, inputs, route=case.route)
    if other.first.count and not case.first.count:
        return None

    starts = starts or {}
    scaled = {axis: start * case.first.shape[axis] // case.shape[axis] for axis, start in starts.items()}
    values = _cut(raw(case.first).reshape(case.first.shape), other.first.shape, scaled, dropped)
    inputs = {case.op.tensors[0]: with_raw(case.first, values, other.first.shape)}
    if "indices" in case.inputs:
        # An input that the old indices chose is made to win again.
        votes = np.bincount(case.sources, minlength=case.plan.inputs).astype(np.float32)
        inputs["indices"] = winning_indices(other, _cut(votes.reshape(case.shape), shape, starts, dropped))
    layouts = case.layouts if dropped is None else {name: each.without(dropped) for name, each in case.layouts.items()}
    return _like(case, other.with_inputs(settled(inputs, layouts)), layouts)


def retyped(case: Case, dtype: DType) -> Case | None:
    if dtype.quantized or dtype not in case.op.dtypes:
        return None
    other = Case(case.op, case.params, {**case.inputs, case.op.tensors[0]: cast(case.first, dtype)})
    return _like(case, other, case.layouts) if _constraint(other) == _constraint(case) else None


def relaid(case: Case, layouts: Mapping[str, Layout]) -> Case:
    return case.with_inputs(settled(case.inputs, layouts)).relaid(layouts, case.before)


def in_layout(case: Case, kind: str) -> Case:
    """With every input in the plainest layout of a kind."""
    layout = Layout.of_kind(kind, len(case.first.shape))
    names = [name for name in case.inputs if kind != "contiguous" and (name, kind) != ("indices", "broadcast")]
    out = {"out": Layout.of_kind("contiguous", len(case.shape))} if "out" in case.layouts else {}
    return relaid(case, dict.fromkeys(names, layout) | out)


def revalued(case: Case, elements: Array) -> Case:
    return case.with_inputs(settled({**case.inputs, case.op.tensors[0]: with_raw(case.first, elements)}, case.layouts))


def twin(case: Case) -> Case:
    """The same call on other values, to be made first."""
    other: Tensor = with_raw(case.first, counting(case.dtype, case.first.count, start=42))
    return case.with_inputs({**case.inputs, case.op.tensors[0]: other}).relaid({}, (), twice=False)


def integers(params: Any, path: Path = ()) -> Iterator[tuple[Path, int]]:
    """Each integer among the parameters, the fill aside."""
    if isinstance(params, list | dict):
        for key in params if isinstance(params, dict) else range(len(params)):
            if key != "value":
                yield from integers(params[key], (*path, key))
    elif type(params) is int:
        yield path, params


def with_integer(params: Params, path: Path, number: int) -> Params:
    changed = holder = copied(params)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = number
    return changed


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _like(model: Case, case: Case, layouts: Mapping[str, Layout]) -> Case:
    case = case.routed(model.route) if model.route else case
    follows_twin = len(model.before) == 1 and (model.before[0].shape, model.before[0].params) == (
        model.shape,
        model.params,
    )
    return case.relaid(layouts, (twin(case),) if follows_twin and not case.broken else model.before, model.twice)


def _constraint(case: Case) -> str | None:
    return case.broken.constraint if case.broken else None


def _cut(array: Array, shape: Shape, starts: Mapping[int, int], dropped: int | None) -> Array:
    if 0 in shape:
        return np.zeros(shape, array.dtype)
    sizes = shape if dropped is None else (*shape[:dropped], 1, *shape[dropped:])
    for axis, n in enumerate(sizes):
        if n != array.shape[axis]:
            array = array.take(np.arange(n) + starts.get(axis, 0), axis, mode="wrap")
    return array.reshape(shape)
