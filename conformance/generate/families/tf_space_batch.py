from collections.abc import Sequence
from math import prod

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle, Sweep, leaves_alone, wide_amount
from opconform.oracle import DType, Op, Params, Shape


def ranks(op: Op) -> Sequence[int]:
    return (4, 4, 4, 4, 4, 4, 3, 3, 2, 2, 5, 5, 1) if _any_rank(op) else (4,)


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    blocks = _blocks(draw, op, shape, style)
    wide = draw.integer(1, len(blocks)) if blocks and style in ("wide", "vast") else 0
    inward = op.name.startswith("space")
    margins = []
    for axis, block in enumerate(blocks, 1):
        bare = wide or leaves_alone(draw, shape, shape[axis]) or (style == "usual" and draw.chance(0.5))
        pair = [0, 0] if bare else [draw.integer(0, 3 if style != "trap" else 2 * block) for _ in range(2)]
        if axis == wide:
            pair = draw.shuffled([wide_amount(draw, style), draw.integer(0, 2)])
            shape[axis] += 0 if inward else -(-sum(pair) // block)
        if inward and not (bare and shape[axis] > block):
            pair[draw.integer(0, 1)] += -(shape[axis] + sum(pair)) % block
        elif inward:
            shape[axis] += -(shape[axis] + sum(pair)) % block
        else:
            room = max(shape[axis] * block - (style != "trap"), 0)  # a trap may crop everything
            pair = [min(pair[0], room), min(pair[1], room - min(pair[0], room))]
        margins.append(pair)
    if not inward:
        shape[0] = shape[0] * prod(blocks) if shape[0] < 4 else shape[0] + -shape[0] % prod(blocks)
    block_param = {"block_shape": blocks} if _any_rank(op) else {"block_size": blocks[0]}
    return block_param | {"paddings" if inward else "crops": margins}


def _blocks(draw: Draw, op: Op, shape: list[int], style: ParamStyle) -> list[int]:
    big = prod(shape) > 2000
    if not _any_rank(op):
        return [2 if big else draw.choice((2, 2, 2, 3, 3, 4, 5 if style == "wide" else 2))] * 2
    most = min(len(shape) - 1, 3 if draw.chance(0.9) else 4)
    count = min(most, 2) if style == "usual" else draw.integer(min(most, 0 if draw.chance(0.08) else 1), most)
    options = (1, 2) if big or count > 3 else (2, 2, 4) if style == "usual" else (1, 2, 2, 3, 3, 4 if count < 3 else 2)
    return [draw.choice(options) for _ in range(count)]


def _any_rank(op: Op) -> bool:
    return any(parameter.name == "block_shape" for parameter in op.parameters)


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    return [_evenly(op, shape, [block, block], margin) for block, margin in ((2, 0), (2, 2), (3, 0), (4, 0))]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    if _any_rank(op):
        return _evenly(op, shape, [1] * (axis - 1) + [2], 0) if axis else None
    return _evenly(op, shape, [2, 2], 0) if axis == 2 else None


def _evenly(op: Op, shape: Shape, blocks: list[int], margin: int) -> tuple[Shape, Params]:
    """As a dilated convolution has it: the margins make up what the blocks do not divide."""
    block_param = {"block_shape": blocks} if _any_rank(op) else {"block_size": blocks[0]}
    sizes = zip(shape[1:], blocks, strict=False)
    if op.name.startswith("space"):
        return shape, block_param | {"paddings": [[margin, margin + -(n + 2 * margin) % block] for n, block in sizes]}
    crops = [[margin, margin + n % 2 * (block > 1)] for n, block in sizes]
    return (shape[0] + -shape[0] % prod(blocks), *shape[1:]), block_param | {"crops": crops}


def sweep(op: Op) -> Sweep:
    inward = op.name.startswith("space")
    blocks = {"block_shape": [range(1, 4)] * 2} if _any_rank(op) else {"block_size": range(2, 4)}
    sizes = range(1, 5 if inward else 3)
    margins = {"paddings" if inward else "crops": [[range(3)] * 2] * 2}
    return Sweep([(2,) if inward else (36,), sizes, sizes, (2,)], blocks | margins)
