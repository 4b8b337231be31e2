"""One axis of an op: which input positions each output position reads, and with what weights. No dialect is here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

from opconform.oracle.ball import Ball, Number
from opconform.oracle.bounds import Scheme
from opconform.oracle.precision import Roundoffs


class Weighting(ABC):
    """The weights with which the reads along an axis are added up."""

    @property
    def scheme(self) -> Scheme:
        """What the error bound needs to know of one pass with these weights."""
        return Scheme(passes=1)

    @abstractmethod
    def taps(self, axis: "Axis", position: int, u: Roundoffs) -> Sequence[tuple[int, Ball]]:
        """Returns the input positions that a legal kernel may read for an output position, each with its weight."""

    def legal_reads(self, axis: "Axis", position: int, u: Roundoffs) -> Sequence[int]:
        """Returns the positions of `taps` alone."""
        return [i for i, _ in self.taps(axis, position, u)]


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
        """Counts the windows. `ceil_mode` rounds up, but drops a last window that starts past the input."""
        room = self.before + size + self.after - self.span
        if not ceil_mode:
            return room // self.stride + 1
        last = (room + self.stride - 1) // self.stride
        return last + 1 if last * self.stride < self.before + size else last

    def same(self, size: int, odd_one_first: bool = False) -> "Window":
        """Returns the window with the padding that gives `ceil(size / stride)` of them."""
        total = max((-(-size // self.stride) - 1) * self.stride + self.span - size, 0)
        before = (total + 1) // 2 if odd_one_first else total // 2
        return self._replace(before=before, after=total - before)

    def padded_taps(self, size: int, o: int) -> int:
        """Counts the taps of window `o` that lie in the input or its padding."""
        return min(self.kernel, -((o * self.stride - self.before - size - self.after) // self.dilation))


class Axis(NamedTuple):
    """One axis of a plan. An output element reads every combination of its axes' reads."""

    size: int  # input positions
    length: int  # output positions
    reads: Callable[[int], Sequence[int]]  # the input positions that one output position reads
    weighting: Weighting | None = None
    form: Margins | Window | None = None  # what it was built from, in no dialect's spelling


def itself(position: int) -> Sequence[int]:
    """Returns the reads of an axis that an op leaves alone. Fast paths test for this very function."""
    return (position,)


def kept(sizes: Sequence[int]) -> list[Axis]:
    """Returns axes that an op leaves alone."""
    return [shifted(size, 0, 0) for size in sizes]


@lru_cache(maxsize=4096)
def shifted(size: int, before: int, after: int) -> Axis:
    """Returns an axis that is padded (or, by a negative amount, cropped), and whose padding reads nothing."""
    if before == after == 0:
        return Axis(size, size, itself)
    form = Margins(before, after)
    return Axis(size, before + size + after, lambda o: (o - before,) if 0 <= o - before < size else (), form=form)


def continued(size: int, before: int, after: int, mode: Literal["edge", "reflect", "symmetric", "wrap"]) -> Axis:
    """Returns an axis that is cropped, and whose padding then continues what is left."""
    first, lead = max(-before, 0), max(before, 0)
    left = size - first - max(-after, 0)

    def reads(o: int) -> tuple[int]:
        i = o - lead
        if 0 <= i < left or mode == "wrap":
            return (first + i % left,)
        if mode == "edge":
            return (first if i < 0 else first + left - 1,)
        repeats = int(mode == "symmetric")
        return (first + (-i - repeats if i < 0 else 2 * (left - 1) + repeats - i),)

    if before == after == 0:
        return shifted(size, 0, 0)
    return Axis(size, before + size + after, reads, form=Margins(before, after))


def anywhere(size: int, length: int) -> Axis:
    """Returns an axis whose reads are chosen by the values of an operand."""
    return Axis(size, length, lambda o: range(size))


def adaptive(size: int, count: int) -> Axis:
    """Returns windows that share out an axis as evenly as they can, and overlap where it does not divide."""
    return Axis(size, count, lambda o: range(o * size // count, -(-(o + 1) * size // count)))


def windows(size: int, count: int, window: Window) -> Axis:
    """Returns an axis whose output `o` reads those taps `o * stride - before + j * dilation` that lie inside it."""
    kernel, stride, before, _, dilation = window

    def taps(o: int) -> range:
        start = o * stride - before
        return range(start if start >= 0 else start % dilation, min(start + dilation * kernel, size), dilation)

    return Axis(size, count, taps, form=window)


def has_no_empty_window(axis: Axis) -> bool:
    assert isinstance(axis.form, Window)
    # Only a dilation greater than the axis can step over it, and taps repeat within that many windows.
    stepping = range(min(axis.length, axis.form.dilation)) if axis.form.dilation > axis.size else (0,)
    return all(map(axis.reads, (axis.length - 1, *stepping)))


def taps_by_windows(size: int, window: Window) -> Axis:
    """Returns an axis whose position `j * count + o` is tap `j` of window `o`."""
    count = window.count(size)

    def reads(at: int) -> Sequence[int]:
        i = at % count * window.stride - window.before + at // count * window.dilation
        return (i,) if 0 <= i < size else ()

    return Axis(size, window.kernel * count, reads, form=window)


@dataclass(frozen=True, eq=False)
class Mean(Weighting):
    """Each read of an output position has the weight 1 / divisor."""

    divisor: Callable[[int], int]

    def taps(self, axis: Axis, position: int, u: Roundoffs) -> list[tuple[int, Ball]]:
        weight = self.weight(u.real(Fraction(self.divisor(position))), u)
        return [(each, weight) for each in axis.reads(position)]

    @staticmethod
    def weight(divisor: Number, u: Roundoffs) -> Ball:
        """Returns `1 / divisor`, which is exact unless declared otherwise: the bound counts a division's roundings."""
        return Ball(1 / divisor, u.weights / abs(divisor) + u.weight_step)


def averaged(axis: Axis, divisor: Callable[[int], int] | None = None) -> Axis:
    """Returns an axis that averages its reads. By default each window is divided by their number."""
    return axis._replace(weighting=Mean(divisor or (lambda o: len(axis.reads(o)))))


@lru_cache(maxsize=4096)
def adaptive_mean(size: int, count: int) -> Axis:
    return averaged(adaptive(size, count))
