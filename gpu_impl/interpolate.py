"""The weights of linear, cubic and antialiased resizing, worked out in float64."""

from math import ceil

import numpy as np

from opconform.gpu_impl.checks import Ints, PerAxis, Scales, resized_sizes
from opconform.gpu_impl.job import Array
from opconform.gpu_impl.separable import Separable, planners
from opconform.gpu_impl.taps import Weights


def resize(
    shape: Ints, rank: int, cubic: bool, antialias: bool, output_size: PerAxis, corners: bool, scales: Scales
) -> Separable:
    sizes = resized_sizes(shape, rank, output_size, scales)

    def along(n: int, size: int, scale: float) -> Weights:
        if n == size and (antialias or not cubic):
            step = 1.0
        else:
            step = (n - 1) / max(size - 1, 1) * (size > 1) if corners else 1 / scale if scale else n / size
        samples = np.arange(size) * step + (0 if corners and not antialias else (step - 1) / 2)
        return _antialiased(n, samples, step, cubic) if antialias else _plain(n, samples, step, cubic)

    return Separable(sizes, lambda: list(map(along, shape[2:], sizes, scales or [0] * rank)))


def _plain(n: int, samples: Array, step: float, cubic: bool) -> Weights:
    samples = (samples if cubic else np.minimum(np.maximum(samples, 0), n - 1))[:, None]
    positions = np.floor(samples) + (np.arange(-1, 3) if cubic else np.arange(2))
    return Weights.of(n, positions, _keys(samples - positions, -0.75) if cubic else _tent(samples - positions), step)


def _antialiased(n: int, samples: Array, step: float, cubic: bool) -> Weights:
    stretch = max(step, 1)
    reach = stretch * (2 if cubic else 1)
    positions = np.maximum(np.floor(samples - reach) + 1, 0)[:, None] + np.arange(min(ceil(2 * reach), n))
    distances = (samples[:, None] - positions) / stretch
    weights = (_keys(distances, -0.5) if cubic else _tent(distances)) * (positions < n)
    totals = weights.sum(1, keepdims=True)
    return Weights.of(n, positions, weights / np.where(totals == 0, 1, totals), step)


def _tent(distances: Array) -> Array:
    return np.asarray(np.maximum(1 - np.abs(distances), 0))


def _keys(distances: Array, a: float) -> Array:
    d = np.minimum(np.abs(distances), 2)
    return np.asarray((d - 1) * np.where(d < 1, (a + 2) * d * d - d - 1, a * (d - 2) ** 2))


forward, backward = planners(resize)
