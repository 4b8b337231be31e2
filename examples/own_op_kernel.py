"""A faulty kernel for `own_op.py`."""

import numpy as np

ARRAYS = "numpy"
DTYPES = ["float32"]


def shift_rows(input, *, shift):
    height = input.shape[2]
    return input[:, :, (np.arange(height) + shift) % height]
