"""Other cases close to a given one: cut down or grown, in another dtype or layout, or with other values."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array, cast, raw, with_raw
from opconform.conformance.core.buffers import broadcast_inputs
from opconform.conformance.core.case import Case, case_without_values, copied, following_shape, geometry_parameters
from opconform.conformance.core.layout import Layout
from opconform.conformance.core.vectorized import window_taps
from opconform.conformance.generate.values import counting, winning_indices
from opconform.oracle import DType, Op, Params, Shape, Tensor

_LARGEST_GROWTH = 4

Path = tuple[Any, ...]  # to one integer among the parameters


def reshaped(
    case: Case, shape: Shape, params: Params, starts: Mapping[int, int] | None = None, dropped: int | None = None
) -> Case | None:
    """The case on another input shape, its values cut from `starts` on or repeated. None if that changes validity.

    `dropped` names an axis of the case that `shape` lacks.
    """
    op, starts = case.op, starts or {}
    params = params if case.violation else following_shape(op, case.shape, shape, params)
    other = case_without_values(
        op, case.dtype, op.suited(shape, params) if op.suited and not case.violation else shape, params
    )
    if case.violation and op.is_backward:
        kept = {name: each for name, each in case.inputs.items() if name not in op.forward_op.tensors}
        other = Case(op, other.params, {**other.inputs, **kept})
    if _constraint(other) != _constraint(case) or other.size > _LARGEST_GROWTH * case.size + 5000:
        return None
    if case.violation:
        inputs = {name: _recounted(case, name, each.shape) for name, each in other.inputs.items()}
        return Case(op, other.params, inputs, route=case.route)
    if window_taps(other.base) > _LARGEST_GROWTH * window_taps(case.base) + 2**22:
        return None
    if any(each.count and not case.inputs[name].count for name, each in other.inputs.items()):
        return None
    inputs = {name: _cut_operand(case, other, name, starts, dropped) for name in op.tensors}
    layouts = case.layouts if dropped is None else {name: each.without(dropped) for name, each in case.layouts.items()}
    return _like(case, other.with_inputs(broadcast_inputs(inputs, layouts)), layouts)


def _recounted(case: Case, name: str, shape: Shape) -> Tensor:
    tensor = case.inputs[name]
    if name not in case.op.forward_op.tensors:
        return tensor
    values = counting(tensor.dtype, prod(shape))
    return with_raw(tensor, np.zeros_like(values) if name == case.op.index_operand else values, shape)


def _cut_operand(case: Case, other: Case, name: str, starts: Mapping[int, int], dropped: int | None) -> Tensor:
    tensor, shape, role = case.inputs[name], other.inputs[name].shape, case.op.roles[name]
    if role == "index" and case.op.selects:  # an input that the old indices chose is made to win again
        votes = np.bincount(case.sources, minlength=case.base.inputs).astype(np.float32)
        return winning_indices(other, _cut(votes.reshape(case.shape), other.shape, starts, dropped))
    alike = len(tensor.shape) == len(case.shape) and role != "coordinates"
    own = {axis: at * tensor.shape[axis] // case.shape[axis] for axis, at in starts.items() if alike or not axis}
    values = _cut(raw(tensor).reshape(tensor.shape), shape, own, dropped)
    return with_raw(tensor, values % np.uint64(other.base.plane) if role == "index" else values, shape)


def at_points(case: Case, axis: int, points: slice) -> Case:
    """With only some of its coordinates: those along one of their spatial axes, counted from 0."""
    places = {case.op.coordinates_operand: 1 + axis} | ({case.op.tensors[0]: 2 + axis} if case.op.is_backward else {})
    inputs = dict(case.inputs)
    for name in filter(None, places):
        part = raw(inputs[name]).reshape(inputs[name].shape)[(slice(None),) * places[name] + (points,)]
        inputs[name] = with_raw(inputs[name], part, part.shape)
    return _like(case, Case(case.op, case.params, inputs), case.layouts)


def retyped(case: Case, dtype: DType) -> Case | None:
    if dtype.quantized or dtype not in case.op.dtypes:
        return None
    inputs = {name: each if name == case.op.index_operand else cast(each, dtype) for name, each in case.inputs.items()}
    other = Case(case.op, case.params, inputs)
    return _like(case, other, case.layouts) if _constraint(other) == _constraint(case) else None


def in_layouts(case: Case, layouts: Mapping[str, Layout]) -> Case:
    return case.with_inputs(broadcast_inputs(case.inputs, layouts)).with_layouts(layouts, case.prior_calls)


def in_layout(case: Case, kind: str) -> Case:
    """With every input in the plainest layout of a kind."""
    names = [
        name for name in case.inputs if kind != "contiguous" and (case.op.roles[name], kind) != ("index", "broadcast")
    ]
    out = {"out": Layout.of_kind("contiguous", len(case.result_shape))} if "out" in case.layouts else {}
    return in_layouts(case, {name: Layout.of_kind(kind, len(case.inputs[name].shape)) for name in names} | out)


def revalued(case: Case, elements: Array) -> Case:
    return case.with_inputs(
        broadcast_inputs({**case.inputs, case.op.tensors[0]: with_raw(case.primary, elements)}, case.layouts)
    )


def twin(case: Case) -> Case:
    """The same call on other values, to be made first."""
    other: Tensor = with_raw(case.primary, counting(case.dtype, case.primary.count, start=42))
    return case.with_inputs({**case.inputs, case.op.tensors[0]: other}).with_layouts({}, (), repeat=False)


def integers(op: Op, params: Params) -> Iterator[tuple[Path, int]]:
    """Each integer among the parameters of a geometry."""
    counted = {each.name for each in geometry_parameters(op) if each.holds_integers}
    for name in (name for name in params if name in counted):
        yield from _integers_in(params[name], (name,))


def _integers_in(value: Any, path: Path) -> Iterator[tuple[Path, int]]:
    if isinstance(value, list):
        for k, each in enumerate(value):
            yield from _integers_in(each, (*path, k))
    elif value is not None:
        yield path, value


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
    follows_twin = len(model.prior_calls) == 1 and (model.prior_calls[0].shape, model.prior_calls[0].params) == (
        model.shape,
        model.params,
    )
    return case.with_layouts(
        layouts, (twin(case),) if follows_twin and not case.violation else model.prior_calls, model.repeat
    )


def _constraint(case: Case) -> str | None:
    return case.violation.constraint if case.violation else None


def _cut(array: Array, shape: Shape, starts: Mapping[int, int], dropped: int | None) -> Array:
    if 0 in shape:
        return np.zeros(shape, array.dtype)
    sizes = shape if dropped is None else (*shape[:dropped], 1, *shape[dropped:])
    for axis, n in enumerate(sizes):
        if n != array.shape[axis]:
            array = array.take(np.arange(n) + starts.get(axis, 0), axis, mode="wrap")
    return array.reshape(shape)
