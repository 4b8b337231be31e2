"""The catalogue's entries for the ops of ONNX and LiteRT."""

from math import ceil, prod

import numpy as np

from . import mistakes as m
from .dialect_kernels import DialectSteps, coordinate, nearest_in_float32, same_pads
from .entries import Section
from .steps import Array, same

MAX, AVERAGE, NEAREST, BILINEAR = "tf_max_pool", "tf_avg_pool", "tf_resize_nearest", "tf_resize_bilinear"
ONNX_MAX, ONNX_AVERAGE, RESIZE, PAD = "onnx_max_pool", "onnx_average_pool", "onnx_resize", "onnx_pad"
_DOMAIN = {
    "invalid": False,
    "elements": {"max": 2**18},
    "rank": {"min": 1},
    BILINEAR: {"dtype": "int8"},
    RESIZE: {
        "dtype": ["float32", "float16", "float64"],
        "antialias": False,
        "keep_aspect_ratio_policy": "stretch",
        "coordinate_transformation_mode": {"not": "tf_crop_and_resize"},
    },
}
tf, onnx = (Section(DialectSteps, prefix, {"DOMAIN": _DOMAIN}) for prefix in ("tf.", "onnx."))


def _odd_pad_misplaced(n: int, span: int, stride: int, lower: bool) -> tuple[int, int]:
    return same_pads(n, span, stride, not lower)


def _corners_floored(o: Array, n: int, size: int, corners: bool, centres: bool) -> Array:
    return nearest_in_float32(o, n - corners, size - corners, False, centres)


def _rounded(o: Array, n: int, size: int, corners: bool, centres: bool) -> Array:
    return nearest_in_float32(o, n, size, True, False) if corners else np.floor((o + 0.5 * centres) * n / size + 0.5)


def _unshifted(o: Array, n: int, size: int, scale: float, mode: str) -> Array:
    return coordinate(o, n, size, scale, "asymmetric" if mode == "half_pixel" else mode)


_TF_OPS = [MAX, AVERAGE, NEAREST, BILINEAR, "tf_pad", "tf_mirror_pad", "tf_depth_to_space", "tf_space_to_depth"]
tf.correct("dialects", [*_TF_OPS, ONNX_MAX, ONNX_AVERAGE, RESIZE, PAD, "onnx_depth_to_space", "onnx_space_to_depth"])

# LiteRT's pools.
tf.fault("same-odd-pad-misplaced", MAX, same_pads=_odd_pad_misplaced)
tf.fault("same-odd-pad-misplaced", AVERAGE, "int8", same_pads=_odd_pad_misplaced)
tf.fault("same-pads-half-the-kernel", MAX, same_pads=lambda n, span, stride, lower: ((span - 1) // 2, span // 2))
tf.fault("same-pads-only-the-end", AVERAGE, same_pads=lambda *window: (0, sum(same_pads(*window))))
tf.fault(
    "same-size-rounded-down", MAX, window_count=lambda count, n, s, mode: max(n // s, 1) if mode == "SAME" else count
)
tf.fault("padding-wins", MAX, "int8", cause="padding-is-zero", outside=lambda dtype: 0)
tf.fault("divisor-counts-padding", AVERAGE, divisor=lambda inside, padded, counts_padding: padded)
tf.fault("integer-truncated", AVERAGE, integer_quotient=lambda total, n: np.sign(total) * (abs(total) // n))
tf.fault("integer-floored", AVERAGE, "int8", integer_quotient=lambda total, n: total // n)
tf.fault("integer-ties-up", AVERAGE, integer_quotient=lambda total, n: (2 * total + n) // (2 * n))
tf.fault("integer-ties-even", AVERAGE, "channels-from-8", integer_quotient=lambda total, n: np.rint(total / n))
tf.fault("integer-offset-unsigned", AVERAGE, integer_quotient=lambda total, n: np.trunc((total + n // 2) / n))
tf.fault("integer-sum-wraps", AVERAGE, integer_total=lambda values: values.sum(axis=-1, dtype=np.int16).astype(int))
tf.fault("clamp-ignored", MAX, clamp=same)
tf.fault("clamp-ignored", AVERAGE, "int8", clamp=same)
tf.fault("clamp-high-ignored", AVERAGE, clamp=lambda x, low, high: np.maximum(x, low))
tf.fault("clamp-low-ignored", MAX, "channels-from-8", clamp=lambda x, low, high: np.minimum(x, high))
tf.fault("axes-swapped", MAX, params=m.changing(strides=lambda given: given[::-1]))

# LiteRT's resizes, pads and blocks.
tf.ignores_mode(NEAREST, half_pixel_centers=False)
tf.ignores_mode(NEAREST, "uint8", align_corners=False)
tf.ignores_mode(BILINEAR, half_pixel_centers=True, align_corners=False)
tf.ignores_mode(BILINEAR, align_corners=False)
tf.fault("corners-floored", NEAREST, nearest=_corners_floored)
tf.fault("position-rounded", NEAREST, nearest=_rounded)
tf.fault("resize-floored", BILINEAR, cause="integer-floored", integer_quotient=lambda total, n: total // n)
tf.fault("resize-ties-up", BILINEAR, cause="integer-ties-up", integer_quotient=lambda total, n: (total + n // 2) // n)
tf.ignores_mode("tf_mirror_pad", mode="SYMMETRIC")
tf.fault("pad-sides-swapped", "tf_mirror_pad", pairs=m.swap_sides)
tf.fault("fill-ignored", "tf_pad", "int8", params=m.forcing(constant_values=0))
tf.fault("blocks-innermost", "tf_depth_to_space", block_order=sorted)
tf.fault("block-transposed", "tf_space_to_depth", block_order=lambda axes: [5, 3, 1])

# ONNX's pools.
onnx.fault("same-odd-pad-misplaced", ONNX_MAX, same_pads=_odd_pad_misplaced)
_UPPER = "as-auto-pad-same-upper same-odd-pad-misplaced"
onnx.fault("same-lower-as-upper", ONNX_AVERAGE, cause=_UPPER, same_pads=lambda n, k, s, _: same_pads(n, k, s, False))
onnx.fault("same-ignores-dilation", ONNX_AVERAGE, same_span=lambda kernel, dilation: kernel)
onnx.fault("pads-read-as-pairs", ONNX_MAX, sides=lambda pads: np.reshape(pads, (-1, 2)))
onnx.fault("ceil-mode-ignored", ONNX_AVERAGE, params=m.forcing(ceil_mode=False))
onnx.fault("dilations-ignored", ONNX_MAX, params=m.changing(dilations=lambda given: [1] * len(given)))
onnx.fault("index-per-plane", ONNX_MAX, index=lambda plane, within, shape: within + 0 * plane)
onnx.fault("index-per-sample", ONNX_MAX, index=lambda plane, within, shape: plane % shape[1] * prod(shape[2:]) + within)
onnx.ignores_mode(ONNX_MAX, storage_order=False)
onnx.ignores_mode(ONNX_AVERAGE, count_include_pad=True)
onnx.ignores_mode(ONNX_AVERAGE, "float16", count_include_pad=False)

# ONNX's resize, pad and blocks.
onnx.ignores_mode(RESIZE, nearest_mode="floor")
onnx.ignores_mode(RESIZE, nearest_mode="round_prefer_ceil")
onnx.ignores_mode(RESIZE, coordinate_transformation_mode="asymmetric")
onnx.ignores_mode(RESIZE, "float16", coordinate_transformation_mode="half_pixel")
onnx.ignores_mode(RESIZE, exclude_outside=False)
onnx.fault("half-pixel-unshifted", RESIZE, cause="as-coordinate-transformation-mode-asymmetric", coordinate=_unshifted)
onnx.fault("scale-from-sizes", RESIZE, scale=lambda n, size, given: size / n)
onnx.fault("size-not-floored", RESIZE, length=lambda n, scale: ceil(n * scale))
onnx.fault("cubic-coefficient", RESIZE, cause="cubic-coefficient-0.5", params=m.forcing(cubic_coeff_a=-0.5))
onnx.fault("pad-reads-pairs", PAD, cause="pads-read-as-pairs", sides=lambda pads: np.reshape(pads, (-1, 2)))
onnx.fault("negative-pad-ignored", PAD, pairs=lambda pairs: np.maximum(pairs, 0))
onnx.ignores_mode("onnx_depth_to_space", mode="DCR")
onnx.ignores_mode("onnx_space_to_depth", mode="CRD")
