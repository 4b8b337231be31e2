"""One axis of an op: which input positions each output position reads, and with what weights. No dialect is here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from opconform.oracle.ball import Ball, Number
from opconform.oracle.precision import Roundoffs


class Weighting(ABC):
    @property
    def interpolates(self) -> bool:
        """Whether `a + t * (b - a)` is a legal form of it."""
        return False

    @property
    def overshoots(self) -> bool:
        """Whether some of its weights are negative."""
        return False

    @abstractmethod
    def taps(self, axis: "Axis", position: int, u: Roundoffs) -> Sequence[tuple[int, Ball]]:
        """The input positions that a legal kernel may read for an output position, each with its weight."""


class Axis(NamedTuple):
    """An output element reads the product of its axes' reads."""

    size: int  # input positions
    length: int  # output positions
    reads: Callable[[int], Sequence[int]]  # the input positions that one output position reads
    weighting: Weighting | None = None


def itself(position: int) -> Sequence[int]:
    return (position,)


def kept(sizes: Sequence[int]) -> list[Axis]:
    """Axes that an op leaves alone."""
    return [shifted(size, 0, 0) for size in sizes]


@lru_cache(maxsize=4096)
def shifted(size: int, before: int, after: int) -> Axis:
    """An axis that is padded (or, by a negative amount, cropped), and whose padding reads nothing."""
    if before == after == 0:
        return Axis(size, size, itself)
    return Axis(size, before + size + after, lambda o: (o - before,) if 0 <= o - before < size else ())


def anywhere(size: int, length: int) -> Axis:
    """An axis whose reads are chosen by the values of an operand."""
    return Axis(size, length, lambda o: range(size))


def adaptive(size: int, count: int) -> Axis:
    """Windows that share out an axis as evenly as they can, and overlap where it does not divide."""
    return Axis(size, count, lambda o: range(o * size // count, -(-(o + 1) * size // count)))


def windows(size: int, count: int, kernel: int, stride: int, before: int, dilation: int = 1) -> Axis:
    """Window `o` has the taps `o * stride - before + j * dilation` for `j < kernel`, and reads those inside."""

    def taps(o: int) -> range:
        start = o * stride - before
        return range(start if start >= 0 else start % dilation, min(start + dilation * kernel, size), dilation)

    return Axis(size, count, taps)


@dataclass(frozen=True, eq=False)
class Mean(Weighting):
    """Each read of an output position has the weight 1 / divisor."""

    divisor: Callable[[int], int]

    def taps(self, axis: Axis, position: int, u: Roundoffs) -> list[tuple[int, Ball]]:
        weight = self.weight(u.real(Fraction(self.divisor(position))), u)
        return [(each, weight) for each in axis.reads(position)]

    @staticmethod
    def weight(divisor: Number, u: Roundoffs) -> Ball:
        """The roundings of a division are the bound's to count, so it is exact unless declared otherwise."""
        return Ball(1 / divisor, u.weights / abs(divisor) + u.weight_step)


def averaged(axis: Axis, divisor: Callable[[int], int] | None = None) -> Axis:
    """By default each window is divided by the number of its reads."""
    return axis._replace(weighting=Mean(divisor or (lambda o: len(axis.reads(o)))))
