from math import inf

from opconform.conformance.core.case import Case
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.families.windows import USUAL, drawn_windows
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.axes import Window

_ACTIVATIONS = ([0, 6], [0, inf], [-1, 1])  # all that LiteRT fuses with a floating pool


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    drawn, padding = list(shape), draw.choice(("SAME", "SAME", "VALID"))
    windows = drawn_windows(draw, shape, (1, 2), style, pads=False, dilates=False)
    if padding == "SAME" and style in ("small", "trap"):  # the input may then be smaller than the window
        shape[:] = drawn
    elif style == "usual" and draw.chance(0.2):  # as before a classifier
        windows, padding = [Window(n, draw.choice((1, n)), 0, 0) for n in shape[1:3]], "VALID"
    clamp = _clamp(draw, dtype) if draw.chance(0.3) else None
    return _spelt([each.kernel for each in windows], [each.stride for each in windows], padding, clamp)


def _clamp(draw: Draw, dtype: DType) -> list[float]:
    if dtype.inexact:
        return list(draw.choice(_ACTIVATIONS * 3 + ([-0.5, 0.75],)))
    low = draw.choice((0, 3, 60) if dtype.kind == "uint" else (-128, -40, -5, 0, 0, 3))
    return [low, draw.choice((low + 6, low + 50, 127, int(dtype.largest)))]


def _spelt(ksize: list[int], strides: list[int], padding: str, clamp: list[float] | None = None) -> Params:
    return {"ksize": ksize, "strides": strides, "padding": padding, "clamp": clamp}


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    calls = [_spelt([k, k], [s, s], "SAME") for k, s in USUAL] + [_spelt([k, k], [s, s], "VALID") for k, s in USUAL[:2]]
    calls += [_spelt([2, 2], [2, 2], "VALID", [0, 6]), _spelt(list(shape[1:3]), [1, 1], "VALID")]
    return [(shape, each) for each in calls]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    return (shape, _spelt([1 + (axis == 1), 1 + (axis == 2)], [1, 1], "SAME")) if axis in (1, 2) else None


def sweep(op: Op) -> Sweep:
    options = {"ksize": [range(1, 5)] * 2, "strides": [range(1, 4)] * 2, "padding": ("SAME", "VALID"), "clamp": (None,)}
    return Sweep([(1,), range(1, 8), range(1, 8), (2,)], options)


def breaking(base: Case, constraint: str) -> Params:
    return {"clamp": [1, 0]} if constraint == "C4" else {}
