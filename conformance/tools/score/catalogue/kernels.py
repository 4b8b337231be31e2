"""The ops that move or select elements, in NumPy, built from replaceable steps."""

from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from .steps import Array, Steps, flat_taps, lowest, require, take_winners, wide

Maps = list[Any]  # for each axis, the source of each output (-1 for none), or None to leave it alone
_SCANNING_STEPS = ("scan", "key", "beats", "start", "outside", "number")


def run(steps: Steps, op: str, first: Array, *rest: Array, input_shape: Any = None, **params: Any) -> Any:
    backward, first, params = input_shape is not None, steps.load(first), steps.params(params)
    shape = tuple(input_shape) if backward else first.shape
    if "pool" in op:
        taps = _windows(steps, shape, **params)
        if backward:
            return _unpool(steps, first, steps.load(rest[0]), shape, taps)
        scans_rightly = all(getattr(steps, name) is getattr(Steps, name) for name in _SCANNING_STEPS)
        best, indices = _pool_at_once(first, taps) if scans_rightly else _pool_by_scanning(steps, first, taps, params)
        return best, steps.indices(indices, (*shape[: -len(taps)], prod(shape[-len(taps) :])))
    if "_to_" in op:
        return _blocks(steps, op, first, shape, backward, **params)
    if "upsample" in op:
        maps = _resize_maps(steps, shape, 0.5 if "exact" in op else 0.0, backward, **params)
    elif "constant" in op:
        maps = _shift_maps(steps, shape, _paired(steps, params["pad"], len(shape)))
    else:
        maps = _edge_maps(steps, op.partition("_")[0], shape, params["padding"])
    if backward:
        return _scatter(steps, first, shape, maps, moves="constant" in op)
    padded = any(n > 0 for n in params.get("pad", ()))
    return _gather(steps, first, maps, steps.fill(params["value"], first.dtype) if padded else 0)


def _paired(steps: Steps, flat: list[int], rank: int) -> Any:
    require(len(flat) % 2 == 0 and len(flat) <= 2 * rank, "pad length")
    return steps.pairs([(flat[k], flat[k + 1]) for k in range(len(flat) - 2, -1, -2)])


def _shift_maps(steps: Steps, shape: Any, pairs: Any) -> Maps:
    maps: Maps = [None] * (len(shape) - len(pairs))
    for n, (before, after) in zip(shape[len(maps) :], pairs, strict=True):
        steps.check(n + min(before, 0) + min(after, 0) >= 0, "crop")
        i = np.arange(_length(steps, n + before + after)) - before
        maps.append(np.where((i >= 0) & (i < n), i, -1))
    return maps


def _length(steps: Steps, length: int) -> int:
    steps.check(length < 2**63, "overflow")
    wrapped = (length + 2**63) % 2**64 - 2**63
    if wrapped > 2**31:
        raise MemoryError
    return wrapped


def _edge_maps(steps: Steps, mode: str, shape: Any, padding: list[int]) -> Maps:
    rank = len(padding) // 2
    require(len(shape) - rank in (1, 2) and (mode == "circular" or all(shape[-rank - 1 :])), "shape")
    maps: Maps = [None] * (len(shape) - rank)
    for n, (before, after) in zip(shape[-rank:], _paired(steps, padding, rank), strict=True):
        if mode == "circular":
            steps.check(max(before, after, 0) <= n + min(before, 0) + min(after, 0), "wrap")
        else:
            steps.check(n + before + after > 0, "empty")
        steps.check(mode != "reflection" or max(before, after) < n, "reflect")
        maps.append(steps.edge_source(np.arange(_length(steps, n + before + after)) - before, n, before, after, mode))
    return maps


def _resize_maps(steps: Steps, shape: Any, centre: float, backward: bool, output_size: list[int], scales: Any) -> Maps:
    require(len(shape) == 4 and all(shape[1:]) and min(output_size) > 0, "shape")
    source = (backward and steps.source_backward) or steps.source
    maps: Maps = [None, None]
    for n, size, scale in zip(shape[2:], output_size, scales or (None, None), strict=True):
        maps.append(np.minimum(source(np.arange(size), n, size, scale, centre), n - 1).astype(int))
    return maps


def _gather(steps: Steps, x: Array, maps: Maps, fill: Any) -> Array:
    if all(each is None for each in maps):
        return x.copy()
    if all(each is None or (each >= 0).all() for each in maps):
        for axis, each in enumerate(maps):
            x = x if each is None else _take(x, each, axis)
        return x
    full = [np.arange(n) if each is None else each for n, each in zip(x.shape, maps, strict=True)]
    result = steps.blank([len(each) for each in full], fill, x.dtype)
    result[np.ix_(*(each >= 0 for each in full))] = x[np.ix_(*(each[each >= 0] for each in full))]
    return result


def _take(x: Array, sources: Array, axis: int) -> Array:
    """Copies a giant in runs where they are few, since `take` needs over a second for each 2**30 elements."""
    runs = np.split(sources, np.flatnonzero(np.diff(sources) != 1) + 1) if x.size > 2**28 else []
    if not 0 < len(runs) < 16:
        return x.take(sources, axis)
    return np.concatenate([x[(slice(None),) * axis + (slice(run[0], run[-1] + 1),)] for run in runs], axis)


def _scatter(steps: Steps, gradient: Array, shape: Any, maps: Maps, moves: bool = False) -> Array:
    result_shape = tuple(n if each is None else len(each) for n, each in zip(shape, maps, strict=True))
    steps.check(gradient.shape == result_shape, "gradient")
    targets = _gather(Steps(), np.arange(prod(shape)).reshape(shape), maps, -1).ravel()
    terms = np.resize(gradient, targets.shape)[targets >= 0]
    if not moves:
        return _summed(steps, shape, targets[targets >= 0], terms)
    result = steps.zeros(prod(shape), gradient.dtype)
    result[targets[targets >= 0]] = terms
    return result.reshape(shape)


def _summed(steps: Steps, shape: Any, targets: Array, terms: Array) -> Array:
    total = steps.add(steps.zeros(prod(shape), steps.accumulator(terms.dtype)), targets, terms)
    return steps.round(total, terms.dtype).reshape(shape)


def _blocks(steps: Steps, op: str, x: Array, shape: Any, backward: bool, **params: Any) -> Array:
    blocks = params["block_shape"] if "_nd" in op else [params["block_size"]] * 2
    inward, m = op.startswith("space"), len(blocks)
    margins = params["paddings" if inward else "crops"]
    require("_nd" in op or (len(shape) == 4 and blocks[0] >= 2), "shape")
    require(len(margins) == m < len(shape) and min(blocks, default=1) >= 1, "blocks")
    steps.check(min((n for pair in margins for n in pair), default=0) >= 0, "margins")
    sizes, margins = shape[1 : m + 1], steps.pairs(margins)
    whole = [n + sum(pair) if inward else n * b for n, b, pair in zip(sizes, blocks, margins, strict=True)]
    require(all(n % b == 0 for n, b in zip(whole, blocks, strict=True)), "division")
    require(inward or shape[0] % prod(blocks) == 0, "division")
    require(all(n >= sum(pair) for n, pair in zip(whole, margins, strict=True)), "crops")
    batch, rest = shape[0] if inward else shape[0] // prod(blocks), shape[m + 1 :]
    counts = [n // b for n, b in zip(whole, blocks, strict=True)]
    split = [batch, *(n for pair in zip(counts, blocks, strict=True) for n in pair), *rest]
    order = steps.deal([*range(2, 2 * m + 1, 2), 0, *range(1, 2 * m, 2), *range(2 * m + 1, len(split))], m)
    dealt = (batch * prod(blocks), *counts, *rest)
    spatial = (batch, *(n - sum(pair) for n, pair in zip(whole, margins, strict=True)), *rest)
    require(not backward or x.shape == (dealt if inward else spatial), "gradient")
    edges = [(0, 0), *margins, *[(0, 0)] * len(rest)]
    if inward != backward:
        return _gather(steps, x, _shift_maps(steps, x.shape, edges), 0).reshape(split).transpose(order).reshape(dealt)
    woven = x.reshape([split[axis] for axis in order]).transpose(np.argsort(order)).reshape(batch, *whole, *rest)
    return _gather(steps, woven, _shift_maps(steps, woven.shape, [(-a, -b) for a, b in edges]), 0)


def _windows(
    steps: Steps, shape: Any, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[Array]:
    """Returns a table of [taps, windows] for each spatial axis, which holds the position of each tap."""
    rank, taps = len(kernel_size), []
    require(len(shape) - rank in (1, 2) and all(shape[-rank - 1 :]), "shape")
    for n, k, s, p, d in zip(shape[-rank:], kernel_size, stride, padding, dilation, strict=True):
        require(min(k, s, d) >= 1 and 0 <= p < 2**31, "window")
        steps.check(p <= k // 2, "padding")
        require((count := steps.window_count(n, k, s, p, d, ceil_mode)) >= 1, "size")
        starts, js = np.arange(count) * s - p, np.arange(k)[:, None]
        proper = (starts + js * d)[:, starts < n]
        steps.check(((proper >= 0) & (proper < n)).any(axis=0).all(), "empty window")
        taps.append(steps.tap(starts, js, d))
    return taps


def _pool_by_scanning(steps: Steps, x: Array, taps: list[Array], params: Any) -> list[Array]:
    rank = len(taps)
    sizes, shape = x.shape[-rank:], (*x.shape[:-rank], *(each.shape[1] for each in taps))
    first, number = steps.start(x.dtype) if steps.start else (lowest(x.dtype), 0)
    best, indices, begun = (np.full(shape, first, x.dtype), np.full(shape, number), np.full(shape, bool(steps.start)))
    for window in steps.scan(list(product(*(range(len(each)) for each in taps)))):
        at = np.ix_(*(each[j] for each, j in zip(taps, window, strict=True)))
        inside = reduce(np.logical_and, ((i >= 0) & (i < n) for i, n in zip(at, sizes, strict=True)))
        values = x[(..., *(np.clip(i, 0, n - 1) for i, n in zip(at, sizes, strict=True)))]
        if steps.outside:
            values, inside = np.where(inside, values, np.array(steps.outside(x.dtype), x.dtype)), True
        wins = inside & (~begun | steps.beats(steps.key(values), steps.key(best)))
        best, begun = np.where(wins, values, best), begun | inside
        indices = np.where(wins, steps.number(at, sizes, {"tap": window, **params}), indices)
    return [best, indices]


def _pool_at_once(x: Array, taps: list[Array]) -> list[Array]:
    """Serves a kernel whose scan is right, since scanning a wide window tap by tap takes seconds."""
    rank = len(taps)
    flat, inside = flat_taps([each.T for each in taps], x.shape[-rank:])
    values = x.reshape(*x.shape[:-rank], prod(x.shape[-rank:]))[..., flat]
    keys = values.astype(wide(x.dtype))
    nans = inside & (keys != keys)
    top = keys.max(axis=-1, where=inside & ~nans, initial=lowest(x.dtype), keepdims=True)
    last_nan = flat.shape[-1] - 1 - nans[..., ::-1].argmax(axis=-1)
    winners = np.where(nans.any(axis=-1), last_nan, (inside & (keys == top)).argmax(axis=-1))
    return take_winners(values, flat, winners)


def _unpool(steps: Steps, gradient: Array, indices: Array, shape: Any, taps: list[Array]) -> Array:
    rank = len(taps)
    require(gradient.shape == indices.shape == (*shape[:-rank], *(each.shape[1] for each in taps)), "gradient")
    planes = np.arange(prod(shape[:-rank])).reshape(*shape[:-rank], *[1] * rank) * prod(shape[-rank:])
    return _summed(steps, shape, (indices % prod(shape[-rank:]) + planes).ravel(), gradient.ravel())
