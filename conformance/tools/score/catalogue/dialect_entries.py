"""The catalogue's entries for the ops of ONNX and LiteRT."""

from math import ceil, prod
from typing import Any

import numpy as np

from .dialect_kernels import DialectSteps, coordinate, nearest_in_float32, same_pads
from .entries import CATALOGUE, PATHS, Entry
from .steps import Array

MAX, AVERAGE, NEAREST, BILINEAR = "tf_max_pool", "tf_avg_pool", "tf_resize_nearest", "tf_resize_bilinear"
ONNX_MAX, ONNX_AVERAGE, RESIZE, PAD = "onnx_max_pool", "onnx_average_pool", "onnx_resize", "onnx_pad"
TRANSFORMATION = "coordinate_transformation_mode"
_DOMAIN = {
    "invalid": False,
    "elements": {"max": 2**18},
    "rank": {"min": 1},
    BILINEAR: {"dtype": "int8"},
    RESIZE: {
        "dtype": ["float32", "float16", "float64"],
        "antialias": False,
        "keep_aspect_ratio_policy": "stretch",
        TRANSFORMATION: {"not": "tf_crop_and_resize"},
    },
}
_PATHS = PATHS | {"channels-from-8": lambda x, params: x.shape[-1] >= 8}


def fault(name: str, op: str, path: str = "always", *, cause: str = "", **steps: Any) -> None:
    full = f"{op.partition('_')[0]}.{name}" + ("" if path == "always" else f".{path}")
    assert full not in CATALOGUE
    CATALOGUE[full] = Entry(
        full, [op], DialectSteps(**steps), (cause or name).split(), _PATHS.get(path), declares=(("DOMAIN", _DOMAIN),)
    )


def always(op: str, name: str, value: Any, path: str = "always", **others: Any) -> None:
    """A kernel that ignores a mode."""
    cause = f"as-{name}-{value}".lower().replace("_", "-")
    label = f"{op.partition('_')[2]}-{cause}".replace("_", "-")
    fault(label, op, path, cause=cause, params=lambda params: params | {name: value, **others})


def _odd_pad_misplaced(n: int, span: int, stride: int, lower: bool) -> tuple[int, int]:
    return same_pads(n, span, stride, not lower)


def _corners_floored(o: Array, n: int, size: int, corners: bool, centres: bool) -> Array:
    return nearest_in_float32(o, n - corners, size - corners, False, centres)


def _rounded(o: Array, n: int, size: int, corners: bool, centres: bool) -> Array:
    return nearest_in_float32(o, n, size, True, False) if corners else np.floor((o + 0.5 * centres) * n / size + 0.5)


def _half_pixel_unshifted(o: Array, n: int, size: int, scale: float, mode: str) -> Array:
    return coordinate(o, n, size, scale, "asymmetric" if mode == "half_pixel" else mode)


CATALOGUE["correct.dialects"] = Entry(
    "correct.dialects",
    [
        *(MAX, AVERAGE, NEAREST, BILINEAR, "tf_pad", "tf_mirror_pad", "tf_depth_to_space", "tf_space_to_depth"),
        *(ONNX_MAX, ONNX_AVERAGE, RESIZE, PAD, "onnx_depth_to_space", "onnx_space_to_depth"),
    ],
    DialectSteps(),
    declares=(("DOMAIN", _DOMAIN),),
)

# LiteRT's pools.
fault("same-odd-pad-misplaced", MAX, same_pads=_odd_pad_misplaced)
fault("same-odd-pad-misplaced", AVERAGE, "int8", same_pads=_odd_pad_misplaced)
fault("same-pads-half-the-kernel", MAX, same_pads=lambda n, span, stride, lower: ((span - 1) // 2, span // 2))
fault("same-pads-only-the-end", AVERAGE, same_pads=lambda *window: (0, sum(same_pads(*window))))
fault(
    "same-size-rounded-down", MAX, count=lambda count, n, stride, mode: max(n // stride, 1) if mode == "SAME" else count
)
fault("padding-wins", MAX, "int8", cause="padding-is-zero", padding_value=lambda dtype: 0)
fault("divisor-counts-padding", AVERAGE, divisor=lambda inside, padded, counts_padding: padded)
fault("integer-truncated", AVERAGE, integer_quotient=lambda total, count: np.sign(total) * (abs(total) // count))
fault("integer-floored", AVERAGE, "int8", integer_quotient=lambda total, count: total // count)
fault("integer-ties-up", AVERAGE, integer_quotient=lambda total, count: (2 * total + count) // (2 * count))
fault("integer-ties-even", AVERAGE, "channels-from-8", integer_quotient=lambda total, count: np.rint(total / count))
fault("integer-offset-unsigned", AVERAGE, integer_quotient=lambda total, count: np.trunc((total + count // 2) / count))
fault("integer-sum-wraps", AVERAGE, integer_total=lambda values: values.sum(axis=-1, dtype=np.int16).astype(int))
fault("clamp-ignored", MAX, clamp=lambda x, low, high: x)
fault("clamp-ignored", AVERAGE, "int8", clamp=lambda x, low, high: x)
fault("clamp-high-ignored", AVERAGE, clamp=lambda x, low, high: np.maximum(x, low))
fault("clamp-low-ignored", MAX, "channels-from-8", clamp=lambda x, low, high: np.minimum(x, high))
fault("axes-swapped", MAX, params=lambda params: params | {"strides": params["strides"][::-1]})

# Its resizes, pads and blocks.
always(NEAREST, "half_pixel_centers", False)
always(NEAREST, "align_corners", False, "uint8")
always(BILINEAR, "half_pixel_centers", True, align_corners=False)
always(BILINEAR, "align_corners", False)
fault("corners-floored", NEAREST, nearest=_corners_floored)
fault("position-rounded", NEAREST, nearest=_rounded)
fault("resize-floored", BILINEAR, cause="integer-floored", integer_quotient=lambda total, count: total // count)
fault("resize-ties-up", BILINEAR, cause="integer-ties-up", integer_quotient=lambda total, n: (total + n // 2) // n)
always("tf_mirror_pad", "mode", "SYMMETRIC")
fault("pad-sides-swapped", "tf_mirror_pad", pairs=lambda pairs: [pair[::-1] for pair in pairs])
fault("fill-ignored", "tf_pad", "int8", params=lambda params: params | {"constant_values": 0})
fault("blocks-innermost", "tf_depth_to_space", block_order=sorted)
fault("block-transposed", "tf_space_to_depth", block_order=lambda axes: [5, 3, 1])

# ONNX's pools.
fault("same-odd-pad-misplaced", ONNX_MAX, same_pads=_odd_pad_misplaced)
fault(
    "same-lower-as-upper",
    ONNX_AVERAGE,
    cause="as-auto-pad-same-upper same-odd-pad-misplaced",
    same_pads=lambda n, span, stride, lower: same_pads(n, span, stride, False),
)
fault("same-ignores-dilation", ONNX_AVERAGE, same_span=lambda kernel, dilation: kernel)
fault("pads-read-as-pairs", ONNX_MAX, sides=lambda pads: np.reshape(pads, (-1, 2)))
fault("ceil-mode-ignored", ONNX_AVERAGE, params=lambda params: params | {"ceil_mode": False})
fault("dilations-ignored", ONNX_MAX, params=lambda params: params | {"dilations": [1] * len(params["dilations"])})
fault("index-per-plane", ONNX_MAX, index=lambda plane, within, shape: within + 0 * plane)
fault("index-per-sample", ONNX_MAX, index=lambda plane, within, shape: plane % shape[1] * prod(shape[2:]) + within)
always(ONNX_MAX, "storage_order", False)
always(ONNX_AVERAGE, "count_include_pad", True)
always(ONNX_AVERAGE, "count_include_pad", False, "float16")

# Its resize, pad and blocks.
always(RESIZE, "nearest_mode", "floor")
always(RESIZE, "nearest_mode", "round_prefer_ceil")
always(RESIZE, TRANSFORMATION, "asymmetric")
always(RESIZE, TRANSFORMATION, "half_pixel", "float16")
always(RESIZE, "exclude_outside", False)
fault(
    "half-pixel-unshifted",
    RESIZE,
    cause="as-coordinate-transformation-mode-asymmetric",
    coordinate=_half_pixel_unshifted,
)
fault("scale-from-sizes", RESIZE, scale=lambda n, size, given: size / n)
fault("size-not-floored", RESIZE, length=lambda n, scale: ceil(n * scale))
fault(
    "cubic-coefficient", RESIZE, cause="cubic-coefficient-0.5", params=lambda params: params | {"cubic_coeff_a": -0.5}
)
fault("pad-reads-pairs", PAD, cause="pads-read-as-pairs", sides=lambda pads: np.reshape(pads, (-1, 2)))
fault("negative-pad-ignored", PAD, pairs=lambda pairs: np.maximum(pairs, 0))
always("onnx_depth_to_space", "mode", "DCR")
always("onnx_space_to_depth", "mode", "CRD")
