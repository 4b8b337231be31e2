"""The steps of a product's kernel, each as it should be."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..steps import F32, Array, Step, Steps, flat_taps, same

K_TILE = 128
SPLIT_FROM = 256  # A sum of this many terms is split.


class Window(NamedTuple):
    """Where a convolution's taps fall on an image. Each list has an entry for each spatial axis."""

    sizes: Sequence[int]  # of the image
    counts: Sequence[int]  # of the window's positions
    taps: Sequence[int]
    stride: Sequence[int]
    before: Sequence[int]
    dilation: Sequence[int]
    groups: int


def tap_coordinates(window: Window) -> list[Array]:
    """Returns a table of [positions, taps] for each axis."""
    axes = zip(window.counts, window.taps, window.stride, window.before, window.dilation, strict=True)
    return [np.arange(count)[:, None] * s - p + np.arange(k) * d for count, k, s, p, d in axes]


def as_table(places: Array, inside: Array) -> tuple[Array, Array]:
    """Turns tables of [*positions, taps] into tables of [taps, positions]."""
    return places.reshape(-1, places.shape[-1]).T, inside.reshape(-1, inside.shape[-1]).T


def tap_table(window: Window) -> tuple[Array, Array]:
    """Returns the place in a plane of each tap at each position, and whether it lies inside the plane."""
    return as_table(*flat_taps(tap_coordinates(window), window.sizes))


def tiled_dot(a: Array, b: Array, dtype: Any) -> Array:
    total = a[..., :K_TILE] @ b[..., :K_TILE, :]
    for start in range(K_TILE, a.shape[-1], K_TILE):
        total += a[..., start : start + K_TILE] @ b[..., start : start + K_TILE, :]
    return total


def split_count(terms: int) -> int:
    return min(terms // K_TILE, 8) if terms >= SPLIT_FROM else 1


def even_splits(terms: int) -> list[tuple[int, int]]:
    count = split_count(terms)
    return list(pairwise(terms * part // count for part in range(count + 1)))


def bias_last(parts: list[Array], bias: Array | None, dtype: Any) -> Array:
    total = sum(parts[1:], parts[0])
    return total if bias is None else total + bias


def batch_index(own: Sequence[int], batch: Sequence[int]) -> Array:
    """Returns which of an operand's matrices each matrix of the result reads."""
    return np.broadcast_to(np.arange(np.prod(own, dtype=int)).reshape(own), batch).ravel()


def sum_to_shape(gradient: Array, shape: Sequence[int]) -> Array:
    extra = gradient.ndim - len(shape)
    axes = [*range(extra), *(extra + axis for axis, size in enumerate(shape) if size == 1)]
    return gradient.sum(tuple(axes)).reshape(shape)


def split_groups(x: Array, groups: int) -> Array:
    """Views [N, C, ...] as [N, groups, C / groups, ...]."""
    return x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])


def add_tap(image: Array, places: Array, terms: Array, tap: int) -> None:
    image[..., places] += terms


def same_padding(size: int, taps: int, stride: int, dilation: int) -> int:
    """Returns the padding of both ends together that gives an axis one window for each stride begun."""
    return max((size - 1) // stride * stride + (taps - 1) * dilation + 1 - size, 0)


def fixed_point(multiplier: Array) -> tuple[Array, Array]:
    """Returns a multiplier's 31 bits, and the shift to the left that goes with them."""
    fraction, shift = np.frexp(multiplier)
    bits = np.floor(np.ldexp(fraction, 31) + 0.5).astype(np.int64)
    carry = bits >> 31
    return bits >> carry, shift + carry


def multiplier_of(input_scale: float, weight_scales: Array, output_scale: float) -> Array:
    return float(F32(input_scale)) * weight_scales.astype(F32).astype(float) / float(F32(output_scale))


def rescale_twice(total: Array, *scales: Any) -> Array:
    """Rounds as LiteRT's reference kernels do: in a doubling high multiply, and again in the shift."""
    bits, shift = fixed_point(multiplier_of(*scales))
    raised = np.clip(total * 2 ** np.maximum(shift, 0), -(2**31), 2**31 - 1)
    high = (raised * bits + 2**30) // 2**31
    divisor = 2 ** np.maximum(-shift, 0)
    return np.sign(high) * ((np.abs(high) + divisor // 2) // divisor)


def scaled_in_float32(total: Array, input_scale: float, weight_scales: Array, output_scale: float) -> Array:
    return total.astype(F32) * (F32(input_scale) * weight_scales.astype(F32) / F32(output_scale))


def ties_away(values: Array) -> Array:
    whole = np.trunc(values)
    return whole + np.trunc(2 * (values - whole))


def saturate(values: Array, dtype: Any) -> Array:
    return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


@dataclass(frozen=True)
class ProductSteps(Steps):
    # Reading the operands. The second factor counts as the weight.
    load_input: Step = same
    load_weight: Step = same
    load_bias: Step = same  # (bias or None, weight)
    operand: Step = same  # (a factor in the accumulator's dtype)
    # The matrix product, which the convolutions use too.
    pack: Step = lambda a, b: (a, b)
    splits: Step = even_splits
    dot: Step = tiled_dot  # the sum of one split
    epilogue: Step = bias_last
    batch_index: Step = batch_index
    batched: Step | None = None  # (a, b): another way to multiply stacks of matrices
    spread_bias: Step = np.broadcast_to  # (bias, the output's shape)
    scale_and_add: Step = lambda product, bias, alpha, beta: alpha * product + beta * bias
    sum_to_shape: Step = sum_to_shape
    # Convolutions.
    window: Step = same
    table: Step = tap_table  # of the taps that are read
    scatter_table: Step = tap_table  # of the taps that are added to
    weight_table: Step = tap_table  # of the taps that a weight's gradient reads
    mask: Step = np.where  # (inside, values, the value of padding)
    input_groups: Step = split_groups
    scatter_groups: Step = split_groups
    weight_groups: Step = split_groups
    group_bias: Step = lambda bias, groups: bias.reshape(groups, len(bias) // groups)
    add_tap: Step = add_tap
    convolve: Step | None = None  # (steps, x, w, window): another algorithm, which may decline with None
    transpose: Step | None = None  # likewise, for a transposed convolution
    same_padding: Step = lambda sizes, *window: list(map(same_padding, sizes, *window))
    pad_before: Step = lambda total, upper: total // 2 if upper else total - total // 2
    clamp: Step = np.clip
    # Integers.
    centre: Step = lambda values, zero_point: values.astype(float) - zero_point
    padding: Step = lambda zero_point: 0  # once the input is centred
    weight_zero_points: Step = same
    weight_scales: Step = same  # (scales, input)
    byte_dot: Step | None = None  # (a, b): a product of the stored bytes, which is then corrected for the zero points
    rescale_fixed: Step = rescale_twice  # of LiteRT's convolutions
    rescale_dense: Step = lambda total, *scales: ties_away(total * multiplier_of(*scales))  # of its dense layer
    rescale_float: Step = lambda total, *scales: np.rint(scaled_in_float32(total, *scales))  # ONNX's
    saturate: Step = saturate
