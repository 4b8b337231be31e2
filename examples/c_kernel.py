"""A C kernel, through ctypes. It reads contiguous memory, and declares that."""

import ctypes
import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import numpy.typing as npt

ARRAYS = "numpy"
DTYPES = ["float32"]
DOMAIN = {"invalid": False, "layout": ["contiguous", "misaligned"]}

with tempfile.TemporaryDirectory() as folder:
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_suffix(".c"), "-o", f"{folder}/pad.so"], check=True
    )
    _kernel = ctypes.CDLL(f"{folder}/pad.so").replication_pad1d
_kernel.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int64] * 4


def replication_pad1d(input: npt.NDArray[np.float32], *, padding: list[int]) -> npt.NDArray[np.float32]:
    *leading, width = input.shape
    output = np.empty((*leading, width + sum(padding)), np.float32)
    _kernel(input.ctypes.data, output.ctypes.data, math.prod(leading), width, padding[0], output.shape[-1])
    return output
