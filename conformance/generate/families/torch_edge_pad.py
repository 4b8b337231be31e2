from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle, Sweep, cropped_sides, leaves_alone, wide_amount
from opconform.oracle import DType, Op, Params, Shape


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    rank = op.rank or 0
    wide = draw.integer(1, rank) if style in ("wide", "vast") else 0
    common = draw.choice((1, 1, 2, 3))
    padding = []
    for axis in range(1, rank + 1):
        n = shape[-axis]
        if axis == wide:
            pair = draw.shuffled([wide_amount(draw, style), draw.integer(0, 2)])
            if not op.name.startswith("replication"):
                n = shape[-axis] = max(pair) + draw.integer(1, 2)
        elif style == "usual":
            pair = [common, common if draw.chance(0.7) else 0]
        elif style == "trap":
            pair = draw.shuffled([draw.choice((-n - 2, -n, 1 - n, -1, n - 1, n)), draw.choice((0, 1, n - 1, n))])
        elif wide or leaves_alone(draw, shape, n):
            pair = [0, draw.integer(0, 1) if style == "wide" else 0]
        else:
            pair = [draw.integer(-2, -1) if crops else draw.integer(0, 3) for crops in cropped_sides(draw, 0.2)]
        padding += _legal(op, n, *pair)
    return {"padding": padding}


def _legal(op: Op, n: int, before: int, after: int) -> list[int]:
    if op.name.startswith("circular"):
        before = max(before, -n)
        after = max(after, -n - min(before, 0))
        left = n + min(before, 0) + min(after, 0)
        return [min(before, left), min(after, left)]
    if op.name.startswith("reflection"):
        before, after = min(before, n - 1), max(min(after, n - 1), 2 - 2 * n)
        return [max(before, 1 - n - after), after]
    missing = max(1 - (before + n + after), 0)
    return [before, after + missing] if before < after else [before + missing, after]


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    return [(shape, {"padding": pair * (op.rank or 0)}) for pair in ([1, 1], [2, 2], [3, 3], [0, 1], [2, 0])]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    place, rank = len(shape) - 1 - axis, op.rank or 0
    padding = [0, 0] * place + [[1, 0], [0, 1]][axis % 2] + [0, 0] * (rank - 1 - place)
    least = 2 if op.name.startswith("reflection") else 1
    return (
        ((*shape[:axis], max(shape[axis], least), *shape[axis + 1 :]), {"padding": padding}) if place < rank else None
    )


def sweep(op: Op) -> Sweep:
    rank = op.rank or 0
    size, pad = {1: (8, 9), 2: (3, 2), 3: (2, 1)}[rank]
    return Sweep([(1,), (2,)] + [range(1, size + 1)] * rank, {"padding": [range(-pad, pad + 1)] * 2 * rank})
