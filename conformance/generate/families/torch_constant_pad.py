from collections.abc import Sequence

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.fills import fills
from opconform.conformance.generate.sizes import ParamStyle, Sweep, cropped_sides, leaves_alone, wide_amount
from opconform.oracle import DType, Op, Params, Shape


def ranks(op: Op) -> Sequence[int]:
    return 4, 4, 4, 4, 4, 4, 3, 3, 3, 2, 2, 2, 1, 1, 5, 5, 6, 0


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    rank = len(shape)
    if style == "trap" and rank and draw.chance(0.4):  # the result is the fill alone, which may take a scalar path
        shape[:] = [1] * rank
        return {"pad": draw.shuffled([-1, 1]), "value": draw.choice(fills(dtype))}
    count = min(rank, 2) if style == "usual" else draw.integer(min(rank, 0 if draw.chance(0.05) else 1), rank)
    wide = draw.integer(1, count) if count and style in ("wide", "vast") else 0
    pad = []
    for axis in range(1, count + 1):
        n = shape[-axis]
        if axis == wide:
            pair = draw.shuffled([wide_amount(draw, style), draw.integer(0, 2)])
        elif wide or leaves_alone(draw, shape, n):
            pair = [0, 0]
        elif style == "usual":
            pair = [draw.integer(0, 1), draw.integer(1, 2)]
        else:
            pair = [
                -draw.choice((1, 1, 2, n if n < 9 else 3)) if crops else draw.integer(0, 3)
                for crops in cropped_sides(draw, 0.45 if style == "trap" else 0.2)
            ]
        before = max(pair[0], -n)
        pad += [before, max(pair[1], -n - min(before, 0))]
    plain = draw.chance(0.6 if style == "usual" else 0.15)
    return {"pad": pad, "value": 0 if plain else draw.choice(fills(dtype))}


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    pads = (
        ([1, 1, 1, 1], 0),
        ([0, 1, 0, 1], 0),
        ([2, 2, 2, 2], 1),
        ([3, 3, 3, 3], 0),
        ([2, 0], 0),
        ([0, 0, 0, 0, 0, 4], 0),
    )
    return [(shape, {"pad": pad, "value": value}) for pad, value in pads]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params]:
    return shape, {"pad": [0, 0] * (len(shape) - 1 - axis) + [[1, 0], [0, 1]][axis % 2], "value": 1}


def sweep(op: Op) -> Sweep:
    return Sweep([(2,), range(4), range(4)], {"pad": [range(-2, 3)] * 4, "value": (9,)})
