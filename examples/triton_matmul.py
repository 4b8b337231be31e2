"""A Triton matmul, as it is usually written. It needs a GPU.

It declares no precision, and `tl.dot` multiplies float32 as TF32 by default, so a run has a finding.
"""

import math

import torch
import triton
import triton.language as tl

DEVICE = "cuda"
DTYPES = ["float32", "float16", "bfloat16"]
DOMAIN = {"invalid": False, "elements": {"max": 2**30}}
TIMEOUT = 30  # a call may compile
BLOCK = 32


@triton.jit(do_not_specialize=["rows", "columns", "terms"])
def _matmul(a, b, output, rows, columns, terms, BLOCK: tl.constexpr):
    row_tiles, column_tiles = tl.cdiv(rows, BLOCK), tl.cdiv(columns, BLOCK)
    tile = tl.program_id(0)
    matrix = (tile // (row_tiles * column_tiles)).to(tl.int64)
    m = (tile // column_tiles % row_tiles * BLOCK + tl.arange(0, BLOCK))[:, None]
    n = (tile % column_tiles * BLOCK + tl.arange(0, BLOCK))[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, terms, BLOCK):
        k = start + tl.arange(0, BLOCK)
        left = tl.load(a + (matrix * rows + m) * terms + k[None, :], (m < rows) & (k[None, :] < terms), 0.0)
        right = tl.load(b + (matrix * terms + k[:, None]) * columns + n, (k[:, None] < terms) & (n < columns), 0.0)
        total = tl.dot(left, right, total)
    stored = total.to(output.dtype.element_ty)
    tl.store(output + (matrix * rows + m) * columns + n, stored, (m < rows) & (n < columns))


def matmul(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    a = input[None] if input.ndim == 1 else input
    b = other[:, None] if other.ndim == 1 else other
    (rows, terms), columns = a.shape[-2:], b.shape[-1]
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (each.expand(*batch, *each.shape[-2:]).contiguous() for each in (a, b))
    output = input.new_empty((*batch, *input.shape[-2:-1], *(other.shape[-1:] if other.ndim > 1 else ())))
    if tiles := math.prod(batch) * triton.cdiv(rows, BLOCK) * triton.cdiv(columns, BLOCK):
        _matmul[(tiles,)](a, b, output, rows, columns, terms, BLOCK)
    return output
