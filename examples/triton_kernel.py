"""A Triton kernel. It needs a GPU."""

import torch
import triton
import triton.language as tl

DEVICE = "cuda"
DTYPES = ["float32", "bfloat16"]
DOMAIN = {"invalid": False, "layout": "contiguous", "elements": {"max": 2**30}}
TIMEOUT = 30  # a call may compile
BLOCK = 256


@triton.jit(do_not_specialize=["count", "width", "before", "length"])
def _pad(input, output, count, width, before, length, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    source = at // length * width + tl.minimum(tl.maximum(at % length - before, 0), width - 1)
    tl.store(output + at, tl.load(input + source, at < count), at < count)


def replication_pad1d(input: torch.Tensor, *, padding: list[int]) -> torch.Tensor:
    *leading, width = input.shape
    output = input.new_empty((*leading, width + sum(padding)))
    if count := output.numel():
        _pad[(triton.cdiv(count, BLOCK),)](input, output, count, width, padding[0], output.shape[-1], BLOCK)
    return output
