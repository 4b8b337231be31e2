"""Other arithmetic than the default. Some of it is legal, and the rest has to be declared."""

from math import prod
from typing import Any

import numpy as np

from ..collection import Narrowing
from ..steps import F32, Array, Step
from .algorithms import fft, winograd
from .steps import bias_last, fixed_point, multiplier_of, scaled_in_float32

_MOST_PRODUCTS = 2**22  # that are held at a time


def keeping_bits(bits: int, *, truncates: bool = False) -> Step:
    """Returns a step that keeps so many fraction bits of a float32. If it rounds, ties go away from zero."""
    unit = 1 << (23 - bits)

    def narrow(x: Array) -> Array:
        if x.dtype != F32:
            return x
        kept = (x.view(np.uint32) + np.uint32(0 if truncates else unit // 2)) & np.uint32(2**32 - unit)
        return np.where(np.isnan(x), x, kept.view(F32))

    return narrow


def toward_zero(total: Array, dtype: Any) -> Array:
    nearest = np.asarray(total).astype(dtype)
    widened = nearest.astype(total.dtype)
    too_far = np.isfinite(widened) & (np.abs(widened) > np.abs(total))
    return np.asarray(nearest.view(f"u{nearest.itemsize}") - too_far).view(dtype)


def term_by_term(a: Array, b: Array, dtype: Any) -> Array:
    """Rounds each product and each addition to `dtype`."""
    total = (a[..., :0] @ b[..., :0, :]).astype(dtype)
    chunk = max(_MOST_PRODUCTS // max(prod(total.shape), 1), 1)
    for start in range(0, a.shape[-1], chunk):
        terms = (a[..., start : start + chunk, None] * b[..., None, start : start + chunk, :]).astype(dtype)
        terms[..., 0, :] += total
        total = np.add.accumulate(terms, -2, dtype)[..., -1, :]
    return total.astype(a.dtype)


def as_tensor_cores(a: Array, b: Array, dtype: Any) -> Array:
    """Adds sixteen exact products at a time to the accumulator, and truncates it."""
    total = a[..., :0] @ b[..., :0, :]
    for start in range(0, a.shape[-1], 16):
        block = a[..., start : start + 16].astype(float) @ b[..., start : start + 16, :].astype(float)
        total = toward_zero(total + block, a.dtype)
    return total


def shuffled_terms(a: Array, b: Array) -> tuple[Array, Array]:
    order = np.random.default_rng(a.shape[-1]).permutation(a.shape[-1])
    return a[..., order], b[..., order, :]


def bias_first(parts: list[Array], bias: Array | None, dtype: Any) -> Array:
    return bias_last(parts, None, dtype) if bias is None else sum(parts, bias)


def stored_parts(parts: list[Array], dtype: Any) -> list[Array]:
    """Passes the parts of a split sum through a workspace of the output's dtype."""
    return parts if len(parts) == 1 else [part.astype(dtype).astype(part.dtype) for part in parts]


def added_in_the_output(parts: list[Array], bias: Array | None, dtype: Any) -> Array:
    total = parts[0] if bias is None else parts[0] + bias
    for part in parts[1:]:
        total = total.astype(dtype) + part.astype(dtype)
    return total


def rescale_once(total: Array, *scales: Any) -> Array:
    bits, shift = fixed_point(multiplier_of(*scales))
    return (((total * bits) >> (30 - shift)) + 1) >> 1


TF32 = Narrowing({"operand": keeping_bits(10)}, {"operands": "tf32"})
TRUNCATED_TF32 = Narrowing({"operand": keeping_bits(10, truncates=True)}, {"operands": "tf32"})
BFLOAT16_OPERANDS = Narrowing({"operand": keeping_bits(7)}, {"operands": "bfloat16"})
STORED_SUMS = Narrowing({"dot": term_by_term}, {"accumulate": "storage"})
STORED_PARTS = Narrowing(
    {"epilogue": lambda parts, bias, dtype: bias_last(stored_parts(parts, dtype), bias, dtype)},
    {"intermediates": "storage"},
)
TRUNCATED_STORE = Narrowing({"round": toward_zero}, {"store": "truncate"})
WINOGRAD = Narrowing({"convolve": winograd}, {"algorithm": "transform"})
FFT = Narrowing({"convolve": fft}, {"algorithm": "transform"})
SINGLE_ROUNDING = Narrowing({"rescale_fixed": rescale_once}, {"rescale": "single"})
FLOAT_RESCALE = Narrowing(
    {"rescale_fixed": lambda total, *scales: np.rint(scaled_in_float32(total, *scales))}, {"rescale": "float"}
)
