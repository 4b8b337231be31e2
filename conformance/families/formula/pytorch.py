"""Softmax, reductions, norms, activations and attention in PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.pytorch import Tensor, gradients


def softmax(input: Tensor, dim: int) -> Tensor:
    return torch.softmax(input, dim)


def softmax_backward(grad_output: Tensor, input: Tensor, dim: int) -> Any:
    return gradients(partial(softmax, dim=dim), grad_output, input)


def log_softmax(input: Tensor, dim: int) -> Tensor:
    return torch.log_softmax(input, dim)


def log_softmax_backward(grad_output: Tensor, input: Tensor, dim: int) -> Any:
    return gradients(partial(log_softmax, dim=dim), grad_output, input)


def cumsum(input: Tensor, dim: int) -> Tensor:
    return torch.cumsum(input, dim)


def cumsum_backward(grad_output: Tensor, input: Tensor, dim: int) -> Any:
    return gradients(partial(cumsum, dim=dim), grad_output, input)


def reduce_sum(input: Tensor, dim: Ints, keepdim: bool) -> Tensor:
    return torch.sum(input, list(dim), keepdim)


def reduce_sum_backward(grad_output: Tensor, input: Tensor, **axes: Any) -> Any:
    return gradients(partial(reduce_sum, **axes), grad_output, input)


def reduce_mean(input: Tensor, dim: Ints, keepdim: bool) -> Tensor:
    return torch.mean(input, list(dim), keepdim)


def reduce_mean_backward(grad_output: Tensor, input: Tensor, **axes: Any) -> Any:
    return gradients(partial(reduce_mean, **axes), grad_output, input)


def reduce_var(input: Tensor, dim: Ints, keepdim: bool, correction: float) -> Tensor:
    return torch.var(input, list(dim), correction=correction, keepdim=keepdim)


def reduce_var_backward(grad_output: Tensor, input: Tensor, **params: Any) -> Any:
    return gradients(partial(reduce_var, **params), grad_output, input)


def layer_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, normalized_shape: Ints, eps: float) -> Tensor:
    return F.layer_norm(input, list(normalized_shape), weight, bias, eps)


def layer_norm_backward(grad_output: Tensor, input: Tensor, weight: Tensor | None, **params: Any) -> Any:
    weight = input.new_ones(params["normalized_shape"]) if weight is None else weight
    return gradients(partial(layer_norm, **params), grad_output, input, weight, weight.new_zeros(weight.shape))


def rms_norm(input: Tensor, weight: Tensor | None, normalized_shape: Ints, eps: float | None) -> Tensor:
    return F.rms_norm(input, list(normalized_shape), weight, eps)


def rms_norm_backward(grad_output: Tensor, input: Tensor, weight: Tensor | None, **params: Any) -> Any:
    weight = input.new_ones(params["normalized_shape"]) if weight is None else weight
    return gradients(partial(rms_norm, **params), grad_output, input, weight)


def group_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, num_groups: int, eps: float) -> Tensor:
    return torch.group_norm(input, num_groups, weight, bias, eps)  # `F.group_norm` refuses a lone value in a group


def group_norm_backward(grad_output: Tensor, input: Tensor, weight: Tensor | None, **params: Any) -> Any:
    weight = input.new_ones(input.shape[1:2]) if weight is None else weight
    return gradients(partial(group_norm, **params), grad_output, input, weight, weight.new_zeros(weight.shape))


def gelu(input: Tensor, approximate: str) -> Tensor:
    return F.gelu(input, approximate=approximate)


def gelu_backward(grad_output: Tensor, input: Tensor, approximate: str) -> Any:
    return gradients(partial(gelu, approximate=approximate), grad_output, input)


def silu(input: Tensor) -> Tensor:
    return F.silu(input)


def silu_backward(grad_output: Tensor, input: Tensor) -> Any:
    return gradients(silu, grad_output, input)


def scaled_dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None, **params: Any
) -> Tensor:
    return F.scaled_dot_product_attention(query, key, value, attn_mask, **params)


def scaled_dot_product_attention_backward(
    grad_output: Tensor, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None, **params: Any
) -> Any:
    forward = partial(scaled_dot_product_attention, attn_mask=attn_mask, **params)
    return gradients(forward, grad_output, query, key, value)


def by_math(attention: Callable[..., Any], *tensors: Tensor | None, **params: Any) -> Any:
    with sdpa_kernel(SDPBackend.MATH):
        return attention(*tensors, **params)


def by_flash(attention: Callable[..., Any], *tensors: Tensor | None, **params: Any) -> Any:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return attention(*tensors, **params)


def by_efficient(attention: Callable[..., Any], *tensors: Tensor | None, **params: Any) -> Any:
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        return attention(*tensors, **params)


def by_cudnn(attention: Callable[..., Any], *tensors: Tensor | None, **params: Any) -> Any:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return attention(*tensors, **params)


_KERNELS = {"math": by_math, "flash": by_flash, "efficient": by_efficient, "cudnn": by_cudnn}
ROUTES = {
    attention.__name__: {name: partial(kernel, attention) for name, kernel in _KERNELS.items()}
    for attention in (scaled_dot_product_attention, scaled_dot_product_attention_backward)
}
