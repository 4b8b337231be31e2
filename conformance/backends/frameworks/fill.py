"""Converts a fill for the frameworks that take it as a tensor."""

from typing import Any

import numpy as np


def fill_array(value: complex, dtype: Any) -> Any:
    """Returns a Python number in the input's type. Narrow floats go through float32, as the op defines."""
    narrow = "float" in dtype.name and dtype.itemsize < 4
    return np.array(value, np.float32 if narrow else None).astype(dtype)
