"""Random raw elements. They are cut from one pool of random bytes, since a generator takes long to start."""

from functools import cache
from hashlib import shake_128

import numpy as np

from opconform.conformance.core.arrays import Array, raw_type
from opconform.conformance.generate.draw import Seeded
from opconform.oracle import DType

_POOL = shake_128(b"noise").digest(2**19)
_BYTE = np.dtype(np.uint8)


class Noise:
    """Each method draws `count` real elements. `bits` and `octets` give read-only arrays."""

    def __init__(self, draw: Seeded, dtype: DType, count: int) -> None:
        self.draw, self.dtype, self.count = draw, dtype, count

    def bits(self) -> Array:
        return self._cut(raw_type(self.dtype))

    def octets(self) -> Array:
        return self._cut(_BYTE)

    def among(self, values: tuple[float, ...] | range) -> Array:
        return palette(self.dtype, values).take(self._cut(_BYTE))

    def mixed(self, rare: Array, common: Array, one_in: int) -> Array:
        return np.where(self._cut(_BYTE) <= 255 // one_in, rare, common)

    def _cut(self, word: np.dtype[np.generic]) -> Array:
        size = self.count * word.itemsize
        if size > len(_POOL) // 2:  # repeating the pool could hide an index that is off by its length
            return np.frombuffer(shake_128(b"%d" % self.draw.integer(0, 2**31)).digest(size), word)
        return np.frombuffer(_POOL, word, self.count, self.draw.integer(0, len(_POOL) - size) // 8 * 8)


@cache
def palette(dtype: DType, values: tuple[float, ...] | range) -> Array:
    """A raw element for each value of a byte. To the cache the two zeros are one, so no two palettes may differ in
    that alone."""
    bits = [bool(value) if dtype.kind == "bool" else dtype.encode(value) for value in values]
    return np.resize(np.array(bits, raw_type(dtype)), 256)
