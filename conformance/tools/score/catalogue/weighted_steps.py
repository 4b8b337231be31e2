"""The steps of a NumPy kernel for the weighted ops, each as it should be."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .steps import F32, Array, Step, Steps, is_float, same


def accumulator(dtype: Any) -> Any:
    return np.dtype(np.float64 if dtype.itemsize == 8 else F32)


def step_of(n: int, size: int, corners: bool, scale: float | None, real: Any) -> Any:
    if corners:
        return real(n - 1) / real(size - 1) if size > 1 else real(0)
    return real(1 / scale) if scale else real(n) / real(size)


def sample_at(o: Array, step: Any, centred: bool, n: int) -> Array:
    return (o + 0.5) * step - 0.5 if centred else o * step


def cubic(d: Array, a: float) -> Array:
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((a * d - 5 * a) * d + 8 * a) * d - 4 * a) * (d < 2))


def clamped(taps: Array, weights: Array, n: int) -> tuple[Array, Array]:
    return np.clip(taps, 0, n - 1), weights


def masked(taps: Array, weights: Array, n: int) -> tuple[Array, Array]:
    return np.clip(taps, 0, n - 1), weights * ((taps >= 0) & (taps < n))


def normalized(weights: Array, stretch: Any) -> Array:
    total = weights.sum(axis=1, keepdims=True)
    return weights / np.where(total == 0, 1, total)


def mixed(values: Array, weights: Array) -> Array:
    """The taps lie along the last axis."""
    if values.shape[-1] > 64:
        return np.cumsum(values * weights, axis=-1)[..., -1]
    total = values[..., 0] * weights[..., 0]
    for k in range(1, values.shape[-1]):
        total = total + values[..., k] * weights[..., k]
    return total


def stored(total: Array, dtype: Any) -> Array:
    return (total if is_float(dtype) else np.clip(np.rint(total), 0, 255)).astype(dtype)


def pool_divisor(start: Array, k: int, n: int, p: int, counts_padding: bool) -> Array:
    margin = p * counts_padding
    return np.minimum(start + k, n + margin) - np.maximum(start, -margin)


def unnormalized(g: Array, n: int, corners: bool) -> Array:
    return (g + 1) / 2 * (n - 1) if corners else ((g + 1) * n - 1) / 2


def reflected(x: Array, n: int, corners: bool) -> tuple[Array, Array]:
    """With the direction in which it moves."""
    low, span = (0, n - 1) if corners else (-0.5, n)
    if not span:
        return 0 * x, 0 * x
    turns, rest = np.divmod(np.abs(x - low), span)
    return np.where(turns % 2, span - rest, rest) + low, np.where((turns % 2 == 1) != (x < low), -1, 1)


@dataclass(frozen=True)
class WeightedSteps(Steps):
    accumulator: Step = accumulator
    round: Step = stored
    # Resizing.
    real: Step = lambda dtype: accumulator(dtype).type  # of coordinates and weights
    step: Step = step_of
    copies: Step = lambda n, size, name: n == size and name != "upsample_bicubic2d"
    sample: Step = sample_at
    hold: Step = lambda x, n, is_cubic: x if is_cubic else np.maximum(x, 0)
    fraction: Step = same
    cubic: Step = cubic
    stretch: Step = lambda step: max(step, 1)
    edge: Step = clamped
    antialiased_edge: Step = masked
    normalize: Step = normalized
    weights: Step = same
    order: Step = lambda axes: axes[::-1]
    mix: Step = mixed
    between: Step = same  # (what one axis gave, the dtype)
    all_axes: Step | None = None  # (x, the taps and weights of each axis), in place of one pass for each
    # Pooling.
    divisor: Step = pool_divisor
    bounds: Step = lambda o, n, size: (o * n // size, -(-(o + 1) * n // size))
    adaptive_divisor: Step = lambda start, end, n, size: end - start
    total: Step = lambda values: values.sum(axis=-1)
    divide: Step = lambda total, divisor: total / divisor.astype(total.dtype)
    # Sampling at a grid.
    grid: Step = same
    unnormalize: Step = unnormalized
    reflect: Step = reflected
    nearest: Step = np.rint
    speed: Step = lambda half_extent, direction, inside: half_extent * direction * inside
