from math import prod

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle, Sweep, leaves_alone, wide_amount
from opconform.oracle import DType, Op, Params, Shape

Window = tuple[int, int, int, int]  # kernel size, stride, padding, dilation
_USUAL = (
    [(2, 2, 0, 1)] * 3 + [(3, 2, 1, 1)] * 3 + [(3, 2, 0, 1), (3, 1, 1, 1), (3, 3, 0, 1), (5, 1, 2, 1), (2, 1, 0, 1)]
)


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    rank = op.rank or 0
    common = draw.choice(_USUAL[: 9 if rank == 3 else None])
    wide = draw.integer(-rank, -1) if style in ("wide", "vast") else 0
    ceil_mode = draw.chance(0.7 if style == "trap" else 0.15 if style == "usual" else 0.3)
    # Many kernels take only some of the parameters, so each is often at its default on every axis.
    varied = [style == "trap" or draw.chance(share) for share in (0.7, 0.65, 0.35)]
    windows = []
    if wide and draw.chance(0.6):
        shape[:] = [1] * len(shape)
    for axis in range(-rank, 0):
        if style == "usual":
            window = common
        elif axis == wide:
            window = _wide(draw, shape, axis, style)
        elif (wide and (style == "vast" or shape[axis] == 1)) or (
            style != "trap" and leaves_alone(draw, shape, shape[axis])
        ):
            window = (1, 1, 0, 1)
        else:
            k = draw.choice((1, 2, 2, 2, 3, 3, 3, 4, 5) if rank < 3 else (1, 2, 2, 3))
            k = k if shape[axis] < 1000 else min(k, 3)
            s = draw.integer(1, 3 + (style == "trap")) if varied[0] else k
            p = (k // 2 if draw.chance(0.6) else draw.integer(0, k // 2)) if varied[1] else 0
            window = (k, s, p, draw.integer(1, 3 if rank < 3 else 2) if varied[2] else 1)
        k, s, p, d = window
        shortest = max(d * (k - 1) + 1 - 2 * p - (s - 1 if ceil_mode else 0), d if p and style != "trap" else 1)
        if shape[axis] < shortest:
            shape[axis] = shortest + (0 if style == "trap" else draw.integer(0, s))
        if p and d > shape[axis] and (k % 2 == 0 or p % d or draw.chance(0.5)):
            shape[axis] = d  # so that no window steps over the whole axis
        windows.append(window)
    return _params(windows, ceil_mode)


def _params(windows: list[Window], ceil_mode: bool) -> Params:
    columns = zip(("kernel_size", "stride", "padding", "dilation"), zip(*windows, strict=True), strict=True)
    return {name: list(column) for name, column in columns} | {"ceil_mode": ceil_mode}


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    windows = [(each, False) for each in dict.fromkeys(_USUAL)] + [((2, 2, 0, 1), True), ((3, 2, 0, 1), True)]
    return [(shape, _params([window] * (op.rank or 0), ceil_mode)) for window, ceil_mode in windows]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    spatial = range(len(shape) - (op.rank or 0), len(shape))
    windows = [(2, 1, 0, 1) if each == axis else (1, 1, 0, 1) for each in spatial]
    return (
        ((*shape[:axis], max(shape[axis], 2), *shape[axis + 1 :]), _params(windows, False)) if axis in spatial else None
    )


def _wide(draw: Draw, shape: list[int], axis: int, style: ParamStyle) -> Window:
    amount = wide_amount(draw, style)
    shape[axis] = amount + draw.integer(1, 4)
    overlapping = (amount, 1, amount // 2, 1)  # one input wins hundreds of windows: a long gradient sum
    options = [(amount, draw.choice((1, 2, amount)), 0, 1), (2, amount, 0, 1), (2, 1, 0, amount)]
    if amount <= 300 and prod(shape) <= 700:
        options += [overlapping] * 3
    return draw.choice(options)


def sweep(op: Op) -> Sweep:
    rank = op.rank or 0
    n, k, s, p, d = {1: (12, 5, 4, 2, 3), 2: (4, 3, 2, 1, 2), 3: (2, 2, 2, 1, 1)}[rank]
    entries = {
        "kernel_size": range(1, k + 1),
        "stride": range(1, s + 1),
        "padding": range(p + 1),
        "dilation": range(1, d + 1),
    }
    per_axis = {name: [options] * rank for name, options in entries.items()}
    return Sweep([(1,), (2,)] + [range(1, n + 1)] * rank, {**per_axis, "ceil_mode": (False, True)})
