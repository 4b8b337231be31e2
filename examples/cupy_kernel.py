"""A CuPy kernel. It needs a GPU."""

import cupy

ARRAYS = "cupy"
DTYPES = ["float32", "float16", "int32"]
DOMAIN = {"invalid": False}
TIMEOUT = 30  # the first call in each dtype compiles

_pad = cupy.ElementwiseKernel(
    "raw T input, int64 width, int64 before, int64 length",
    "T output",
    "output = input[i / length * width + min(max(i % length - before, 0LL), width - 1)]",
    "edge_pad",
)


def replication_pad1d(input: cupy.ndarray, *, padding: list[int]) -> cupy.ndarray:
    *leading, width = input.shape
    output = cupy.empty((*leading, width + sum(padding)), input.dtype)
    return _pad(input, width, padding[0], output.shape[-1], output)
