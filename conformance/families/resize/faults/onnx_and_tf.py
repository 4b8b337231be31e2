"""Faults of ONNX's and TensorFlow's resizes that no other value of a mode would give."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform.conformance.core.arrays import Array, raw_element
from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import fact
from opconform.conformance.diagnose.fault_models.marks import marking
from opconform.conformance.diagnose.fault_models.model import (
    Predictor,
    by_plan,
    defined_by,
    defined_in,
    misreads,
    plan_with,
)
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import Exact, ExpectedResults
from opconform.conformance.judge.expected import expected
from opconform.oracle import Params
from opconform.oracle.axes import shifted
from opconform.oracle.dtypes import f32
from opconform.oracle.filters import Filter
from opconform.oracle.integers import TwoTaps
from opconform.oracle.ops.tf.resize import tf_resize_bilinear
from opconform.oracle.plan import Either, IndexMap, Inside


def _scale_from_sizes(case: Case) -> ExpectedResults | None:
    if not case.params["scales"] and case.params["keep_aspect_ratio_policy"] == "stretch":
        return None
    axes = case.params["axes"]
    sizes = [case.result_shape[axis] for axis in axes or range(len(case.shape))]
    return by_plan(
        case, plan_with(case, case.params | {"scales": None, "sizes": sizes, "keep_aspect_ratio_policy": "stretch"})
    )


def _size_rounded(rounded: Callable[[float], int]) -> Predictor:
    """It says nothing of the values, for which a kernel may use either scale."""

    def predict(case: Case) -> ExpectedResults | None:
        shape = list(case.shape)
        for axis, scale in zip(case.params["axes"] or range(len(shape)), case.params["scales"] or (), strict=False):
            shape[axis] = rounded(shape[axis] * scale)
        if not case.params["scales"] or tuple(shape) == case.result_shape:
            return None
        anything = np.repeat(raw_element(0, case.dtype), math.prod(shape))
        return {case.op.results[0]: Exact(case.dtype, tuple(shape), anything, free=np.ones(len(anything), bool))}

    return predict


def _copying(copied: Callable[[Case, int], bool]) -> Predictor:
    """Some axes are left as they are, whatever their scale and their region."""

    def predict(case: Case) -> ExpectedResults | None:
        base = case.base
        axes, inside = list(base.axes), list(base.inside or ())
        for k, axis in enumerate(base.axes):
            if axis.size == axis.length and copied(case, k):
                axes[k] = shifted(axis.size, 0, 0)
                inside[k : k + 1] = [Inside(*[range(axis.size)] * 3)] * bool(inside)
        return by_plan(case, replace(base, axes=axes, inside=inside or None)) if axes != list(base.axes) else None

    return predict


def _negative_axes_kept(case: Case) -> ExpectedResults | None:
    negative = [axis % len(case.shape) for axis in case.params["axes"] or () if axis < 0]
    axes = [shifted(axis.size, 0, 0) if k in negative else axis for k, axis in enumerate(case.base.axes)]
    inside = case.base.inside and [
        Inside(*[range(case.shape[k])] * 3) if k in negative else each for k, each in enumerate(case.base.inside)
    ]
    output = IndexMap(tuple(axis.length for axis in axes))
    return by_plan(case, replace(case.base, axes=axes, output=output, inside=inside)) if negative else None


def _without_negative_axes(params: Params) -> Params:
    axes = params["axes"] or ()
    kept = [k for k, axis in enumerate(axes) if axis >= 0]
    places = {"axes": kept, "sizes": kept, "scales": kept, "roi": kept + [k + len(axes) for k in kept]}
    return {name: [params[name][k] for k in at] for name, at in places.items() if params[name] and kept}


def _has_unit_scale(case: Case, k: int) -> bool:
    axes = [axis % len(case.shape) for axis in case.params["axes"] or range(len(case.shape))]
    return not case.params["scales"] or k not in axes or case.params["scales"][axes.index(k)] == 1


def _past_the_end(case: Case) -> ExpectedResults | None:
    """Marks the outputs whose fixed-point sample has run past the last input."""
    right = expected(case)[case.op.results[0]]
    if not isinstance(right, Exact) or case.dtype.kind != "int":
        return None
    free = np.zeros(right.shape, bool)
    for k, axis in enumerate(case.base.axes):
        if isinstance(axis.weighting, TwoTaps):
            past = np.array([axis.weighting.pair(o)[1][1] >= 1 for o in range(axis.length)])
            free |= past.reshape(-1, *[1] * (free.ndim - 1 - k))
    return {case.op.results[0]: replace(right, free=free.ravel())} if free.any() else None


def _all_nan(case: Case) -> ExpectedResults | None:
    if not isinstance(case.base, Either) or not (fact(case, "nan") or fact(case, "infinity")):
        return None
    nans = np.repeat(raw_element(case.dtype.encode(math.nan), case.dtype), case.base.outputs)
    return {case.op.results[0]: Exact(case.dtype, case.result_shape, nans)}


def _on_an_element(case: Case) -> Array:
    """Marks the outputs whose sample is a whole number, along some axis that is not exact in floating point."""
    plan = plan_with(case, case.params | {"mode": "linear"})
    marks = np.zeros(plan.output.shape, bool)
    for k, axis in enumerate(plan.axes):
        if isinstance(filter := axis.weighting, Filter) and not filter.dyadic:
            samples = float(filter.start) + float(filter.step) * np.arange(axis.length)
            marks |= (abs(samples - np.rint(samples)) < 1e-9).reshape(-1, *[1] * (marks.ndim - 1 - k))
    if marks.shape != case.result_shape:
        raise ValueError("it is read with another size")
    return marks.ravel()


def _without_filter_flags(params: Params) -> Params:
    return {"antialias": False, "exclude_outside": False} if params["antialias"] and params["exclude_outside"] else {}


FAULT_MODELS = Table()
add = FAULT_MODELS.adder(_of_onnx := defined_in("onnx.resize"))
add("scale-from-sizes", "the scale is derived from the sizes, and the given one only sets those", _scale_from_sizes)
_copies = map(_copying, (lambda case, k: case.shape == case.result_shape, _has_unit_scale, lambda case, k: True))
add("same-size-copied", "where a size stays the same the input is copied, whatever the scale and `roi`", *_copies)
_kept = _negative_axes_kept, misreads(_without_negative_axes)[0]
add("negative-axes-ignored", "an axis that is given by a negative number is not resized", *_kept)
add("filter-flags-ignored", "antialias and exclude_outside are both ignored", misreads(_without_filter_flags)[0])
_TIMES_ZERO = "`nearest` multiplies the other neighbour by 0, which makes NaN of an infinity or a NaN there"
add("neighbour-times-zero", _TIMES_ZERO, _all_nan, per_element=True)
_sizes = map(_size_rounded, (math.ceil, lambda x: math.ceil(f32(x)), lambda x: int(f32(x) + 0.5)))
add("size-not-floored", "the output's size is rounded to the nearest, or up, and not down", *_sizes)
_with_zeros = misreads(lambda params: {"extrapolation_value": 0})[0]
add("extrapolation-value-ignored", "a sample outside the input gives 0, not extrapolation_value", _with_zeros)
_PAST_THE_END = "only the outputs differ whose sample, by a step that was rounded up, lies past the last input"
add("step-runs-past-the-end", _PAST_THE_END, _past_the_end, applies=defined_by(tf_resize_bilinear), vague=True)
_ON_AN_INPUT = "only the elements differ whose sample lies just on an input"
FAULT_MODELS.append(marking("whole-samples", _ON_AN_INPUT, _on_an_element, _of_onnx))
