from collections.abc import Sequence
from math import prod

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.families.onnx_pool import spelt
from opconform.conformance.generate.families.windows import USUAL, drawn_windows, not_empty
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.axes import Window


def ranks(op: Op) -> Sequence[int]:
    return (3,)


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    not_empty(shape)
    short = [draw.integer(1, 5) if shape[2] < 40 else 1 for _ in range(draw.choice((1, 1, 1, 1, 0, 2)))]
    image = [shape[0], shape[1], *draw.shuffled([*short, shape[2]])]
    windows = drawn_windows(draw, image, range(2, len(image)), style, pads=draw.chance(0.6), dilates=True)
    shape[:], drawn = _folding(op, tuple(image), windows, draw.chance(0.6))
    return drawn


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    image = (shape[0], min(shape[1], 4), 5, shape[2])
    return [_folding(op, image, [Window(k, s, (k - 1) // 2, (k - 1) // 2)] * 2) for k, s in USUAL[:4]]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    return (
        _folding(op, (*shape[:2], 1, shape[2]), [Window(1, 1, 0, 0), Window(2, 1, 0, 1)], True) if axis == 2 else None
    )


def sweep(op: Op) -> Sweep:
    lists = {"image_shape": [range(1, 7)], "block_shape": [range(1, 4)], "strides": [range(1, 4)]}
    return Sweep([(1,), (6,), range(1, 11)], lists | {"pads": [range(3)] * 2, "dilations": [(1, 2)]})


def _folding(op: Op, image: Shape, windows: Sequence[Window], keeps_rows: bool = False) -> tuple[Shape, Params]:
    taps = prod(window.kernel for window in windows)
    rows = (max(image[1] // taps, 1) if keeps_rows else image[1]) * taps
    count = prod(window.count(n) for n, window in zip(image[2:], windows, strict=True))
    return (image[0], rows, count), spelt(op, windows, image_shape=image[2:])
