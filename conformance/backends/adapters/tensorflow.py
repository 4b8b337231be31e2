"""TensorFlow's own kernels, run eagerly. For PyTorch's ops, NumPy transposes on the way in and out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.backends.adapters.fill import fill_array
from opconform.conformance.backends.capabilities import NATIVE
from opconform.conformance.core.arrays import Array
from opconform.oracle.dtypes import FLOATS, PLAIN

Ints = list[int]
Pairs = list[Ints]

ARRAYS = "numpy"
DTYPES = [dtype.name for dtype in PLAIN]
VERSIONS = {"tensorflow": tf.__version__}
HAS_STRIDES = False  # so it has no memory format to keep
BUDGET = 0.5
TIMEOUT = 30
UNSUPPORTED = {"replication_pad*": "TensorFlow has no edge mode", "circular_pad*": "TensorFlow has no wrap mode"}
UNSUPPORTED_ERRORS = r"Could not find device for node|No registered '\w+' OpKernel|Unimplemented|list of allowed"
# The constraints of space-to-batch are TensorFlow's own. The others are PyTorch's.
DOMAIN = {
    "elements": {"max": 2**26},
    **{glob: {"invalid": False} for glob in ("*pad*", "up*", "*pool*", "roll", "*_backward", "tf_*")},
    # On integers these two mean what LiteRT computes.
    **{name: {"dtype": [each.name for each in FLOATS]} for name in ("tf_avg_pool", "tf_resize_bilinear")},
}
PRECISION = {"*avg_pool*": {"accumulate": "storage", "subnormals": "flush"}, "*_bi*": {"subnormals": "flush"}}


def _copied(result: Any) -> Array:
    return np.array(result.numpy() if tf.is_tensor(result) else result)


def as_numpy(function: Callable[..., Any], *arrays: Array, **params: Any) -> Any:
    result = function(*(array.copy() for array in arrays), **params)
    return [_copied(each) for each in result] if isinstance(result, tuple) else _copied(result)


WRAPPER = as_numpy


def _gradient(forward: Callable[..., Any], gradient: Array, shape: Ints, *params: Any) -> Any:
    input = tf.constant(np.zeros(shape, gradient.dtype))
    with tf.GradientTape() as tape:
        tape.watch(input)
        output = forward(input, *params)
    return tape.gradient(output, input, tf.constant(gradient))


def _table(pairs: Any) -> Array:
    return np.array(pairs, np.int64).reshape(-1, 2)


def _paddings(input: Array, pad: Ints) -> Array:
    if min(pad, default=0) < 0:
        raise NotImplementedError("tf.pad takes no negative pads")
    return _table(pad + [0] * (2 * len(input.shape) - len(pad)))[::-1]


def constant_pad_nd(input: Array, pad: Ints, value: complex) -> Any:
    fill = fill_array(value, np.dtype(tf.as_dtype(input.dtype).as_numpy_dtype))
    return tf.raw_ops.PadV2(
        input=tf.convert_to_tensor(input), paddings=_paddings(input, pad), constant_values=tf.constant(fill)
    )


def reflection_pad(input: Array, padding: Ints) -> Any:
    return tf.raw_ops.MirrorPad(input=input, paddings=_paddings(input, padding).astype(np.int32), mode="REFLECT")


def space_to_batch_nd(input: Array, block_shape: Ints, paddings: Pairs) -> Any:
    return tf.raw_ops.SpaceToBatchND(
        input=input, block_shape=np.array(block_shape, np.int64), paddings=_table(paddings)
    )


def batch_to_space_nd(input: Array, block_shape: Ints, crops: Pairs) -> Any:
    return tf.raw_ops.BatchToSpaceND(input=input, block_shape=np.array(block_shape, np.int64), crops=_table(crops))


def space_to_batch(input: Array, block_size: int, paddings: Pairs) -> Any:
    return tf.raw_ops.SpaceToBatch(input=input, paddings=_table(paddings), block_size=block_size)


def batch_to_space(input: Array, block_size: int, crops: Pairs) -> Any:
    return tf.raw_ops.BatchToSpace(input=input, crops=_table(crops), block_size=block_size)


def _resize(op: Callable[..., Any], images: Array, size: Ints, centres: bool) -> Array:
    return np.asarray(np.moveaxis(op(_nhwc(images), size, half_pixel_centers=centres).numpy(), -1, 1))


def _forward_resize(images: Array, size: Ints, **mode: bool) -> Any:
    return tf.raw_ops.ResizeNearestNeighbor(images=images, size=size, **mode)


def _backward_resize(grads: Array, size: Ints, **mode: bool) -> Any:
    return tf.raw_ops.ResizeNearestNeighborGrad(grads=grads, size=size, **mode)


def upsample_nearest2d(input: Array, output_size: Ints) -> Array:
    return _resize(_forward_resize, input, output_size, centres=False)


def upsample_nearest_exact2d(input: Array, output_size: Ints) -> Array:
    return _resize(_forward_resize, input, output_size, centres=True)


def upsample_nearest2d_backward(grad_output: Array, input_shape: Ints, output_size: Ints) -> Array:
    return _resize(_backward_resize, grad_output, input_shape[2:], centres=False)


def upsample_nearest_exact2d_backward(grad_output: Array, input_shape: Ints, output_size: Ints) -> Array:
    return _resize(_backward_resize, grad_output, input_shape[2:], centres=True)


def upsample_bilinear2d(input: Array, output_size: Ints, align_corners: bool) -> Array:
    if input.dtype != np.float32:
        raise NotImplementedError("ResizeBilinear returns float32")
    modes = {"align_corners": align_corners, "half_pixel_centers": not align_corners}
    return _nchw(tf.raw_ops.ResizeBilinear(images=_nhwc(input), size=output_size, **modes), 4)


def upsample_bilinear2d_backward(
    grad_output: Array, input_shape: Ints, output_size: Ints, align_corners: bool
) -> Array:
    if grad_output.dtype != np.float32:
        raise NotImplementedError("ResizeBilinearGrad takes float32")
    modes, input = {"align_corners": align_corners, "half_pixel_centers": not align_corners}, np.zeros(input_shape, "f")
    return _nchw(tf.raw_ops.ResizeBilinearGrad(grads=_nhwc(grad_output), original_image=_nhwc(input), **modes), 4)


def avg_pool2d(input: Array, kernel_size: Ints, stride: Ints) -> Array:
    return _nchw(tf.raw_ops.AvgPool(value=_nhwc(input), **_window(kernel_size, stride)), input.ndim)


def roll(input: Array, shifts: Ints, dims: Ints) -> Any:
    if not dims:
        raise NotImplementedError("Roll needs an axis")
    return tf.raw_ops.Roll(input=input, shift=np.array(shifts), axis=dims)


def _nhwc(array: Array) -> Any:
    return tf.constant(np.moveaxis(array if array.ndim > 3 else array[None], 1, -1))


def _nchw(tensor: Any, rank: int) -> Array:
    planes = np.moveaxis(tensor.numpy(), -1, 1)
    return np.asarray(planes if rank > 3 else planes[0])


def _window(kernel_size: Ints, stride: Ints, padding: str = "VALID") -> dict[str, Any]:
    return {"ksize": [1, *kernel_size, 1], "strides": [1, *stride, 1], "padding": padding}


def _channel_numbers(shape: Any) -> Array:
    return np.arange(shape[-3])[:, None, None]


def max_pool2d_native(input: Array, kernel_size: Ints, stride: Ints) -> tuple[Array, Array]:
    output, argmax = tf.raw_ops.MaxPoolWithArgmax(input=_nhwc(input), **_window(kernel_size, stride))
    return _nchw(output, input.ndim), _nchw(argmax, input.ndim)


def max_pool2d(input: Array, kernel_size: Ints, stride: Ints) -> tuple[Array, Array]:
    """An argmax is `(y * width + x) * channels + c`. This op has no explicit padding, dilation or ceil mode."""
    output, argmax = max_pool2d_native(input, kernel_size, stride)
    return output, (argmax - _channel_numbers(input.shape)) // input.shape[-3]


def max_pool2d_values(input: Array, kernel_size: Ints, stride: Ints) -> Array:
    return _nchw(tf.raw_ops.MaxPool(input=_nhwc(input), **_window(kernel_size, stride)), input.ndim)


def max_pool2d_backward(
    grad_output: Array, indices: Array, input_shape: Ints, kernel_size: Ints, stride: Ints
) -> Array:
    argmax = indices * input_shape[-3] + _channel_numbers(input_shape)
    input = _nhwc(np.zeros(input_shape, grad_output.dtype))
    result = tf.raw_ops.MaxPoolGradWithArgmax(
        input=input, grad=_nhwc(grad_output), argmax=_nhwc(argmax), **_window(kernel_size, stride)
    )
    return _nchw(result, len(input_shape))


def max_pool3d(input: Array, kernel_size: Ints, stride: Ints) -> Array:
    volumes = np.moveaxis(input if input.ndim == 5 else input[None], 1, -1)
    output = np.moveaxis(
        tf.raw_ops.MaxPool3D(input=tf.constant(volumes), **_window(kernel_size, stride)).numpy(), -1, 1
    )
    return np.asarray(output if input.ndim == 5 else output[0])


def constant_pad_nd_backward(grad_output: Array, input_shape: Ints, pad: Ints, value: complex) -> Any:
    return _gradient(constant_pad_nd, grad_output, input_shape, pad, value)


def reflection_pad_backward(grad_output: Array, input_shape: Ints, padding: Ints) -> Any:
    return _gradient(reflection_pad, grad_output, input_shape, padding)


def space_to_batch_nd_backward(grad_output: Array, input_shape: Ints, block_shape: Ints, paddings: Pairs) -> Any:
    return _gradient(space_to_batch_nd, grad_output, input_shape, block_shape, paddings)


def batch_to_space_nd_backward(grad_output: Array, input_shape: Ints, block_shape: Ints, crops: Pairs) -> Any:
    return _gradient(batch_to_space_nd, grad_output, input_shape, block_shape, crops)


def space_to_batch_backward(grad_output: Array, input_shape: Ints, block_size: int, paddings: Pairs) -> Any:
    return _gradient(space_to_batch, grad_output, input_shape, block_size, paddings)


def batch_to_space_backward(grad_output: Array, input_shape: Ints, block_size: int, crops: Pairs) -> Any:
    return _gradient(batch_to_space, grad_output, input_shape, block_size, crops)


def _clamped(pooled: Any, clamp: list[float] | None) -> Any:
    if clamp is None:
        return pooled
    ends = np.clip(clamp, pooled.dtype.min, pooled.dtype.max) if pooled.dtype.is_integer else np.array(clamp)
    return tf.clip_by_value(pooled, *ends.astype(pooled.dtype.as_numpy_dtype))


def tf_max_pool(input: Array, ksize: Ints, strides: Ints, padding: str, clamp: list[float] | None) -> Any:
    return _clamped(tf.raw_ops.MaxPool(input=tf.constant(input), **_window(ksize, strides, padding)), clamp)


def tf_avg_pool(input: Array, ksize: Ints, strides: Ints, padding: str, clamp: list[float] | None) -> Any:
    return _clamped(tf.raw_ops.AvgPool(value=tf.constant(input), **_window(ksize, strides, padding)), clamp)


def tf_resize_nearest(input: Array, **resize: Any) -> Any:
    return tf.raw_ops.ResizeNearestNeighbor(images=tf.constant(input), **resize)


def tf_resize_bilinear(input: Array, **resize: Any) -> Any:
    return tf.raw_ops.ResizeBilinear(images=tf.constant(input), **resize)


def tf_pad(input: Array, paddings: Pairs, constant_values: complex) -> Any:
    fill = tf.constant(fill_array(constant_values, input.dtype))
    return tf.raw_ops.PadV2(input=tf.constant(input), paddings=_table(paddings), constant_values=fill)


def tf_mirror_pad(input: Array, paddings: Pairs, mode: str) -> Any:
    return tf.raw_ops.MirrorPad(input=tf.constant(input), paddings=_table(paddings), mode=mode)


def tf_depth_to_space(input: Array, block_size: int) -> Any:
    return tf.raw_ops.DepthToSpace(input=tf.constant(input), block_size=block_size)


def tf_space_to_depth(input: Array, block_size: int) -> Any:
    return tf.raw_ops.SpaceToDepth(input=tf.constant(input), block_size=block_size)


reflection_pad1d = reflection_pad2d = reflection_pad3d = reflection_pad
reflection_pad1d_backward = reflection_pad2d_backward = reflection_pad3d_backward = reflection_pad_backward
ROUTES = {"max_pool2d": {"values only": max_pool2d_values, NATIVE: max_pool2d_native}}
