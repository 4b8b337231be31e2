"""Packs the fields of a kernel's Geometry, in the order in which its struct declares them."""

from array import array
from collections.abc import Iterable, Sequence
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
    numbers = [abs(field) for field in fields if type(field) is int]
    largest = max(reach, *numbers, *[field.value for field in fields if type(field) is Divisor])
    if largest >= 2**61:
        raise ValueError(f"a size or parameter of {largest} is too large")
    width = 32 if largest < NARROW_LIMIT else 64
    geometry = _pack_fields(fields, width)
    expression = f"{template}<{','.join(map(str, [f'i{width}', *arguments]))}>"
    assert isinstance(fields[0], int)
    return Launch(Kernel(source, expression, len(geometry), registers), fields[0], geometry)


def _pack_fields(fields: Sequence[Field], width: int) -> bytes:
    code, mask = "I" if width == 32 else "Q", 2**width - 1
    words: list[int] = []
    for field in fields:
        if isinstance(field, int):
            words.append(field & mask)
        elif isinstance(field, Divisor):
            shift = (field.value - 1).bit_length()
            multiplier = ((2**shift - field.value) << width) // field.value + 1
            words += field.value, multiplier & mask, shift
        elif isinstance(field, Bits):
            words.append(field.value)
        else:
            words += array(code, field)
    return array(code, words).tobytes()
