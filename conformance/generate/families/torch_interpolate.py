from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.families import torch_upsample as upsample
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import DType, Op, Params, Shape


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    corners = draw.chance(0.35)
    if style != "trap":
        return _with(upsample.params(draw, op, dtype, shape, style), corners)
    way, axes = draw.integer(0, 9), range(2, len(shape))
    if way < 5:  # between powers of two every weight is exact, so intervals are at their sharpest
        sizes = (1, 2, 2, 4, 4, 8, 16)[: 7 if len(axes) < 3 else 5]
        shape[2:] = [draw.choice(sizes) + corners for _ in axes]
        return _with({"output_size": [draw.choice(sizes) + corners for _ in axes], "scales": None}, corners)
    drawn, axis = upsample.params(draw, op, dtype, shape, "small"), draw.choice(axes)
    if way < 7:
        drawn["output_size"][axis - 2], drawn["scales"] = 1, None
    elif way < 8:  # a scale that leaves the size as it is
        drawn["scales"] = [(n + 0.75) / n for n in shape[2:]]
        drawn["output_size"] = shape[2:]
    else:  # along a long row, a coordinate that is added up drifts
        shape[:] = [1] * len(shape)
        shape[axis] = draw.integer(150, 700)
        drawn = {"output_size": [n if n == 1 else draw.integer(200, 900) for n in shape[2:]], "scales": None}
    return _with(drawn, corners)


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    calls = upsample.usual(op, shape)
    return [(near, _with(each, False)) for near, each in calls] + [
        (near, _with(each, True)) for near, each in calls[::3]
    ]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    call = upsample.along(op, shape, axis)
    return call and (call[0], _with(call[1], False))


def sweep(op: Op) -> Sweep:
    shape, options = upsample.sweep(op)
    return Sweep(shape, _with(dict(options), (False, True)))


def _with(params: Params, corners: object) -> Params:
    return {"output_size": params["output_size"], "align_corners": corners, "scales": params["scales"]}
