"""The weighted ops in NumPy, built from replaceable steps. They trust their caller."""

from functools import reduce
from math import ceil, prod
from typing import Any

import numpy as np

from .steps import Array
from .weighted_steps import WeightedSteps, masked

Taps = tuple[Array, Array]  # the inputs and the weights, each with a row for each output


def run_weighted(steps: WeightedSteps, op: str, *tensors: Array, input_shape: Any = None, **params: Any) -> Any:
    dtype, params = tensors[0].dtype, steps.params(params)
    first, *rest = (steps.load(each).astype(steps.accumulator(dtype)) for each in tensors)
    if "grid" in op:
        results = _sampled(steps, *[None, first, *rest][-3:], **params)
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
        x = (
            steps.mix(x[..., inputs], weights)
            if input_shape is None
            else _spread(steps, x[..., None] * weights, inputs, shape[2 + k])
        )
        first = np.moveaxis(x, -1, 2 + k)
    return steps.round(first, dtype)


def _resize_taps(steps: WeightedSteps, op: str, n: int, size: int, corners: bool, scale: Any, real: Any) -> Taps:
    antialiased, is_cubic = op.endswith("_aa"), "cubic" in op
    step = real(1) if steps.copies(n, size, op) else steps.step(n, size, corners, scale, real)
    x = steps.sample(np.arange(size).astype(real), step, antialiased or not corners, n)[:, None]
    stretch, support = real(steps.stretch(step) if antialiased else 1), 1 + is_cubic
    reach = min(ceil(support * stretch), 2 * n + 4)
    x = x if antialiased else steps.hold(x, n, is_cubic)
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
    """For each axis: the starts, the ends and the divisors."""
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
        windows.append(
            (np.maximum(start, 0), np.minimum(start + k, n), steps.divisor(start, k, n, p, params["count_include_pad"]))
        )
    return windows


def _pooled(steps: WeightedSteps, x: Array, shape: Any, backward: bool, **params: Any) -> Array:
    windows = _pool_windows(steps, shape, params)
    rank, inputs, inside = len(windows), np.array(0), np.array(True)
    for k, ((start, end, _), n) in enumerate(zip(windows, shape[-rank:], strict=True)):
        taps, others = (
            start[:, None] + np.arange((end - start).max(initial=1)),
            [a for a in range(2 * rank) if a % rank != k],
        )
        inputs = inputs * n + np.expand_dims(np.minimum(taps, n - 1), others)
        inside = inside & np.expand_dims(taps < end[:, None], others)
    counts = [len(start) for start, _, _ in windows]
    inputs, inside = (each.reshape(prod(counts), prod(each.shape[rank:])) for each in (inputs, inside))
    divisor = reduce(np.multiply.outer, (each for _, _, each in windows)).ravel()
    divisor = np.full_like(divisor, params["divisor_override"]) if params.get("divisor_override") else divisor
    planes = x.reshape(prod(shape[:-rank]), prod(x.shape[-rank:]))
    if not backward:
        return steps.divide(steps.total(np.where(inside, planes[:, inputs], 0)), divisor).reshape(
            *shape[:-rank], *counts
        )
    outputs = np.nonzero(inside)[0]
    return _spread(steps, steps.divide(planes, divisor)[:, None, outputs], inputs[inside], prod(shape[-rank:])).reshape(
        shape
    )


def _grid_taps(steps: WeightedSteps, g: Array, n: int, mode: str, padding_mode: str, align_corners: bool) -> Any:
    """The inputs, the weights and their slopes, along a new last axis."""

    def padded(x: Array) -> tuple[Array, Any, Any]:
        x, direction = steps.reflect(x, n, align_corners) if padding_mode == "reflection" else (x, 1)
        return (x, 1, 1) if padding_mode == "zeros" else (np.clip(x, 0, n - 1), direction, (x > 0) & (x < n - 1))

    x = steps.unnormalize(g[..., None], n, align_corners)
    x, direction, inside = (x, 1, 1) if mode == "bicubic" else padded(x)
    t, speed = x - np.floor(x), steps.speed((n - align_corners) / 2, direction, inside)
    if mode == "nearest":
        inputs, weights, slopes = steps.nearest(x), 1 + 0 * t, 0 * t
    elif mode == "bilinear":
        inputs, weights, slopes = (
            np.floor(x) + np.arange(2),
            np.concatenate([1 - t, t], -1),
            0 * t + np.arange(-1, 2, 2),
        )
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
