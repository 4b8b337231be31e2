"""The catalogue's entries for the weighted ops."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from . import mistakes as m
from . import weighted_kernels as right
from .entries import Section
from .steps import F32, Array, Step, is_float, outer_tables, same
from .weighted_kernels import WeightedSteps, accumulator, cubic, reflected, sample_at, step_of, stored, weighted_sum

LINEAR, BILINEAR, TRILINEAR, BICUBIC = (f"upsample_{n}" for n in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d"))
AA, CUBIC_AA, BACK = f"{BILINEAR}_aa", f"{BICUBIC}_aa", "_backward"
AVERAGE, ADAPTIVE, GRID = "avg_pool2d", "adaptive_avg_pool2d", "grid_sample2d"
_SPREADS = {"non_finite": "plane"}
_PRECISION = {"*_aa*": _SPREADS}  # Every output of these gets as many taps as the widest, and the rest weigh 0.
_DOMAIN = {"invalid": False, "elements": {"max": 2**26}}
_SECTION = Section(WeightedSteps, "weighted.", {"DOMAIN": _DOMAIN, "PRECISION": _PRECISION})
fault, ignores_mode = _SECTION.fault, _SECTION.ignores_mode


def correct(name: str, ops: Sequence[str], precision: Any = None, **steps: Any) -> None:
    _SECTION.correct(name, ops, {"PRECISION": _PRECISION | {"*": precision or {}}}, **steps)


def _in_half(x: Array, *context: Any) -> Array:
    return np.asarray(x).astype(np.float16).astype(x.dtype)


def _in_fixed_point(bits: int) -> Step:
    return lambda weights: np.rint(weights * 2**bits) / 2**bits


def _truncate(total: Array, dtype: Any) -> Array:
    if not is_float(dtype):
        return np.clip(total, 0, 255).astype(dtype)
    nearest = total.astype(dtype)
    return (nearest.view(f"u{dtype.itemsize}") - (np.abs(nearest.astype(total.dtype)) > np.abs(total))).view(dtype)


def _sample_by_adding_steps(o: Array, step: Any, centred: bool) -> Array:
    return np.cumsum(np.concatenate([sample_at(o[:1], step, centred), np.full(len(o) - 1, step)]))


def _overwrite(total: Array, targets: Array, terms: Array) -> Array:
    return m.overwrite(total, targets[terms != 0], terms[terms != 0])


_ONE_BY_ONE: dict[str, Any] = {"total": lambda values: np.cumsum(values, axis=-1)[..., -1]}
_SUMS_IN_STORAGE: dict[str, Any] = _ONE_BY_ONE | {
    "accumulator": lambda dtype: dtype if dtype.itemsize == 2 else accumulator(dtype),
    "divide": lambda total, divisor: (total.astype(np.float64) / divisor).astype(total.dtype),
}
_DIVISIONS: dict[str, Step] = {
    "by a reciprocal": lambda total, divisor: total * (1 / divisor.astype(total.dtype)),
    "by a reciprocal in half": lambda total, divisor: total * _in_half(1 / divisor).astype(total.dtype),
}
_DIVISORS: dict[str, Step] = {
    "with the overhang": lambda start, k, n, p, counts: (
        0 * start + k if counts else right.divisor(start, k, n, p, False)
    ),
    "with one side": lambda start, k, n, p, counts: np.minimum(start + k, n) - np.maximum(start, -p if counts else 0),
    "of the usual window": lambda start, end, n, size: 0 * start - (-n // size),
}

# Conventions.
ignores_mode(BILINEAR, "always channels-last", "corners-always", align_corners=True)
ignores_mode(BICUBIC, "always float16", "corners-never", align_corners=False)
ignores_mode(BILINEAR + BACK, name="corners-never-back", align_corners=False)
fault("scales-ignored", BILINEAR, "always strided", params=m.forcing(scales=None))
fault("asymmetric", BILINEAR, "always doubling uint8", sample=lambda o, step, centred: o * step)
fault("asymmetric-3d", TRILINEAR, cause="asymmetric", sample=lambda o, step, centred: o * step)
fault("half-pixel-not-subtracted", LINEAR, "always shrinking", sample=lambda o, step, centred: (o + centred / 2) * step)
fault("half-pixel-with-corners", BILINEAR, "corners", sample=lambda o, step, centred: sample_at(o, step, True))
fault("lone-output-at-zero", BILINEAR, sample=lambda o, step, centred: sample_at(o, step, centred) * (len(o) > 1))
fault("step-in-integers", LINEAR, step=lambda *given: np.floor(step_of(*given)))
fault("step-from-sizes", BILINEAR, "corners", step=lambda n, size, corners, scale, real: real(n) / real(size))
fault("scale-on-equal-sizes", BILINEAR, copies=lambda n, size, name: False)
fault("equal-sizes-copied", BICUBIC, copies=lambda n, size, name: n == size)
fault("extrapolates", LINEAR, "always width-over-32", hold=same)
fault("sample-held-inside", BICUBIC, "always channels-last", hold=lambda x, is_cubic: np.maximum(x, 0))
fault("fractions-swapped", BILINEAR, "bfloat16", fraction=lambda t: 1 - t)

# Filters and edges.
fault("cubic-coefficient-0.5", BICUBIC, "always width-over-256", cubic=lambda d, a: cubic(d, -0.5))
fault("cubic-coefficient-0.75", CUBIC_AA, "always uint8", cubic=lambda d, a: cubic(d, -0.75))
fault("cubic-coefficient-back", BICUBIC + BACK, cause="cubic-coefficient-0.5", cubic=lambda d, a: cubic(d, -0.5))
fault("edge-taps-zero", BICUBIC, "always misaligned", edge=right.masked)
fault("edge-taps-mirrored", BICUBIC, edge=lambda taps, w, n: (np.rint(reflected(taps, n, True)[0]).astype(int), w))
fault("edge-taps-wrap", BILINEAR, "always channels-from-16", edge=lambda taps, w, n: (taps % n, w))
fault("edge-taps-repeat", AA, "always float64", antialiased_edge=right.clamped)
fault("weights-not-normalized", AA, "always channels-last", normalize=lambda weights, stretch: weights / stretch)
fault("antialias-ignored", AA, "always uint8 height-from-64", stretch=lambda step: 1)
fault("antialias-ignored-back", AA + BACK, cause="antialias-ignored", stretch=lambda step: 1)
fault("tap-dropped", BICUBIC, "width-over-32", also="unknown", mix=lambda x, w: weighted_sum(x[..., :3], w[..., :3]))

# Precision.
fault("weights-in-float16", BILINEAR, "always float16 channels-last", weights=_in_half)
fault("fraction-in-half", BICUBIC, "float32", cause="weights-in-float16", fraction=_in_half)
fault("coordinates-in-float16", LINEAR, "always float16", sample=lambda *given: _in_half(sample_at(*given)))
fault("step-in-half", BILINEAR, cause="coordinates-in-float16", step=lambda *given: _in_half(step_of(*given))[()])
fault("coordinate-drifts", LINEAR, "always float32", sample=_sample_by_adding_steps)
fault("weights-in-fixed-point", BILINEAR, "always uint8", weights=_in_fixed_point(8))
fault("eleven-bit-weights", BILINEAR, "float32", cause="weights-in-fixed-point", weights=_in_fixed_point(11))
fault("intermediates-in-storage", BILINEAR, "float16 bfloat16 uint8", between=stored)
fault("intermediates-in-float16", BICUBIC, "float32", between=_in_half)
fault("sums-truncated", BILINEAR, "bfloat16 uint8", round=_truncate)
fault("mean-truncated", AVERAGE, "float16", cause="sums-truncated", round=_truncate)
fault("through-float32", BILINEAR, "float64", accumulator=lambda dtype: np.dtype(F32))
fault("mean-through-float32", AVERAGE, "float64", cause="through-float32", accumulator=lambda dtype: np.dtype(F32))
fault("grid-through-float32", GRID, "float64", cause="through-float32", accumulator=lambda dtype: np.dtype(F32))
fault("sums-in-storage", AVERAGE, "float16 bfloat16", **_SUMS_IN_STORAGE)
fault("global-sums-in-storage", ADAPTIVE, "global", cause="sums-in-storage", **_SUMS_IN_STORAGE)
fault("gradients-in-storage", AVERAGE + BACK, "bfloat16", cause="sums-in-storage", **_SUMS_IN_STORAGE)
fault("reciprocal-in-half", AVERAGE, cause="weights-in-float16", divide=_DIVISIONS["by a reciprocal in half"])
fault("subnormals-flushed", AVERAGE, "float32", load=m.flush_subnormals)

# Pools.
ignores_mode(AVERAGE, "always channels-last", "padding-always-counts", count_include_pad=True)
ignores_mode("avg_pool3d", name="padding-never-counts", count_include_pad=False)
ignores_mode(AVERAGE + BACK, "3x3-stride-2", "padding-never-counts-back", count_include_pad=False)
fault("divisor-counts-overhang", AVERAGE, "ceil-mode float16", divisor=_DIVISORS["with the overhang"])
fault("divisor-counts-one-side", "avg_pool1d", divisor=_DIVISORS["with one side"])
fault("divisor-override-ignored", AVERAGE, "always unbatched", params=m.forcing(divisor_override=None))
fault("not-divided", AVERAGE + BACK, "broadcast", divide=same)
fault("adaptive-end-floored", ADAPTIVE, "always batch-over-4", bounds=lambda o, n, m: (o * n // m, (o + 1) * n // m))
fault("adaptive-end-past", "adaptive_avg_pool1d", bounds=lambda o, n, m: (o * n // m, (o + 1) * n // m + 1))
fault("adaptive-as-fixed", ADAPTIVE, "pooling", bounds=lambda o, n, m: (o * (n // m), (o + 1 - m) * (n // m) + n))
fault(
    "divisor-of-usual-window",
    ADAPTIVE + BACK,
    "always channels-last",
    adaptive_divisor=_DIVISORS["of the usual window"],
)

# Gradients.
fault("gradient-overwritten", AVERAGE + BACK, "always float64", add=_overwrite)
fault("resize-gradient-overwritten", LINEAR + BACK, cause="gradient-overwritten", add=_overwrite)
fault("gradient-not-cleared", ADAPTIVE + BACK, also="unwritten", zeros=np.empty)

# Grids.
ignores_mode(GRID, "always channels-last", "grid-corners", align_corners=True)
ignores_mode(GRID, name="grid-border", padding_mode="border")
ignores_mode(GRID, "float16", "grid-bilinear", mode="bilinear")
fault("grid-axes-swapped", GRID, grid=lambda grid: grid[..., ::-1])
fault("ties-round-away", GRID, "always float32", nearest=lambda x: np.floor(x + 0.5))
fault("nearest-floors", GRID, nearest=np.floor)
fault("reflects-at-other-edge", GRID, reflect=lambda x, n, corners: reflected(x, n, not corners))
fault("grid-gradient-unscaled", GRID + BACK, speed=lambda extent, direction, inside: direction * inside * (extent > 0))
fault("grid-gradient-ignores-padding", GRID + BACK, "always strided", speed=same)


def _lerp(values: Array, weights: Array) -> Array:
    if values.shape[-1] != 2:
        return weighted_sum(values, weights)
    return values[..., 0] + weights[..., 1] * (values[..., 1] - values[..., 0])


def _fused_sum(values: Array, weights: Array) -> Array:
    """A product of two float32 is exact in float64, so this rounds once for each tap, as an FMA does."""
    wide = np.float64 if values.dtype == F32 else np.longdouble
    total = np.zeros(values.shape[:-1], values.dtype)
    for k in range(values.shape[-1]):
        total = (total.astype(wide) + values[..., k].astype(wide) * weights[..., k]).astype(values.dtype)
    return total


def _by_products(x: Array, axes: Any) -> Array:
    inputs, weights = zip(*axes, strict=True)
    terms = x[(..., *outer_tables(inputs))] * reduce(np.multiply, outer_tables(weights))
    return terms.sum(axis=tuple(range(-len(axes), 0)))


def _by_matrices(x: Array, axes: Any) -> Array:
    for k, (inputs, weights) in enumerate(axes, 2):
        if len(inputs) * x.shape[k] > 2**22:
            x = np.moveaxis(weighted_sum(np.moveaxis(x, k, -1)[..., inputs], weights), -1, k)
            continue
        matrix = np.zeros((x.shape[k], len(inputs)), x.dtype)
        np.add.at(matrix, (inputs, np.arange(len(inputs))[:, None]), weights)
        x = np.moveaxis(np.moveaxis(x, k, -1) @ matrix, -1, k)
    return x


def _cubic_in_powers(d: Array, a: float) -> Array:
    far = (a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a) * (d < 2)
    return np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, far)


RESIZES = [LINEAR, BILINEAR, TRILINEAR, BICUBIC, AA, CUBIC_AA]
POOLS = ["avg_pool1d", AVERAGE, "avg_pool3d", ADAPTIVE]
GRADIENTS = [op + BACK for op in (BILINEAR, BICUBIC, CUBIC_AA, AVERAGE, ADAPTIVE, GRID)]
_IN_DOUBLE: dict[str, Any] = {"accumulator": lambda dtype: np.dtype(float), "real": lambda dtype: np.float64}
_NARROW = {"intermediates": "storage", "fixed_point": 11, "store": "truncate"}
correct("weighs-plainly", [*RESIZES, *POOLS, GRID, *GRADIENTS])
correct("lerps", [LINEAR, BILINEAR, TRILINEAR], mix=_lerp)
correct("fuses", [BILINEAR, BICUBIC, GRID], mix=_fused_sum)
correct("first-axis-first", [TRILINEAR, BICUBIC, AA, BILINEAR + BACK], order=same)
correct("multiplies-weights", [BILINEAR, TRILINEAR, BICUBIC], all_axes=_by_products)
correct("multiplies-matrices", [BILINEAR, BICUBIC, AA], _SPREADS, all_axes=_by_matrices)
correct("weighs-in-double", [BILINEAR, CUBIC_AA, AVERAGE, GRID + BACK], **_IN_DOUBLE)
correct(
    "float32-coordinates",
    [BILINEAR, BICUBIC, CUBIC_AA, BILINEAR + BACK],
    {"coordinates": "float32"},
    real=lambda _: F32,
)
correct("offset-first", [LINEAR, BICUBIC, AA], sample=lambda o, step, centred: o * step + (0.5 * step - 0.5) * centred)
correct(
    "divides-by-the-scale",
    [LINEAR, BICUBIC],
    sample=lambda o, step, centred: (o + centred / 2) / (1 / step) - centred / 2,
)
correct("cubic-in-powers", [BICUBIC, CUBIC_AA, GRID], cubic=_cubic_in_powers)
correct("multiplies-by-a-reciprocal", [*POOLS, AVERAGE + BACK], divide=_DIVISIONS["by a reciprocal"], **_ONE_BY_ONE)
correct("scatters-in-random-order", GRADIENTS, add=m.add_in_random_order)
correct(
    "grid-scale-and-shift", [GRID, GRID + BACK], unnormalize=lambda g, n, corners: g * ((n - corners) / 2) + (n - 1) / 2
)
correct(
    "narrow-and-says-so", [BILINEAR, BICUBIC], _NARROW, between=stored, weights=_in_fixed_point(11), round=_truncate
)
