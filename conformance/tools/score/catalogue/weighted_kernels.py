"""The weighted ops in NumPy, built from replaceable steps. They trust their caller."""

from dataclasses import dataclass
from functools import reduce
from math import ceil, prod
from typing import Any

import numpy as np

from .steps import F32, Array, Step, Steps, across_axes, flat_taps, is_float, same

Taps = tuple[Array, Array]  # the inputs and the weights, each with a row for each output


def accumulator(dtype: Any) -> Any:
    return np.dtype(np.float64 if dtype.itemsize == 8 else F32)


def step_of(n: int, size: int, corners: bool, scale: float | None, real: Any) -> Any:
    if corners:
        return real(n - 1) / real(size - 1) if size > 1 else real(0)
    return real(1 / scale) if scale else real(n) / real(size)


def sample_at(o: Array, step: Any, centred: bool) -> Array:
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


def weighted_sum(values: Array, weights: Array) -> Array:
    """Returns the weighted sum of the taps, which lie along the last axis."""
    if values.shape[-1] > 64:
        return np.cumsum(values * weights, axis=-1)[..., -1]
    total = values[..., 0] * weights[..., 0]
    for k in range(1, values.shape[-1]):
        total = total + values[..., k] * weights[..., k]
    return total


def stored(total: Array, dtype: Any) -> Array:
    return (total if is_float(dtype) else np.clip(np.rint(total), 0, 255)).astype(dtype)


def divisor(start: Array, k: int, n: int, p: int, counts_padding: bool) -> Array:
    margin = p if counts_padding else 0
    return np.minimum(start + k, n + margin) - np.maximum(start, -margin)


def unnormalized(g: Array, n: int, corners: bool) -> Array:
    return (g + 1) / 2 * (n - 1) if corners else ((g + 1) * n - 1) / 2


def reflected(x: Array, n: int, corners: bool) -> tuple[Array, Array]:
    """Returns a coordinate reflected into the input, and the direction in which it then moves."""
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
    hold: Step = lambda x, is_cubic: x if is_cubic else np.maximum(x, 0)
    fraction: Step = same
    cubic: Step = cubic
    stretch: Step = lambda step: max(step, 1)
    edge: Step = clamped
    antialiased_edge: Step = masked
    normalize: Step = normalized
    weights: Step = same
    order: Step = lambda axes: axes[::-1]
    mix: Step = weighted_sum
    between: Step = same  # (what one axis gave, the dtype)
    all_axes: Step | None = None  # (x, the taps and weights of each axis), in place of one pass for each
    # Pooling.
    divisor: Step = divisor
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


def run_weighted(steps: WeightedSteps, op: str, *tensors: Array, input_shape: Any = None, **params: Any) -> Any:
    dtype, params = tensors[0].dtype, steps.params(params)
    first, *rest = (steps.load(each).astype(steps.accumulator(dtype)) for each in tensors)
    if "grid" in op:
        operands = (first, *rest) if op.endswith("_backward") else (None, first, *rest)
        results = _sampled(steps, *operands, **params)
        return tuple(steps.round(each, dtype) for each in results)
    shape = first.shape if input_shape is None else tuple(input_shape)
    if "pool" in op:
        return steps.round(_pooled(steps, first, shape, input_shape is not None, **params), dtype)
    scales = params["scales"] or [None] * (len(shape) - 2)
    axes = [
        _resize_taps(steps, op.removesuffix("_backward"), n, size, params["align_corners"], scale, steps.real(dtype))
        for n, size, scale in zip(shape[2:], params["output_size"], scales, strict=True)
    ]
    axes = [(inputs, steps.weights(weights).astype(first.dtype)) for inputs, weights in axes]
    if steps.all_axes and input_shape is None:
        return steps.round(steps.all_axes(first, axes), dtype)
    for done, k in enumerate(steps.order(range(len(axes)))):
        x = np.moveaxis(steps.between(first, dtype).astype(first.dtype) if done else first, 2 + k, -1)
        inputs, weights = axes[k]
        if input_shape is None:
            x = steps.mix(x[..., inputs], weights)
        else:
            x = _spread(steps, x[..., None] * weights, inputs, shape[2 + k])
        first = np.moveaxis(x, -1, 2 + k)
    return steps.round(first, dtype)


def _resize_taps(steps: WeightedSteps, op: str, n: int, size: int, corners: bool, scale: Any, real: Any) -> Taps:
    antialiased, is_cubic = op.endswith("_aa"), "cubic" in op
    step = real(1) if steps.copies(n, size, op) else steps.step(n, size, corners, scale, real)
    x = steps.sample(np.arange(size).astype(real), step, antialiased or not corners)[:, None]
    stretch, support = real(steps.stretch(step) if antialiased else 1), 1 + is_cubic
    reach = min(ceil(support * stretch), 2 * n + 4)
    x = x if antialiased else steps.hold(x, is_cubic)
    below, offsets = np.trunc(x) if not (is_cubic or antialiased) else np.floor(x), np.arange(1 - reach, reach + 1)
    t = steps.fraction(x - below)
    d = np.abs(t - offsets.astype(real)) / stretch
    weights = steps.cubic(d, -0.5 if antialiased else -0.75) if is_cubic else np.maximum(1 - d, 0)
    inputs = below.astype(int) + offsets
    if not antialiased:
        return tuple(steps.edge(inputs, weights if is_cubic else np.concatenate([1 - t, t], 1), n))
    inputs, weights = steps.antialiased_edge(inputs, weights, n)
    return inputs, steps.normalize(weights, stretch)


def _spread(steps: WeightedSteps, terms: Array, targets: Array, n: int) -> Array:
    """Adds each of the terms along the last two axes to its target."""
    rows = prod(terms.shape[:-2])
    flat = (np.arange(rows)[:, None] * n + targets.ravel()).ravel()
    return steps.add(steps.zeros(rows * n, terms.dtype), flat, terms.ravel()).reshape(*terms.shape[:-2], n)


def _pool_windows(steps: WeightedSteps, shape: Any, params: Any) -> list[tuple[Array, Array, Array]]:
    """Returns the starts, the ends and the divisors of the windows along each axis."""
    windows = []
    if "output_size" in params:
        for n, size in zip(shape[-len(params["output_size"]) :], params["output_size"], strict=True):
            start, end = steps.bounds(np.arange(size), n, size)
            end = np.minimum(np.maximum(end, start + 1), n)
            windows.append((start, end, steps.adaptive_divisor(start, end, n, size)))
        return windows
    along = [params[name] for name in ("kernel_size", "stride", "padding")]
    for n, k, s, p in zip(shape[-len(along[0]) :], *along, strict=True):
        start = np.arange(steps.window_count(n, k, s, p, 1, params["ceil_mode"])) * s - p
        divisors = steps.divisor(start, k, n, p, params["count_include_pad"])
        windows.append((np.maximum(start, 0), np.minimum(start + k, n), divisors))
    return windows


def _pooled(steps: WeightedSteps, x: Array, shape: Any, backward: bool, **params: Any) -> Array:
    starts, ends, divisors = zip(*_pool_windows(steps, shape, params), strict=True)
    rank, counts = len(starts), [len(each) for each in starts]
    taps = [each[:, None] + np.arange((ends[k] - each).max(initial=1)) for k, each in enumerate(starts)]
    inputs = flat_taps(taps, shape[-rank:])[0]
    inside = across_axes(np.logical_and, [each < ends[k][:, None] for k, each in enumerate(taps)])
    inputs, inside = (each.reshape(prod(counts), each.shape[-1]) for each in (inputs, inside))
    divisor = reduce(np.multiply.outer, divisors).ravel()
    divisor = np.full_like(divisor, params["divisor_override"]) if params.get("divisor_override") else divisor
    planes = x.reshape(prod(shape[:-rank]), prod(x.shape[-rank:]))
    if backward:
        terms = steps.divide(planes, divisor)[:, None, np.nonzero(inside)[0]]
        return _spread(steps, terms, inputs[inside], prod(shape[-rank:])).reshape(shape)
    totals = steps.total(np.where(inside, planes[:, inputs], 0))
    return steps.divide(totals, divisor).reshape(*shape[:-rank], *counts)


def _grid_taps(steps: WeightedSteps, g: Array, n: int, mode: str, padding_mode: str, align_corners: bool) -> Any:
    """Returns the inputs, the weights and the weights' slopes, each along a new last axis."""

    def padded(x: Array) -> tuple[Array, Any, Any]:
        x, direction = steps.reflect(x, n, align_corners) if padding_mode == "reflection" else (x, 1)
        return (x, 1, 1) if padding_mode == "zeros" else (np.clip(x, 0, n - 1), direction, (x > 0) & (x < n - 1))

    x = steps.unnormalize(g[..., None], n, align_corners)
    x, direction, inside = (x, 1, 1) if mode == "bicubic" else padded(x)
    t, speed = x - np.floor(x), steps.speed((n - align_corners) / 2, direction, inside)
    if mode == "nearest":
        inputs, weights, slopes = steps.nearest(x), 1 + 0 * t, 0 * t
    elif mode == "bilinear":
        inputs, weights = np.floor(x) + np.arange(2), np.concatenate([1 - t, t], -1)
        slopes = 0 * t + np.arange(-1, 2, 2)
    else:
        d = t - np.arange(-1, 3).astype(t.dtype)
        inputs, weights, size = padded(np.floor(x) + np.arange(-1, 3))[0], steps.cubic(np.abs(d), -0.75), np.abs(d)
        slopes = np.sign(d) * np.where(size <= 1, (3.75 * size - 4.5) * size, (-2.25 * size + 7.5) * size - 6)
    inputs = np.rint(inputs).astype(int)
    return *masked(inputs, weights, n), masked(inputs, (slopes * speed).astype(g.dtype), n)[1]


def _sampled(steps: WeightedSteps, gradient: Any, x: Array, grid: Array, **modes: Any) -> list[Array]:
    (batch, channels, height, width), grid = x.shape, steps.grid(grid)
    (ys, wy, sy), (xs, wx, sx) = (_grid_taps(steps, grid[..., k], n, **modes) for k, n in ((1, height), (0, width)))
    shape = batch, 1, *grid.shape[1:3], ys.shape[-1] ** 2

    def crossed(combine: Any, down: Array, across: Array) -> Array:
        return combine(down[..., :, None], across[..., None, :]).reshape(shape)

    planes = np.arange(batch * channels).reshape(batch, channels, 1, 1, 1) * height * width
    inputs, weights = planes + crossed(np.add, ys * width, xs), crossed(np.multiply, wy, wx).astype(x.dtype)
    values = x.ravel()[inputs]
    if gradient is None:
        return [steps.mix(values, weights)]
    spread = steps.add(steps.zeros(x.size, x.dtype), inputs.ravel(), (gradient[..., None] * weights).ravel())
    slopes = [((values * crossed(np.multiply, *pair)).sum(-1) * gradient).sum(1) for pair in ((wy, sx), (sy, wx))]
    return [spread.reshape(x.shape), np.stack(slopes, -1)]
