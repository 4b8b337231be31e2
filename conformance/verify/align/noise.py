"""How far rounding alone may move a value of an export."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import unmasked_rms
from opconform.conformance.verify.load.graph import Graph, Step, is_real

SINGLE, HALF, BYTE = 2.0**-24, 2.0**-11, 2.0**-7
_ROUNDOFFS = {"float16": HALF, "bfloat16": 2.0**-8, "int8": BYTE, "uint8": BYTE, "int4": 2.0**-3, "uint4": 2.0**-3}
# Runtimes approximate these to an absolute error, however small the result is.
_BOUNDED = ("sigmoid", "tanh", "erf", "softmax")


def margin(roundoff: float) -> float:
    """Returns how many times the expected noise an error must be, to count as more than rounding."""
    return 200 if roundoff < HALF else 10 if roundoff < 4 * HALF else 4


def roundoff_of(graph: Graph, names: Iterable[str]) -> float:
    """Returns the coarsest rounding among some values, relative to their size. It is at least float32's."""
    coarsest = SINGLE
    for name in names:
        if (array := graph.values.get(name)) is None:
            continue
        if (grid := graph.grids.get(name)) and name in graph.activations:
            coarsest = max(coarsest, min(grid.scale / 12**0.5 / (unmasked_rms(graph.real(name)) or grid.scale), 0.25))
        elif array.size > 1 or is_real(array):
            coarsest = max(coarsest, _roundoff_of_dtype(array.dtype))
    return coarsest


@cache
def _roundoff_of_dtype(dtype: np.dtype[Any]) -> float:
    return _ROUNDOFFS.get(dtype.name, 4 * BYTE if dtype.name.startswith("float8") else 0)


def least_size(steps: Sequence[Step]) -> float:
    """Returns the least size that the error of a stretch is set against."""
    return 0.5 if steps and steps[-1].kind in _BOUNDED else 0


def shaken(array: Array, roundoff: float, step: float, random: np.random.Generator) -> Array:
    """Returns an array with noise like that of rounding. A format of 8 bits rounds to a share of the peak."""
    noise = random.random(array.shape, np.float32) - np.float32(0.5)
    finite = np.where(np.isfinite(array), np.abs(array), 0)
    width = step or (roundoff * finite.max(initial=0) if roundoff >= BYTE else 4 * roundoff * finite)
    return np.asarray(array + noise * width * (finite > 0))
