"""Finds the values of a float16 export that are past the largest float16."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.precision.twin import Twin, Unit

LARGEST = 65504
_ROUNDS_TO_INFINITY = 65520
_AT_THE_LIMIT = 6e4


class Overflow(NamedTuple):
    unit: Unit
    site: str
    peak: float


def overflows(twin: Twin, values: Mapping[str, Array]) -> list[Overflow]:
    """`values` are those of a run in float32. A mask that is at the limit already, and what holds it, do not count."""
    masks = {name for name, each in twin.weights.items() if _peak(each.rounded) >= _AT_THE_LIMIT}
    masks |= {name for name, each in twin.constants.items() if each.dtype.kind == "f" and _peak(each) >= _AT_THE_LIMIT}
    found = []
    for unit in twin.units:
        inputs = unit.wide[0].input
        filled = unit.op == "ConstantOfShape"
        for name in unit.writes:
            # A value that was not recorded is in float32, and may carry a mask.
            peak = _peak(values[name]) if name in values else np.inf
            if peak >= _AT_THE_LIMIT and (filled or not masks.isdisjoint(inputs)):
                masks.add(name)
            elif _ROUNDS_TO_INFINITY <= peak < np.inf and twin.sites[name].is_float16:
                found.append(Overflow(unit, name, peak))
    return found


def _peak(array: Array) -> float:
    """Returns the largest finite size."""
    sizes = np.abs(np.asarray(array, np.float32))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))
