"""The classes of case that a run should meet, and the ones that a case belongs to."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from math import prod

from opconform.conformance.case import Case
from opconform.conformance.facts import axis_names, fact
from opconform.conformance.generate.draft import Draft
from opconform.conformance.generate.family import family_of
from opconform.conformance.generate.focus import GRID_LIMIT, THRESHOLDS
from opconform.conformance.generate.giants import POWERS
from opconform.conformance.generate.values import patterns_for
from opconform.conformance.layout import KINDS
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


def classes_met(case: Case, draft: Draft) -> Iterator[str]:
    if case.broken:
        yield f"invalid: {case.broken.constraint}"
        return
    shape, size = case.shape, case.size
    for axis, n in zip(axis_names(case.op, len(shape)), shape, strict=True):
        yield f"size: {axis} {_BANDS[bisect_left(THRESHOLDS, n)]}" if n else "size: empty"
    if prod(shape) > GRID_LIMIT:
        yield "size: axis past 65,535" if max(shape) > GRID_LIMIT else "size: product of axes past 65,535"
        yield from (f"size: past 2**{power}" for power in POWERS if size > 2**power)
    if draft.mood in _MOODS:
        yield f"parameters: {_MOODS[draft.mood]}"
    for each in case.op.parameters:
        if each.kind in ("flag", "scales") and case.params[each.name]:
            yield f"parameters: {each.name} given"
    yield f"values: {draft.pattern}"
    for kind in fact(case, "layout"):
        yield f"layout: {kind}"
    if "out" in case.layouts:
        yield "layout: out" if case.layouts["out"].kinds == ("contiguous",) else "layout: strided out"
    if case.twice:
        yield "behaviour: repeated call"
    if case.before:
        yield "behaviour: call after another"
