"""Grid sampling in PyTorch."""

from typing import Any

import torch
import torch.nn.functional as F

from opconform.conformance.backends.frameworks.pytorch import Tensor

aten = torch.ops.aten


def grid_sample2d(input: Tensor, grid: Tensor, **modes: Any) -> Tensor:
    return F.grid_sample(input, grid, **modes)


def grid_sample2d_backward(grad_output: Tensor, input: Tensor, grid: Tensor, **modes: Any) -> Any:
    mode = ["bilinear", "nearest", "bicubic"].index(modes["mode"])
    padding = ["zeros", "border", "reflection"].index(modes["padding_mode"])
    return aten.grid_sampler_2d_backward(grad_output, input, grid, mode, padding, modes["align_corners"], [True, True])
