"""Pools in PyTorch."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.pytorch import Tensor, by_autograd, input_for

aten = torch.ops.aten


def max_pool(input: Tensor, **window: Any) -> Any:
    return getattr(F, f"max_pool{len(window['stride'])}d")(input, **window, return_indices=True)


def max_pool1d_values(input: Tensor, **window: Any) -> Tensor:
    return F.max_pool1d(input, **window)


def max_pool1d_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, ceil_mode: bool, **window: Any) -> Any:
    """ATen has no such op: it pools one dimension as two."""
    flat = {name: [0 if name == "padding" else 1, *value] for name, value in window.items()}
    shape = [*input_shape[:-1], 1, input_shape[-1]]
    rows = grad_output.unsqueeze(-2), indices.unsqueeze(-2)
    return max_pool_backward(*rows, shape, ceil_mode=ceil_mode, **flat).squeeze(-2)


def max_pool_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, **window: Any) -> Tensor:
    backward = getattr(aten, f"max_pool{len(window['stride'])}d_with_indices_backward")
    return backward(grad_output, input_for(grad_output, input_shape), **window, indices=indices)


def max_unpool2d(input: Tensor, indices: Tensor, output_size: Ints) -> Tensor:
    return aten.max_unpool2d(input, indices, output_size)


def max_unpool3d(input: Tensor, indices: Tensor, output_size: Ints) -> Tensor:
    return aten.max_unpool3d(input, indices, output_size, [1, 1, 1], [0, 0, 0])


def avg_pool(input: Tensor, **window: Any) -> Tensor:
    return getattr(aten, f"avg_pool{len(window['stride'])}d")(input, **window)


def avg_pool_backward(grad_output: Tensor, input_shape: Ints, **window: Any) -> Tensor:
    backward = getattr(aten, f"avg_pool{len(window['stride'])}d_backward")
    return backward(grad_output, input_for(grad_output, input_shape), **window)


def adaptive_avg_pool(input: Tensor, output_size: Ints) -> Tensor:
    return getattr(aten, f"adaptive_avg_pool{len(output_size)}d")(input, output_size)


def adaptive_max_pool(input: Tensor, output_size: Ints) -> Any:
    return getattr(aten, f"adaptive_max_pool{len(output_size)}d")(input, output_size)


def adaptive_max_pool_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, output_size: Ints) -> Tensor:
    """ATen pools one dimension as two, and takes the output size from the gradient."""
    if len(output_size) == 1:
        shape = [*input_shape[:-1], 1, input_shape[-1]]
        flat = adaptive_max_pool_backward(grad_output.unsqueeze(-2), indices.unsqueeze(-2), shape, [1, *output_size])
        return flat.squeeze(-2)
    backward = getattr(aten, f"adaptive_max_pool{len(output_size)}d_backward")
    return backward(grad_output, input_for(grad_output, input_shape), indices)


max_unpool2d_backward = partial(by_autograd, max_unpool2d)
max_unpool3d_backward = partial(by_autograd, max_unpool3d)
avg_pool3d, avg_pool3d_backward = avg_pool, avg_pool_backward
avg_pool1d_backward = partial(by_autograd, avg_pool)
adaptive_avg_pool_backward = partial(by_autograd, adaptive_avg_pool)
ROUTES = {"max_pool1d": {"values only": max_pool1d_values}}
