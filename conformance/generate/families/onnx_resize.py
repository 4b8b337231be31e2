from collections.abc import Sequence
from math import prod

from opconform.conformance.core.case import Case
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.families import torch_upsample
from opconform.conformance.generate.families.windows import not_empty
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import BUILT_IN_OPS, DType, Op, Params, Shape
from opconform.oracle.dtypes import f32
from opconform.oracle.ops.onnx.resize import CROP, TRANSFORMATIONS

_LIKE = BUILT_IN_OPS["upsample_nearest2d"]
_TRANSFORMATIONS = (*TRANSFORMATIONS, "half_pixel", "half_pixel", "asymmetric", "align_corners")
_ROUNDINGS = ("round_prefer_floor", "round_prefer_floor", "floor", "floor", "round_prefer_ceil", "ceil")
_REGIONS = ((0.0, 1.0), (0.25, 0.75), (0.4, 0.9), (0.0, 0.5), (-0.3, 1.2), (0.5, 1.5), (0.9, 0.1))


def ranks(op: Op) -> Sequence[int]:
    return 4, 4, 4, 4, 4, 4, 3, 5


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    not_empty(shape)
    if style == "usual":
        return draw.choice(usual(op, tuple(shape)))[1]
    drawn, rank = _sampling(draw, dtype, len(shape)), len(shape)
    sizes, scales = _extents(draw, dtype, shape, style)
    axes = list(range(rank))
    if sizes[:2] == shape[:2] and draw.chance(0.2):
        axes = draw.shuffled(axes[2:])
        drawn["axes"] = [axis - rank * draw.integer(0, 1) for axis in axes]
        if not scales and style == "small" and max(shape) < 13 and draw.chance(0.6):
            drawn["keep_aspect_ratio_policy"] = draw.choice(("not_larger", "not_smaller"))
    if drawn["coordinate_transformation_mode"] == CROP:
        regions = [draw.choice(_REGIONS) if axis >= 2 else _REGIONS[0] for axis in axes]
        drawn["roi"] = [region[side] for side in (0, 1) for region in regions]
        drawn["extrapolation_value"] = draw.choice((0, 10, 2.5 if dtype.inexact else 3))
    return op.normalize(drawn | {"scales" if scales else "sizes": [(scales or sizes)[axis] for axis in axes]})


def _sampling(draw: Draw, dtype: DType, rank: int) -> Params:
    """A parameter that has no effect in a mode stays at its default."""
    mode = draw.choice(("nearest", "nearest", "linear", "linear", "cubic" if rank == 4 else "linear"))
    drawn: Params = {"mode": mode, "coordinate_transformation_mode": draw.choice(_TRANSFORMATIONS)}
    if mode == "nearest":
        return drawn | {"nearest_mode": draw.choice(_ROUNDINGS)}
    antialias = draw.chance(0.2)
    excludes = (antialias or mode == "cubic") and draw.chance(0.4)
    coefficient = draw.choice((-0.75, -0.75, -0.5, -1.0)) if mode == "cubic" else None
    return drawn | {"antialias": antialias, "exclude_outside": excludes, "cubic_coeff_a": coefficient}


def _extents(draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> tuple[list[int], list[float] | None]:
    """The sizes of every axis, and the scales if those are to be given instead."""
    if style == "trap" and draw.chance(0.6):  # between powers of two, ties and weights are exact
        shape[2:] = [draw.choice((1, 2, 4, 4, 8)) + draw.chance(0.25) for _ in shape[2:]]
        factors = [1.0, 1.0, *(draw.choice((0.5, 2.0, 4.0, 0.25)) if n > 3 else 2.0 for n in shape[2:])]
        sizes = [int(n * factor) - (n % 2 and factor == 2) for n, factor in zip(shape, factors, strict=True)]
        return sizes, factors if draw.chance(0.3) else None
    drawn = torch_upsample.params(draw, _LIKE, dtype, shape, style)
    sizes = [*shape[:2], *drawn["output_size"]]
    if drawn["scales"]:
        return sizes, [1.0, 1.0, *map(f32, drawn["scales"])]
    if style == "small" and 0 < prod(shape) < 100 and draw.chance(0.1):
        sizes[draw.integer(0, 1)] += 1
    return sizes, None


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    """What exporters write."""
    samplings = [
        {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
        {},
        *({"mode": "linear", "coordinate_transformation_mode": each} for each in TRANSFORMATIONS[:4]),
        {"mode": "cubic" if len(shape) == 4 else "linear"},
    ]
    doubled = {"scales": [1.0, 1.0] + [2.0] * (len(shape) - 2)}
    resized = [{"sizes": [*shape[:2], *(max(int(n * f), 1) for n in shape[2:])]} for f in (0.5, 1.5)]
    return [
        (shape, op.normalize(sampling | extents))
        for k, sampling in enumerate(samplings)
        for extents in (doubled, resized[k % 2])
    ]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    call = torch_upsample.along(_LIKE, shape, axis)
    mode = ("linear", "nearest")[axis % 2]
    return call and (shape, op.normalize({"sizes": [*shape[:2], *call[1]["output_size"]], "mode": mode}))


def sweep(op: Op) -> Sweep:
    options: Params = {each.name: (each.default_among({}),) for each in op.parameters}
    options |= {"sizes": [(1,), (2,), range(1, 21)], "coordinate_transformation_mode": TRANSFORMATIONS[:-1]}
    return Sweep(
        [(1,), (2,), range(1, 17)],
        options | {"mode": ("nearest", "linear"), "nearest_mode": _ROUNDINGS[1::2] + _ROUNDINGS[4:5]},
    )


def breaking(base: Case, constraint: str) -> Params:
    rank = len(base.params["axes"] or base.shape)
    changes: dict[str, Params] = {
        "C3": {"coordinate_transformation_mode": CROP, "roi": [0.0] * rank + [1.0] * rank, "extrapolation_value": 4e38},
        "C5": {"coordinate_transformation_mode": CROP, "roi": None},
        "C6": {"mode": "nearest", "antialias": True},
    }
    return changes.get(constraint, {})
