"""Draws pooling windows for the dialects whose padding may be uneven."""

from collections.abc import Sequence

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle, leaves_alone, wide_amount
from opconform.oracle import Op, Params
from opconform.oracle.axes import Window

# The size and the stride of the windows that models use.
USUAL_WINDOWS = ((2, 2), (3, 2), (3, 1), (3, 3), (5, 1), (2, 1))


def drawn_windows(
    draw: Draw, shape: list[int], axes: Sequence[int], style: ParamStyle, *, pads: bool, dilates: bool
) -> list[Window]:
    """Draws windows that have a tap inside the input wherever they lie, and grows each axis until they fit."""
    wide = draw.choice(axes) if style in ("wide", "vast") else None
    # Many kernels take only some of the parameters, so each is often at its default on every axis.
    strided, dilated = draw.chance(0.8), dilates and draw.chance(0.5 if style == "trap" else 0.25)
    usual = draw.choice(USUAL_WINDOWS[: 3 if len(axes) > 2 else None])
    even, found = draw.chance(0.3), []
    for axis in axes:
        n = shape[axis]
        if style == "usual":
            window = Window(*usual, *[(usual[0] - 1) // 2 if pads else 0] * 2)
        elif axis == wide:
            amount = wide_amount(draw, style)
            shape[axis] = amount + draw.integer(0, 3)
            window = Window(amount, amount if amount > 300 else draw.choice((1, 2, amount)), 0, 0)
        elif wide is not None or (style != "trap" and leaves_alone(draw, shape, n)):
            window = Window(1, 1, 0, 0)
        else:
            k = draw.choice((1, 2, 2, 2, 3, 3, 3, 4, 5) if len(axes) < 3 and n < 1000 else (1, 2, 2, 3))
            drawn = draw.integer(0, k - 1), draw.integer(0, k - 1)
            before, after = drawn if pads else (0, 0)
            stride = draw.integer(1, 4 if style == "trap" else 3) if strided else 1
            window = Window(k, stride, before, before if even else after, draw.integer(1, 3) if dilated else 1)
        shape[axis] = max(shape[axis], window.dilation, window.span - window.before - window.after)
        found.append(window)
    return found


def onnx_params(op: Op, windows: Sequence[Window], **others: object) -> Params:
    kernel, strides, before, after, dilations = map(list, zip(*windows, strict=True))
    by_role = {"window": kernel, "stride": strides, "pad": before + after, "dilation": dilations}
    return op.normalize({each.name: by_role[each.role] for each in op.parameters if each.role in by_role} | others)
