"""Resizes in PyTorch."""

from typing import Any

import torch

from opconform.conformance.backends.frameworks import Ints, Scales
from opconform.conformance.backends.frameworks.pytorch import Tensor

aten = torch.ops.aten
_LINEAR = {1: "upsample_linear1d", 2: "upsample_bilinear2d", 3: "upsample_trilinear3d"}


def upsample_nearest(input: Tensor, output_size: Ints, scales: Scales) -> Tensor:
    return getattr(aten, f"upsample_nearest{len(output_size)}d").default(input, output_size, *(scales or ()))


def upsample_nearest_backward(grad_output: Tensor, input_shape: Ints, output_size: Ints, scales: Scales) -> Tensor:
    backward = getattr(aten, f"upsample_nearest{len(output_size)}d_backward").default
    return backward(grad_output, output_size, input_shape, *(scales or ()))


def upsample_nearest_exact(input: Tensor, output_size: Ints, scales: Scales) -> Tensor:
    return getattr(aten, f"_upsample_nearest_exact{len(output_size)}d").default(input, output_size, *(scales or ()))


def upsample_nearest_exact_backward(
    grad_output: Tensor, input_shape: Ints, output_size: Ints, scales: Scales
) -> Tensor:
    backward = getattr(aten, f"_upsample_nearest_exact{len(output_size)}d_backward").default
    return backward(grad_output, output_size, input_shape, *(scales or ()))


def _resize(op: Any, input: Tensor, output_size: Ints, align_corners: bool, scales: Scales) -> Tensor:
    return op.default(input, output_size, align_corners, *(scales or ()))


def _resize_backward(
    op: Any, gradient: Tensor, input_shape: Ints, output_size: Ints, align_corners: bool, scales: Scales
) -> Tensor:
    return op.default(gradient, output_size, input_shape, align_corners, *(scales or ()))


def upsample_linear(input: Tensor, **resize: Any) -> Tensor:
    return _resize(getattr(aten, _LINEAR[len(resize["output_size"])]), input, **resize)


def upsample_linear_backward(grad_output: Tensor, **resize: Any) -> Tensor:
    return _resize_backward(getattr(aten, _LINEAR[len(resize["output_size"])] + "_backward"), grad_output, **resize)


def upsample_bicubic2d(input: Tensor, **resize: Any) -> Tensor:
    return _resize(aten.upsample_bicubic2d, input, **resize)


def upsample_bicubic2d_backward(grad_output: Tensor, **resize: Any) -> Tensor:
    return _resize_backward(aten.upsample_bicubic2d_backward, grad_output, **resize)


def upsample_bilinear2d_aa(input: Tensor, **resize: Any) -> Tensor:
    return _resize(aten._upsample_bilinear2d_aa, input, **resize)


def upsample_bilinear2d_aa_backward(grad_output: Tensor, **resize: Any) -> Tensor:
    return _resize_backward(aten._upsample_bilinear2d_aa_backward, grad_output, **resize)


def upsample_bicubic2d_aa(input: Tensor, **resize: Any) -> Tensor:
    return _resize(aten._upsample_bicubic2d_aa, input, **resize)


def upsample_bicubic2d_aa_backward(grad_output: Tensor, **resize: Any) -> Tensor:
    return _resize_backward(aten._upsample_bicubic2d_aa_backward, grad_output, **resize)
