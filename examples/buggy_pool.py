"""Max pooling as it is often first written. It passes any test that uses randn and allclose."""

import numpy as np
import numpy.typing as npt

ARRAYS = "numpy"
DTYPES = ["float32"]
DOMAIN = {"invalid": False}

Floats = npt.NDArray[np.float32]


def max_pool2d(input: Floats, *, kernel_size: list[int], stride: list[int]) -> Floats:
    windows = np.lib.stride_tricks.sliding_window_view(input, tuple(kernel_size), axis=(-2, -1))
    windows = windows[..., :: stride[0], :: stride[1], :, :]
    best = np.full(windows.shape[:-2], -np.inf, input.dtype)
    for row, column in np.ndindex(*kernel_size):
        tap = windows[..., row, column]
        best = np.where(tap > best, tap, best)
    return best
