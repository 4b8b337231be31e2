"""Interpolation along one axis: where an output position samples, and the weights of the inputs around it.

Each radius holds what any usual form of the arithmetic can lose. docs/intervals.md accounts for the constants.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor
from typing import Literal

from opconform.oracle.axes import Axis, Weighting
from opconform.oracle.ball import Ball, Number, clamp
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
        """Of the weight, as the sample moves. At a kink of the tent it holds the slopes on both sides."""
        (x, r), d = distance, abs(distance.mid)
        falling, stored = (x < 0) * 2 - 1, 2 * (u.arithmetic + u.weight_step) + u.weights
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
        return "normalize" in self.edge

    @property
    def interpolates(self) -> bool:
        return True

    @property
    def overshoots(self) -> bool:
        return self.kernel.cubic is not None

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

    def inexact(self, u: Roundoffs) -> bool:
        return not (self.dyadic and u.coordinates <= 2.0**-24)

    def sample(self, axis: Axis, o: Number, u: Roundoffs) -> Ball:
        x = o * u.real(self.step) + u.real(self.start)
        ball = Ball(
            x, self.inexact(u) * u.coordinates * (5 * abs(x + u.real(HALF)) + 1 + u.real(Fraction(self.cancels)))
        )
        return ball.clamped(0, axis.size - 1) if self.edge == "stop" else ball

    def span(self, axis: Axis, x: Ball, u: Roundoffs) -> tuple[Number, Number]:
        """The first and the last tap, which a legal kernel may read even where their weight is 0."""
        reach = u.real(self.kernel.support * self.stretch) + x.radius
        first, last = -((reach - x.mid) // 1), (x.mid + reach) // 1
        if self.kernel.cubic is None and self.stretch == 1:
            # Just outside the input, a tent gives what it would at the end, where it reads the next element too.
            first, last = first - (first == axis.size - 1), last + (last == 0)
        return (first, last) if "repeat" in self.edge else (clamp(first, 0, axis.size), clamp(last, -1, axis.size - 1))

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
        """Given the sums of `summands` over an output's taps. If they may add up to 0, nothing bounds it."""
        total, size, radius, count = sums
        rounding = (self.inexact(u) | (total != u.real(self.stretch))) * u.coordinates
        error = radius + (count + 1) * rounding * size
        room = abs(total) - error
        mid = weight.mid / (total + (total == 0))
        spread = (weight.radius + abs(mid) * error) / (room * (room > 0) + (room <= 0))
        # A weight may be stored before its division and after it, and so may the total.
        return Ball(mid, spread + 3 * abs(mid) * u.weights + 2 * u.weight_step + (room <= 0) * _UNBOUNDED)


def is_dyadic(*sizes: int) -> bool:
    return all(n <= _MOST_EXACT and n & (n - 1) == 0 for n in sizes)
