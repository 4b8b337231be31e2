"""The values that a pad is filled with."""

import math
from collections.abc import Sequence
from functools import cache

from opconform.oracle import DType


@cache
def fills(dtype: DType) -> Sequence[complex]:
    """Fills in range, most of them at an edge of the dtype or of a conversion on the way to it."""
    if dtype.kind == "bool":
        return True, False, 1, 2, 256, -1, 0.5
    if dtype.quantized:
        return 1, -1, 2.0, 0.3, -7.3, 1000, -1000  # none on a tie, where builds of PyTorch differ
    if dtype.kind == "complex":
        return *fills(dtype.part)[:8], 1 + 2j, -0.1j, complex(math.inf, math.nan), complex(-0.0, -0.0)
    if dtype.kind == "float":
        tie = 1 + 2.0**-dtype.precision
        edges = [dtype.largest, dtype.lowest, 2.0**dtype.least_exponent, tie, tie + 2.0**-40, 1e-50]
        big = [2**24 + 1, 2**53 + 2**29 + 1] if dtype.largest > 2**60 else []
        infinities = [math.inf, -math.inf] if dtype.has_infinity else []
        return 1, -3, 0.1, -2.5, -0.0, math.nan, *edges, *big, *infinities
    past_floats = [n for n in (2**24 + 1, 2**31, 2**53 + 1, -(2**53) - 1) if dtype.lowest <= n <= dtype.largest]
    negative_fraction = [-2.7] if dtype.lowest < 0 else []
    return 1, 7, 100, -1, -3, 2.7, 5.0, dtype.largest, dtype.largest - 1, dtype.lowest, *past_floats, *negative_fraction


def fills_out_of_range(dtype: DType) -> list[float]:
    top = dtype.part.largest
    beyond = [top + 1, -top - 2, math.nan, math.inf] if dtype.part.kind != "float" else [2 * top, -2 * top]
    return [value for value in beyond if not isinstance(value, int) or -(2**63) <= value < 2**64]
