"""Products in PyTorch."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from opconform.conformance.backends.frameworks.pytorch import Tensor, gradients


def matmul(input: Tensor, other: Tensor) -> Tensor:
    return torch.matmul(input, other)


def matmul_backward(grad_output: Tensor, input: Tensor, other: Tensor) -> Any:
    return gradients(matmul, grad_output, input, other)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(input, weight, bias)


def linear_backward(grad_output: Tensor, input: Tensor, weight: Tensor) -> Any:
    return gradients(linear, grad_output, input, weight, weight.new_zeros(weight.shape[:1]))


def conv(input: Tensor, weight: Tensor, bias: Tensor | None, **window: Any) -> Tensor:
    return getattr(F, f"conv{len(window['stride'])}d")(input, weight, bias, **window)


def conv_backward(grad_output: Tensor, input: Tensor, weight: Tensor, **window: Any) -> Any:
    return gradients(partial(conv, **window), grad_output, input, weight, weight.new_zeros(weight.shape[:1]))


def conv_transpose(input: Tensor, weight: Tensor, bias: Tensor | None, **window: Any) -> Tensor:
    return getattr(F, f"conv_transpose{len(window['stride'])}d")(input, weight, bias, **window)


def conv_transpose_backward(grad_output: Tensor, input: Tensor, weight: Tensor, **window: Any) -> Any:
    bias = weight.new_zeros(weight.shape[1] * window["groups"])
    return gradients(partial(conv_transpose, **window), grad_output, input, weight, bias)
