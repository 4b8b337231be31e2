"""Correct kernels with explicit index arithmetic, whose source is mutated. They share nothing with the oracle."""

from collections.abc import Sequence
from itertools import product
from math import ceil, floor
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Ints = Sequence[int]
Scales = Sequence[float] | None

ARRAYS = "numpy"
DTYPES = ["float32"]
DOMAIN = {"invalid": False, "elements": {"max": 1000}, "kernel_size": {"max": 20}, "ksize": {"max": 20}}


def replication_pad2d(input: Array, *, padding: Ints) -> Array:
    height, width = input.shape[-2:]
    left, right, top, bottom = padding
    out_h, out_w = height + top + bottom, width + left + right
    output = np.zeros((*input.shape[:-2], out_h, out_w), np.float32)
    for oy, ox in product(range(out_h), range(out_w)):
        y, x = min(max(oy - top, 0), height - 1), min(max(ox - left, 0), width - 1)
        output[..., oy, ox] = input[..., y, x]
    return output


def _reflected(position: int, size: int) -> int:
    if position < 0:
        return -position
    return position if position < size else 2 * (size - 1) - position


def reflection_pad1d(input: Array, *, padding: Ints) -> Array:
    width = input.shape[-1]
    left, right = padding
    output = np.zeros((*input.shape[:-1], left + width + right), np.float32)
    for ox in range(output.shape[-1]):
        output[..., ox] = input[..., _reflected(ox - left, width)]
    return output


def reflection_pad2d_backward(grad_output: Array, *, input_shape: Ints, padding: Ints) -> Array:
    height, width = input_shape[-2:]
    left, right, top, bottom = padding
    grad_input = np.zeros(input_shape)
    for oy, ox in product(range(top + height + bottom), range(left + width + right)):
        grad_input[..., _reflected(oy - top, height), _reflected(ox - left, width)] += grad_output[..., oy, ox]
    return grad_input.astype(np.float32)


def _window_count(size: int, span: int, stride: int, pad: int, ceil_mode: bool) -> int:
    steps = (size + 2 * pad - span) / stride
    count = (ceil(steps) if ceil_mode else floor(steps)) + 1
    return count - 1 if (count - 1) * stride >= size + pad else count


def max_pool2d(input: Array, *, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints) -> tuple[Array, Array]:
    height, width = input.shape[-2:]
    (kh, kw), (sh, sw), (ph, pw), (dh, dw) = kernel_size, stride, padding, dilation
    out_h, out_w = (height + 2 * ph - dh * (kh - 1) - 1) // sh + 1, (width + 2 * pw - dw * (kw - 1) - 1) // sw + 1
    output = np.zeros((*input.shape[:-2], out_h, out_w), np.float32)
    indices: Array = np.zeros(output.shape, np.int64)
    for plane in np.ndindex(input.shape[:-2]):
        rows = input[plane].tolist()
        for oy, ox in product(range(out_h), range(out_w)):
            best, winner = 0.0, None
            for i, j in product(range(kh), range(kw)):
                y, x = oy * sh - ph + i * dh, ox * sw - pw + j * dw
                if 0 <= y < height and 0 <= x < width:
                    value = rows[y][x]
                    if winner is None or value > best or value != value:
                        best, winner = value, y * width + x
            output[plane][oy, ox], indices[plane][oy, ox] = best, winner
    return output, indices


def avg_pool2d(
    input: Array, *, kernel_size: Ints, stride: Ints, padding: Ints, ceil_mode: bool, count_include_pad: bool
) -> Array:
    height, width = input.shape[-2:]
    (kh, kw), (sh, sw), (ph, pw) = kernel_size, stride, padding
    out_h, out_w = _window_count(height, kh, sh, ph, ceil_mode), _window_count(width, kw, sw, pw, ceil_mode)
    output = np.zeros((*input.shape[:-2], out_h, out_w), np.float32)
    for oy, ox in product(range(out_h), range(out_w)):
        top, left = oy * sh - ph, ox * sw - pw
        bottom, right = min(top + kh, height + ph), min(left + kw, width + pw)
        padded_area = (bottom - top) * (right - left)
        top, left, bottom, right = max(top, 0), max(left, 0), min(bottom, height), min(right, width)
        total = input[..., top:bottom, left:right].sum((-2, -1), np.float64)
        output[..., oy, ox] = total / (padded_area if count_include_pad else (bottom - top) * (right - left))
    return output


def avg_pool1d_backward(
    grad_output: Array, *, input_shape: Ints, kernel_size: Ints, stride: Ints, padding: Ints, count_include_pad: bool
) -> Array:
    width, kernel, step, pad = input_shape[-1], kernel_size[0], stride[0], padding[0]
    grad_input = np.zeros(input_shape)
    for ox in range(grad_output.shape[-1]):
        start, end = max(ox * step - pad, 0), min(ox * step - pad + kernel, width)
        divisor = kernel if count_include_pad else end - start
        for x in range(start, end):
            grad_input[..., x] += grad_output[..., ox] / np.float64(divisor)
    return grad_input.astype(np.float32)


def _count_and_pad(size: int, kernel: int, stride: int, padding: str) -> tuple[int, int]:
    if padding == "VALID":
        return (size - kernel) // stride + 1, 0
    count = ceil(size / stride)
    return count, max((count - 1) * stride + kernel - size, 0) // 2


def tf_avg_pool(input: Array, *, ksize: Ints, strides: Ints, padding: str) -> Array:
    batch, height, width, channels = input.shape
    (kh, kw), (sh, sw) = ksize, strides
    (out_h, ph), (out_w, pw) = _count_and_pad(height, kh, sh, padding), _count_and_pad(width, kw, sw, padding)
    output = np.zeros((batch, out_h, out_w, channels), np.float32)
    for oy, ox in product(range(out_h), range(out_w)):
        top, left = oy * sh - ph, ox * sw - pw
        window = input[:, max(top, 0) : top + kh, max(left, 0) : left + kw]
        output[:, oy, ox] = window.sum((1, 2), np.float64) / (window.shape[1] * window.shape[2])
    return output


def adaptive_avg_pool2d(input: Array, *, output_size: Ints) -> Array:
    height, width = input.shape[-2:]
    out_h, out_w = output_size
    output = np.zeros((*input.shape[:-2], out_h, out_w), np.float32)
    for oy, ox in product(range(out_h), range(out_w)):
        top, left = floor(oy * height / out_h), floor(ox * width / out_w)
        bottom, right = ceil((oy + 1) * height / out_h), ceil((ox + 1) * width / out_w)
        total = input[..., top:bottom, left:right].sum((-2, -1), np.float64)
        output[..., oy, ox] = total / ((bottom - top) * (right - left))
    return output


def upsample_nearest2d(input: Array, *, output_size: Ints) -> Array:
    height, width = input.shape[-2:]
    out_h, out_w = output_size
    step_h, step_w = np.float32(height / out_h), np.float32(width / out_w)
    output = np.zeros((*input.shape[:-2], out_h, out_w), np.float32)
    for oy, ox in product(range(out_h), range(out_w)):
        y, x = floor(np.float32(oy) * step_h), floor(np.float32(ox) * step_w)
        output[..., oy, ox] = input[..., min(y, height - 1), min(x, width - 1)]
    return output


def _linear_taps(position: int, size: int, out_size: int, align_corners: bool) -> list[tuple[int, float]]:
    if align_corners:
        source = position * (size - 1) / max(out_size - 1, 1)
    else:
        source = max((position + 0.5) * size / out_size - 0.5, 0)
    low = floor(source)
    high, fraction = min(low + 1, size - 1), source - low
    return [(low, 1 - fraction), (high, fraction)]


def upsample_bilinear2d(input: Array, *, output_size: Ints, align_corners: bool) -> Array:
    height, width = input.shape[-2:]
    out_h, out_w = output_size
    source, output = input.astype(np.float64), np.zeros((*input.shape[:-2], out_h, out_w))
    rows = np.zeros((*input.shape[:-2], out_h, width))
    for oy in range(out_h):
        for y, weight in _linear_taps(oy, height, out_h, align_corners):
            rows[..., oy, :] += weight * source[..., y, :]
    for ox in range(out_w):
        for x, weight in _linear_taps(ox, width, out_w, align_corners):
            output[..., ox] += weight * rows[..., x]
    return output.astype(np.float32)


def upsample_linear1d_backward(
    grad_output: Array, *, input_shape: Ints, output_size: Ints, align_corners: bool
) -> Array:
    width, out_w = input_shape[-1], output_size[0]
    grad_input = np.zeros(input_shape)
    for ox in range(out_w):
        for x, weight in _linear_taps(ox, width, out_w, align_corners):
            grad_input[..., x] += weight * grad_output[..., ox].astype(np.float64)
    return grad_input.astype(np.float32)


def pixel_unshuffle(input: Array, *, downscale_factor: int) -> Array:
    channels, height, width = input.shape[-3:]
    block = downscale_factor
    output = np.zeros((*input.shape[:-3], channels * block * block, height // block, width // block), np.float32)
    for c, y, x in product(range(channels), range(height), range(width)):
        output[..., (c * block + y % block) * block + x % block, y // block, x // block] = input[..., c, y, x]
    return output


def onnx_depth_to_space(input: Array, *, blocksize: int, mode: str) -> Array:
    batch, channels, height, width = input.shape
    depth, block = channels // (blocksize * blocksize), blocksize
    output = np.zeros((batch, depth, height * block, width * block), np.float32)
    for c, i, j in product(range(depth), range(block), range(block)):
        channel = (i * block + j) * depth + c if mode == "DCR" else (c * block + i) * block + j
        output[:, c, i::block, j::block] = input[:, channel]
    return output


def im2col(input: Array, *, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Array:
    channels, height, width = input.shape[-3:]
    (kh, kw), (sh, sw), (ph, pw), (dh, dw) = kernel_size, stride, padding, dilation
    out_h, out_w = (height + 2 * ph - dh * (kh - 1) - 1) // sh + 1, (width + 2 * pw - dw * (kw - 1) - 1) // sw + 1
    output = np.zeros((*input.shape[:-3], channels * kh * kw, out_h * out_w), np.float32)
    for c, i, j, oy, ox in product(range(channels), range(kh), range(kw), range(out_h), range(out_w)):
        y, x = oy * sh - ph + i * dh, ox * sw - pw + j * dw
        if 0 <= y < height and 0 <= x < width:
            output[..., (c * kh + i) * kw + j, oy * out_w + ox] = input[..., c, y, x]
    return output
