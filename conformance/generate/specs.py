"""Draws one valid case. Values come last, so that a case outside a backend's domain costs little."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import cycle
from typing import NamedTuple

from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.family import cases_of, with_values
from opconform.conformance.generate.patterns import Pattern, patterns_for
from opconform.conformance.generate.sizes import GRID_LIMIT, REGULAR, SizeClass, shape_for
from opconform.oracle import DType, Op, Quantization

_LAYOUTS = (
    ("contiguous",) * 9
    + ("channels_last",) * 5
    + ("permuted", "sliced", "sliced", "broadcast", "misaligned", "misaligned")
)


class CaseSpec(NamedTuple):
    case: Case  # without values, unless it has no pattern
    pattern: Pattern | None = None
    seed: int = 0
    style: str = ""

    def materialize(self) -> Case:
        if not self.pattern:
            return self.case
        case = with_values(self.case, self.pattern, self.seed)
        earlier = tuple(with_values(other, Pattern.ORDINARY, self.seed + 7) for other in case.prior_calls)
        return case.with_layouts(case.layouts, earlier) if earlier else case


def draw_spec(draw: Draw, op: Op, dtype: DType, focus: SizeClass) -> CaseSpec:
    case = drawn_case(draw, op, dtype, focus)
    layouts = {}
    kind = draw.choice(_LAYOUTS)
    for name in case.inputs:
        # The other operands mostly lie as the first does. Indices are never broadcast, which would change them.
        own = kind if name == op.tensors[0] or draw.chance(0.6) else draw.choice(_LAYOUTS)
        if own != "contiguous" and (op.roles[name], own) != ("index", "broadcast"):
            layouts[name] = drawn_layout(draw, own, len(case.inputs[name].shape))
    if draw.chance(0.2) and not dtype.quantized:
        own = draw.choice(_LAYOUTS)
        layouts["out"] = drawn_layout(draw, "sliced" if own == "broadcast" else own, len(case.result_shape))
    extra = draw.integer(0, 19) if case.size < 3000 else 9
    before = (case,) if extra == 0 else _neighbour(draw, case) if extra == 1 else ()
    placed = case.with_layouts(layouts, before, repeat=extra in (2, 3))
    pattern = draw.choice(patterns_for(op, dtype))
    if op.computes and dtype.inexact and focus.style == "wide" and draw.chance(cases_of(op).SAME_SIGN_IF_WIDE):
        pattern = Pattern.SAME_SIGN
    elif not op.computes and case.primary.count >= 100 and draw.chance(0.4):
        pattern = Pattern.PATCHWORK  # few cases reach any one size class, so each should hold every kind of value
    return CaseSpec(placed, cases_of(op).pattern_for(case, pattern), draw.integer(0, 2**31), focus.style)


def drawn_case(draw: Draw, op: Op, dtype: DType, focus: SizeClass) -> Case:
    """Returns a case without values: the first drawn that is cheap to judge, or else the cheapest of several."""
    cases, candidates = cases_of(op), []
    ranks = cases.ranks()
    any_rank = focus.sizes == "small" or (focus.sizes == "axis" and focus.any_rank and focus.length <= GRID_LIMIT)
    for _ in range(6):
        rank = draw.choice(ranks) if any_rank else ranks[0]
        geometry = cases.drawn(draw, dtype, shape_for(draw, op, rank, focus), focus.style)
        case = with_quantization(draw, case_without_values(op, dtype, geometry))
        if cases.is_cheap(case, focus.style):
            return case
        candidates.append(case)
    return min(candidates, key=cases.cost)


def with_quantization(draw: Draw, case: Case) -> Case:
    """Draws a scale and a zero point for a case, if its dtype needs them."""
    if not case.dtype.quantized:
        return case
    quantization = Quantization(draw.choice((0.25, 0.125, 1.0, 0.0625)), draw.choice((0, 3, 100)))
    return Case(case.op, case.params, {case.op.tensors[0]: replace(case.primary, quantization=quantization)})


@cache
def example(op: Op, dtype: DType) -> Case:
    """Returns a plain case that any implementation of the op should run."""
    case = drawn_case(Seeded(f"example/{op}"), op, dtype, SizeClass("small", "usual"))
    return with_values(case, Pattern.ORDINARY, 1)


def examples(op: Op, dtype: DType) -> Iterator[Case]:
    """Yields `example`, and then small cases of every kind, for a backend whose domain leaves it out."""
    yield example(op, dtype)
    draw = Seeded(f"examples/{op}")
    for focus in cycle(focus for focus in REGULAR if focus.length < 300 and focus.sizes != "empty"):
        case = draw_spec(draw, op, dtype, focus).case
        layouts = {name: layout for name, layout in case.layouts.items() if name != "out"}
        yield with_values(case.with_layouts(layouts, (), repeat=False), Pattern.ORDINARY, 1)


def _neighbour(draw: Draw, case: Case) -> tuple[Case, ...]:
    """Draws a call on the same shape with other parameters, which fools a cache that is keyed by too little."""
    other = case_without_values(case.op, case.dtype, cases_of(case.op).drawn(draw, case.dtype, case.shape, "small"))
    return (other,) if other.size < 6000 and not case.dtype.quantized else ()


def drawn_layout(draw: Draw, kind: str, rank: int) -> Layout:
    if kind in ("contiguous", "channels_last") or not rank:
        return Layout.of_kind(kind, rank)
    dense = Layout.of_kind("channels_last" if draw.chance(0.15) else "contiguous", rank)
    if kind == "misaligned":
        return Layout(dense.order, dense.step, dense.gap, draw.choice((1, 1, 2, 3, 5)))
    if kind == "permuted":
        return Layout(tuple(draw.shuffled(range(rank))), dense.step, dense.gap)
    axis, step, gap = draw.integer(0, rank - 1), list(dense.step), list(dense.gap)
    if kind == "broadcast":
        step = [0 if other == axis or draw.chance(0.25) else 1 for other in range(rank)]
    elif draw.chance(0.5):
        step[draw.choice((axis, rank - 1))] = 2
    else:
        gap[draw.choice((axis, rank - 1))] = draw.integer(1, 4)
    return Layout(dense.order, tuple(step), tuple(gap), draw.choice((0, 0, 1, 4)) if kind == "sliced" else 0)
