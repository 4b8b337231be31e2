"""Describes a batch of planes as planes.cuh does, for the kernels that treat channels apart from space."""

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from opconform.gpu_impl.runtime.job import Operand


class Strides(NamedTuple):
    """Strides that count packs of lanes. `spatial` always has three entries, and missing axes lead."""

    outer: int
    middle: int
    inner: int
    spatial: list[int]


class Planes(NamedTuple):
    outer: int
    middle: int
    inner: int  # in packs
    lanes: int
    strides: list[Strides]  # for each operand

    @property
    def channels(self) -> int:
        """Returns how many channels lie next to each other."""
        return self.inner * self.lanes


def planes_of(operands: Sequence[Operand], rank: int, most_lanes: int) -> Planes:
    """Returns the planes of operands that have one shape. The first decides the result's layout."""
    first = operands[0]
    batch, channels = (1, *first.shape)[-rank - 2 : -rank]
    steps = [(0, *operand.strides)[-rank - 2 :] for operand in operands]
    padding = [0] * (3 - rank)
    if first.order(rank)[-1] == len(first.shape) - 1:
        if batch == 1 or all(n == channels * c for n, c, *_ in steps):
            return Planes(batch * channels, 1, 1, 1, [Strides(c, 0, 0, padding + rest) for _, c, *rest in steps])
        return Planes(batch, channels, 1, 1, [Strides(n, c, 0, padding + rest) for n, c, *rest in steps])

    lanes = gcd(most_lanes, channels)
    for operand, (n, c, *rest) in zip(operands, steps, strict=True):
        lanes = gcd(lanes, operand.misalignment // operand.itemsize, n, *rest) if c == 1 else 1
    strides = [Strides(n // lanes, 0, c, padding + [step // lanes for step in rest]) for n, c, *rest in steps]
    return Planes(batch, 1, channels // lanes, lanes, strides)
