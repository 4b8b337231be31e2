"""What the families' spellings of their ops share in each framework."""

from typing import Any

import numpy as np

Ints = list[int]
Pairs = list[Ints]
Scales = list[float] | None


def fill_array(value: complex, dtype: Any) -> Any:
    """Returns a Python number in the input's type. Narrow floats go through float32, as the op defines."""
    narrow = "float" in dtype.name and dtype.itemsize < 4
    return np.array(value, np.float32 if narrow else None).astype(dtype)
