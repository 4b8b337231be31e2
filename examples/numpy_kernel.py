"""A NumPy kernel. It takes no negative pads, and says so."""

from typing import Any

import numpy as np
import numpy.typing as npt

ARRAYS = "numpy"
DOMAIN = {"invalid": False, "padding": {"min": 0}}


def replication_pad2d(input: npt.NDArray[Any], *, padding: list[int]) -> npt.NDArray[Any]:
    left, right, top, bottom = padding
    return np.pad(input, [(0, 0)] * (input.ndim - 2) + [(top, bottom), (left, right)], "edge")
