"""Other cases close to a given one: cut down or grown, in another dtype or layout, or with other values."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from opconform.conformance.core.arrays import Array, cast, with_raw
from opconform.conformance.core.buffers import broadcast_inputs
from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.core.layout import Layout
from opconform.conformance.core.vectorized import window_taps
from opconform.conformance.generate.family import cases_of
from opconform.conformance.generate.values import counted_operand, counting
from opconform.oracle import DType, Shape

_LARGEST_GROWTH = 4


def reshaped(case: Case, geometry: Geometry, starts: Mapping[str, int] | None = None, dropped: str = "") -> Case | None:
    """Returns the case on another geometry, or None if that changes its validity or makes it far larger.

    Along each dimension its values are cut from `starts` on, or repeated. `dropped` names one that `geometry` lacks.
    """
    op = case.op
    if not case.violation:
        geometry = cases_of(op).consistent(case.geometry, geometry)
    other = case_without_values(op, case.dtype, geometry)
    if case.violation:
        other = other.with_inputs({name: case.inputs[name] for name in op.output_shaped})
    if _constraint(other) != _constraint(case) or other.size > _LARGEST_GROWTH * case.size + 5000:
        return None
    if case.violation:
        counted = {name: counted_operand(other, name) for name in geometry.shapes if name in other.inputs}
        return other.with_inputs(counted).routed(case.route)
    if window_taps(other.base) > _LARGEST_GROWTH * window_taps(case.base) + 2**22:
        return None
    if any(each.count and not case.inputs[name].count for name, each in other.inputs.items()):
        return None
    layouts = {}
    for name, layout in case.layouts.items():
        if (name in other.inputs or name == "out") and len(layout.order) - len(other.shape_of(name)) in (0, 1):
            lost = _lost_axis(case, name, other.shape_of(name), dropped)
            layouts[name] = layout if lost is None else layout.without(lost)
    cut = partial(_cut, case, starts or {}, dropped)
    inputs = {name: cases_of(op).carried_over(case, other, name, cut) for name in other.inputs}
    return _made_like(case, other.with_inputs(broadcast_inputs(inputs, layouts)), layouts)


def _lost_axis(case: Case, name: str, shape: Shape, dropped: str) -> int | None:
    """Returns the axis of a case's tensor that its new shape lacks, if it lacks one."""
    if len(shape) == len(case.shape_of(name)):
        return None
    names = case.axis_names(name)
    return names.index(dropped) if dropped in names else 0


def retyped(case: Case, dtype: DType) -> Case | None:
    if dtype.quantized or dtype not in case.op.dtypes:
        return None
    inputs = {
        name: each
        if (case.op.roles[name], each.dtype.kind) == ("mask", "bool")
        else cast(each, case.op.dtype_of(name, dtype))
        for name, each in case.inputs.items()
    }
    other = Case(case.op, case.params, inputs)
    return _made_like(case, other, case.layouts) if _constraint(other) == _constraint(case) else None


def in_layouts(case: Case, layouts: Mapping[str, Layout]) -> Case:
    return case.with_inputs(broadcast_inputs(case.inputs, layouts)).with_layouts(layouts, case.prior_calls)


def in_layout(case: Case, kind: str) -> Case:
    """Returns the case with every input in the plainest layout of a kind. Indices are never broadcast."""
    movable = [name for name in case.inputs if (case.op.roles[name], kind) != ("index", "broadcast")]
    layouts = {name: Layout.of_kind(kind, len(case.shape_of(name))) for name in movable if kind != "contiguous"}
    out = {"out": Layout.of_kind("contiguous", len(case.result_shape))} if "out" in case.layouts else {}
    return in_layouts(case, layouts | out)


def with_elements(case: Case, elements: Array, name: str = "") -> Case:
    """Returns the case with other elements in one operand, by default the first."""
    name = name or case.op.tensors[0]
    return case.with_inputs(broadcast_inputs({name: with_raw(case.inputs[name], elements)}, case.layouts))


def decoy_call(case: Case) -> Case:
    """Returns the same call on other values, to be made first."""
    other = with_raw(case.primary, counting(case.dtype, case.primary.count, start=42))
    return case.with_inputs({case.op.tensors[0]: other}).with_layouts({}, (), repeat=False)


def _made_like(model: Case, case: Case, layouts: Mapping[str, Layout]) -> Case:
    """Gives a case the model's route, repeat and earlier calls. A decoy of the model becomes one of the case."""
    case = case.routed(model.route) if model.route else case
    has_decoy = [(each.shape, each.params) for each in model.prior_calls] == [(model.shape, model.params)]
    earlier = (decoy_call(case),) if has_decoy and not case.violation else model.prior_calls
    return case.with_layouts(layouts, earlier, model.repeat)


def _constraint(case: Case) -> str | None:
    return case.violation.constraint if case.violation else None


def _cut(case: Case, starts: Mapping[str, int], dropped: str, array: Array, name: str, shape: Shape) -> Array:
    """Cuts or repeats elements. An axis that only goes with a dimension, as a gradient's does, starts in proportion."""
    if 0 in shape:
        return np.zeros(shape, array.dtype)
    if array.ndim - len(shape) not in (0, 1):  # as when a reduction's gradient gains the axes that are kept
        return np.resize(array, shape)
    lost = _lost_axis(case, name, shape, dropped)
    sizes = shape if lost is None else (*shape[:lost], 1, *shape[lost:])
    extents = dict(sorted(case.geometry.dimensions))
    for axis, (dimension, n) in enumerate(zip(case.axis_names(name), sizes, strict=True)):
        if n != array.shape[axis]:
            start = starts[dimension] * array.shape[axis] // extents[dimension] if dimension in starts else 0
            array = array.take(np.arange(n) + start, axis, mode="wrap")
    return array.reshape(shape)
