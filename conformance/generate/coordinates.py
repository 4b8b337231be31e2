"""Values for an operand of coordinates, which run from -1 to 1 across the input."""

from collections.abc import Sequence
from math import prod

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.noise import Noise
from opconform.oracle import Shape
from opconform.oracle.dtypes import INT64


def coordinates(draw: Seeded, shape: Shape, sizes: Sequence[int]) -> Array:
    """In float64. `sizes` are those of the input's axes, in the order of the entries along the last axis of `shape`."""
    uniform = ((Noise(draw, INT64, prod(shape)).bits() >> np.uint64(11)) / 2.0**52 - 1).reshape(shape)
    way, reach = draw.integer(0, 9), draw.choice((1, 1, 1.25, 1.25, 2, 5))
    if way < 5:
        return np.asarray(uniform * reach)
    if way < 8:  # every usual form of the arithmetic is exact on these, so ties and edges are met exactly
        steps = draw.choice((2, 4, 8, 32))
        return np.asarray(np.rint(uniform * reach * steps) / steps)
    halves = np.maximum(np.array(sizes) - draw.integer(0, 1), 1)  # the centres and the edges of pixels
    return np.asarray(np.rint(uniform * reach * halves) / halves)
