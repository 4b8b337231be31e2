"""How far rounding alone may move a value of an export."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import rms
from opconform.conformance.verify.load.graph import Graph, Step, is_real

SINGLE, HALF, BYTE = 2.0**-24, 2.0**-11, 2.0**-7
_ROUNDOFFS = {"float16": HALF, "bfloat16": 2.0**-8, "int8": BYTE, "uint8": BYTE, "int4": 2.0**-3, "uint4": 2.0**-3}
# Runtimes approximate these to an absolute error, however small the result is.
_BOUNDED = ("sigmoid", "tanh", "erf", "softmax")


def margin(roundoff: float) -> float:
    """By how many times the expected noise an error has to be off, to count as far more than that."""
    return 200 if roundoff < HALF else 10 if roundoff < 4 * HALF else 4


def roundoff_of(graph: Graph, names: Iterable[str]) -> float:
    """The coarsest among some values, as a share of their size. Anything finer counts as float32."""
    coarsest = SINGLE
    for name in names:
        if (array := graph.values.get(name)) is None:
            continue
        if (grid := graph.grids.get(name)) and name in graph.activations:
            coarsest = max(coarsest, min(grid.scale / 12**0.5 / (rms(graph.real(name)) or grid.scale), 0.25))
        elif array.size > 1 or is_real(array):
            coarsest = max(coarsest, _roundoff_of_dtype(array.dtype))
    return coarsest


@cache
def _roundoff_of_dtype(dtype: np.dtype[Any]) -> float:
    return _ROUNDOFFS.get(dtype.name, 4 * BYTE * dtype.name.startswith("float8"))


def floor_of(steps: Sequence[Step]) -> float:
    """The least size that an error is set against."""
    return 0.5 * any(step.kind in _BOUNDED for step in steps[-1:])


def shaken(array: Array, roundoff: float, step: float, random: np.random.Generator) -> Array:
    """As it might be after rounding. A format of 8 bits rounds to a share of the largest element."""
    noise = random.random(array.shape, np.float32) - np.float32(0.5)
    finite = np.where(np.isfinite(array), np.abs(array), 0)
    width = step or (roundoff * finite.max(initial=0) if roundoff >= BYTE else 4 * roundoff * finite)
    return np.asarray(array + noise * width * (finite > 0))
