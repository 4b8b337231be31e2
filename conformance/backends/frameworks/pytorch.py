"""The ways to a backward in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch

from opconform.conformance.backends.frameworks import Ints

Tensor = Any


def input_for(gradient: Tensor, shape: Ints) -> Tensor:
    """Returns a stand-in for the forward's input. As in a real model, it has the gradient's memory format."""
    last = gradient.dim() > 3 and not gradient.is_contiguous() and gradient.movedim(1, -1).is_contiguous()
    if last and len(shape) == gradient.dim():
        return gradient.new_empty([shape[0], *shape[2:], shape[1]]).movedim(-1, 1)
    return gradient.new_empty(shape)


def gradients(forward: Callable[..., Tensor], grad_output: Tensor, *operands: Tensor) -> Any:
    leaves = [each.detach().requires_grad_() for each in operands]
    # Autograd may hand back the gradient itself, which is no fault of the op.
    return tuple(each.clone() for each in torch.autograd.grad(forward(*leaves), leaves, grad_output))


def by_autograd(forward: Any, grad_output: Tensor, *others: Tensor, input_shape: Ints, **params: Any) -> Tensor:
    return gradients(lambda x: forward(x, *others, **params), grad_output, input_for(grad_output, input_shape))[0]
