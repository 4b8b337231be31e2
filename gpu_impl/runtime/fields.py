"""Packs the fields of a kernel's Geometry, in the order in which its struct declares them."""

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from opconform.gpu_impl.runtime.job import Kernel, Launch

# With every size, offset and parameter below this, a kernel's sums of a few of them fit in 32 bits.
NARROW_LIMIT = 2**29


class Divisor(NamedTuple):
    """A field that the kernel divides by. It is packed with the multiplier and the shift that do so."""

    value: int


class Bits(NamedTuple):
    """An Index field that holds a bit pattern, and so says nothing of the index width needed."""

    value: int

    @classmethod
    def of(cls, number: float | np.floating) -> "Bits":
        return cls(int(np.float32(number).view(np.uint32)))


Field = int | Divisor | Bits | bytes


def make_launch(
    source: str, template: str, arguments: Iterable[object], fields: Sequence[Field], reach: int, registers: int = 64
) -> Launch:
    """Packs a kernel's Geometry, whose first field is its count of workers, with the narrowest Index that serves.

    `reach` bounds the offsets that the kernel works out from those fields.
    """
    width, (geometry, largest) = 32, _pack_fields(fields, 32)
    largest = max(largest, reach)
    if largest >= 2**61:
        raise ValueError(f"a size or parameter of {largest} is too large")
    if largest >= NARROW_LIMIT:
        width, (geometry, _) = 64, _pack_fields(fields, 64)
    expression = f"{template}<{','.join(map(str, [f'i{width}', *arguments]))}>"
    assert isinstance(fields[0], int)
    return Launch(Kernel(source, expression, len(geometry), registers), fields[0], geometry)


def _pack_fields(fields: Sequence[Field], width: int) -> tuple[bytes, int]:
    """Returns the fields in words of this width, and the largest size among them, which may not have fitted."""
    code, mask = "I" if width == 32 else "Q", 2**width - 1
    words: list[int] = []
    largest = 0
    for field in fields:
        if isinstance(field, int):
            words.append(field & mask)
            size = abs(field)
        elif isinstance(field, Divisor):
            size = field.value
            words += _divisor_words(size, width)
        else:
            words += [field.value] if isinstance(field, Bits) else array(code, field)
            continue
        if size > largest:
            largest = size
    return array(code, words).tobytes(), largest


@lru_cache(4096)
def _divisor_words(value: int, width: int) -> tuple[int, int, int]:
    shift, mask = (value - 1).bit_length(), 2**width - 1
    multiplier = ((2**shift - value) << width) // value + 1
    return value & mask, multiplier & mask, shift
