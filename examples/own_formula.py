"""A fused op, defined by a PyTorch function."""

import torch

from opconform import spec


@spec.formula(
    input=spec.tensor("B T C"), residual=spec.tensor("B T C"), weight=spec.tensor("C"), eps=spec.choice(1e-5, 1e-6)
)
def add_rms_norm(input, residual, weight, *, eps):
    """Adds a residual, and scales each row to a mean square of 1."""
    h = input + residual
    return h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps) * weight
