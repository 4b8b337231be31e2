"""Invalid cases. A valid one is damaged until the oracle cites the wanted constraint."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, product
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import Geometry, copy_params
from opconform.conformance.generate.cases import Cases
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.family import cases_of, with_values
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.sizes import ParamStyle, SizeClass
from opconform.conformance.generate.specs import drawn_case
from opconform.conformance.generate.values import counted_operand, fills_out_of_range
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.op import INPUT_SHAPE
from opconform.oracle.parameters import REQUIRED, Parameter

_BASES, _WALKED_BASES, _TRIES = 32, 8, 40
_MOST_STEPS, _BASES_TO_RULE_OUT = 5, 3  # of a walk to a constraint's boundary
_LARGEST = 20_000


@cache
def constraint_cycle(op: Op) -> list[str]:
    """Returns the constraints to break in turn. One that depends on the dtype has half the turns."""
    if op.spec_file:  # a user's definition may refuse nothing
        return [name for name in op.constraints if invalid_case(Seeded(name), op, op.dtypes[0], name, 1)]
    by_dtype = [name for name in op.constraints if depends_on_dtype(op, name)]
    return [*op.constraints, *by_dtype * (len(op.constraints) - 1)]


def depends_on_dtype(op: Op, constraint: str) -> bool:
    return constraint in op.constraints and op.constraints[constraint].by_dtype


def invalid_case(draw: Draw, op: Op, dtype: DType, constraint: str, turn: int) -> Case | None:
    """Returns a case that breaks a constraint, or None if no way turns up, as for the range of a bool fill.

    `turn` counts the cases of this constraint, so that the first few are damaged in different ways.
    """
    for base, case in _attempts(draw, op, dtype, constraint, turn):
        if case.violation and case.violation.constraint == constraint and math.prod(case.shape) < _LARGEST:
            return after_sibling(case, base)
    return None


def after_sibling(case: Case, base: Case) -> Case:
    """Returns an invalid case with values, after the valid call that it was made from."""
    inputs = {name: counted_operand(case, name) for name in case.inputs}
    return Case(case.op, case.params, inputs, prior_calls=(with_values(base, Pattern.ORDINARY, 1),))


def _attempts(draw: Draw, op: Op, dtype: DType, constraint: str, turn: int) -> Iterator[tuple[Case, Case]]:
    """Yields valid cases, each with a damaged copy."""
    by_dtype = depends_on_dtype(op, constraint)
    styles: Sequence[ParamStyle] = ("trap",) if by_dtype else ("small", "trap", "usual")
    drawn = (drawn_case(draw, op, dtype, SizeClass("small", draw.choice(styles))) for _ in range(_BASES))
    bases = (base for base in drawn if 0 < base.size < 2000)
    if names := op.constraints[constraint].misshapen:
        yield from ((base, _misshapen(draw, base, names, turn)) for base in bases for _ in range(_TRIES))
        return
    if type(cases_of(op)).params_breaking is not Cases.params_breaking:
        for base in islice(bases, cases_of(op).BASES_TO_BREAK):
            yield base, with_geometry(base, base.geometry.with_params(cases_of(op).params_breaking(base, constraint)))
    if by_dtype and not op.parameter("fill"):  # nothing below would break it
        return
    if turn % 2 == 0 and not by_dtype:
        some = list(islice(bases, _WALKED_BASES))
        if some and (found := _just_past(draw, some, constraint, turn // 2)):
            yield found
    for base in bases:
        if turn % 4 == 1 and op.parameter("dilation"):
            yield base, overflowing_case(base)
        yield from ((base, _damaged(draw, base)) for _ in range(_TRIES))


def _just_past(draw: Draw, bases: Sequence[Case], constraint: str, turn: int) -> tuple[Case, Case] | None:
    """Returns a base, and a copy with one integer walked until it first breaks `constraint`.

    A kernel that lacks a check may refuse a gross violation by accident. Each turn starts from another parameter and
    direction. The walk that ends on the largest number wins, since a degenerate case breaks other constraints too.
    """
    names = [each.name for each in bases[0].op.forward_op.parameters if each.holds_integers]
    ways = list(product(names, (1, -1)))
    for k in range(len(ways)):
        if arrivals := list(_arrivals(draw, bases, constraint, *ways[(3 * turn + k) % len(ways)])):
            _, base, params = max(arrivals, key=lambda arrival: arrival[0])
            return base, with_geometry(base, base.geometry.with_params(params))
    return None


def _arrivals(
    draw: Draw, bases: Sequence[Case], constraint: str, name: str, step: int
) -> Iterator[tuple[int, Case, Params]]:
    arrived = False
    for number, base in enumerate(bases):
        if number == _BASES_TO_RULE_OUT and not arrived:
            return
        params = copy_params(base.geometry.params)
        if params[name] in ([], None):
            continue
        holder, key = _some_entry(draw, params, name)
        for _ in range(_MOST_STEPS):
            holder[key] += step
            if broken := Case(base.op.forward_op, params, base.geometry.operands(base.dtype)).violation:
                if broken.constraint == constraint:
                    arrived = True
                    yield abs(holder[key]), base, params
                break


def _some_entry(draw: Draw, params: Params, name: str) -> tuple[Any, Any]:
    """Draws one integer of a parameter, and returns what holds it and its key there."""
    holder: Any = params
    key: Any = name
    while isinstance(holder[key], list):
        holder, key = holder[key], draw.integer(0, len(holder[key]) - 1)
    return holder, key


def _misshapen(draw: Draw, base: Case, names: Sequence[str], turn: int) -> Case:
    shape = list(base.primary.shape)
    if shape:
        axis = (-1, 0, 1, -2, 2)[turn % 5] % len(shape)
        shape[axis] = max(draw.choice((0, shape[axis] - 1, shape[axis] + 1)), 0)
    return with_shapes(base, dict.fromkeys(names, tuple(shape)))


def overflowing_case(base: Case) -> Case:
    """Makes the last axis's window span 2**64 + 1, which wraps to 1: too short for any padding."""
    op = base.op
    params, wrapped = copy_params(base.geometry.params), copy_params(base.geometry.params)
    last = {"window": 5, "dilation": 2**62, "pad": 0}
    for each in (each for each in op.parameters if each.role in last and params[each.name]):
        params[each.name][-1] = last[each.role]
        wrapped[each.name][-1] = 0 if each.role == "dilation" else last[each.role]
    shape = op.nearest_valid_shape(base.shape, wrapped) if op.nearest_valid_shape else base.shape
    return with_geometry(base, base.geometry.with_shape(shape).with_params(params))


def _damaged(draw: Draw, base: Case) -> Case:
    op, shape, params = base.op, list(base.shape), copy_params(base.geometry.params)
    if (others := list(base.geometry.shapes)[1:]) and draw.chance(0.3):
        tensor = base.inputs[name := draw.choice(others)]
        other = draw.choice((tensor.shape[1:], (1, *tensor.shape), tuple(_resized(draw, list(tensor.shape)))))
        return with_shapes(base, {name: other})
    way = draw.integer(0, 9)
    if way == 0:
        shape = draw.choice(([1, *shape], [1, 1, *shape], shape[1:], shape[2:]))
    elif (way <= 2 or not _damageable(op)) and shape:
        shape = _resized(draw, shape)
    else:
        _damage_parameter(draw, op, base.dtype, params, max(shape, default=1))
    return with_geometry(base, base.geometry.with_shape(tuple(shape)).with_params(params))


def _resized(draw: Draw, shape: list[int]) -> list[int]:
    if not shape:
        return [2]
    axis = draw.integer(0, len(shape) - 1)
    shape[axis] = max(draw.choice((0, 1, shape[axis] - 1, shape[axis] + 1)), 0)
    return shape


def with_geometry(base: Case, geometry: Geometry) -> Case:
    """Returns the case with another geometry and no values. A backward keeps the shape of its gradient."""
    input_shape = {INPUT_SHAPE.name: list(geometry.shape)} if base.op.parameter("shape") else {}
    return Case(base.op, input_shape | geometry.params, with_shapes(base, geometry.shapes).inputs)


def with_shapes(case: Case, shapes: Mapping[str, Shape]) -> Case:
    """Gives some operands of a case without values other shapes, and leaves the rest as they are."""
    inputs = {name: replace(each, shape=shapes.get(name, each.shape)) for name, each in case.inputs.items()}
    return Case(case.op, case.params, inputs)


def _damageable(op: Op) -> list[Parameter]:
    return [each for each in op.forward_op.parameters if each.holds_integers or each.role == "fill"]


def _damage_parameter(draw: Draw, op: Op, dtype: DType, params: Params, size: int) -> None:
    parameter = draw.choice(_damageable(op))
    key = parameter.name
    if parameter.kind == "number":
        params[key] = draw.choice(fills_out_of_range(dtype))
        return
    if params[key] is None and parameter.kind == "integers":
        params[key] = []
    if isinstance(params[key], list) and parameter.length is None and (not params[key] or draw.chance(0.15)):
        params[key] += [[0, 0] if parameter.kind == "pairs" else 1] * draw.choice((1, 2, 2 * size + 12))
        return
    holder, place = _some_entry(draw, params, key)
    if parameter.kind == "integers" and place % 2 and draw.chance(0.1):
        holder[place - 1] = holder[place] = 2**63 - 1  # their sum wraps to -2
        return
    old = holder[place] or 0
    # In 32 bits, the last choice wraps to the old value. A kernel would take minutes to scan such a window.
    is_window = parameter.kind == "per_axis" and parameter.default is REQUIRED
    near = (0, -1, old + 1, old + 1, old - 1, old + 2, size, size + 1, -size, -size - 1, 3 * size)
    holder[place] = draw.choice((*near, old if is_window else old + 2**32))
