"""Grid sampling in PyTorch."""

from typing import Any

import torch
import torch.nn.functional as F

from opconform.conformance.backends.frameworks.pytorch import Tensor

aten = torch.ops.aten


def _sampling(mode: str, padding_mode: str, align_corners: bool) -> tuple[int, int, bool]:
    return (
        ["bilinear", "nearest", "bicubic"].index(mode),
        ["zeros", "border", "reflection"].index(padding_mode),
        align_corners,
    )


def grid_sample2d(input: Tensor, grid: Tensor, **modes: Any) -> Tensor:
    return F.grid_sample(input, grid, **modes)


def grid_sample2d_backward(grad_output: Tensor, input: Tensor, grid: Tensor, **modes: Any) -> Any:
    return aten.grid_sampler_2d_backward(grad_output, input, grid, *_sampling(**modes), [True, True])
