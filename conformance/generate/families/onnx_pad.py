from collections.abc import Sequence

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.families.margins import drawn_margins, stored_fill
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import DType, Op, Params, Shape


def ranks(op: Op) -> Sequence[int]:
    return 4, 4, 4, 4, 4, 3, 3, 2, 1, 5


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    mode = draw.choice(("constant", "constant", "reflect", "edge", "wrap"))
    pairs = drawn_margins(draw, op, shape, style)
    crops = style == "trap" or (style == "small" and draw.chance(0.25))
    for axis, pair in enumerate(pairs):
        if crops and any(pair):
            pair[:] = [-draw.integer(1, 2) if draw.chance(0.4) else amount for amount in pair]
        if not shape[axis] and mode != "constant":
            pair[:] = [0, 0]
        left = 0 if mode == "constant" or max(pair) <= 0 else 1 + max(pair) * (mode == "reflect")
        shape[axis] = max(shape[axis], left - min(pair[0], 0) - min(pair[1], 0))
    value = stored_fill(draw, dtype) if mode == "constant" and draw.chance(0.7) else 0
    if not draw.chance(0.2):
        return _spelt(op, pairs, mode=mode, constant_value=value)
    axes = draw.shuffled([axis for axis, pair in enumerate(pairs) if any(pair)] or [0])
    named = [axis - len(shape) * draw.integer(0, 1) for axis in axes]
    return _spelt(op, [pairs[axis] for axis in axes], mode=mode, constant_value=value, axes=named)


def _spelt(op: Op, pairs: Sequence[Sequence[int]], **others: object) -> Params:
    return op.normalize({"pads": [pair[side] for side in (0, 1) for pair in pairs], **others})


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    calls = [([1, 1], mode) for mode in ("constant", "reflect", "edge", "wrap")] + [
        ([0, 1], "constant"),
        ([3, 3], "reflect"),
    ]
    return [(shape, _spelt(op, [[0, 0]] * 2 + [pair] * (len(shape) - 2), mode=mode)) for pair, mode in calls]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params]:
    return shape, _spelt(op, [[0, int(k == axis)] for k in range(len(shape))], mode=("constant", "edge")[axis % 2])


def sweep(op: Op) -> Sweep:
    options = {"pads": [range(-2, 4)] * 4, "constant_value": (1,), "axes": (None,), "mode": op.parameters[-1].values}
    return Sweep([(1, 3), range(5)], options)
