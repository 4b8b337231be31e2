"""A candidate for the reference of `opconform init --check`, with one Triton kernel. It needs a GPU."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def _relu_norm(input, weight, bias, output, width, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside, at = columns < width, tl.program_id(0) * width + columns
    x = tl.maximum(tl.load(input + at, inside, other=0), 0, propagate_nan=tl.PropagateNan.ALL)
    deviation = tl.where(inside, x - tl.sum(x) / width, 0)
    xhat = deviation * tl.rsqrt(tl.sum(deviation * deviation) / width + eps)
    tl.store(output + at, xhat * tl.load(weight + columns, inside) + tl.load(bias + columns, inside), inside)


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        self.norm = nn.LayerNorm(out_features)

    def forward(self, x):
        h = self.linear(x).contiguous()
        rows, width = h.shape
        output = torch.empty_like(h)
        block = triton.next_power_of_2(width)
        _relu_norm[(rows,)](h, self.norm.weight, self.norm.bias, output, width, self.norm.eps, block)
        return output
