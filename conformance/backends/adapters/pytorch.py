"""PyTorch, through ATen's ops. Each function is the call as an upstream bug report would show it."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import torch
import torch.nn.functional as F

from opconform.oracle import DTYPES as ALL_DTYPES

Tensor = Any
Ints = list[int]
Pairs = list[Ints]
Scales = list[float] | None

ARRAYS = "torch"
DEVICE = "cpu"
DTYPES = list(ALL_DTYPES)
BUDGET = 0.7
NOTE = "PyTorch has no space-to-batch: those ops are composed from pad, reshape and permute."
UNSUPPORTED_ERRORS = r"not implemented for '|Could not run 'aten::"  # a RuntimeError in older versions

aten = torch.ops.aten


def configure(device: str) -> None:
    global BUDGET, DEVICE
    DEVICE = device
    if device == "cpu":
        BUDGET = 0.45  # so that the default gate, emulation included, takes two cores under a minute
        DOMAIN["*[13]d*"] = {"elements": {"max": 2**26}}  # a giant takes ten seconds or so, so one rank has to do


def _input_for(gradient: Tensor, shape: Ints) -> Tensor:
    """A stand-in for the forward's input. As in a real model, it has the gradient's memory format."""
    last = gradient.dim() > 3 and not gradient.is_contiguous() and gradient.movedim(1, -1).is_contiguous()
    if last and len(shape) == gradient.dim():
        return gradient.new_empty([shape[0], *shape[2:], shape[1]]).movedim(-1, 1)
    return gradient.new_empty(shape)


def _by_autograd(forward: Callable[..., Tensor], gradient: Tensor, shape: Ints, *params: Any) -> Tensor:
    input = _input_for(gradient, shape).requires_grad_()
    # Autograd may hand back the gradient itself, which is no fault of the op.
    return torch.autograd.grad(forward(input, *params), input, gradient)[0].clone()


def replication_pad1d(input: Tensor, padding: Ints) -> Tensor:
    return aten.replication_pad1d(input, padding)


def replication_pad1d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.replication_pad1d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def replication_pad2d(input: Tensor, padding: Ints) -> Tensor:
    return aten.replication_pad2d(input, padding)


def replication_pad2d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.replication_pad2d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def replication_pad3d(input: Tensor, padding: Ints) -> Tensor:
    return aten.replication_pad3d(input, padding)


def replication_pad3d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.replication_pad3d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def reflection_pad1d(input: Tensor, padding: Ints) -> Tensor:
    return aten.reflection_pad1d(input, padding)


def reflection_pad1d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.reflection_pad1d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def reflection_pad2d(input: Tensor, padding: Ints) -> Tensor:
    return aten.reflection_pad2d(input, padding)


def reflection_pad2d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.reflection_pad2d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def reflection_pad3d(input: Tensor, padding: Ints) -> Tensor:
    return aten.reflection_pad3d(input, padding)


def reflection_pad3d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.reflection_pad3d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def circular_pad(input: Tensor, padding: Ints) -> Tensor:
    return F.pad(input, padding, mode="circular")


def circular_pad_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return _by_autograd(circular_pad, grad_output, input_shape, padding)


circular_pad1d = circular_pad2d = circular_pad3d = circular_pad
circular_pad1d_backward = circular_pad2d_backward = circular_pad3d_backward = circular_pad_backward


def constant_pad_nd(input: Tensor, pad: Ints, value: complex) -> Tensor:
    return aten.constant_pad_nd(input, pad, value)


def functional_pad(input: Tensor, pad: Ints, value: complex) -> Tensor:
    return F.pad(input, pad, value=value)


def constant_pad_nd_backward(grad_output: Tensor, input_shape: Ints, pad: Ints, value: complex) -> Tensor:
    return _by_autograd(constant_pad_nd, grad_output, input_shape, pad, value)


def space_to_batch_nd(input: Tensor, block_shape: Ints, paddings: Pairs) -> Tensor:
    m = len(block_shape)
    rest = input.shape[1 + m :]
    padded = torch.constant_pad_nd(input, [0, 0] * len(rest) + [n for pair in paddings[::-1] for n in pair])
    blocks = [size // block for size, block in zip(padded.shape[1:], block_shape, strict=False)]
    split = padded.reshape(len(input), *(n for pair in zip(blocks, block_shape, strict=True) for n in pair), *rest)
    dealt = split.permute(*range(2, 2 * m + 1, 2), 0, *range(1, 2 * m, 2), *range(2 * m + 1, split.dim()))
    return dealt.reshape(prod(block_shape) * len(input), *blocks, *rest)


def batch_to_space_nd(input: Tensor, block_shape: Ints, crops: Pairs) -> Tensor:
    m = len(block_shape)
    batch, rest = len(input) // prod(block_shape), input.shape[1 + m :]
    split = input.reshape(*block_shape, batch, *input.shape[1:])
    woven = split.permute(m, *(n for k in range(m) for n in (m + 1 + k, k)), *range(2 * m + 1, split.dim()))
    whole = woven.reshape(batch, *(n * block for n, block in zip(input.shape[1:], block_shape, strict=False)), *rest)
    return torch.constant_pad_nd(whole, [0, 0] * len(rest) + [-n for pair in crops[::-1] for n in pair])


def space_to_batch(input: Tensor, block_size: int, paddings: Pairs) -> Tensor:
    return space_to_batch_nd(input, [block_size, block_size], paddings)


def batch_to_space(input: Tensor, block_size: int, crops: Pairs) -> Tensor:
    return batch_to_space_nd(input, [block_size, block_size], crops)


def space_to_batch_nd_backward(grad_output: Tensor, input_shape: Ints, block_shape: Ints, paddings: Pairs) -> Tensor:
    return _by_autograd(space_to_batch_nd, grad_output, input_shape, block_shape, paddings)


def batch_to_space_nd_backward(grad_output: Tensor, input_shape: Ints, block_shape: Ints, crops: Pairs) -> Tensor:
    return _by_autograd(batch_to_space_nd, grad_output, input_shape, block_shape, crops)


def space_to_batch_backward(grad_output: Tensor, input_shape: Ints, block_size: int, paddings: Pairs) -> Tensor:
    return _by_autograd(space_to_batch, grad_output, input_shape, block_size, paddings)


def batch_to_space_backward(grad_output: Tensor, input_shape: Ints, block_size: int, crops: Pairs) -> Tensor:
    return _by_autograd(batch_to_space, grad_output, input_shape, block_size, crops)


def upsample_nearest2d(input: Tensor, output_size: Ints, scales: Scales) -> Tensor:
    return aten.upsample_nearest2d.default(input, output_size, *(scales or ()))


def upsample_nearest2d_backward(grad_output: Tensor, input_shape: Ints, output_size: Ints, scales: Scales) -> Tensor:
    return aten.upsample_nearest2d_backward.default(grad_output, output_size, input_shape, *(scales or ()))


def upsample_nearest_exact2d(input: Tensor, output_size: Ints, scales: Scales) -> Tensor:
    return aten._upsample_nearest_exact2d.default(input, output_size, *(scales or ()))


def upsample_nearest_exact2d_backward(
    grad_output: Tensor, input_shape: Ints, output_size: Ints, scales: Scales
) -> Tensor:
    return aten._upsample_nearest_exact2d_backward.default(grad_output, output_size, input_shape, *(scales or ()))


def max_pool1d(input: Tensor, **window: Any) -> Any:
    return F.max_pool1d(input, **window, return_indices=True)


def max_pool2d(input: Tensor, **window: Any) -> Any:
    return F.max_pool2d(input, **window, return_indices=True)


def max_pool3d(input: Tensor, **window: Any) -> Any:
    return F.max_pool3d(input, **window, return_indices=True)


def max_pool1d_values(input: Tensor, **window: Any) -> Tensor:
    return F.max_pool1d(input, **window)


def max_pool1d_backward(
    grad_output: Tensor, indices: Tensor, input_shape: Ints, ceil_mode: bool, **window: Any
) -> Tensor:
    """ATen has no such op: it pools one dimension as two."""
    flat = {name: [0 if name == "padding" else 1, *value] for name, value in window.items()}
    shape = [*input_shape[:-1], 1, input_shape[-1]]
    return max_pool2d_backward(
        grad_output.unsqueeze(-2), indices.unsqueeze(-2), shape, ceil_mode=ceil_mode, **flat
    ).squeeze(-2)


def max_pool2d_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, **window: Any) -> Tensor:
    input = _input_for(grad_output, input_shape)
    return aten.max_pool2d_with_indices_backward(grad_output, input, **window, indices=indices)


def max_pool3d_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, **window: Any) -> Tensor:
    input = _input_for(grad_output, input_shape)
    return aten.max_pool3d_with_indices_backward(grad_output, input, **window, indices=indices)


def max_unpool2d(input: Tensor, indices: Tensor, output_size: Ints) -> Tensor:
    return aten.max_unpool2d(input, indices, output_size)


def max_unpool2d_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, output_size: Ints) -> Tensor:
    return _by_autograd(max_unpool2d, grad_output, input_shape, indices, output_size)


def avg_pool2d(input: Tensor, **window: Any) -> Tensor:
    return aten.avg_pool2d(input, **window)


def avg_pool2d_backward(grad_output: Tensor, input_shape: Ints, **window: Any) -> Tensor:
    return aten.avg_pool2d_backward(grad_output, _input_for(grad_output, input_shape), **window)


def im2col(input: Tensor, **window: Any) -> Tensor:
    return aten.im2col(input, **window)


def im2col_backward(grad_output: Tensor, input_shape: Ints, **window: Any) -> Tensor:
    return _by_autograd(partial(aten.im2col, **window), grad_output, input_shape)


ROUTES = {"constant_pad_nd": {"F.pad": functional_pad}, "max_pool1d": {"values only": max_pool1d_values}}
DOMAIN: dict[str, Any] = {"*_to_*": {"invalid": False}}  # what a composition refuses says nothing of PyTorch
