"""The catalogue's entries for the weighted ops."""

from collections.abc import Sequence
from functools import reduce
from operator import le
from typing import Any

import numpy as np

from . import mistakes as m
from .entries import CATALOGUE, PATHS, Entry
from .steps import F32, Array, add_at, is_float
from .weighted_steps import (
    WeightedSteps,
    accumulator,
    clamped,
    cubic,
    masked,
    mixed,
    pool_divisor,
    reflected,
    sample_at,
    step_of,
    stored,
)

LINEAR, BILINEAR, TRILINEAR, BICUBIC = (f"upsample_{n}" for n in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d"))
AA, CUBIC_AA, AVERAGE, ADAPTIVE, GRID = (
    f"{BILINEAR}_aa",
    f"{BICUBIC}_aa",
    "avg_pool2d",
    "adaptive_avg_pool2d",
    "grid_sample2d",
)
BACK = "_backward"
_PATHS = PATHS | {
    "float32": lambda x, params: x.dtype == F32,
    "corners": lambda x, params: params["align_corners"],
    "shrinking": lambda x, params: params["output_size"][-1] < x.shape[-1],
    "doubling": lambda x, params: params["output_size"] == [2 * n for n in x.shape[2:]],
    "pooling": lambda x, params: all(map(le, params["output_size"], x.shape[-2:])),
    "global": lambda x, params: max(params["output_size"]) == 1,
}
_TRUSTS = (("DOMAIN", {"invalid": False, "elements": {"max": 2**26}}),)
_SPREADS = {"non_finite": "plane"}
_PRECISION = {"*_aa*": _SPREADS}  # every output of these gets as many taps as the widest, and the rest weigh 0


def fault(name: str, op: str, paths: str = "always", *, cause: str = "", **steps: Any) -> None:
    declares = (*_TRUSTS, ("PRECISION", _PRECISION))
    for path in paths.split():
        full = f"weighted.{name}" + ("" if path == "always" else f".{path}")
        CATALOGUE[full] = Entry(
            full, [op], WeightedSteps(**steps), (cause or name).split(), _PATHS.get(path), declares=declares
        )


def correct(name: str, ops: Sequence[str], precision: Any = None, **steps: Any) -> None:
    declares = (*_TRUSTS, ("PRECISION", _PRECISION | {"*": precision or {}}))
    CATALOGUE[f"correct.{name}"] = Entry(f"correct.{name}", ops, WeightedSteps(**steps), declares=declares)


def _always(**forced: Any) -> Any:
    return lambda params: params | forced


def _in_half(x: Array, *context: Any) -> Array:
    return np.asarray(x).astype(np.float16).astype(x.dtype)


def _in_storage(x: Array, dtype: Any) -> Array:
    return stored(x, dtype)


def _truncating(total: Array, dtype: Any) -> Array:
    if not is_float(dtype):
        return np.clip(total, 0, 255).astype(dtype)
    nearest = total.astype(dtype)
    return (nearest.view(f"u{dtype.itemsize}") - (np.abs(nearest.astype(total.dtype)) > np.abs(total))).view(dtype)


def _drifting(o: Array, step: Any, centred: bool, n: int) -> Array:
    return np.cumsum(np.concatenate([sample_at(o[:1], step, centred, n), np.full(len(o) - 1, step)]))


def _overwriting(total: Array, targets: Array, terms: Array) -> Array:
    total[targets[terms != 0]] = terms[terms != 0]
    return total


def _narrow(dtype: Any) -> Any:
    return dtype if dtype.itemsize == 2 else accumulator(dtype)


def _one_by_one(values: Array) -> Array:
    return np.cumsum(values, axis=-1)[..., -1]


def _divided_widely(total: Array, divisor: Array) -> Array:
    return (total.astype(np.float64) / divisor).astype(total.dtype)


# Conventions.
fault(
    "corners-always",
    BILINEAR,
    "always channels-last",
    cause="as-align-corners-true",
    params=_always(align_corners=True),
)
fault("corners-never", BICUBIC, "always float16", cause="as-align-corners-false", params=_always(align_corners=False))
fault("corners-never-back", BILINEAR + BACK, cause="as-align-corners-false", params=_always(align_corners=False))
fault("scales-ignored", BILINEAR, "always strided", params=_always(scales=None))
fault("asymmetric", BILINEAR, "always doubling uint8", sample=lambda o, step, centred, n: o * step)
fault("asymmetric-3d", TRILINEAR, cause="asymmetric", sample=lambda o, step, centred, n: o * step)
fault(
    "half-pixel-not-subtracted",
    LINEAR,
    "always shrinking",
    sample=lambda o, step, centred, n: (o + 0.5 * centred) * step,
)
fault("half-pixel-with-corners", BILINEAR, "corners", sample=lambda o, step, centred, n: sample_at(o, step, True, n))
fault("lone-output-at-zero", BILINEAR, sample=lambda o, step, centred, n: sample_at(o, step, centred, n) * (len(o) > 1))
fault("step-in-integers", LINEAR, step=lambda *given: np.floor(step_of(*given)))
fault("step-from-sizes", BILINEAR, "corners", step=lambda n, size, corners, scale, real: real(n) / real(size))
fault("scale-on-equal-sizes", BILINEAR, copies=lambda n, size, name: False)
fault("equal-sizes-copied", BICUBIC, copies=lambda n, size, name: n == size)
fault("extrapolates", LINEAR, "always width-over-32", hold=lambda x, n, is_cubic: x)
fault("sample-held-inside", BICUBIC, "always channels-last", hold=lambda x, n, is_cubic: np.maximum(x, 0))
fault("fractions-swapped", BILINEAR, "bfloat16", fraction=lambda t: 1 - t)
# Filters and edges.
fault("cubic-coefficient-0.5", BICUBIC, "always width-over-256", cubic=lambda d, a: cubic(d, -0.5))
fault("cubic-coefficient-0.75", CUBIC_AA, "always uint8", cubic=lambda d, a: cubic(d, -0.75))
fault("cubic-coefficient-back", BICUBIC + BACK, cause="cubic-coefficient-0.5", cubic=lambda d, a: cubic(d, -0.5))
fault("edge-taps-zero", BICUBIC, "always misaligned", edge=masked)
fault(
    "edge-taps-mirrored",
    BICUBIC,
    edge=lambda taps, weights, n: (np.rint(reflected(taps, n, True)[0]).astype(int), weights),
)
fault("edge-taps-wrap", BILINEAR, "always channels-from-16", edge=lambda taps, weights, n: (taps % n, weights))
fault("edge-taps-repeat", AA, "always float64", antialiased_edge=clamped)
fault("weights-not-normalized", AA, "always channels-last", normalize=lambda weights, stretch: weights / stretch)
fault("antialias-ignored", AA, "always uint8 height-from-64", stretch=lambda step: 1)
fault("antialias-ignored-back", AA + BACK, cause="antialias-ignored", stretch=lambda step: 1)
fault(
    "tap-dropped",
    BICUBIC,
    "width-over-32",
    cause="tap-dropped unknown",
    mix=lambda values, weights: mixed(values[..., :3], weights[..., :3]),
)
# Precision.
fault("weights-in-float16", BILINEAR, "always float16 channels-last", weights=_in_half)
fault("fraction-in-half", BICUBIC, "float32", cause="weights-in-float16", fraction=_in_half)
fault("coordinates-in-float16", LINEAR, "always float16", sample=lambda *given: _in_half(sample_at(*given)))
fault(
    "step-in-half",
    BILINEAR,
    "always",
    cause="coordinates-in-float16",
    step=lambda *given: _in_half(step_of(*given))[()],
)
fault("coordinate-drifts", LINEAR, "always float32", sample=_drifting)
fault("weights-in-fixed-point", BILINEAR, "always uint8", weights=lambda weights: np.rint(weights * 2**8) / 2**8)
fault(
    "eleven-bit-weights",
    BILINEAR,
    "float32",
    cause="weights-in-fixed-point",
    weights=lambda weights: np.rint(weights * 2**11) / 2**11,
)
fault("intermediates-in-storage", BILINEAR, "float16 bfloat16 uint8", between=_in_storage)
fault("intermediates-in-float16", BICUBIC, "float32", between=_in_half)
fault("sums-truncated", BILINEAR, "bfloat16 uint8", round=_truncating)
fault("mean-truncated", AVERAGE, "float16", cause="sums-truncated", round=_truncating)
fault("through-float32", BILINEAR, "float64", accumulator=lambda dtype: np.dtype(F32))
fault("mean-through-float32", AVERAGE, "float64", cause="through-float32", accumulator=lambda dtype: np.dtype(F32))
fault("grid-through-float32", GRID, "float64", cause="through-float32", accumulator=lambda dtype: np.dtype(F32))
fault("sums-in-storage", AVERAGE, "float16 bfloat16", accumulator=_narrow, total=_one_by_one, divide=_divided_widely)
fault(
    "global-sums-in-storage",
    ADAPTIVE,
    "global",
    cause="sums-in-storage",
    accumulator=_narrow,
    total=_one_by_one,
    divide=_divided_widely,
)
fault(
    "gradients-in-storage",
    AVERAGE + BACK,
    "bfloat16",
    cause="sums-in-storage",
    accumulator=_narrow,
    divide=_divided_widely,
)
fault(
    "reciprocal-in-half",
    AVERAGE,
    "always",
    cause="weights-in-float16",
    divide=lambda total, divisor: total * _in_half(1 / divisor).astype(total.dtype),
)
fault("subnormals-flushed", AVERAGE, "float32", load=m.flushed)
# Pools.
fault(
    "padding-always-counts",
    AVERAGE,
    "always channels-last",
    cause="as-count-include-pad-true",
    params=_always(count_include_pad=True),
)
fault(
    "padding-never-counts",
    "avg_pool3d",
    "always",
    cause="as-count-include-pad-false",
    params=_always(count_include_pad=False),
)
fault(
    "padding-never-counts-back",
    AVERAGE + BACK,
    "3x3-stride-2",
    cause="as-count-include-pad-false",
    params=_always(count_include_pad=False),
)
fault(
    "divisor-counts-overhang",
    AVERAGE,
    "ceil-mode float16",
    divisor=lambda start, k, n, p, counts: 0 * start + k if counts else pool_divisor(start, k, n, p, False),
)
fault(
    "divisor-counts-one-side",
    "avg_pool1d",
    divisor=lambda start, k, n, p, counts: np.minimum(start + k, n) - np.maximum(start, -p * counts),
)
fault("divisor-override-ignored", AVERAGE, "always unbatched", params=_always(divisor_override=None))
fault("not-divided", AVERAGE + BACK, "broadcast", divide=lambda total, divisor: total)
fault(
    "adaptive-end-floored",
    ADAPTIVE,
    "always batch-over-4",
    bounds=lambda o, n, size: (o * n // size, (o + 1) * n // size),
)
fault("adaptive-end-past", "adaptive_avg_pool1d", bounds=lambda o, n, size: (o * n // size, (o + 1) * n // size + 1))
fault(
    "adaptive-as-fixed",
    ADAPTIVE,
    "pooling",
    bounds=lambda o, n, size: (o * (n // size), (o + 1 - size) * (n // size) + n),
)
fault(
    "divisor-of-usual-window",
    ADAPTIVE + BACK,
    "always channels-last",
    adaptive_divisor=lambda start, end, n, size: 0 * start - (-n // size),
)
# Gradients.
fault("gradient-overwritten", AVERAGE + BACK, "always float64", add=_overwriting)
fault("resize-gradient-overwritten", LINEAR + BACK, cause="gradient-overwritten", add=_overwriting)
fault("gradient-not-cleared", ADAPTIVE + BACK, cause="gradient-not-cleared unwritten", zeros=np.empty)
# Grids.
fault("grid-corners", GRID, "always channels-last", cause="as-align-corners-true", params=_always(align_corners=True))
fault("grid-border", GRID, cause="as-padding-mode-border", params=_always(padding_mode="border"))
fault("grid-bilinear", GRID, "float16", cause="as-mode-bilinear", params=_always(mode="bilinear"))
fault("grid-axes-swapped", GRID, grid=lambda grid: grid[..., ::-1])
fault("ties-round-away", GRID, "always float32", nearest=lambda x: np.floor(x + 0.5))
fault("nearest-floors", GRID, nearest=np.floor)
fault("reflects-at-other-edge", GRID, reflect=lambda x, n, corners: reflected(x, n, not corners))
fault(
    "grid-gradient-unscaled",
    GRID + BACK,
    speed=lambda half_extent, direction, inside: direction * inside * (half_extent > 0),
)
fault(
    "grid-gradient-ignores-padding",
    GRID + BACK,
    "always strided",
    speed=lambda half_extent, direction, inside: half_extent,
)


def _lerped(values: Array, weights: Array) -> Array:
    if values.shape[-1] != 2:
        return mixed(values, weights)
    return values[..., 0] + weights[..., 1] * (values[..., 1] - values[..., 0])


def _fused(values: Array, weights: Array) -> Array:
    """A product of two float32 is exact in float64, so this rounds once for each tap, as an FMA does."""
    wide, total = np.float64 if values.dtype == F32 else np.longdouble, np.zeros(values.shape[:-1], values.dtype)
    for k in range(values.shape[-1]):
        total = (total.astype(wide) + values[..., k].astype(wide) * weights[..., k]).astype(values.dtype)
    return total


def _by_products(x: Array, axes: Any) -> Array:
    rank = len(axes)
    spread = [
        [np.expand_dims(part, [a for a in range(2 * rank) if a % rank != k]) for part in axis]
        for k, axis in enumerate(axes)
    ]
    terms = x[(..., *(inputs for inputs, _ in spread))] * reduce(np.multiply, (weights for _, weights in spread))
    return terms.sum(axis=tuple(range(-rank, 0)))


def _by_matrices(x: Array, axes: Any) -> Array:
    for k, (inputs, weights) in enumerate(axes, 2):
        if len(inputs) * x.shape[k] > 2**22:
            x = np.moveaxis(mixed(np.moveaxis(x, k, -1)[..., inputs], weights), -1, k)
            continue
        matrix = np.zeros((x.shape[k], len(inputs)), x.dtype)
        np.add.at(matrix, (inputs, np.arange(len(inputs))[:, None]), weights)
        x = np.moveaxis(np.moveaxis(x, k, -1) @ matrix, -1, k)
    return x


def _in_powers(d: Array, a: float) -> Array:
    return np.where(
        d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, (a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a) * (d < 2)
    )


def _shuffled(total: Array, targets: Array, terms: Array) -> Array:
    order = np.random.default_rng().permutation(len(targets))
    return add_at(total, targets[order], terms[order])


RESIZES = [LINEAR, BILINEAR, TRILINEAR, BICUBIC, AA, CUBIC_AA]
POOLS = ["avg_pool1d", AVERAGE, "avg_pool3d", ADAPTIVE]
GRADIENTS = [op + BACK for op in (BILINEAR, BICUBIC, CUBIC_AA, AVERAGE, ADAPTIVE, GRID)]
correct("weighs-plainly", [*RESIZES, *POOLS, GRID, *GRADIENTS])
correct("lerps", [LINEAR, BILINEAR, TRILINEAR], mix=_lerped)
correct("fuses", [BILINEAR, BICUBIC, GRID], mix=_fused)
correct("first-axis-first", [TRILINEAR, BICUBIC, AA, BILINEAR + BACK], order=lambda axes: axes)
correct("multiplies-weights", [BILINEAR, TRILINEAR, BICUBIC], all_axes=_by_products)
correct("multiplies-matrices", [BILINEAR, BICUBIC, AA], _SPREADS, all_axes=_by_matrices)
correct(
    "weighs-in-double",
    [BILINEAR, CUBIC_AA, AVERAGE, GRID + BACK],
    accumulator=lambda dtype: np.dtype(float),
    real=lambda dtype: np.float64,
)
correct(
    "float32-coordinates",
    [BILINEAR, BICUBIC, CUBIC_AA, BILINEAR + BACK],
    {"coordinates": "float32"},
    real=lambda dtype: F32,
)
correct(
    "offset-first", [LINEAR, BICUBIC, AA], sample=lambda o, step, centred, n: o * step + (0.5 * step - 0.5) * centred
)
correct(
    "divides-by-the-scale",
    [LINEAR, BICUBIC],
    sample=lambda o, step, centred, n: (o + 0.5 * centred) / (1 / step) - 0.5 * centred,
)
correct("cubic-in-powers", [BICUBIC, CUBIC_AA, GRID], cubic=_in_powers)
correct(
    "multiplies-by-a-reciprocal",
    [*POOLS, AVERAGE + BACK],
    divide=lambda total, divisor: total * (1 / divisor.astype(total.dtype)),
    total=_one_by_one,
)
correct("scatters-in-random-order", GRADIENTS, add=_shuffled)
correct(
    "grid-scale-and-shift", [GRID, GRID + BACK], unnormalize=lambda g, n, corners: g * ((n - corners) / 2) + (n - 1) / 2
)
correct(
    "narrow-and-says-so",
    [BILINEAR, BICUBIC],
    {"intermediates": "storage", "fixed_point": 11, "store": "truncate"},
    between=_in_storage,
    weights=lambda weights: np.rint(weights * 2**11) / 2**11,
    round=_truncating,
)
