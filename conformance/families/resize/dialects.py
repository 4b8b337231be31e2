"""The calls of each dialect that may mean what a resize does."""

from collections.abc import Iterator, Sequence
from itertools import product

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.formats.respelling import Guess, as_channels_first, spatial_sizes
from opconform.oracle import Params
from opconform.oracle.ops.onnx.resize import TRANSFORMATIONS


def guesses(case: Case) -> Iterator[Guess]:
    sizes, whole = spatial_sizes(case, case.result_shape), as_channels_first(case, case.result_shape)
    rank, given = len(sizes), by_role(case, "scale")
    scales = given[-rank:] if given and len(given) in (rank, rank + 2) and not case.params.get("axes") else None
    names = [f"upsample_nearest{rank}d", f"upsample_nearest_exact{rank}d"]
    filters = [f"upsample_{name}" for name in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")]
    filters += ["upsample_bilinear2d_aa", "upsample_bicubic2d_aa"]
    for scaled in dict.fromkeys([None, tuple(scales) if scales else None]):
        yield from ((name, {"output_size": sizes, "scales": scaled}) for name in names)
        for name, corners in product(filters, (False, True)):
            yield name, {"output_size": sizes, "scales": scaled, "align_corners": corners}
    extents: list[Params] = [{"scales": [1, 1, *scales]}] if scales else []
    if scales and (effective := _scales_of_resized_axes(case, scales)) != list(scales):
        extents.append({"scales": [1, 1, *effective]})
    for extent, sampling in product([*extents, {"sizes": whole}], _onnx_samplings(case.weighs or case.rounds)):
        yield "onnx_resize", extent | sampling
    for name, (corners, centres) in product(("nearest", "bilinear"), ((False, False), (False, True), (True, False))):
        yield f"tf_resize_{name}", {"size": sizes, "align_corners": corners, "half_pixel_centers": centres}


def _scales_of_resized_axes(case: Case, scales: Sequence[float]) -> list[float]:
    """Returns the scales with 1 for each axis that keeps its size, which some resizes leave alone."""
    axes = zip(spatial_sizes(case, case.shape), spatial_sizes(case, case.result_shape), scales, strict=True)
    return [1 if old == new else scale for old, new, scale in axes]


def _onnx_samplings(weighs: bool) -> Iterator[Params]:
    name = "coordinate_transformation_mode"
    if not weighs:
        roundings = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
        usual = [("asymmetric", "floor"), ("half_pixel", "round_prefer_ceil")]
        for each, way in dict.fromkeys([*usual, *product(TRANSFORMATIONS[:-1], roundings)]):
            yield {"mode": "nearest", name: each, "nearest_mode": way}
        return
    cubics: list[Params] = [{"mode": "cubic", "cubic_coeff_a": a} for a in (-0.75, -0.5)]
    antialias, exclude = {"antialias": True}, {"exclude_outside": True}
    edges: list[Params] = [{}, antialias | exclude, exclude, antialias]
    for edge, kernel, transformation in product(edges, [{"mode": "linear"}, *cubics], TRANSFORMATIONS[:-1]):
        yield {**kernel, name: transformation, **edge}
