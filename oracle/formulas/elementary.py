"""The elementary functions to sixty digits, and how far a kernel's own may be from them.

The `decimal` module rounds `exp`, `ln`, `sqrt` and arithmetic correctly. The rest are built from those, so each is
within 1e-55 of its true value, or of 1 where that is larger. Call them within `CONTEXT`.
"""

from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from itertools import count
from typing import NamedTuple

CONTEXT = Context(prec=60, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])  # infinities and NaN then follow IEEE 754
PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459")


class Accuracy(NamedTuple):
    """An error in ulps of float32, or of float64 in a call on that. One ulp counts as 2**-23 of the value."""

    of_result: int
    of_one: int = 0  # an absolute error, for functions that kernels build from others


ACCURACY = {
    "divide": Accuracy(3),  # so a reciprocal may stand for a division
    "sqrt": Accuracy(3),
    "rsqrt": Accuracy(4),
    "exp": Accuracy(4),  # besides the rounding of `x * log2(e)`, for `exp2`
    "log": Accuracy(4, 4),
    "tanh": Accuracy(4, 4),
    "sigmoid": Accuracy(8, 2),
    "erf": Accuracy(4, 6),
    "sin": Accuracy(0, 6),  # besides the rounding of the angle
    "cos": Accuracy(0, 6),
}


def sigmoid(x: Decimal) -> Decimal:
    return 1 / (1 + (-x).exp())


def tanh(x: Decimal) -> Decimal:
    return x if abs(x) < Decimal("1e-20") else 2 * sigmoid(2 * x) - 1  # the first is off by less than `x**3 / 3`


def sin(x: Decimal) -> Decimal:
    """Adds up the Taylor series, within half a turn of 0. Each whole digit of `x` costs one of the result."""
    term = total = x = x.remainder_near(2 * PI)
    for n in range(2, 80, 2):  # pi ** 81 / 81! is less than 1e-80
        term *= -x * x / (n * (n + 1))
        total += term
    return total


def cos(x: Decimal) -> Decimal:
    return sin(x + PI / 2)


def erf(x: Decimal) -> Decimal:
    """Adds up `2 / sqrt(pi) * exp(-x**2) * (x + 2 * x**3 / 3 + 4 * x**5 / 15 + ...)`, whose terms have one sign."""
    if x.is_nan():
        return x
    if abs(x) > 12:  # 1 - erf(12) is less than 1e-63
        return Decimal(1).copy_sign(x)
    term = total = x
    for n in count(3, 2):
        term *= 2 * x * x / n
        # From here on each term is at most half of the last, so all that are left add up to less than this one.
        if n > 4 * x * x and total + term == total:
            break
        total += term
    return 2 / PI.sqrt() * (-x * x).exp() * total
