"""Pads in PyTorch."""

from functools import partial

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


def constant_pad_nd(input: Tensor, pad: Ints, value: complex) -> Tensor:
    return aten.constant_pad_nd(input, pad, value)


def functional_pad(input: Tensor, pad: Ints, value: complex) -> Tensor:
    return F.pad(input, pad, value=value)


circular_pad_backward = partial(by_autograd, circular_pad)
constant_pad_nd_backward = partial(by_autograd, constant_pad_nd)
ROUTES = {"constant_pad_nd": {"F.pad": functional_pad}}
