from collections.abc import Sequence

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle, Sweep, wide_amount
from opconform.oracle import DType, Op, Params, Shape


def ranks(op: Op) -> Sequence[int]:
    return 4, 4, 1, 2, 3, 5


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    if style == "usual" and len(shape) == 4:
        return draw.choice(usual(op, tuple(shape)))[1]
    dims = [draw.integer(-len(shape), len(shape) - 1) for _ in range(draw.choice((0, 1, 1, 1, 2, 2, 3)))]
    shifts = []
    for n in [shape[dim] for dim in dims] or [max(shape)]:
        if style in ("wide", "vast"):
            shifts.append(wide_amount(draw, style) * draw.choice((1, -1)))
        else:
            traps = (n, -n, n + 1, -n - 1, 2 * n + 1, -3 * n + 1, 0, 2**31 + 1, -(2**32) - 1)
            shifts.append(draw.choice(traps) if style == "trap" else draw.integer(-n, n))
    return {"shifts": shifts, "dims": dims}


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    calls = ([-3, -3], [1, 2]), ([3, 3], [1, 2]), ([-2, -2], [2, 3]), ([1], [-1]), ([1], [1])
    return [(shape, {"shifts": shifts, "dims": dims}) for shifts, dims in calls]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    return (*shape[:axis], max(shape[axis], 2), *shape[axis + 1 :]), {"shifts": [1], "dims": [axis]}


def sweep(op: Op) -> Sweep:
    return Sweep([range(1, 5)] * 2, {"shifts": [range(-5, 6)] * 2, "dims": [range(-2, 2)] * 2})
