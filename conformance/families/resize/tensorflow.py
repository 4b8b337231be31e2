"""Resizes in TensorFlow."""

from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.tensorflow import to_nchw, to_nhwc
from opconform.conformance.core.arrays import Array


def _nearest(input: Array, size: Ints, centres: bool) -> Array:
    return to_nchw(tf.raw_ops.ResizeNearestNeighbor(images=to_nhwc(input), size=size, half_pixel_centers=centres), 4)


def _nearest_backward(grad: Array, size: Ints, centres: bool) -> Array:
    return to_nchw(tf.raw_ops.ResizeNearestNeighborGrad(grads=to_nhwc(grad), size=size, half_pixel_centers=centres), 4)


def upsample_nearest2d(input: Array, output_size: Ints) -> Array:
    return _nearest(input, output_size, centres=False)


def upsample_nearest_exact2d(input: Array, output_size: Ints) -> Array:
    return _nearest(input, output_size, centres=True)


def upsample_nearest2d_backward(grad_output: Array, input_shape: Ints, output_size: Ints) -> Array:
    return _nearest_backward(grad_output, input_shape[2:], centres=False)


def upsample_nearest_exact2d_backward(grad_output: Array, input_shape: Ints, output_size: Ints) -> Array:
    return _nearest_backward(grad_output, input_shape[2:], centres=True)


def upsample_bilinear2d(input: Array, output_size: Ints, align_corners: bool) -> Array:
    if input.dtype != np.float32:
        raise NotImplementedError("ResizeBilinear returns float32")
    modes = {"align_corners": align_corners, "half_pixel_centers": not align_corners}
    return to_nchw(tf.raw_ops.ResizeBilinear(images=to_nhwc(input), size=output_size, **modes), 4)


def upsample_bilinear2d_backward(
    grad_output: Array, input_shape: Ints, output_size: Ints, align_corners: bool
) -> Array:
    if grad_output.dtype != np.float32:
        raise NotImplementedError("ResizeBilinearGrad takes float32")
    modes = {"align_corners": align_corners, "half_pixel_centers": not align_corners}
    input = np.zeros(input_shape, np.float32)
    return to_nchw(tf.raw_ops.ResizeBilinearGrad(grads=to_nhwc(grad_output), original_image=to_nhwc(input), **modes), 4)


def tf_resize_nearest(input: Array, **resize: Any) -> Any:
    return tf.raw_ops.ResizeNearestNeighbor(images=tf.constant(input), **resize)


def tf_resize_bilinear(input: Array, **resize: Any) -> Any:
    return tf.raw_ops.ResizeBilinear(images=tf.constant(input), **resize)
