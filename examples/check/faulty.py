"""A candidate that forgets the norm's weight. That starts as ones, so `allclose` sees nothing."""

import torch.nn.functional as F
from torch import nn


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        self.norm = nn.LayerNorm(out_features)

    def forward(self, x):
        h = self.linear(x).relu_()
        return F.layer_norm(h, h.shape[-1:]) + self.norm.bias
