"""Resizes as an exporter translates them for ONNX Runtime."""

from typing import Any

import numpy as np

from opconform.conformance.backends.frameworks import Ints, Scales
from opconform.conformance.backends.frameworks.onnxruntime import run_node
from opconform.conformance.core.arrays import Array


def _resize(input: Array, output_size: Ints, scales: Scales, mode: str = "nearest", **attributes: Any) -> Any:
    if scales is None:
        sizes = np.array([*input.shape[:2], *output_size])
        return run_node("Resize", input, None, None, sizes, mode=mode, **attributes)
    factors = np.array([1, 1, *scales], np.float32)
    if (factors[2:] * np.array(input.shape[2:], np.float32)).astype(int).tolist() != output_size:
        raise NotImplementedError("Resize takes scales or sizes, and these scales imply other sizes")
    return run_node("Resize", input, None, factors, mode=mode, **attributes)


def upsample_nearest(input: Array, output_size: Ints, scales: Scales) -> Any:
    return _resize(input, output_size, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def upsample_nearest_exact(input: Array, output_size: Ints, scales: Scales) -> Any:
    modes = {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"}
    return _resize(input, output_size, scales, **modes)


def _interpolate(input: Array, output_size: Ints, align_corners: bool, mode: str, **attributes: Any) -> Any:
    coordinates = "align_corners" if align_corners else "half_pixel"
    return _resize(input, output_size, None, mode, coordinate_transformation_mode=coordinates, **attributes)


def upsample_linear(input: Array, output_size: Ints, align_corners: bool) -> Any:
    return _interpolate(input, output_size, align_corners, "linear")


def upsample_bicubic2d(input: Array, output_size: Ints, align_corners: bool) -> Any:
    return _interpolate(input, output_size, align_corners, "cubic")


def upsample_bilinear2d_aa(input: Array, output_size: Ints) -> Any:
    return _interpolate(input, output_size, False, "linear", antialias=1, exclude_outside=1)


def upsample_bicubic2d_aa(input: Array, output_size: Ints) -> Any:
    return _interpolate(input, output_size, False, "cubic", antialias=1, exclude_outside=1, cubic_coeff_a=-0.5)
