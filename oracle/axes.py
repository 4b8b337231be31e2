"""One axis of an op: which input positions each output position reads, and with what weights. No dialect is here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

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

    @property
    def gain(self) -> int:
        """A bound on the size of its weights, where that is above about 1."""
        return 1

    @abstractmethod
    def taps(self, axis: "Axis", position: int, u: Roundoffs) -> Sequence[tuple[int, Ball]]:
        """The input positions that a legal kernel may read for an output position, each with its weight."""


class Margins(NamedTuple):
    """What a pad adds at each end of an axis. A negative amount crops."""

    before: int
    after: int


class Window(NamedTuple):
    kernel: int
    stride: int
    before: int
    after: int
    dilation: int = 1

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def count(self, size: int, ceil_mode: bool = False) -> int:
        """`ceil_mode` rounds up, but drops a last window that starts past the input."""
        count = (self.before + size + self.after - self.span + (self.stride - 1) * ceil_mode) // self.stride + 1
        return count - (ceil_mode and (count - 1) * self.stride >= self.before + size)

    def same(self, size: int, odd_one_first: bool = False) -> "Window":
        """With the padding that gives `ceil(size / stride)` windows."""
        total = max((-(-size // self.stride) - 1) * self.stride + self.span - size, 0)
        before = (total + odd_one_first) // 2
        return self._replace(before=before, after=total - before)

    def padded_taps(self, size: int, o: int) -> int:
        """How many taps of window `o` lie in the input or its padding."""
        return min(self.kernel, -((o * self.stride - self.before - size - self.after) // self.dilation))


class Axis(NamedTuple):
    """An output element reads the product of its axes' reads."""

    size: int  # input positions
    length: int  # output positions
    reads: Callable[[int], Sequence[int]]  # the input positions that one output position reads
    weighting: Weighting | None = None
    form: Margins | Window | None = None  # what it was built from, in no dialect's spelling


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
    return Axis(
        size,
        before + size + after,
        lambda o: (o - before,) if 0 <= o - before < size else (),
        None,
        Margins(before, after),
    )


Continuation = Literal["edge", "reflect", "symmetric", "wrap"]


def continued(size: int, before: int, after: int, mode: Continuation) -> Axis:
    """An axis that is cropped, and whose padding then continues what is left."""
    first, lead = max(-before, 0), max(before, 0)
    left = size - first - max(-after, 0)

    def reads(o: int) -> tuple[int]:
        i = o - lead
        if 0 <= i < left or mode == "wrap":
            return (first + i % left,)
        if mode == "edge":
            return (first if i < 0 else first + left - 1,)
        repeats = mode == "symmetric"
        return (first + (-i - repeats if i < 0 else 2 * (left - 1) + repeats - i),)

    if before == after == 0:
        return shifted(size, 0, 0)
    return Axis(size, before + size + after, reads, form=Margins(before, after))


def anywhere(size: int, length: int) -> Axis:
    """An axis whose reads are chosen by the values of an operand."""
    return Axis(size, length, lambda o: range(size))


def adaptive(size: int, count: int) -> Axis:
    """Windows that share out an axis as evenly as they can, and overlap where it does not divide."""
    return Axis(size, count, lambda o: range(o * size // count, -(-(o + 1) * size // count)))


def windows(size: int, count: int, window: Window) -> Axis:
    """Window `o` has the taps `o * stride - before + j * dilation` for `j < kernel`, and reads those inside."""
    kernel, stride, before, _, dilation = window

    def taps(o: int) -> range:
        start = o * stride - before
        return range(start if start >= 0 else start % dilation, min(start + dilation * kernel, size), dilation)

    return Axis(size, count, taps, form=window)


def has_no_empty_window(axis: Axis) -> bool:
    assert isinstance(axis.form, Window)
    # Only a dilation greater than the axis can step over it, and taps repeat within that many windows.
    stepping = range(min(axis.length, axis.form.dilation)) if axis.form.dilation > axis.size else (0,)
    return all(map(axis.reads, (axis.length - 1,))) and all(map(axis.reads, stepping))


def taps_by_windows(size: int, window: Window) -> Axis:
    """Position `j * count + o` is tap `j` of window `o`."""
    (kernel, stride, before, _, dilation), count = window, window.count(size)

    def reads(at: int) -> Sequence[int]:
        i = at % count * stride - before + at // count * dilation
        return (i,) if 0 <= i < size else ()

    return Axis(size, kernel * count, reads, form=window)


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
