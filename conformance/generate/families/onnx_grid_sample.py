"""The calls are those of grid_sample2d, with an axis more or fewer at times."""

from collections.abc import Sequence

from opconform.conformance.generate import default
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.families.windows import not_empty
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import BUILT_IN_OPS, DType, Op, Params, Shape

_IN_2D = BUILT_IN_OPS["grid_sample2d"]


def ranks(op: Op) -> Sequence[int]:
    return 4, 4, 4, 4, 4, 5, 3


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    not_empty(shape)
    drawn = default.params(draw, _IN_2D, dtype, [*shape[:2], *(1, *shape[2:])[-2:]], style)
    return _respelt(drawn) | {"grid": [draw.integer(1, 2), *drawn["grid"]][2 - len(shape) :]}


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    return [(near, _respelt(each)) for near, each in default.usual(_IN_2D, shape)]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    call = default.along(_IN_2D, shape, axis) if len(shape) == 4 else None
    return call and (call[0], _respelt(call[1]))


def sweep(op: Op) -> Sweep:
    shape, options = default.sweep(_IN_2D)
    return Sweep(shape, {**options, "mode": op.parameters[0].values})


def _respelt(params: Params) -> Params:
    return params | {"mode": params["mode"].removeprefix("bi")}
