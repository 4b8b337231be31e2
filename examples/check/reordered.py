"""A right candidate for the reference of `opconform init --check`, with its own names and order of arithmetic."""

import torch
from torch import nn


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        linear = nn.Linear(in_features, out_features)
        self.transposed = nn.Parameter(linear.weight.detach().T.contiguous())
        self.bias = linear.bias
        self.gamma = nn.Parameter(torch.ones(out_features))
        self.beta = nn.Parameter(torch.zeros(out_features))

    def forward(self, x):
        h = torch.addmm(self.bias, x, self.transposed).clamp_(min=0)
        variance, mean = torch.var_mean(h, -1, correction=0, keepdim=True)
        scale = self.gamma / torch.sqrt(variance + 1e-5)
        return h * scale + (self.beta - mean * scale)
