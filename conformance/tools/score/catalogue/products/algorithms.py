"""Other ways to convolve than im2col. Each returns None for a call that it does not handle."""

from math import prod

import numpy as np

from ..steps import Array
from .conv import convolve, planes_of
from .steps import ProductSteps, Window, split_groups, tap_table

# Winograd's F(4, 3), on the points 0, 1, -1, 2, -2 and infinity.
_POINTS = np.array([0.0, 1, -1, 2, -2])
_TO_OUTPUT = np.vstack([np.vander(_POINTS, 4, increasing=True), np.eye(4)[-1]]).T
_FROM_TAPS = np.vstack([np.vander(_POINTS, 3, increasing=True), np.eye(3)[-1]])
_FROM_INPUT = np.linalg.inv(np.vstack([np.vander(_POINTS, 6, increasing=True), np.eye(6)[-1]])).T
# The input's transform is scaled to small integers, and the weight's takes the fractions.
_ROW_SCALES = np.array([4.0, 6, 6, 24, 24, 1])[:, None]
_FROM_INPUT, _FROM_TAPS = np.rint(_FROM_INPUT * _ROW_SCALES), _FROM_TAPS / _ROW_SCALES
_MOST_STUFFED = 2**24  # elements of the columns of a zero-stuffed input


def _is_dense(window: Window) -> bool:
    return max(*window.stride, *window.dilation) == 1


def direct(steps: ProductSteps, x: Array, w: Array, window: Window) -> Array:
    """Adds one tap at a time, and skips those that fall on padding."""
    planes, filters = split_groups(planes_of(x), window.groups), split_groups(planes_of(w)[None], window.groups)
    total = np.zeros((len(x), *filters.shape[1:3], prod(window.counts)), x.dtype)
    for tap, (places, inside) in enumerate(zip(*tap_table(window), strict=True)):
        total[..., inside] += filters[..., tap] @ planes[..., places[inside]]
    return total.reshape(len(x), len(w), *window.counts)


def zero_stuffed(steps: ProductSteps, x: Array, w: Array, window: Window) -> Array | None:
    """Transposes by putting zeros between the inputs, and convolving with the flipped weight."""
    sizes = [(count - 1) * step + 1 for count, step in zip(window.counts, window.stride, strict=True)]
    if prod(x.shape[:2]) * max(prod(sizes), prod(window.sizes) * prod(window.taps)) > _MOST_STUFFED:
        return None
    stuffed: Array = np.zeros((*x.shape[:2], *sizes), x.dtype)
    stuffed[(..., *(slice(None, None, step) for step in window.stride))] = x
    swapped = split_groups(w[None], window.groups)[0].swapaxes(1, 2)
    flipped = np.flip(swapped.reshape(-1, *swapped.shape[2:]), tuple(range(2, w.ndim)))
    before = (np.array(window.taps) - 1) * window.dilation - window.before
    dense = window._replace(sizes=sizes, counts=window.sizes, stride=[1] * len(sizes), before=before)
    return convolve(steps, stuffed, flipped, None, dense, x.dtype)


def winograd(steps: ProductSteps, x: Array, w: Array, window: Window) -> Array | None:
    """Makes each 4x4 tile of the output from a 6x6 tile of the input."""
    if tuple(window.taps) != (3, 3) or not _is_dense(window):
        return None
    to_output, from_taps, from_input = (each.astype(x.dtype) for each in (_TO_OUTPUT, _FROM_TAPS, _FROM_INPUT))
    rows, columns = (-(-count // 4) for count in window.counts)
    places, inside = steps.table(window._replace(counts=[rows, columns], taps=[6, 6], stride=[4, 4]))
    tiles = np.where(inside.T, planes_of(x)[..., places.T], 0).reshape(*x.shape[:2], -1, 6, 6)
    inputs = split_groups(from_input @ tiles @ from_input.T, window.groups)
    filters = split_groups((from_taps @ w @ from_taps.T)[None], window.groups)
    last_to_front = (4, 5, 0, 1, 2, 3)
    products = filters.transpose(last_to_front) @ inputs.transpose(last_to_front)
    outputs = to_output @ products.transpose(2, 3, 4, 5, 0, 1) @ to_output.T
    image = outputs.reshape(len(x), len(w), rows, columns, 4, 4).swapaxes(3, 4)
    return image.reshape(len(x), len(w), 4 * rows, 4 * columns)[..., : window.counts[0], : window.counts[1]]


def fft(steps: ProductSteps, x: Array, w: Array, window: Window, *, wraps: bool = False) -> Array | None:
    """Multiplies spectra. With `wraps`, a transform is only as long as the input, so the two ends of an axis meet."""
    padded = np.add(window.counts, window.taps) - 1
    if not _is_dense(window) or prod(window.taps) == 1 or max(padded - window.sizes - 2 * np.array(window.taps)) > 0:
        return None
    needed = np.maximum(window.sizes, window.taps) if wraps else padded
    lengths, axes = [1 << (int(each) - 1).bit_length() for each in needed], range(2, x.ndim)
    inputs, filters = (np.fft.rfftn(each, lengths, axes) for each in (x, w))
    by_group = split_groups(planes_of(inputs), window.groups), split_groups(planes_of(filters)[None], window.groups)[0]
    spectrum = np.einsum("ngcf,gocf->ngof", by_group[0], by_group[1].conj())
    image = np.fft.irfftn(spectrum.reshape(len(x), len(w), *inputs.shape[2:]), lengths, axes).astype(x.dtype)
    for axis, count, before in zip(axes, window.counts, window.before, strict=True):
        image = image.take(np.arange(count) - before, axis, mode="wrap")
    return image
