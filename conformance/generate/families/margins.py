"""Pads for the dialects that pad any axis."""

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.fills import fills
from opconform.conformance.generate.sizes import ParamStyle, leaves_alone, wide_amount
from opconform.oracle import DType, Op


def drawn_margins(draw: Draw, op: Op, shape: list[int], style: ParamStyle) -> list[list[int]]:
    """A pair for each axis, none of them negative. Mostly only the spatial axes are padded."""
    rank = len(shape)
    spatial = (range(1, rank - 1) if op.channels_last else range(2, rank)) or range(rank)
    if style == "usual":
        pair = draw.choice(([1, 1], [0, 1], [2, 2], [1, 2]))
        return [list(pair) if axis in spatial else [0, 0] for axis in range(rank)]
    if style in ("wide", "vast"):
        wide = draw.choice(spatial)
        return [draw.shuffled([wide_amount(draw, style), 1]) if axis == wide else [0, 0] for axis in range(rank)]
    padded = range(rank) if draw.chance(0.3) else spatial
    return [
        [draw.integer(0, 3), draw.integer(0, 3)] if axis in padded and not leaves_alone(draw, shape, n) else [0, 0]
        for axis, n in enumerate(shape)
    ]


def stored_fill(draw: Draw, dtype: DType) -> complex:
    """These dialects take a fill as a tensor, so it is a value of the dtype."""
    value, part = draw.choice(fills(dtype)), dtype.part
    if dtype.kind == "complex":
        return complex(*(part.decode(part.encode(each)) for each in (value.real, value.imag)))
    return bool(value) if dtype.kind == "bool" else dtype.decode(dtype.encode(value.real))
