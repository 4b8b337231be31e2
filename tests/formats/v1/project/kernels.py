"""A backend file as release 1.0 allowed it, with helpers that bear the names of later ops."""

import numpy as np
from numpy import roll  # noqa: F401

ARRAYS, DTYPES, DOMAIN = "numpy", {"replication_pad*": ["float32", "int32"]}, {"invalid": False}
ACCUMULATE, TIMEOUT, BUDGET = "storage", 10, 0.5


def im2col(image, height, width):
    return np.lib.stride_tricks.sliding_window_view(image, (height, width), (-2, -1))


def avg_pool2d(windows):
    return windows.mean((-2, -1))


def replication_pad1d(input, *, padding):
    if padding[0] < -1:
        raise ValueError(f"a crop of {-padding[0]} is too long")
    n = input.shape[-1]
    return input.take(np.clip(np.arange(n + sum(padding)) - padding[1], 0, n - 1), -1)


ROUTES = {"replication_pad1d": {"again": replication_pad1d}}
