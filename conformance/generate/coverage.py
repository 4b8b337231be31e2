"""The classes of case that a run should meet, and the ones that a case belongs to."""

from bisect import bisect_left
from functools import cache, lru_cache
from math import prod

from opconform.conformance.case import Case
from opconform.conformance.facts import axis_names
from opconform.conformance.generate.draft import Draft
from opconform.conformance.generate.family import family_of
from opconform.conformance.generate.focus import GRID_LIMIT, THRESHOLDS
from opconform.conformance.generate.giants import POWERS
from opconform.conformance.generate.values import patterns_for
from opconform.conformance.layout import KINDS, kinds_among
from opconform.oracle import Op

_BANDS = [f"up to {t}" for t in THRESHOLDS] + [f"past {THRESHOLDS[-1]}"]
_MOODS = {"wide": "wide window or large pad", "trap": "arithmetic traps", "vast": "parameter past 65,535"}


@cache
def classes_of(op: Op) -> list[str]:
    axes = axis_names(op, family_of(op).ranks(op)[0])
    patterns = dict.fromkeys(name for dtype in op.dtypes for name in patterns_for(op, dtype))
    return [
        *(f"size: {axis} {band}" for axis in axes for band in _BANDS),
        "size: axis past 65,535",
        "size: product of axes past 65,535",
        "size: empty",
        *["size: axis past 2**24"] * (not op.forward),
        *(f"size: past 2**{power}" for power in POWERS),
        *(f"parameters: {name}" for name in _MOODS.values()),
        *(f"parameters: {each.name} given" for each in op.parameters if each.kind in ("flag", "scales")),
        *(f"values: {name}" for name in patterns),
        *(f"layout: {kind}" for kind in KINDS),
        "layout: out",
        "layout: strided out",
        *(f"invalid: {constraint}" for constraint in op.constraints),
        "behaviour: repeated call",
        "behaviour: call after another",
        "sweep: every small case",
    ]


def classes_met(case: Case, draft: Draft) -> list[str]:
    if case.broken:
        return [f"invalid: {case.broken.constraint}"]
    shape, layouts = case.shape, case.layouts
    met = [*map(_size_class, axis_names(case.op, len(shape)), shape), f"values: {draft.pattern}"]
    met += map("layout: ".__add__, kinds_among(*layouts.values()))
    if prod(shape) > GRID_LIMIT:
        met.append("size: axis past 65,535" if max(shape) > GRID_LIMIT else "size: product of axes past 65,535")
        met += ["size: axis past 2**24"] * (max(shape) > 2**24)
        met += [f"size: past 2**{power}" for power in POWERS if case.size > 2**power]
    if draft.mood in _MOODS:
        met.append(f"parameters: {_MOODS[draft.mood]}")
    for each in case.op.parameters:
        if each.kind in ("flag", "scales") and case.params[each.name]:
            met.append(f"parameters: {each.name} given")
    if "out" in layouts:
        met.append("layout: out" if layouts["out"].kinds == ("contiguous",) else "layout: strided out")
    if case.twice:
        met.append("behaviour: repeated call")
    if case.before:
        met.append("behaviour: call after another")
    return met


@lru_cache(maxsize=4096)
def _size_class(axis: str, length: int) -> str:
    return f"size: {axis} {_BANDS[bisect_left(THRESHOLDS, length)]}" if length else "size: empty"
