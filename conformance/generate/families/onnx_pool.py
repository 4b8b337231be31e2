from collections.abc import Sequence

from opconform.conformance.core.case import Case
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.families.windows import USUAL, drawn_windows, not_empty
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.axes import Window


def ranks(op: Op) -> Sequence[int]:
    return 4, 4, 4, 3, 3, 5


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    not_empty(shape)
    auto_pad = draw.choice(("NOTSET",) * 5 + ("SAME_UPPER", "SAME_UPPER", "SAME_LOWER", "VALID"))
    drawn, pads = list(shape), auto_pad == "NOTSET" and draw.chance(0.75)
    windows = drawn_windows(draw, shape, range(2, len(shape)), style, pads=pads, dilates=True)
    if auto_pad.startswith("SAME") and style in ("small", "trap"):  # the input may then be smaller than the window
        shape[2:] = [max(n, window.dilation) for n, window in zip(drawn[2:], windows, strict=True)]
    flags = {each.name: draw.chance(0.5 if style == "trap" else 0.25) for each in op.parameters if each.kind == "flag"}
    return spelt(op, windows, auto_pad=auto_pad, **flags)


def spelt(op: Op, windows: Sequence[Window], **others: object) -> Params:
    kernel, strides, before, after, dilations = map(list, zip(*windows, strict=True))
    by_role = {"window": kernel, "stride": strides, "pad": before + after, "dilation": dilations}
    return op.normalize({each.name: by_role[each.role] for each in op.parameters if each.role in by_role} | others)


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    calls: list[tuple[Window, Params]] = [(Window(k, s, (k - 1) // 2, (k - 1) // 2), {}) for k, s in USUAL]
    calls += [(Window(k, s, 0, 0), {"auto_pad": "SAME_UPPER"}) for k, s in USUAL[:3]]
    calls += [(Window(3, 2, 0, 1), {}), (Window(3, 2, 0, 0), {"ceil_mode": True})]
    return [(shape, spelt(op, [window] * (len(shape) - 2), **others)) for window, others in calls]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    windows = [Window(1 + (k == axis), 1, 0, int(k == axis)) for k in range(2, len(shape))]
    return (shape, spelt(op, windows)) if axis >= 2 else None


def sweep(op: Op) -> Sweep:
    lists = {
        "kernel_shape": [range(1, 5)],
        "strides": [range(1, 4)],
        "pads": [range(3)] * 2,
        "dilations": [range(1, 3)],
    }
    return Sweep([(1,), (2,), range(1, 9)], {each.name: lists.get(each.name, each.options) for each in op.parameters})


def breaking(base: Case, constraint: str) -> Params:
    rank = len(base.shape) - 2
    pads = {
        "C6": {"auto_pad": "VALID", "pads": [1] * 2 * rank},
        "C7": {"auto_pad": "NOTSET", "pads": [40] + [0] * (2 * rank - 1)},
    }
    return pads.get(constraint, {})
