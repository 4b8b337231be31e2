"""Products in PyTorch."""

from typing import Any

import torch

from opconform.conformance.backends.frameworks.pytorch import Tensor


def matmul(input: Tensor, other: Tensor) -> Tensor:
    return torch.matmul(input, other)


def matmul_backward(grad_output: Tensor, input: Tensor, other: Tensor) -> Any:
    operands = input.detach().requires_grad_(), other.detach().requires_grad_()
    return torch.autograd.grad(torch.matmul(*operands), operands, grad_output)
