"""Pads in PyTorch."""

import torch
import torch.nn.functional as F

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.pytorch import Tensor, by_autograd, input_for

aten = torch.ops.aten


def replication_pad(input: Tensor, padding: Ints) -> Tensor:
    return getattr(aten, f"replication_pad{len(padding) // 2}d")(input, padding)


def replication_pad_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    backward = getattr(aten, f"replication_pad{len(padding) // 2}d_backward")
    return backward(grad_output, input_for(grad_output, input_shape), padding)


def reflection_pad(input: Tensor, padding: Ints) -> Tensor:
    return getattr(aten, f"reflection_pad{len(padding) // 2}d")(input, padding)


def reflection_pad_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    backward = getattr(aten, f"reflection_pad{len(padding) // 2}d_backward")
    return backward(grad_output, input_for(grad_output, input_shape), padding)


def circular_pad(input: Tensor, padding: Ints) -> Tensor:
    return F.pad(input, padding, mode="circular")


def circular_pad_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return by_autograd(circular_pad, grad_output, input_shape, padding)


def constant_pad_nd(input: Tensor, pad: Ints, value: complex) -> Tensor:
    return aten.constant_pad_nd(input, pad, value)


def functional_pad(input: Tensor, pad: Ints, value: complex) -> Tensor:
    return F.pad(input, pad, value=value)


def constant_pad_nd_backward(grad_output: Tensor, input_shape: Ints, pad: Ints, value: complex) -> Tensor:
    return by_autograd(constant_pad_nd, grad_output, input_shape, pad, value)


replication_pad1d = replication_pad2d = replication_pad3d = replication_pad
replication_pad1d_backward = replication_pad2d_backward = replication_pad3d_backward = replication_pad_backward
reflection_pad1d = reflection_pad2d = reflection_pad3d = reflection_pad
reflection_pad1d_backward = reflection_pad2d_backward = reflection_pad3d_backward = reflection_pad_backward
circular_pad1d = circular_pad2d = circular_pad3d = circular_pad
circular_pad1d_backward = circular_pad2d_backward = circular_pad3d_backward = circular_pad_backward


ROUTES = {"constant_pad_nd": {"F.pad": functional_pad}}
