"""The classes of case that a run should meet, and the ones that a case belongs to."""

from bisect import bisect_left
from functools import cache, lru_cache
from itertools import starmap
from math import prod

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import axis_labels
from opconform.conformance.core.layout import KINDS, layout_kinds
from opconform.conformance.generate.family import cases_of
from opconform.conformance.generate.giants import POWERS, has_giants, has_long_axes
from opconform.conformance.generate.invalid import constraint_cycle
from opconform.conformance.generate.patterns import Pattern, patterns_for
from opconform.conformance.generate.sizes import GRID_LIMIT, THRESHOLDS
from opconform.conformance.generate.specs import CaseSpec
from opconform.oracle import Op

Class = tuple[str, ...]  # its kind, and then what sets it apart from the others of that kind
SWEPT: Class = ("swept",)
_WORDS = {
    "size_up_to": "size: {} up to {}",
    "size_past": "size: {} past {}",
    "long_axis": "size: axis past 65,535",
    "large_product": "size: product of axes past 65,535",
    "empty": "size: empty",
    "longest_axis": "size: axis past 2**24",
    "giant": "size: past 2**{}",
    "wide": "parameters: wide window or large pad",
    "trap": "parameters: arithmetic traps",
    "vast": "parameters: parameter past 65,535",
    "given": "parameters: {} given",
    "chosen": "parameters: {}={}",
    "values": "values: {}",
    "layout": "layout: {}",
    "strided_out": "layout: strided out",
    "invalid": "invalid: {}",
    "repeated": "behaviour: repeated call",
    "after_another": "behaviour: call after another",
    "swept": "sweep: every small case",
}


def in_words(each: Class) -> str:
    return _WORDS[each[0]].format(*([Pattern[each[1]]] if each[0] == "values" else each[1:]))


@cache
def classes_of(op: Op) -> list[Class]:
    axes = axis_labels(op, cases_of(op).ranks()[0]) if op.is_on_images else op.forward_op.signature.dimension_names
    patterns = dict.fromkeys(each for dtype in op.dtypes for each in patterns_for(op, dtype))
    sized = any(each.role in ("size", "window", "pad") for each in cases_of(op).parameters)
    return [
        *(_size_class(axis, length) for axis in axes for length in (*THRESHOLDS, THRESHOLDS[-1] + 1)),
        ("long_axis",),
        ("large_product",),
        ("empty",),
        *([("longest_axis",)] if has_long_axes(op) else []),
        *(("giant", str(power)) for power in POWERS if has_giants(op)),
        *((style,) for style in ("wide", "trap", "vast") if sized),
        *(("given", each.name) for each in op.parameters if each.kind == "flag" or each.default is None),
        *(("chosen", each.name, str(x)) for each in op.parameters if each.kind == "choice" for x in each.values),
        *(("values", each.name) for each in patterns),
        *(("layout", kind) for kind in (*KINDS, "out") if kind != "channels_last" or max(cases_of(op).ranks()) > 2),
        ("strided_out",),
        *(("invalid", constraint) for constraint in dict.fromkeys(constraint_cycle(op))),
        ("repeated",),
        ("after_another",),
        SWEPT,
    ]


def classes_met(case: Case, spec: CaseSpec) -> list[Class]:
    if case.violation:
        return [("invalid", case.violation.constraint)]
    shape, layouts = case.shape, case.layouts
    sizes = zip(axis_labels(case.op, len(shape)), shape, strict=True)
    met = list(starmap(_size_class, sizes if case.op.is_on_images else case.geometry.dimensions))
    if spec.pattern:
        met.append(("values", spec.pattern.name))
    met += [("layout", kind) for kind in layout_kinds(*layouts.values())]
    shape = max(case.geometry.shapes.values(), key=prod) if case.op.multiplies or case.op.is_formula else shape
    if prod(shape) > GRID_LIMIT:
        met.append(("long_axis",) if max(shape) > GRID_LIMIT else ("large_product",))
        if max(shape) > 2**24:
            met.append(("longest_axis",))
        met += [("giant", str(power)) for power in POWERS if case.size > 2**power]
    if spec.style in ("wide", "trap", "vast"):
        met.append((spec.style,))
    for each in case.op.parameters:
        if each.kind == "choice":
            met.append(("chosen", each.name, str(case.params[each.name])))
        elif (each.kind == "flag" or each.default is None) and case.params[each.name]:
            met.append(("given", each.name))
    if "out" in layouts:
        met.append(("layout", "out") if layouts["out"].kinds == ("contiguous",) else ("strided_out",))
    if case.repeat:
        met.append(("repeated",))
    if case.prior_calls:
        met.append(("after_another",))
    return met


@lru_cache(maxsize=4096)
def _size_class(axis: str, length: int) -> Class:
    if length > THRESHOLDS[-1]:
        return "size_past", axis, str(THRESHOLDS[-1])
    return ("size_up_to", axis, str(THRESHOLDS[bisect_left(THRESHOLDS, length)])) if length else ("empty",)
