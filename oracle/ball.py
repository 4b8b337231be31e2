"""A number that is known only to within a radius.

The formulas on a `Number`, here and in `filters`, `sampling` and `bounds`, run both on exact fractions and elementwise
on the arrays of the fast judge. So they cannot branch on a value, and multiply by a comparison in place of an `if`.
"""

from fractions import Fraction
from typing import Any, NamedTuple

Number = Any  # a Fraction, or an array of floats


class Ball(NamedTuple):
    mid: Number
    radius: Number = 0

    @property
    def magnitude(self) -> Number:
        """No number in the ball is larger in size."""
        return abs(self.mid) + self.radius

    def times(self, other: "Ball") -> "Ball":
        if self is ONE or other is ONE:  # most axes are not weighted, and fractions are slow
            return other if self is ONE else self
        return Ball(self.mid * other.mid, abs(self.mid) * other.radius + self.radius * other.magnitude)

    def clamped(self, low: Number, high: Number) -> "Ball":
        least, mid, most = (clamp(self.mid + step, low, high) for step in (-self.radius, 0, self.radius))
        return Ball(mid, larger(most - mid, mid - least))


def larger(a: Number, b: Number) -> Number:
    return (a > b) * a + (a <= b) * b


def clamp(x: Number, low: Number, high: Number) -> Number:
    return (x < low) * low + (x > high) * high + ((x >= low) & (x <= high)) * x


ONE = Ball(Fraction(1), Fraction(0))
