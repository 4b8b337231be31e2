"""Ops of ONNX and LiteRT in NumPy, built from replaceable steps. They trust their caller."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from .steps import F32, Array, Step, Steps, across_axes, fill_value, flat_taps, is_float, lowest, same, take_winners
from .weighted_kernels import accumulator, clamped, cubic, masked, weighted_sum


def same_pads(n: int, span: int, stride: int, lower: bool) -> tuple[int, int]:
    total = max((-(-n // stride) - 1) * stride + span - n, 0)
    return (total + lower) // 2, total - (total + lower) // 2


def quotient_with_ties_away(total: Array, count: Any) -> Array:
    return np.sign(total) * ((abs(total) + count // 2) // count)


def nearest_in_float32(o: Array, n: int, size: int, corners: bool, centres: bool) -> Array:
    x = (o + 0.5 * centres).astype(F32) * (F32(n - corners) / F32(size - corners))
    return np.floor(x.astype(float) + 0.5 * corners)


def coordinate(o: Array, n: int, size: int, scale: float, mode: str) -> Array:
    if mode == "align_corners":
        return o * (n - 1) / max(size - 1, 1)
    if mode == "asymmetric" or (mode == "pytorch_half_pixel" and size == 1):
        return o / scale
    shift = (n - size / scale) / 2 if mode == "half_pixel_symmetric" else 0
    return (o + 0.5) / scale - 0.5 + shift


ROUNDINGS: dict[str, Step] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
}


@dataclass(frozen=True)
class DialectSteps(Steps):
    # Pooling.
    same_pads: Step = same_pads
    same_span: Step = lambda kernel, dilation: dilation * (kernel - 1) + 1
    window_count: Step = lambda count, n, stride, mode: count
    divisor: Step = lambda inside, padded, counts_padding: padded if counts_padding else inside
    integer_total: Step = lambda values: values.sum(axis=-1, dtype=np.int64)
    integer_quotient: Step = quotient_with_ties_away
    clamp: Step = np.clip
    index: Step = lambda plane, offset, shape: plane * prod(shape[2:]) + offset
    # Resizing.
    nearest: Step = nearest_in_float32
    coordinate: Step = coordinate
    length: Step = lambda n, scale: int(n * scale)
    scale: Step = lambda n, size, given: given or size / n
    # Padding and rearranging.
    sides: Step = lambda pads: np.reshape(pads, (2, -1)).T
    block_order: Step = same


def run_dialect(steps: DialectSteps, op: str, x: Array, **params: Any) -> Any:
    params = steps.params(params)
    if "pad" in op:
        return _pad(steps, x, **params)
    if "_to_" in op:
        return _depth(steps, x, op, **params)
    if op == "onnx_resize":
        return _onnx_resize(steps, x, **params)
    if "resize" in op:
        return _tf_resize(steps, x, "nearest" in op, **params)
    if op.startswith("onnx"):
        return _pool(steps, x, "max" in op, **params)
    window = {"kernel_shape": params["ksize"], "strides": params["strides"], "pads": [0] * 4, "dilations": [1, 1]}
    pooled = _pool(steps, np.moveaxis(x, -1, 1), "max" in op, auto_pad=params["padding"], **window)
    result = np.moveaxis(pooled[0] if "max" in op else pooled, 1, -1)
    if params["clamp"] is None:
        return result
    limits = (-np.inf, np.inf) if is_float(x.dtype) else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return steps.clamp(result, *np.clip(params["clamp"], *limits).astype(x.dtype)).astype(x.dtype)


def _taps(steps: DialectSteps, shape: Any, auto_pad: str, ceil_mode: bool = False, **window: Any) -> list[Any]:
    """Returns, for each spatial axis, the taps of each window and whether each lies within the padded input."""
    along, found = [window[name] for name in ("kernel_shape", "strides", "dilations")], []
    for n, k, s, d, (before, after) in zip(shape[2:], *along, steps.sides(window["pads"]), strict=True):
        span, rounds_up = d * (k - 1) + 1, ceil_mode and auto_pad == "NOTSET"
        count = (n + before + after - span + (s - 1) * rounds_up) // s + 1
        count -= rounds_up and (count - 1) * s >= n + before
        if auto_pad.startswith("SAME"):
            count, (before, after) = -(-n // s), steps.same_pads(n, steps.same_span(k, d), s, auto_pad == "SAME_LOWER")
        taps = np.arange(steps.window_count(count, n, s, auto_pad))[:, None] * s - before + np.arange(k) * d
        found.append((taps, (taps < n + after) | auto_pad.startswith("SAME")))
    return found


def _pool(steps: DialectSteps, x: Array, takes_max: bool, **params: Any) -> Any:
    along, rank = _taps(steps, x.shape, **params), x.ndim - 2
    flat, inside = flat_taps([taps for taps, _ in along], x.shape[2:])
    padded = across_axes(np.logical_and, [within for _, within in along])
    values = x.reshape(*x.shape[:2], prod(x.shape[2:]))[..., flat]
    if takes_max:
        outside = np.array((steps.outside or lowest)(x.dtype)).astype(x.dtype)
        values = np.where(inside, values, outside)
        top = values.max(axis=-1, keepdims=True)
        winners = (((values == top) | (values != values)) & (inside | bool(steps.outside))).argmax(-1)
        best, within = take_winners(values, flat, winners)
        if params.get("storage_order"):
            within = np.arange(prod(x.shape[2:])).reshape(x.shape[:1:-1]).T.ravel()[within]
        return best, steps.index(np.arange(prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * rank), within, x.shape)
    divisor = np.maximum(steps.divisor(inside.sum(-1), padded.sum(-1), params.get("count_include_pad")), 1)
    values = np.where(inside, values, np.zeros((), x.dtype))
    if is_float(x.dtype):
        return (values.astype(accumulator(x.dtype)).sum(axis=-1) / divisor).astype(x.dtype)
    return steps.integer_quotient(steps.integer_total(values), divisor).astype(x.dtype)


def _tf_resize(
    steps: DialectSteps, x: Array, nearest: bool, size: Any, align_corners: bool, half_pixel_centers: bool
) -> Array:
    """The bilinear mode is for int8 alone, and works in fixed point with ten bits of fraction."""
    total = x if nearest else x.astype(np.int64)
    for axis, n, m in zip((1, 2), x.shape[1:3], size, strict=True):
        o, corners = np.arange(m), align_corners and m > 1
        if nearest:
            total = total.take(np.clip(steps.nearest(o, n, m, corners, half_pixel_centers), 0, n - 1).astype(int), axis)
            continue
        step = (1024 * (n - corners) + (m - corners) // 2) // (m - corners)
        at = o * step + (step // 2 - 512) * half_pixel_centers
        low, high = np.clip(at // 1024, 0, n - 1), np.clip(-(-at // 1024), 0, n - 1)
        weight = (at - 1024 * low).reshape(-1, *[1] * (3 - axis))
        total = total.take(low, axis) * (1024 - weight) + total.take(high, axis) * weight
    return total if nearest else steps.integer_quotient(total, 2**20).astype(x.dtype)


def _onnx_resize(steps: DialectSteps, x: Array, scales: Any, sizes: Any, axes: Any, mode: str, **modes: Any) -> Array:
    result = x if mode == "nearest" else x.astype(float)
    for k, axis in enumerate(axes or range(x.ndim)):
        n, given = x.shape[axis], scales and float(F32(scales[k]))
        size = steps.length(n, given) if scales else sizes[k]
        if not size or (size == n and given in (None, 1)):
            result = result.take(range(size), axis)
            continue
        scale, transformation = steps.scale(n, size, given), modes["coordinate_transformation_mode"]
        at = steps.coordinate(np.arange(size), n, size, scale, transformation)
        if mode == "nearest":
            result = result.take(np.clip(ROUNDINGS[modes["nearest_mode"]](at), 0, n - 1).astype(int), axis)
            continue
        taps = np.floor(at).astype(int)[:, None] + (np.arange(-1, 3) if mode == "cubic" else np.arange(2))
        distances = abs(at[:, None] - taps)
        weights = cubic(distances, float(F32(modes["cubic_coeff_a"]))) if mode == "cubic" else 1 - distances
        taps, weights = (masked if modes["exclude_outside"] else clamped)(taps, weights, n)
        weights = weights / weights.sum(axis=1, keepdims=True) if modes["exclude_outside"] else weights
        result = np.moveaxis(weighted_sum(np.moveaxis(result, axis, -1)[..., taps], weights), -1, axis)
    return result.astype(x.dtype)


def _pad(steps: DialectSteps, x: Array, mode: str = "constant", **params: Any) -> Array:
    pairs = np.zeros((x.ndim, 2), int)
    pairs[params.get("axes") or slice(None)] = steps.sides(params["pads"]) if "pads" in params else params["paddings"]
    pairs = np.reshape(steps.pairs(list(pairs)), (-1, 2))
    x = x[tuple(slice(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(x.shape, pairs, strict=True))]
    fill = fill_value(params.get("constant_value", params.get("constant_values", 0)), x.dtype)
    others = {"constant_values": fill} if mode == "constant" else {}
    return np.pad(x, np.maximum(pairs, 0), mode.lower(), **others)  # type: ignore[call-overload]


def _depth(steps: DialectSteps, x: Array, op: str, mode: str = "DCR", **block: int) -> Array:
    (b,), inward = block.values(), op.endswith("to_depth")
    x = np.moveaxis(x, -1, 1) if op.startswith("tf") else x
    n, c, h, w = x.shape
    c, h, w = (c, h // b, w // b) if inward else (c // (b * b), h, w)
    # Axes 1, 3 and 5 of [n, c, h, b, w, b] make up the channels of the deep tensor.
    order, whole = [0, *steps.block_order([3, 5, 1] if mode == "DCR" else [1, 3, 5]), 2, 4], [n, c, h, b, w, b]
    if inward:
        y = x.reshape(whole).transpose(order).reshape(n, c * b * b, h, w)
    else:
        y = x.reshape([whole[k] for k in order]).transpose(np.argsort(order)).reshape(n, c, h * b, w * b)
    return np.array(np.moveaxis(y, 1, -1) if op.startswith("tf") else y)
