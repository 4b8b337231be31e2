"""Looks for failures far from a known one. Many a wrong cause fits every case that is near the smallest."""

from collections.abc import Callable, Iterator

from opconform.conformance.core.case import Case, valid_case_without_values
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.family import cases_of, with_values
from opconform.conformance.generate.patterns import Pattern, patterns_for
from opconform.conformance.generate.sizes import THRESHOLDS
from opconform.conformance.judge.verdict import WRONG_RESULT, Trial

_LARGEST = 5000  # elements
_ENOUGH = 40  # failures


def wandered(
    starts: list[Case], attempt: Callable[[Case], Trial | None], calls: int, largest: int = _LARGEST
) -> Iterator[Trial]:
    """Yields the trials of a random walk. Each step changes a size or a parameter of some failure so far."""
    draw, failing = Seeded(f"wandering/{starts[0].op}"), list(starts)
    for number in range(calls):
        if len(failing) > _ENOUGH and number > calls // 2:
            return
        old = draw.choice(failing[-4:] if draw.chance(0.6) else failing)
        if (case := _stepped(draw, old, largest)) and (trial := attempt(case)):
            if trial.verdict.kind in WRONG_RESULT:
                failing.append(case)
            yield trial


def _stepped(draw: Draw, old: Case, largest: int) -> Case | None:
    case = placed_like(old, _changed(draw, old.geometry))
    if case is None or case.size > largest:
        return None
    patterns = patterns_for(case.op, case.dtype)
    pattern = Pattern.INTEGERS if Pattern.INTEGERS in patterns and draw.chance(0.4) else draw.choice(patterns)
    return with_values(case, cases_of(case.op).pattern_for(case, pattern), draw.integer(0, 2**31))


def placed_like(old: Case, geometry: Geometry) -> Case | None:
    """Returns a valid call without values, in the dtype, the layouts and the route of another."""
    case = valid_case_without_values(old.op, old.dtype, cases_of(old.op).consistent(old.geometry, geometry))
    if case is None:
        return None
    kept = {name: each for name, each in old.layouts.items() if name in (*case.inputs, "out")}
    layouts = {name: each for name, each in kept.items() if len(each.order) == len(case.shape_of(name))}
    return case.with_layouts(layouts, ()).routed(old.route)


def _changed(draw: Draw, geometry: Geometry) -> Geometry:
    modes = [each for each in geometry.op.parameters if each.kind in ("flag", "choice")]
    if modes and draw.chance(0.15):
        mode = draw.choice(modes)
        return geometry.with_params({mode.name: draw.choice(mode.options)})
    restated = [each.name for each in geometry.op.parameters if each.role == "restated"]
    counted = [(path, n) for path, n in geometry.integers() if len(path) < 2 or path[1] < 6]
    counted = [(path, n) for path, n in counted if path[0] not in restated]
    if counted and (draw.chance(0.4) or not geometry.dimensions):
        path, number = draw.choice(counted)
        return geometry.with_integer(path, number + draw.choice((-1, 1, 1, 2, 3)))
    if not geometry.dimensions:
        return geometry.with_shape((2,))
    dimension = draw.choice(geometry.dimensions)
    past_a_tile = draw.choice(THRESHOLDS[1:7]) + draw.integer(1, 40)
    return geometry.resized(
        dimension,
        draw.choice((dimension.size + draw.integer(1, 4), draw.integer(1, 7), past_a_tile, 3 * dimension.size + 1)),
    )
