"""Convolutions of any rank as im2col and col2im around a GEMM. Images are [N, C, spatial...], and are widened."""

from math import prod
from typing import Any

import numpy as np

from ..steps import Array, Step
from .gemm import gemm
from .steps import ProductSteps, Window


def planes_of(x: Array) -> Array:
    return x.reshape(*x.shape[:2], prod(x.shape[2:]))


def im2col(steps: ProductSteps, groups: Array, table: tuple[Array, Array], padding: Any = 0) -> Array:
    """Turns planes of [N, G, Cg, places] into columns of [N, G, Cg * taps, positions]."""
    places, inside = table
    columns = steps.mask(inside, groups[..., places], groups.dtype.type(padding))
    return columns.reshape(*groups.shape[:2], groups.shape[2] * len(places), places.shape[1])


def filters_of(w: Array, groups: int) -> Array:
    return w.reshape(groups, len(w) // groups, prod(w.shape[1:]))


def with_bias(steps: ProductSteps, image: Array, bias: Array | None, groups: int) -> Array:
    if bias is None:
        return image
    return image + steps.group_bias(bias, groups).reshape(len(bias), *[1] * (image.ndim - 2))


def _by_other_algorithm(algorithm: Step | None, steps: ProductSteps, x: Array, w: Array, window: Window) -> Array:
    return algorithm(steps, x, w, window) if algorithm and x.size and w.size else None


def convolve(
    steps: ProductSteps, x: Array, w: Array, bias: Array | None, window: Window, dtype: Any, padding: Any = 0
) -> Array:
    """Takes a weight of [Co, Cg, taps...]."""
    window = steps.window(window)
    if (image := _by_other_algorithm(steps.convolve, steps, x, w, window)) is not None:
        return with_bias(steps, image, bias, window.groups)
    columns = im2col(steps, steps.input_groups(planes_of(x), window.groups), steps.table(window), padding)
    by_group = None if bias is None else steps.group_bias(bias, window.groups)[..., None]
    image = gemm(steps, filters_of(w, window.groups), columns, by_group, dtype)
    return image.reshape(len(x), len(w), *window.counts)


def transpose(steps: ProductSteps, x: Array, w: Array, bias: Array | None, window: Window, dtype: Any) -> Array:
    """Takes a weight of [C, Cog, taps...]. The window lies on the output, with a position for each input."""
    window = steps.window(window)
    if (image := _by_other_algorithm(steps.transpose, steps, x, w, window)) is not None:
        return with_bias(steps, image, bias, window.groups)
    places, inside = steps.scatter_table(window)
    filters = filters_of(w, window.groups).swapaxes(1, 2)
    columns = gemm(steps, filters, steps.scatter_groups(planes_of(x), window.groups), None, dtype)
    columns = columns.reshape(len(x), window.groups * w.shape[1], *places.shape)
    planes = np.zeros((*columns.shape[:2], prod(window.sizes)), columns.dtype)
    for tap, kept in enumerate(inside):
        steps.add_tap(planes, places[tap, kept], columns[:, :, tap, kept], tap)
    return with_bias(steps, planes.reshape(*planes.shape[:2], *window.sizes), bias, window.groups)


def weight_gradient(steps: ProductSteps, image: Array, at_positions: Array, window: Window, dtype: Any) -> Array:
    """Sums, over the batch and the positions, each tap of `image` times the value at its window's position."""
    window = steps.window(window)
    columns = im2col(steps, steps.weight_groups(planes_of(image), window.groups), steps.weight_table(window))
    batch, groups, depth, positions = columns.shape
    right = columns.transpose(1, 0, 3, 2).reshape(groups, batch * positions, depth)
    left = planes_of(at_positions).swapaxes(0, 1).reshape(groups, at_positions.shape[1] // groups, batch * positions)
    return gemm(steps, left, right, None, dtype)


def bias_gradient(steps: ProductSteps, gradient: Array) -> Array:
    return steps.sum_to_shape(planes_of(gradient), (gradient.shape[1], 1)).ravel()
