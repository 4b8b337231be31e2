"""Matrix products as a tiled GEMM with split sums. Operands arrive widened, and `dtype` is what they were stored in."""

from math import prod
from typing import Any

import numpy as np

from ..steps import Array
from .steps import ProductSteps


def gemm(steps: ProductSteps, a: Array, b: Array, bias: Array | None, dtype: Any) -> Array:
    a, b = steps.pack(a, b)
    parts = [steps.dot(a[..., start:end], b[..., start:end, :], dtype) for start, end in steps.splits(a.shape[-1])]
    return steps.epilogue(parts, bias, dtype)


def as_matrices(a: Array, b: Array) -> tuple[Array, Array]:
    """Makes a vector on the left one row, and a vector on the right one column."""
    return a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b


def product_shape(a: Array, b: Array) -> tuple[int, ...]:
    columns = b.shape[-1:] if b.ndim > 1 else ()
    return (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns)


def matmul(steps: ProductSteps, a: Array, b: Array, dtype: Any) -> Array:
    shape, batch = product_shape(a, b), np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = as_matrices(a, b)
    if steps.batched:
        return steps.batched(a, b).reshape(shape)
    stacks = [x.reshape(prod(x.shape[:-2]), *x.shape[-2:])[steps.batch_index(x.shape[:-2], batch)] for x in (a, b)]
    return gemm(steps, stacks[0], stacks[1], None, dtype).reshape(shape)


def matmul_backward(steps: ProductSteps, gradient: Array, a: Array, b: Array, dtype: Any) -> list[Array]:
    left, right = as_matrices(a, b)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    gradient = gradient.reshape(*batch, left.shape[-2], right.shape[-1])
    of_a = steps.sum_to_shape(matmul(steps, gradient, right.swapaxes(-1, -2), dtype), left.shape)
    of_b = steps.sum_to_shape(matmul(steps, left.swapaxes(-1, -2), gradient, dtype), right.shape)
    return [of_a.reshape(a.shape), of_b.reshape(b.shape)]


def as_rows(x: Array) -> Array:
    return x.reshape(prod(x.shape[:-1]), x.shape[-1])


def linear(steps: ProductSteps, x: Array, weight: Array, bias: Array | None, dtype: Any) -> Array:
    shape = (*x.shape[:-1], len(weight))
    spread = None if bias is None else as_rows(steps.spread_bias(bias, shape))
    return gemm(steps, as_rows(x), weight.T, spread, dtype).reshape(shape)


def linear_backward(steps: ProductSteps, gradient: Array, x: Array, weight: Array, dtype: Any) -> list[Array]:
    of_input = gemm(steps, as_rows(gradient), weight, None, dtype).reshape(x.shape)
    of_weight = gemm(steps, as_rows(gradient).T, as_rows(x), None, dtype)
    return [of_input, of_weight, steps.sum_to_shape(gradient, weight.shape[:1])]


def scaled_gemm(steps: ProductSteps, a: Array, b: Array, bias: Array | None, dtype: Any, **params: Any) -> Array:
    product = gemm(steps, a.T if params["transA"] else a, b.T if params["transB"] else b, None, dtype)
    alpha, beta = np.float32(params["alpha"]), np.float32(params["beta"])
    if bias is None:
        return alpha * product
    return steps.scale_and_add(product, steps.spread_bias(bias, product.shape), alpha, beta)
