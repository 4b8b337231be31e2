from collections.abc import Sequence

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.families.margins import drawn_margins, stored_fill
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import DType, Op, Params, Shape


def ranks(op: Op) -> Sequence[int]:
    return 4, 4, 4, 4, 4, 3, 2, 1, 5


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    pairs = drawn_margins(draw, op, shape, style)
    if op.parameter("fill"):
        return {"paddings": pairs, "constant_values": stored_fill(draw, dtype) if draw.chance(0.7) else 0}
    mode = draw.choice(("REFLECT", "SYMMETRIC")) if all(shape) else "SYMMETRIC"
    pairs = [pair if n else [0, 0] for n, pair in zip(shape, pairs, strict=True)]
    shape[:] = [max(n, max(pair) + (mode == "REFLECT")) for n, pair in zip(shape, pairs, strict=True)]
    return {"paddings": pairs, "mode": mode}


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    other = op.parameters[1]
    return [
        (shape, {"paddings": [[0, 0], list(pair), list(pair), [0, 0]], other.name: value})
        for pair in ((1, 1), (0, 1), (3, 3))
        for value in other.values or (0, 1)
    ]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params]:
    pairs, other = [[0, int(k == axis)] for k in range(len(shape))], op.parameters[1]
    return shape, {"paddings": pairs, other.name: (other.values or (1,))[-1]}


def sweep(op: Op) -> Sweep:
    other = op.parameters[1]
    return Sweep([range(1, 5)] * 2, {"paddings": [[range(5)] * 2] * 2, other.name: other.values or (1,)})
