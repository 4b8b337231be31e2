"""The weights of linear, cubic and antialiased resizing, worked out in float64."""

from math import ceil

import numpy as np

from opconform.gpu_impl.runtime.checks import Ints, PerAxis, Scales, checked_input_shape, resized_shape
from opconform.gpu_impl.runtime.job import Array, Job, Operand
from opconform.gpu_impl.weighted.taps import Weights, kept_for_reuse
from opconform.gpu_impl.weighted.weighted_sum import weighted_sum, weighted_sum_backward


def forward(
    rank: int, mode: str, input: Operand, output_size: PerAxis, align_corners: bool = False, scales: Scales = None
) -> Job:
    shape = resized_shape(input.shape, rank, output_size, scales)
    return weighted_sum(input, shape, rank, lambda: _weights(mode, input.shape, shape, align_corners, scales))


def backward(
    rank: int,
    mode: str,
    grad_output: Operand,
    input_shape: Ints,
    output_size: PerAxis,
    align_corners: bool = False,
    scales: Scales = None,
) -> Job:
    params = align_corners, scales
    shape = checked_input_shape(grad_output, input_shape, lambda x: forward(rank, mode, x, output_size, *params))
    return weighted_sum_backward(grad_output, shape, rank, lambda: _weights(mode, shape, grad_output.shape, *params))


def _weights(mode: str, input_shape: Ints, output_shape: Ints, corners: bool, scales: Scales) -> list[Weights]:
    cubic, antialias = mode.startswith("cubic"), mode.endswith("_aa")
    weights = []
    for axis, (n, size) in enumerate(zip(input_shape[2:], output_shape[2:], strict=True)):
        if n == size and (antialias or not cubic):
            step = 1.0
        elif corners:
            step = (n - 1) / (size - 1) if size > 1 else 0
        else:
            step = 1 / scales[axis] if scales else n / size
        start = 0 if corners and not antialias else (step - 1) / 2
        weights.append((_antialiased_weights if antialias else _plain_weights)(n, size, start, step, cubic))
    return weights


@kept_for_reuse
def _plain_weights(n: int, size: int, start: float, step: float, cubic: bool) -> Weights:
    samples = np.arange(size) * step + start
    samples = (samples if cubic else np.minimum(np.maximum(samples, 0), n - 1))[:, None]
    positions = np.floor(samples) + (np.arange(-1, 3) if cubic else np.arange(2))
    return Weights.of(n, positions, _cubic(samples - positions, -0.75) if cubic else _tent(samples - positions), step)


@kept_for_reuse
def _antialiased_weights(n: int, size: int, start: float, step: float, cubic: bool) -> Weights:
    samples, stretch = np.arange(size) * step + start, max(step, 1)
    reach = stretch * (2 if cubic else 1)
    positions = np.maximum(np.floor(samples - reach) + 1, 0)[:, None] + np.arange(min(ceil(2 * reach), n))
    distances = (samples[:, None] - positions) / stretch
    weights = (_cubic(distances, -0.5) if cubic else _tent(distances)) * (positions < n)
    totals = weights.sum(1, keepdims=True)
    return Weights.of(n, positions, weights / np.where(totals == 0, 1, totals), step)


def _tent(distances: Array) -> Array:
    return np.asarray(np.maximum(1 - np.abs(distances), 0))


def _cubic(distances: Array, a: float) -> Array:
    """Returns Keys's cubic convolution kernel, whose slope at a distance of 1 is `a`."""
    d = np.minimum(np.abs(distances), 2)
    return np.asarray((d - 1) * np.where(d < 1, (a + 2) * d * d - d - 1, a * (d - 2) ** 2))
