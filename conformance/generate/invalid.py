"""Invalid cases. A valid one is damaged until the oracle cites the wanted constraint."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import Geometry, copied
from opconform.conformance.generate.boundaries import just_past, some_entry
from opconform.conformance.generate.cases import Cases
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.family import cases_of, with_values
from opconform.conformance.generate.fills import fills_out_of_range
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.sizes import ParamStyle, SizeClass
from opconform.conformance.generate.specs import drawn_case
from opconform.conformance.generate.values import counting
from opconform.oracle import DType, Op, Params, Shape, Tensor
from opconform.oracle.op import INPUT_SHAPE
from opconform.oracle.parameters import REQUIRED, Parameter

_BASES, _WALKED_BASES, _TRIES = 32, 8, 40
_LARGEST = 20_000


@cache
def constraint_cycle(op: Op) -> list[str]:
    """The constraints to break in turn. One that depends on the dtype takes half of the turns, to meet every dtype."""
    if op.origin:  # a user's definition may refuse nothing
        return [name for name in op.constraints if invalid_case(Seeded(name), op, op.dtypes[0], name, 1)]
    by_dtype = [name for name in op.constraints if depends_on_dtype(op, name)]
    return [*op.constraints, *by_dtype * (len(op.constraints) - 1)]


def depends_on_dtype(op: Op, constraint: str) -> bool:
    return constraint in op.constraints and op.constraints[constraint].on_fill


def invalid_case(draw: Draw, op: Op, dtype: DType, constraint: str, turn: int) -> Case | None:
    """None if no way to break the constraint turns up, as for the range of a bool fill.

    `turn` counts the cases of this constraint, so that the first few are damaged in different ways.
    """
    for base, case in _attempts(draw, op, dtype, constraint, turn):
        if case.violation and case.violation.constraint == constraint and math.prod(case.shape) < _LARGEST:
            return completed(case, base)
    return None


def completed(case: Case, base: Case) -> Case:
    """Returns an invalid case with values, after the valid call that it was made from."""
    inputs = {name: _with_values(case.op.roles[name], tensor) for name, tensor in case.inputs.items()}
    return Case(case.op, case.params, inputs, prior_calls=(with_values(base, Pattern.ORDINARY, 1),))


def _attempts(draw: Draw, op: Op, dtype: DType, constraint: str, turn: int) -> Iterator[tuple[Case, Case]]:
    """Valid cases, each with a damaged copy."""
    by_dtype = depends_on_dtype(op, constraint)
    styles: Sequence[ParamStyle] = ("trap",) if by_dtype else ("small", "trap", "usual")
    drawn = (drawn_case(draw, op, dtype, SizeClass("small", draw.choice(styles))) for _ in range(_BASES))
    bases = (base for base in drawn if 0 < base.size < 2000)
    if names := op.constraints[constraint].misshapen:
        yield from ((base, _misshapen(draw, base, names, turn)) for base in bases for _ in range(_TRIES))
        return
    if type(cases_of(op)).breaking is not Cases.breaking:
        for base in islice(bases, 2):
            yield base, changed(base, base.geometry.with_params(cases_of(op).breaking(base, constraint)))
    if turn % 2 == 0 and not by_dtype:
        some = list(islice(bases, _WALKED_BASES))
        if found := some and just_past(draw, some, constraint, turn // 2):
            yield found[0], changed(found[0], found[0].geometry.with_params(found[1]))
    for base in bases:
        if turn % 4 == 1 and op.parameter("dilation"):
            yield base, overflowing(base)
        yield from ((base, _damaged(draw, base)) for _ in range(_TRIES))


def _with_values(role: str, tensor: Tensor) -> Tensor:
    data = bytes(8 * tensor.count) if role == "index" else counting(tensor.dtype, tensor.count).tobytes()
    return replace(tensor, data=data)


def _misshapen(draw: Draw, base: Case, names: Sequence[str], turn: int) -> Case:
    shape = list(base.primary.shape)
    if shape:
        axis = (-1, 0, 1, -2, 2)[turn % 5] % len(shape)
        shape[axis] = max(draw.choice((0, shape[axis] - 1, shape[axis] + 1)), 0)
    return with_shapes(base, dict.fromkeys(names, tuple(shape)))


def overflowing(base: Case) -> Case:
    """The last axis's window spans 2**64 + 1 elements, which wraps to 1: too short to have any padding."""
    op, params, wrapped = base.op, copied(base.geometry.params), copied(base.geometry.params)
    last = {"window": 5, "dilation": 2**62, "pad": 0}
    for each in (each for each in op.parameters if each.role in last and params[each.name]):
        params[each.name][-1] = last[each.role]
        wrapped[each.name][-1] = 0 if each.role == "dilation" else last[each.role]
    shape = op.nearest_valid_shape(base.shape, wrapped) if op.nearest_valid_shape else base.shape
    return changed(base, base.geometry.with_shape(shape).with_params(params))


def _damaged(draw: Draw, base: Case) -> Case:
    op, shape, params = base.op, list(base.shape), copied(base.geometry.params)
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
    return changed(base, base.geometry.with_shape(tuple(shape)).with_params(params))


def _resized(draw: Draw, shape: list[int]) -> list[int]:
    axis = draw.integer(0, len(shape) - 1)
    shape[axis] = max(draw.choice((0, 1, shape[axis] - 1, shape[axis] + 1)), 0)
    return shape


def changed(base: Case, geometry: Geometry) -> Case:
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
    holder, place = some_entry(draw, params, key)
    if parameter.kind == "integers" and place % 2 and draw.chance(0.1):
        holder[place - 1] = holder[place] = 2**63 - 1  # their sum wraps to -2
        return
    old = holder[place] or 0
    # Where 32 bits would wrap to the old value. Not for a window, which a kernel would take minutes to scan.
    wrapping = old + 2**32 * (parameter.kind != "per_axis" or parameter.default is not REQUIRED)
    holder[place] = draw.choice(
        (0, -1, old + 1, old + 1, old - 1, old + 2, size, size + 1, -size, -size - 1, 3 * size, wrapping)
    )
