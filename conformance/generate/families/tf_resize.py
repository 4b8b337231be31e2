"""The sizes are drawn as for PyTorch's resizes, which have the same traps."""

from opconform.conformance.core.case import Case
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.family import family_of
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import BUILT_IN_OPS, DType, Op, Params, Shape

_MODES = ((False, False), (False, True), (True, False))


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    corners, centres = draw.choice(_MODES)
    like = BUILT_IN_OPS[
        "upsample_bilinear2d" if op.weighs else "upsample_nearest_exact2d" if centres else "upsample_nearest2d"
    ]
    planes = [shape[0], shape[3], shape[1], shape[2]]
    size = family_of(like).params(draw, like, dtype, planes, style)["output_size"]
    shape[:] = planes[0], planes[2], planes[3], planes[1]
    return _spelt(size, corners, centres)


def _spelt(size: list[int], corners: bool, centres: bool) -> Params:
    return {"size": size, "align_corners": corners, "half_pixel_centers": centres}


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    return [(shape, _spelt([int(n * f) for n in shape[1:3]], *mode)) for f in (2, 4, 0.5, 1.5) for mode in _MODES]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    size = [n + (k == axis) * (n if n < 1000 else -(n // 2)) for k, n in enumerate(shape)][1:3]
    return (shape, _spelt(size, False, True)) if axis in (1, 2) else None


def sweep(op: Op) -> Sweep:
    flags = dict.fromkeys(("align_corners", "half_pixel_centers"), (False, True))
    return Sweep([(1,), (2,), range(1, 33), (2,)], {"size": [(3,), range(1, 49)], **flags})


def breaking(base: Case, constraint: str) -> Params:
    return {"align_corners": True, "half_pixel_centers": True} if constraint == "C4" else {}
