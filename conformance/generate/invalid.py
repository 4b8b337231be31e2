"""Invalid cases. A valid one is damaged at random until the oracle cites the wanted constraint."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from opconform.conformance.case import Case, hollow
from opconform.conformance.generate.draft import geometry
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.focus import Focus, Mood
from opconform.conformance.generate.values import counting, filled
from opconform.oracle import DType, Op, Params, Tensor
from opconform.oracle.parameters import REQUIRED

_BASES, _TRIES = 24, 40
_LARGEST = 20_000


@cache
def constraint_cycle(op: Op) -> list[str]:
    """The constraints to break in turn. One that depends on the dtype takes half of the turns, to meet every dtype."""
    by_dtype = [name for name in op.constraints if _depends_on_dtype(op, name)]
    return [*op.constraints, *by_dtype * (len(op.constraints) - 1)]


def _depends_on_dtype(op: Op, constraint: str) -> bool:
    return "dtype" in op.constraints[constraint]


def invalid_case(draw: Draw, op: Op, dtype: DType, constraint: str, turn: int) -> Case | None:
    """None if no way to break the constraint turns up, as for the range of a bool fill.

    `turn` counts the cases of this constraint, so that the first few are damaged in different ways.
    """
    moods: Sequence[Mood] = ("trap",) if _depends_on_dtype(op, constraint) else ("small", "trap", "usual")
    for _ in range(_BASES):
        base = geometry(draw, op, dtype, Focus("small", draw.choice(moods)))
        if not 0 < base.size < 2000:
            continue
        for attempt in range(_TRIES):
            if constraint.startswith("G"):
                case = _misshapen(draw, base, constraint, turn)
            else:
                case = _damaged(draw, base, overflow=(turn % 4, attempt) == (1, 0))
            if case.broken and case.broken.constraint == constraint and math.prod(case.shape) < _LARGEST:
                inputs = {name: _with_values(name, tensor) for name, tensor in case.inputs.items()}
                return Case(op, case.params, inputs, before=(filled(base, "ordinary values", 1),))
    return None


def _with_values(name: str, tensor: Tensor) -> Tensor:
    data = bytes(8 * tensor.count) if name == "indices" else counting(tensor.dtype, tensor.count).tobytes()
    return replace(tensor, data=data)


def _misshapen(draw: Draw, base: Case, constraint: str, turn: int) -> Case:
    shape = list(base.first.shape)
    if shape:
        axis = (-1, 0, 1, -2, 2)[turn % 5] % len(shape)
        shape[axis] = max(draw.choice((0, shape[axis] - 1, shape[axis] + 1)), 0)
    names = base.op.tensors if constraint == "G1" else base.op.tensors[1:]
    return Case(
        base.op, base.params, {**base.inputs, **{n: replace(base.inputs[n], shape=tuple(shape)) for n in names}}
    )


def _damaged(draw: Draw, base: Case, overflow: bool) -> Case:
    op, shape, params = base.op, list(base.shape), copy.deepcopy(base.forward_params)
    way = draw.integer(0, 9)
    if overflow and "dilation" in params:
        params["kernel_size"][-1], params["dilation"][-1] = 5, 2**62  # the window's span wraps to 1
    elif way == 0:
        shape = draw.choice(([1, *shape], [1, 1, *shape], shape[1:], shape[2:]))
    elif way <= 2 and shape:
        axis = draw.integer(0, len(shape) - 1)
        shape[axis] = max(draw.choice((0, 1, shape[axis] - 1, shape[axis] + 1)), 0)
    else:
        _damage_parameter(draw, op.forward or op, base.dtype, params, max(shape, default=1))
    if op.forward:
        return Case(op, {"input_shape": shape, **params}, base.inputs)
    return replace(
        hollow(op, base.dtype, tuple(shape), params), inputs={"input": replace(base.first, shape=tuple(shape))}
    )


def _damage_parameter(draw: Draw, op: Op, dtype: DType, params: Params, size: int) -> None:
    parameter = draw.choice([each for each in op.parameters if each.kind not in ("flag", "scales")])
    holder: Any = params
    key: Any = parameter.name
    if parameter.kind == "number":
        top = dtype.part.largest
        beyond = [top + 1, -top - 2, math.nan, math.inf] if dtype.part.kind != "float" else [2 * top, -2 * top]
        params[key] = draw.choice(
            [value for value in beyond if not isinstance(value, int) or -(2**63) <= value < 2**64]
        )
        return
    if isinstance(params[key], list) and parameter.length is None and (not params[key] or draw.chance(0.15)):
        params[key] += [[0, 0] if parameter.kind == "pairs" else 1] * draw.choice((1, 2, 2 * size + 12))
        return
    while isinstance(holder[key], list):
        holder, key = holder[key], draw.integer(0, len(holder[key]) - 1)
    if parameter.kind == "integers" and key % 2 and draw.chance(0.1):
        holder[key - 1] = holder[key] = 2**63 - 1  # their sum wraps to -2
        return
    old = holder[key]
    # Where 32 bits would wrap to the old value. Not for a window, which a kernel would take minutes to scan.
    wrapping = old + 2**32 * (parameter.kind != "per_axis" or parameter.default is not REQUIRED)
    holder[key] = draw.choice(
        (0, -1, old + 1, old + 1, old - 1, old + 2, size, size + 1, -size, -size - 1, 3 * size, wrapping)
    )
