"""The calls of col2im are those of im2col, turned round."""

from opconform.conformance.core.case import case_without_values
from opconform.conformance.generate import default
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import BUILT_IN_OPS, DType, Op, Params, Shape

_UNFOLD = BUILT_IN_OPS["im2col"]


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    if op.forward_op is _UNFOLD:
        return default.params(draw, op, dtype, shape, style)
    # Half of the time the columns keep about the shape that was drawn for them.
    height = draw.integer(1, 5) if shape[-1] < 40 else 1
    image = [
        *shape[:-2],
        shape[-2] if draw.chance(0.5) else max(shape[-2] // 4, 1),
        *draw.shuffled([height, shape[-1]]),
    ]
    drawn = default.params(draw, _UNFOLD, dtype, image, style)
    columns, folding = _folding(tuple(image), drawn)
    shape[:] = columns
    return folding


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    if op.forward_op is _UNFOLD:
        return list(default.usual(op, shape))
    return [_folding(*call) for call in default.usual(_UNFOLD, (shape[0], min(shape[1], 4), 5, shape[2]))]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    if op.forward_op is _UNFOLD:
        return default.along(op, shape, axis)
    call = default.along(_UNFOLD, (*shape[:-1], 1, shape[-1]), len(shape)) if axis == len(shape) - 1 else None
    return call and _folding(*call)


def sweep(op: Op) -> Sweep:
    if op.forward_op is _UNFOLD:
        return default.sweep(op)
    entries = {"output_size": (1, 2, 3), "kernel_size": (1, 2), "dilation": (1,), "padding": (0, 1), "stride": (1, 2)}
    return Sweep([(1,), (4,), range(1, 26)], {name: [options] * 2 for name, options in entries.items()})


def _folding(image: Shape, window: Params) -> tuple[Shape, Params]:
    columns = case_without_values(_UNFOLD, _UNFOLD.dtypes[0], image, window).result_shape
    return columns, {"output_size": list(image[-2:]), **window}
