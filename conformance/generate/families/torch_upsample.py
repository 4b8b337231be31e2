from functools import cache

import numpy as np

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle, Sweep, leaves_alone, wide_amount
from opconform.oracle import DType, Op, Params, Shape

_SCALES = (0.3, 0.5, 0.7, 1.0, 1.1, 1.2, 1.3, 1.5, 1.7, 1.9, 2.0, 2.1, 2.3, 2.5, 3.0, 1 / 3, 10 / 3)


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    axes = range(2, len(shape))
    special = draw.integer(2, axes[-1])
    factor = draw.choice((2, 2, 2, 3))
    scaled = style in ("small", "usual", "trap") and draw.chance(0.3)
    sizes, scales = [], []
    for axis in axes:
        n = shape[axis]
        scale = float(factor) if style == "usual" else 1.0 if leaves_alone(draw, shape, n) else draw.choice(_SCALES)
        if n * scale < 1 or n * scale > 80_000:
            scale = 1.0 if n < 1000 else 1.1
        size = int(n * scale)
        if scaled:
            pass
        elif axis == special and style == "trap":
            shape[axis], size = draw.choice(draw.choice(_traps(0.5 if "exact" in op.name else 0.0)))
            shape[axis + 1 :] = [min(n, 2) for n in shape[axis + 1 :]]
        elif style in ("wide", "vast"):
            size = wide_amount(draw, style) if axis == special else draw.integer(1, 3 if style == "wide" else 1)
            if axis == special and draw.chance(0.2):
                shape[axis], size = size, n
        elif style == "usual":
            size -= draw.chance(0.25)
        elif scale != 1:
            size = max(size + draw.integer(-1, 1), 1)
        sizes.append(size)
        scales.append(scale)
    # A larger output may take another kernel, and another formula.
    if style == "trap" and not scaled and len(axes) == 2 and draw.chance(0.6):
        shape[:2], sizes[3 - special] = [1, min(shape[1], 2)], 130
    return {"output_size": sizes, "scales": scales if scaled else None}


@cache
def _traps(centre: float) -> list[list[tuple[int, int]]]:
    """Size pairs on which float32 disagrees with another way to the index, grouped by the way."""
    inputs, outputs, o = np.ogrid[1:49, 1:97, 0:96]
    step, at = np.float32(inputs) / np.float32(outputs), np.float32(o + centre)
    rivals = (
        (2 * o + int(2 * centre)) * inputs // (2 * outputs),
        np.floor((o + centre) * (inputs / outputs)),
        np.floor(at / (np.float32(outputs) / np.float32(inputs))),
        np.floor(at * np.float64(step)),
        np.floor((at * np.float64(step) - 0.5).astype(np.float32) + np.float32(0.5)),
    )
    groups = [np.argwhere(((np.floor(at * step) != rival) & (o < outputs)).any(axis=2)) + 1 for rival in rivals]
    return [[(n, size) for n, size in group.tolist()] for group in groups if len(group)]


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    by_factor = ((2, False), (2, True), (3, False), (4, False), (0.5, False), (1.5, True))
    calls = [
        ([int(n * factor) for n in shape[2:]], [float(factor)] * len(shape[2:]) if given else None)
        for factor, given in by_factor
    ]
    calls.append(([2 * n - 1 for n in shape[2:]], None))  # as a feature pyramid has it
    return [(shape, {"output_size": sizes, "scales": scales}) for sizes, scales in calls]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    sizes = [n + (k == axis) * (n if n < 1000 else -n // 2) for k, n in enumerate(shape)]
    return (shape, {"output_size": sizes[2:], "scales": None}) if axis >= 2 else None


def sweep(op: Op) -> Sweep:
    rank = op.rank or 0
    n, size = {1: (40, 60), 2: (8, 12), 3: (4, 5)}[rank]
    return Sweep(
        [(1,), (2,), *[range(1, n + 1)] * rank], {"output_size": [range(1, size + 1)] * rank, "scales": (None,)}
    )
