"""Fresh cases to test a region on: drawn as a run draws them, or changed a little from one that failed."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, count
from math import prod

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.facts import by_role, fact
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.core.layout import KINDS, Layout
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.family import cases_of, with_values
from opconform.conformance.generate.giants import with_repeating_values
from opconform.conformance.generate.invalid import invalid_case
from opconform.conformance.generate.patterns import Pattern, patterns_for, plainest_pattern
from opconform.conformance.generate.sizes import REGULAR
from opconform.conformance.generate.specs import CaseSpec, draw_spec
from opconform.conformance.generate.variations import in_layout, in_layouts, reshaped, retyped

Knob = tuple[int, Callable[[int], Geometry]]  # a size or an integer parameter, and the call with another
_OTHER_CHANGES = ("dtype", "dtype", "layout", "layout", "route", "out", "rank", "parameter", "parameter", "parameter")


def drawn(draw: Draw, like: Case, support: Support) -> Iterator[CaseSpec]:
    """Yields cases without end. They are invalid if `like` is, and mostly in the same way."""
    op, dtypes = like.op, [dtype for dtype in like.op.dtypes if support.has(dtype)]
    for turn in count():
        dtype, route = like.dtype if draw.chance(0.3) else draw.choice(dtypes), draw.choice(support.routes)
        if like.violation:
            constraint = like.violation.constraint if draw.chance(0.6) else draw.choice(list(op.constraints))
            case = invalid_case(draw, op, dtype, constraint, turn) if constraint in op.constraints else None
            yield CaseSpec((case or like).with_layouts({}, ()).routed(route))
        else:
            fresh = draw_spec(draw, op, dtype, draw.choice(REGULAR))
            alone = fresh.case.with_layouts(fresh.case.layouts, (), like.repeat)
            yield fresh._replace(case=support.fitted(alone).routed(route))


def mutated(draw: Draw, case: Case, support: Support) -> Case | None:
    """Returns the case with one thing changed, and half of the time with other values too."""
    change = "number" if case.giant or draw.chance(0.5) else draw.choice(_OTHER_CHANGES)
    if change == "number":
        changed = _with_another_number(draw, case)
    elif change == "dtype":
        changed = retyped(case, draw.choice(support.dtypes))
    elif change == "route" or case.violation:
        changed = case.routed(draw.choice(support.routes))
    elif change == "layout":
        changed = in_layout(case, draw.choice(KINDS))
    elif change == "out":
        changed = _with_or_without_out(draw, case)
    else:
        changed = _with_another_rank(draw, case) if change == "rank" else _with_a_fresh_parameter(draw, case)
    if changed is None or changed.violation or changed.giant or draw.chance(0.5):
        return changed
    return with_values(changed, draw.choice(patterns_for(case.op, changed.dtype)), draw.integer(0, 2**31))


def aimed(draw: Draw, case: Case, name: str, target: int) -> Case | None:
    """Returns the case with a numeric fact brought near `target`, if the fact is linear in a size or a parameter."""
    start, moves = fact(case, name), []
    for old, changed in draw.shuffled(_knobs(case)) if type(start) is int else ():
        for step in (12, 1, -1):
            other = case_without_values(case.op, case.dtype, changed(max(old + step, 0) if old >= 0 else old + step))
            if not other.violation and type(value := fact(other, name)) is int and value != start:
                moves.append((changed, old + (target - start) * step / (value - start)))
                break
        if moves and moves[-1][1] % 1 == 0:
            break
    return resized(case, moves[-1][0](round(moves[-1][1]))) if moves else None


def with_fact(case: Case, name: str, target: int, draw: Draw) -> Iterator[Case]:
    """Yields cases like one in which a numeric fact is just `target`.

    A product of sizes moves in steps, so the sizes are also folded into each dimension in turn.
    """
    geometry = case.geometry
    ones = dict.fromkeys(geometry.dimensions, 1)
    elements = prod(each.size for each in ones)
    folded = (resized(case, geometry.with_sizes(ones | {each: elements})) for each in reversed(ones))
    for start in filter(None, chain([case], folded)):
        if (other := aimed(draw, start, name, target)) and fact(other, name) == target:
            yield other


def resized(case: Case, geometry: Geometry) -> Case | None:
    """Returns the case on another geometry as `reshaped` does, even if it is a giant."""
    if any(each.size < 0 for each in geometry.dimensions):
        return None
    if not case.giant:
        return reshaped(case, geometry)
    other = case_without_values(case.op, case.dtype, geometry)
    if other.violation or not 0 < other.size < 1.3 * case.size or not other.primary.count:
        return None
    return with_repeating_values(other, plainest_pattern(case.op), other.size % 1000).routed(case.route)


def has_stale_scales(case: Case) -> bool:
    """Returns whether the scales disagree with the output's size, which no framework's call does."""
    scales, sizes = by_role(case, "scale"), by_role(case, "size")
    along = zip(fact(case, "spatial"), scales or (), sizes or (), strict=False)
    return any(abs(old * scale - new) >= 1 for old, scale, new in along)


def _knobs(case: Case) -> list[Knob]:
    geometry = case.geometry
    sizes: list[Knob] = [(each.size, partial(geometry.resized, each)) for each in geometry.dimensions]
    return sizes + [(old, partial(geometry.with_integer, path)) for path, old in geometry.integers()]


def _with_another_number(draw: Draw, case: Case) -> Case | None:
    knobs = _knobs(case)
    if not knobs:
        return None
    largest = max(knobs, key=lambda knob: knob[0])
    old, changed = largest if draw.chance(0.6 if case.giant else 0.1) else draw.choice(knobs)
    near, far = old + draw.integer(-3, 4), draw.choice((0, 1, 2 * old, old // 2, draw.integer(1, 2 * abs(old) + 40)))
    new = near if draw.chance(0.6) else far
    return resized(case, changed(new)) if new != old else None


def _with_or_without_out(draw: Draw, case: Case) -> Case:
    layouts = {name: each for name, each in case.layouts.items() if name != "out"}
    out = Layout.of_kind(draw.choice(("contiguous", "sliced", "channels_last")), len(case.result_shape))
    return in_layouts(case, layouts if "out" in case.layouts else layouts | {"out": out})


def _with_another_rank(draw: Draw, case: Case) -> Case | None:
    shape = draw.choice((case.shape[1:], (1, *case.shape)))
    other = case_without_values(case.op, case.dtype, case.geometry.with_shape(shape))
    usable = not other.violation and not case.dtype.quantized and other.size <= 4 * case.size + 100 and len(shape) < 7
    return with_values(other, Pattern.ORDINARY, 0).routed(case.route) if usable else None


def _with_a_fresh_parameter(draw: Draw, case: Case) -> Case | None:
    if len(case.shape) not in cases_of(case.op).ranks() or 0 in case.shape:
        return None
    fresh = cases_of(case.op).drawn(draw, case.dtype, case.shape, draw.choice(("small", "usual", "trap"))).params
    name = draw.choice([name for name in fresh if fresh[name] != case.params[name]] or [""])
    return reshaped(case, case.geometry.with_params({name: fresh[name]})) if name else None
