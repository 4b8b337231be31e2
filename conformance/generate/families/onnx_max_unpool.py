from math import prod

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.families.onnx_pool import spelt
from opconform.conformance.generate.families.windows import drawn_windows, not_empty
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.axes import Window


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    not_empty(shape)
    # The windows are those of the pool that this undoes, so the shape that they were drawn for is the output's.
    windows = drawn_windows(draw, shape, range(2, len(shape)), style, pads=draw.chance(0.5), dilates=False)
    unpooled = list(shape)
    if draw.chance(0.5) or style != "small" or prod(shape) > 20_000:
        shape[2:] = [window.count(n) for n, window in zip(shape[2:], windows, strict=True)]
    pairs = zip(shape[2:], windows, strict=True)
    derived = [(n - 1) * each.stride + each.kernel - each.before - each.after for n, each in pairs]
    stated = [*shape[:2], *map(max, derived, unpooled[2:])] if min(derived) < 1 or draw.chance(0.3) else None
    return spelt(op, windows, output_shape=stated)


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    windows = [Window(2, 2, 0, 0)] * (len(shape) - 2)
    odd = [*shape[:2], *(2 * n + 1 for n in shape[2:])]
    return [(shape, spelt(op, windows, output_shape=each)) for each in (None, odd)]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    return (shape, spelt(op, [Window(1 + (k == axis), 1, 0, 0) for k in range(2, len(shape))])) if axis >= 2 else None


def sweep(op: Op) -> Sweep:
    lists = {"kernel_shape": [range(1, 5)], "strides": [range(1, 4)], "pads": [range(3)] * 2, "output_shape": (None,)}
    return Sweep([(1, 2), (2,), range(1, 9)], lists)
