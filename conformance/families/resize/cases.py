"""Draws the calls of resizes. Every dialect has its sizes drawn as PyTorch's are, since the traps are the same."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from math import prod

import numpy as np

from opconform.conformance.core.case import Case, case_without_values, valid_case_without_values
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.generate.cases import Cases, Sweep
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.family import cases_named
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.sizes import ParamStyle, empty_only_in_batch, leaves_alone, wide_amount
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.dtypes import f32
from opconform.oracle.ops.onnx import resize as onnx_resize
from opconform.oracle.ops.onnx.resize import CROP, TRANSFORMATIONS
from opconform.oracle.ops.tf import resize as tf_resize
from opconform.oracle.ops.torch import interpolate, upsample

_SCALES = (0.3, 0.5, 0.7, 1.0, 1.1, 1.2, 1.3, 1.5, 1.7, 1.9, 2.0, 2.1, 2.3, 2.5, 3.0, 1 / 3, 10 / 3)
_TRANSFORMATIONS = (*TRANSFORMATIONS, "half_pixel", "half_pixel", "asymmetric", "align_corners")
_ROUNDINGS = ("round_prefer_floor", "round_prefer_floor", "floor", "floor", "round_prefer_ceil", "ceil")
_REGIONS = ((0.0, 1.0), (0.25, 0.75), (0.4, 0.9), (0.0, 0.5), (-0.3, 1.2), (0.5, 1.5), (0.9, 0.1))
_TF_MODES = ((False, False), (False, True), (True, False))  # align_corners and half_pixel_centers


class NearestCases(Cases):
    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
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
                centre = 0.5 if self.op.definition is upsample.upsample_nearest_exact else 0.0
                shape[axis], size = draw.choice(draw.choice(_traps(centre)))
                shape[axis + 1 :] = [min(n, 2) for n in shape[axis + 1 :]]
            elif style in ("wide", "vast"):
                size = wide_amount(draw, style) if axis == special else draw.integer(1, 3 if style == "wide" else 1)
                if axis == special and draw.chance(0.2):
                    shape[axis], size = size, n
            elif style == "usual":
                size -= int(draw.chance(0.25))
            elif scale != 1:
                size = max(size + draw.integer(-1, 1), 1)
            sizes.append(size)
            scales.append(scale)
        # A larger output may take another kernel, and another formula.
        if style == "trap" and not scaled and len(axes) == 2 and draw.chance(0.6):
            shape[:2], sizes[3 - special] = [1, min(shape[1], 2)], 130
        return {"output_size": sizes, "scales": scales if scaled else None}

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        calls = []
        for factor, given in ((2, False), (2, True), (3, False), (4, False), (0.5, False), (1.5, True)):
            sizes = [int(n * factor) for n in shape[2:]]
            calls.append({"output_size": sizes, "scales": [float(factor)] * len(sizes) if given else None})
        calls.append({"output_size": [2 * n - 1 for n in shape[2:]], "scales": None})  # as a feature pyramid has it
        return [self.call(shape, each) for each in calls]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        sizes = list(shape)
        sizes[axis] = 2 * shape[axis] if shape[axis] < 1000 else shape[axis] // 2
        return self.call(shape, {"output_size": sizes[2:], "scales": None}) if axis >= 2 else None

    def sweep(self) -> Sweep:
        n, size = {1: (40, 60), 2: (8, 12), 3: (4, 5)}[self.rank]
        options = {"output_size": [range(1, size + 1)] * self.rank, "scales": (None,)}
        return Sweep([(1,), (2,), *[range(1, n + 1)] * self.rank], options)


@cache
def _traps(centre: float) -> list[list[tuple[int, int]]]:
    """Returns the pairs of sizes on which float32 disagrees with another way to the index, grouped by the way."""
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


class FilterCases(NearestCases):
    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        corners = draw.chance(0.35)
        if style != "trap":
            return _with_corners(super().draw_params(draw, dtype, shape, style), corners)
        way, axes = draw.integer(0, 9), range(2, len(shape))
        if way < 5:  # between powers of two every weight is exact, so intervals are at their sharpest
            sizes = (1, 2, 2, 4, 4, 8, 16)[: 7 if len(axes) < 3 else 5]
            shape[2:] = [draw.choice(sizes) + corners for _ in axes]
            return _with_corners({"output_size": [draw.choice(sizes) + corners for _ in axes], "scales": None}, corners)
        drawn, axis = super().draw_params(draw, dtype, shape, "small"), draw.choice(axes)
        if way < 7:
            drawn["output_size"][axis - 2], drawn["scales"] = 1, None
        elif way < 8:  # a scale that leaves the size as it is
            drawn["scales"] = [(n + 0.75) / n for n in shape[2:]]
            drawn["output_size"] = shape[2:]
        else:  # along a long row, a coordinate that is added up drifts
            shape[:] = [1] * len(shape)
            shape[axis] = draw.integer(150, 700)
            drawn = {"output_size": [n if n == 1 else draw.integer(200, 900) for n in shape[2:]], "scales": None}
        return _with_corners(drawn, corners)

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        calls = super().usual_calls(shape)
        flagged = [(each, False) for each in calls] + [(each, True) for each in calls[::3]]
        return [self.call(each.shape, _with_corners(each.params, corners)) for each, corners in flagged]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        call = super().call_along(shape, axis)
        return self.call(call.shape, _with_corners(call.params, False)) if call else None

    def sweep(self) -> Sweep:
        shape, options = super().sweep()
        return Sweep(shape, _with_corners(dict(options), (False, True)))


def _with_corners(params: Params, corners: object) -> Params:
    return {"output_size": params["output_size"], "align_corners": corners, "scales": params["scales"]}


class OnnxResizeCases(Cases):
    RANKS = 4, 4, 4, 4, 4, 4, 3, 5

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        empty_only_in_batch(shape)
        if style == "usual":
            return draw.choice(self.usual_calls(tuple(shape))).params
        drawn, rank = _sampling(draw, dtype, len(shape)), len(shape)
        sizes, scales = _extents(draw, dtype, shape, style)
        axes = list(range(rank))
        if sizes[:2] == shape[:2] and draw.chance(0.2):
            axes = draw.shuffled(axes[2:])
            drawn["axes"] = [axis - draw.choice((0, rank)) for axis in axes]
            if not scales and style == "small" and max(shape) < 13 and draw.chance(0.6):
                drawn["keep_aspect_ratio_policy"] = draw.choice(("not_larger", "not_smaller"))
        if drawn["coordinate_transformation_mode"] == CROP:
            regions = [draw.choice(_REGIONS) if axis >= 2 else _REGIONS[0] for axis in axes]
            drawn["roi"] = [region[side] for side in (0, 1) for region in regions]
            drawn["extrapolation_value"] = draw.choice((0, 10, 2.5 if dtype.inexact else 3))
        return self.op.normalize(drawn | {"scales" if scales else "sizes": [(scales or sizes)[axis] for axis in axes]})

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        """Returns what exporters write."""
        samplings = [
            {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
            {},
            *({"mode": "linear", "coordinate_transformation_mode": each} for each in TRANSFORMATIONS[:4]),
            {"mode": "cubic" if len(shape) == 4 else "linear"},
        ]
        doubled = {"scales": [1.0, 1.0] + [2.0] * (len(shape) - 2)}
        resized = [{"sizes": [*shape[:2], *(max(int(n * f), 1) for n in shape[2:])]} for f in (0.5, 1.5)]
        return [
            self.call(shape, self.op.normalize(sampling | extents))
            for k, sampling in enumerate(samplings)
            for extents in (doubled, resized[k % 2])
        ]

    def edges(self, op: Op, dtype: DType) -> Iterator[tuple[Case, Pattern]]:
        """Yields each usual call with each axis empty, and a lone output, which some transformations treat apart."""
        modes, extents = ("nearest", "linear", "cubic"), ([1, 2, 1, 3], [1, 2, 4, 1])
        for transformation, mode, sizes in (
            product(TRANSFORMATIONS[:-1], modes, extents) if dtype is op.dtypes[0] else ()
        ):
            params = op.normalize({"sizes": sizes, "mode": mode, "coordinate_transformation_mode": transformation})
            yield case_without_values(op, dtype, self.call((1, 2, 5, 6), params)), Pattern.ORDINARY
        for call in self.usual_calls((1, 2, 5, 6)):
            emptied = (valid_case_without_values(op, dtype, call.resized(each, 0)) for each in call.dimensions)
            yield from ((case, Pattern.ORDINARY) for case in emptied if case)

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        call = cases_named("upsample_nearest2d").call_along(shape, axis)
        if call is None:
            return None
        params = {"sizes": [*shape[:2], *call.params["output_size"]], "mode": "nearest" if axis % 2 else "linear"}
        return self.call(shape, self.op.normalize(params))

    def sweep(self) -> Sweep:
        options: Params = {each.name: (each.default_among({}),) for each in self.op.parameters}
        options |= {"sizes": [(1,), (2,), range(1, 21)], "coordinate_transformation_mode": TRANSFORMATIONS[:-1]}
        options |= {"mode": ("nearest", "linear"), "nearest_mode": _ROUNDINGS[1::2] + _ROUNDINGS[4:5]}
        return Sweep([(1,), (2,), range(1, 17)], options)

    def params_breaking(self, base: Case, constraint: str) -> Params:
        rank = len(base.params["axes"] or base.shape)
        crop: Params = {"coordinate_transformation_mode": CROP}
        changes: dict[str, Params] = {
            "C3": crop | {"roi": [0.0] * rank + [1.0] * rank, "extrapolation_value": 4e38},
            "C5": crop | {"roi": None},
            "C6": {"mode": "nearest", "antialias": True},
        }
        return changes.get(constraint, {})


def _sampling(draw: Draw, dtype: DType, rank: int) -> Params:
    """Draws the parameters that say how to sample. One that has no effect in a mode stays at its default."""
    mode = draw.choice(("nearest", "nearest", "linear", "linear", "cubic" if rank == 4 else "linear"))
    drawn: Params = {"mode": mode, "coordinate_transformation_mode": draw.choice(_TRANSFORMATIONS)}
    if mode == "nearest":
        return drawn | {"nearest_mode": draw.choice(_ROUNDINGS)}
    antialias = draw.chance(0.2)
    excludes = (antialias or mode == "cubic") and draw.chance(0.4)
    coefficient = draw.choice((-0.75, -0.75, -0.5, -1.0)) if mode == "cubic" else None
    return drawn | {"antialias": antialias, "exclude_outside": excludes, "cubic_coeff_a": coefficient}


def _extents(draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> tuple[list[int], list[float] | None]:
    """Returns the sizes of every axis, and the scales if those are to be given instead."""
    if style == "trap" and draw.chance(0.6):  # between powers of two, ties and weights are exact
        shape[2:] = [draw.choice((1, 2, 4, 4, 8)) + draw.chance(0.25) for _ in shape[2:]]
        factors = [1.0, 1.0, *(draw.choice((0.5, 2.0, 4.0, 0.25)) if n > 3 else 2.0 for n in shape[2:])]
        sizes = [int(n * factor) - (n % 2 if factor == 2 else 0) for n, factor in zip(shape, factors, strict=True)]
        return sizes, factors if draw.chance(0.3) else None
    drawn = cases_named("upsample_nearest2d").draw_params(draw, dtype, shape, style)
    sizes = [*shape[:2], *drawn["output_size"]]
    if drawn["scales"]:
        return sizes, [1.0, 1.0, *map(f32, drawn["scales"])]
    if style == "small" and 0 < prod(shape) < 100 and draw.chance(0.1):
        sizes[draw.integer(0, 1)] += 1
    return sizes, None


class TfResizeCases(Cases):
    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        corners, centres = draw.choice(_TF_MODES)
        nearest = "upsample_nearest_exact2d" if centres else "upsample_nearest2d"
        like = cases_named("upsample_bilinear2d" if self.op.weighs else nearest)
        planes = [shape[0], shape[3], shape[1], shape[2]]
        size = like.draw_params(draw, dtype, planes, style)["output_size"]
        shape[:] = planes[0], planes[2], planes[3], planes[1]
        return _tf_params(size, corners, centres)

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        sizes = ([int(n * factor) for n in shape[1:3]] for factor in (2, 4, 0.5, 1.5))
        return [self.call(shape, _tf_params(list(size), *mode)) for size in sizes for mode in _TF_MODES]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        sizes = list(shape)
        sizes[axis] = 2 * shape[axis] if shape[axis] < 1000 else (shape[axis] + 1) // 2
        return self.call(shape, _tf_params(sizes[1:3], False, True)) if axis in (1, 2) else None

    def sweep(self) -> Sweep:
        flags = dict.fromkeys(("align_corners", "half_pixel_centers"), (False, True))
        return Sweep([(1,), (2,), range(1, 33), (2,)], {"size": [(3,), range(1, 49)], **flags})

    def params_breaking(self, base: Case, constraint: str) -> Params:
        return {"align_corners": True, "half_pixel_centers": True} if constraint == "C4" else {}


def _tf_params(size: list[int], corners: bool, centres: bool) -> Params:
    return {"size": size, "align_corners": corners, "half_pixel_centers": centres}


GENERATORS = {upsample: NearestCases, interpolate: FilterCases, onnx_resize: OnnxResizeCases, tf_resize: TfResizeCases}
