"""Resizing along one axis: where an output position samples, and which inputs around that it takes or weighs.

Each radius holds what any usual form of the arithmetic can lose. docs/intervals.md accounts for the constants.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor, lcm
from typing import Literal, NamedTuple

from opconform.oracle.axes import Axis, Weighting
from opconform.oracle.ball import Ball, Number, clamp
from opconform.oracle.bounds import Scheme
from opconform.oracle.plan import Inside
from opconform.oracle.precision import Roundoffs

HALF = Fraction(1, 2)
_MOST_EXACT = 16  # up to this size, and in float32, every weight of a resize between powers of two is exact
_UNBOUNDED = 2**20


@dataclass(frozen=True)
class Kernel:
    """A tent, or Keys' cubic with this coefficient."""

    cubic: Fraction | None = None

    @property
    def support(self) -> int:
        return 1 if self.cubic is None else 2

    def weight(self, distance: Ball, u: Roundoffs, inexact: Number) -> Ball:
        d = abs(distance.mid)
        # In `a + t * (b - a)`, the error goes with each value and not with its weight. So this is absolute.
        stored = 2 * (u.arithmetic + u.weight_step) + u.weights
        if self.cubic is None:
            return Ball((d < 1) * (1 - d), distance.radius + inexact * u.coordinates + stored)
        a = u.real(self.cubic)
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) * (d - 2)
        error = distance.radius * 3 / 2 + inexact * 64 * u.coordinates + 16 * u.arithmetic + stored
        steepness = 1 if -1 <= self.cubic <= 0 else 1 + abs(a)  # the constants above are for the usual range
        return Ball((d <= 1) * near + ((d > 1) & (d < 2)) * far, error * steepness)

    def slope(self, distance: Ball, u: Roundoffs, inexact: Number) -> Ball:
        """Returns the weight's slope as the sample moves. At a kink of the tent it holds those on both sides."""
        d, r = abs(distance.mid), distance.radius
        falling = (distance.mid < 0) * 2 - 1
        stored = 2 * (u.arithmetic + u.weight_step) + u.weights
        if self.cubic is None:
            peak, foot = d <= r, (abs(d - 1) <= r) & (d > r)
            steep = (d > r) & (d < 1 - r)
            return Ball(falling * (2 * steep + foot) * u.real(HALF), (2 * peak + foot) * u.real(HALF) + stored)
        a = u.real(self.cubic)
        near, far = (3 * (a + 2) * d - 2 * (a + 3)) * d, a * (3 * d - 4) * (d - 2)
        error = 6 * r + inexact * 64 * u.coordinates + 16 * u.arithmetic + stored
        return Ball(-falling * ((d <= 1) * near + ((d > 1) & (d < 2)) * far), error)


LINEAR, CUBIC = Kernel(), Kernel(Fraction(-3, 4))


@dataclass(frozen=True)
class Filter(Weighting):
    """Output `o` samples at `o * step + start`, where input `i` lies at `i`."""

    step: Fraction
    start: Fraction
    kernel: Kernel
    # What happens at the ends of the input: the sample stops there, the outermost element repeats, or the taps
    # outside are left out and the rest are scaled to add up to 1. With the last, they repeat it and are scaled too.
    edge: Literal["stop", "repeat", "normalize", "repeat and normalize"]
    stretch: Fraction = Fraction(1)  # of the kernel, for antialiasing
    dyadic: bool = False  # both sizes are small powers of two
    cancels: float = 0  # the size of the terms that cancel in `start`, whose rounding a sample inherits

    @property
    def normalizes(self) -> bool:
        return self.edge in ("normalize", "repeat and normalize")

    @property
    def overshoots(self) -> bool:
        return self.kernel.cubic is not None

    @property
    def scheme(self) -> Scheme:
        return Scheme(passes=1, interpolates=True, overshoots=self.overshoots)

    def axis(self, size: int, length: int) -> Axis:
        def reads(o: int) -> range:
            x, reach = o * self.step + self.start, self.kernel.support * self.stretch
            return range(min(max(floor(x - reach) + 1, 0), size - 1), max(min(ceil(x + reach), size), 1))

        return Axis(size, length, reads, self)

    def taps(self, axis: Axis, position: int, u: Roundoffs) -> list[tuple[int, Ball]]:
        x = self.sample(axis, position, u)
        first, last = self.span(axis, x, u)
        inputs = range(int(first), int(last) + 1)
        weights = [self.weight(x, i, u) for i in inputs]
        if self.normalizes:
            sums = [sum(column) for column in zip(*(self.summands(each) for each in weights), strict=True)]
            weights = [self.normalized(each, sums, u) for each in weights]
        return [(clamp(i, 0, axis.size - 1), weight) for i, weight in zip(inputs, weights, strict=True)]

    def legal_reads(self, axis: Axis, position: int, u: Roundoffs) -> Sequence[int]:
        first, last = self.span(axis, self.sample(axis, position, u), u)
        return [clamp(i, 0, axis.size - 1) for i in range(int(first), int(last) + 1)]

    def inexact(self, u: Roundoffs) -> bool:
        return not (self.dyadic and u.coordinates <= 2.0**-24)

    def sample(self, axis: Axis, o: Number, u: Roundoffs) -> Ball:
        x = o * u.real(self.step) + u.real(self.start)
        roundings = 5 * abs(x + u.real(HALF)) + 1 + u.real(Fraction(self.cancels))
        ball = Ball(x, self.inexact(u) * u.coordinates * roundings)
        return ball.clamped(0, axis.size - 1) if self.edge == "stop" else ball

    def span(self, axis: Axis, x: Ball, u: Roundoffs) -> tuple[Number, Number]:
        """Returns the first and the last tap, which a legal kernel may read even where their weight is 0."""
        reach = u.real(self.kernel.support * self.stretch) + x.radius
        first, last = -((reach - x.mid) // 1), (x.mid + reach) // 1
        if self.kernel.cubic is None and self.stretch == 1:
            # Just outside the input, a tent gives what it would at the end, where it reads the next element too.
            first, last = first - (first == axis.size - 1), last + (last == 0)
        if self.edge in ("repeat", "repeat and normalize"):
            return first, last
        return clamp(first, 0, axis.size), clamp(last, -1, axis.size - 1)

    def weight(self, x: Ball, i: Number, u: Roundoffs) -> Ball:
        distance, inexact = Ball(x.mid - i, x.radius), self.inexact(u)
        if self.normalizes:
            d = distance.mid / u.real(self.stretch)
            distance = Ball(d, x.radius / u.real(self.stretch) + inexact * u.coordinates * (6 * abs(d) + 1))
            u = u._replace(weights=0, weight_step=0)  # they are stored once they are normalized
        return self.kernel.weight(distance, u, inexact)

    @staticmethod
    def summands(weight: Ball) -> tuple[Number, ...]:
        return weight.mid, abs(weight.mid), weight.radius, 1 + 0 * weight.mid

    def normalized(self, weight: Ball, sums: Iterable[Number], u: Roundoffs) -> Ball:
        """Scales a weight by the sums of `summands` over its output's taps. A sum near 0 leaves it unbounded."""
        total, size, radius, count = sums
        rounding = (self.inexact(u) | (total != u.real(self.stretch))) * u.coordinates
        error = radius + (count + 1) * rounding * size
        room = abs(total) - error
        mid = weight.mid / (total + (total == 0))
        spread = (weight.radius + abs(mid) * error) / (room * (room > 0) + (room <= 0))
        # A weight may be stored before its division and after it, and so may the total.
        return Ball(mid, spread + 3 * abs(mid) * u.weights + 2 * u.weight_step + (room <= 0) * _UNBOUNDED)


class Coordinates(NamedTuple):
    """Where the outputs sample, `o * step + start`, if a specification gives that formula but not its arithmetic."""

    step: Fraction
    start: Fraction
    exact: bool = False  # in every usual form of the arithmetic
    cancels: float = 0

    def radius(self, x: float) -> float:
        """Returns how far float32 may put a sample from `x`. That is as far as in `Filter`."""
        return 0 if self.exact else 2.0**-24 * (5 * abs(x + 0.5) + 1 + self.cancels)

    def nearest(self, size: int, length: int, shift: Fraction, up: bool) -> Axis:
        """Rounds `x + shift` down, or `up`. An output reads that input first, then any that rounding could give."""
        unit = lcm(self.step.denominator, (self.start + shift).denominator)
        step, start, offset = int(self.step * unit), int((self.start + shift) * unit), float(shift)

        def reads(o: int) -> Sequence[int]:
            scaled = o * step + start
            found = [-(-scaled // unit) if up else scaled // unit]
            if not self.exact and (o or self.start or self.cancels):
                y = scaled / unit
                radius = self.radius(y - offset)
                found += range(floor(y - radius) + up, floor(y + radius) + up + 1)
            return list(dict.fromkeys([0 if i < 0 else i if i < size else size - 1 for i in found]))

        return Axis(size, length, reads)

    def inside(self, size: int, length: int) -> Inside:
        doubt = Fraction(self.radius(size))
        return Inside(*(self._between(-margin, size - 1 + margin, length) for margin in (Fraction(0), -doubt, doubt)))

    def _between(self, low: Fraction, high: Fraction, length: int) -> range:
        if not self.step or low > high:
            return range(length if low <= self.start <= high else 0)
        first, last = sorted((end - self.start) / self.step for end in (low, high))
        return range(max(ceil(first), 0), min(floor(last) + 1, length))


def is_power_of_two(value: Fraction) -> bool:
    n = abs(value.numerator) * value.denominator
    return n & (n - 1) == 0


def is_dyadic(*sizes: int) -> bool:
    return all(n <= _MOST_EXACT and n & (n - 1) == 0 for n in sizes)
