"""The resizes of each dialect, and what may mean the same in the others."""

from collections.abc import Iterator
from itertools import product

from opconform.conformance.formats.spellings import Call, Sample, distinct_values, integers
from opconform.conformance.generate.draw import Draw

_SIZES = [(5, 7), (7, 3), (14, 46), *product((1, 4, 5, 12, 21), (1, 2, 3, 4, 5, 12, 25))]  # of the input and the output
_SCALES = list(product((11, 4, 5, 8, 20, 23), (1.7, 0.7, 0.25, 0.5, 1.25, 1.5, 2.0, 3.0)))
# With these an axis keeps its size, or ends with one element. Some definitions treat such an axis apart.
_SCALES += [(7, 1.1), (14, 1.1), (1, 1.7), (1, 2.0), (5, 1.0), (3, 0.5), (2, 0.5)]
_OBLONG = (7, 14, 9)  # sizes of which a scale of 1.1 changes only one
_SCALED = "floor(input_size * scale)"
_UNLESS_KEPT = "[1, 1, *(1 if floor(n * s) == n else s for n, s in zip(input_size, scale))]"
_TRANSFORMATIONS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
_TF_FLAGS = ((False, False), (False, True), (True, False))
# For each kind of filter, PyTorch's modes and their ops.
_MODES: dict[str, dict[str, tuple[str, ...]]] = {
    "nearest": {
        "nearest": ("nearest1d", "nearest2d", "nearest3d"),
        "nearest-exact": ("nearest_exact1d", "nearest_exact2d", "nearest_exact3d"),
    },
    "linear": {"linear": ("linear1d",), "bilinear": ("bilinear2d", "bilinear2d_aa"), "trilinear": ("trilinear3d",)},
    "cubic": {"bicubic": ("bicubic2d", "bicubic2d_aa")},
}
_BY_SIZE = {"no axis ends with one element": "min(size) > 1"}
_ANTIALIASED = {"no axis shrinks": "all(input_size <= size)"}
_BY_SCALE = {"each size times its scale is a whole number": "all(input_size * scale % 1 == 0)"}


def calls(draw: Draw) -> Iterator[Call]:
    sized, scaled = ({rank: make(draw, rank) for rank in (1, 2, 3)} for make in (_sized_samples, _scaled_samples))
    for kind in _MODES:
        onnx, tf = _onnx(kind, "sizes=[N, C, *size]"), _tf(kind, "size")
        extents = ("scales=[1, 1, *scale]", f"scales={_UNLESS_KEPT}", f"sizes=[N, C, *{_SCALED}]")
        onnx_scaled, in_torch = [each for extent in extents for each in _onnx(kind, extent)], []
        for op, rank, flags, keywords in _torch_ops(kind):
            spelling, text = f"{op}(output_size=size{flags})", f"F.interpolate(x, size, {keywords})"
            in_torch += [spelling] if rank == 2 else []
            regions = _ANTIALIASED if op.endswith("_aa") else {}
            yield Call(spelling, sized[rank], onnx + (tf if rank == 2 else []), regions, text)
            spelling = f"{op}(output_size={_SCALED}, scales=scale{flags})"
            candidates = onnx_scaled + (_tf(kind, _SCALED) if rank == 2 else [])
            yield Call(
                spelling, scaled[rank], candidates, _BY_SCALE, f"F.interpolate(x, scale_factor=scale, {keywords})"
            )
        usual = [each for each in onnx if "antialias" not in each]
        yield from (Call(each, sized[2], in_torch + tf, _BY_SIZE) for each in usual)
        yield from (Call(each, sized[2], in_torch + onnx, _BY_SIZE) for each in tf)


def _sized_samples(draw: Draw, rank: int) -> list[Sample]:
    pairs = [([n] * rank, [m] * rank) for n, m in _SIZES]
    pairs += [(integers(draw, rank, 1, 9), integers(draw, rank, 1, 12)) for _ in range(8)]
    return [{"x": distinct_values(draw, 1, 1, *sizes), "size": size} for sizes, size in pairs]


def _scaled_samples(draw: Draw, rank: int) -> list[Sample]:
    pairs = [*(((n,) * rank, scale) for n, scale in _SCALES), (_OBLONG[:rank], 1.1)]
    return [{"x": distinct_values(draw, 1, 1, *sizes), "scale": [scale] * rank} for sizes, scale in pairs]


def _torch_ops(kind: str) -> Iterator[tuple[str, int, str, str]]:
    """Yields each op with its rank, its flags, and the keywords of `F.interpolate` that select both."""
    for mode, names in _MODES[kind].items():
        settings = [""] if kind == "nearest" else [", align_corners=False", ", align_corners=True"]
        for name, flags in product(names, settings):
            antialias = ", antialias=True" if name.endswith("_aa") else ""
            yield f"upsample_{name}", int(name.removesuffix("_aa")[-2]), flags, f"mode={mode!r}{flags}{antialias}"


def _onnx(kind: str, extent: str) -> list[str]:
    """Returns the node with each setting, its defaults first."""
    if kind == "nearest":
        usual = [("half_pixel", "round_prefer_floor"), ("half_pixel", "round_prefer_ceil"), ("asymmetric", "floor")]
        usual += [("align_corners", "round_prefer_ceil")]
        settings = [(each, f", nearest_mode={rounding!r}") for each, rounding in usual]
    else:
        coefficients = [""] if kind == "linear" else [", cubic_coeff_a=-0.75", ", cubic_coeff_a=-0.5"]
        edges = ["", ", antialias=1, exclude_outside=1"]
        settings = [(each, a + edge) for edge, a, each in product(edges, coefficients, _TRANSFORMATIONS)]
    node = f"onnx_resize({extent}, mode={kind!r}"
    return [f"{node}, coordinate_transformation_mode={each!r}{rest})" for each, rest in settings]


def _tf(kind: str, size: str) -> list[str]:
    op = {"nearest": "tf_resize_nearest", "linear": "tf_resize_bilinear"}.get(kind)
    return [f"{op}(size={size}, align_corners={a}, half_pixel_centers={b})" for a, b in _TF_FLAGS] if op else []
