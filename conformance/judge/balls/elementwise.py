"""The rules of the primitives that work on one element at a time."""

import math
from collections.abc import Callable

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.judge.balls.arithmetic import Arithmetic, Balls, Rule, any_open, distance, roundoff
from opconform.oracle import DTYPES, DType
from opconform.oracle.formulas.nodes import Node
from opconform.oracle.precision import STORAGE


def constant(arithmetic: Arithmetic, node: Node) -> Balls:
    """A kernel holds the nearest value in its format. A small integer is exact in any."""
    mid = np.asarray(arithmetic.real(node.setting if isinstance(node.setting, float) else str(node.setting)))
    if not np.isfinite(mid) or (mid == np.rint(mid) and abs(mid) * arithmetic.step <= 1):
        return Balls.exact(mid, float(mid) if mid == mid else -np.inf)
    balls = arithmetic.rounded(mid, 0, arithmetic.step * abs(mid))
    return Balls(mid, balls.radius, max(float(balls.low), 0) if mid > 0 else -np.inf)


def negate(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    return Balls(-x.mid, x.radius)


def absolute(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    return Balls(np.abs(x.mid), x.radius, 0)


def add(arithmetic: Arithmetic, node: Node, a: Balls, b: Balls) -> Balls:
    """The error goes by the sizes of both terms, since a kernel may reassociate them or multiply them out."""
    floor = (a.floor + b.floor) * (1 - arithmetic.step) if a.floor + b.floor >= 0 else -np.inf
    shares = [2 * arithmetic.step + arithmetic.counted(each.additions) * arithmetic.addition for each in (b, a)]
    error = shares[0] * a.size + shares[1] * b.size
    return arithmetic.rounded(a.mid + b.mid, a.radius + b.radius, error, floor)


def subtract(arithmetic: Arithmetic, node: Node, a: Balls, b: Balls) -> Balls:
    return add(arithmetic, node, a, negate(arithmetic, node, b))


def multiply(arithmetic: Arithmetic, node: Node, a: Balls, b: Balls) -> Balls:
    carried = np.abs(a.finite) * b.radius + a.radius * b.size
    floor = 0 if min(a.floor, b.floor) >= 0 else -np.inf
    product = arithmetic.rounded(a.mid * b.mid, carried, arithmetic.step * a.size * b.size, floor)
    if a.is_finite and b.is_finite:
        return product
    return product.opened((np.isinf(a.mid) & _may_cancel(b)) | (np.isinf(b.mid) & _may_cancel(a)))


def _may_cancel(factor: Balls) -> Array:
    """Marks what may turn an infinity into NaN: a zero, or a difference that a kernel multiplies out."""
    return np.asarray(factor.may_be_zero | ((factor.floor < 0) & (factor.radius > 0)))


def square(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    product = multiply(arithmetic, node, x, x)
    return Balls(product.mid, product.radius, 0)


def divide(arithmetic: Arithmetic, node: Node, a: Balls, b: Balls) -> Balls:
    mid = a.mid / b.mid
    size = np.where(np.isfinite(mid), np.abs(mid), 0)
    least = np.maximum(np.abs(b.mid) - b.radius, max(b.floor, 0))
    carried = np.where(np.isfinite(b.mid), (a.radius + size * b.radius) / least, 0)
    # The reciprocal of a large divisor may underflow.
    error = arithmetic.relative_error("divide") * (size + carried) + a.size * arithmetic.underflow
    quotient = arithmetic.rounded(mid, carried, error, 0 if min(a.floor, b.floor) >= 0 else -np.inf)
    return quotient.opened(any_open(a, b) | (least * arithmetic.largest < 1))


def _monotone(name: str, function: Callable[[Array], Array], floor: float = -np.inf, exponential: bool = False) -> Rule:
    """Returns the rule of a function that only rises or only falls, and so is furthest off at an end of the ball."""

    def rule(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
        if exponential:  # `exp2` takes a rounded product with a rounded constant
            x = Balls(x.mid, x.radius + 2 * roundoff(arithmetic.wide) * x.size)
        mid = function(x.mid)
        carried = 0 if x.is_exact else np.maximum(distance(function(x.low), mid), distance(function(x.high), mid))
        size = np.where(np.isfinite(mid), np.abs(mid), 0) + carried
        error = arithmetic.relative_error(name) * size + arithmetic.absolute_error(name)
        result = arithmetic.rounded(mid, carried, error, floor)
        return result.opened(any_open(x) | (np.isfinite(x.mid) & ~np.isfinite(mid)))

    return rule


def _erf(x: Array) -> Array:
    """The C library's is within an ulp of float64, which is a small part of what a kernel is allowed."""
    values = np.asarray(x, np.float64)
    return np.fromiter(map(math.erf, values.ravel().tolist()), np.float64).reshape(values.shape).astype(x.dtype)


def maximum(arithmetic: Arithmetic, node: Node, a: Balls, b: Balls) -> Balls:
    mid, floor = np.asarray(np.maximum(a.mid, b.mid)), max(a.floor, b.floor)
    if a.is_exact and b.is_exact:
        return Balls.exact(mid, floor)
    radius = np.maximum(distance(np.maximum(a.low, b.low), mid), distance(np.maximum(a.high, b.high), mid))
    return Balls(mid, np.asarray(radius), floor).opened(any_open(a, b))


def less(arithmetic: Arithmetic, node: Node, a: Balls, b: Balls) -> Balls:
    """A comparison that rounding may turn has a radius of 1."""
    mid = np.asarray(a.mid < b.mid, arithmetic.real)
    may_turn = ((a.low < b.high) & (a.high >= b.low)) | any_open(a, b)
    return Balls(mid, np.asarray(may_turn, arithmetic.real), 0)


def where(arithmetic: Arithmetic, node: Node, truth: Balls, a: Balls, b: Balls) -> Balls:
    chosen = truth.mid != 0
    picked = Balls(np.where(chosen, a.mid, b.mid), np.where(chosen, a.radius, b.radius), min(a.floor, b.floor))
    if truth.is_exact:
        return picked
    other = Balls(np.where(chosen, b.mid, a.mid), np.where(chosen, b.radius, a.radius))
    is_sure = (truth.radius == 0) | (truth.radius < np.abs(truth.mid))
    return Balls(picked.mid, np.where(is_sure, picked.radius, hull(picked, other).radius), picked.floor)


def hull(own: Balls, other: Balls) -> Balls:
    """Returns balls about the middles of `own` that hold the `other` too."""
    radius = np.maximum(own.radius, distance(own.mid, other.mid) + other.radius)
    return Balls(np.broadcast_to(own.mid, radius.shape), np.asarray(radius), min(own.floor, other.floor))


def either(arithmetic: Arithmetic, node: Node, own: Balls, other: Balls) -> Balls:
    is_legal = node.setting is None or getattr(arithmetic.precision, node.setting[0]) == node.setting[1]
    return hull(own, other) if is_legal else own


def unless_overflow(arithmetic: Arithmetic, node: Node, x: Balls, step: Balls) -> Balls:
    return x.moved(lambda values: np.broadcast_to(values, node.shape)).opened(step.is_open)


def stored(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    dtype = arithmetic.storage if node.setting == STORAGE else DTYPES[node.setting]
    return narrowed(x, dtype, truncates=arithmetic.precision.store == "truncate")


def narrowed(x: Balls, dtype: DType, truncates: bool = False) -> Balls:
    """Returns balls that hold the values both as they are and rounded to a format."""
    error = np.maximum(roundoff(dtype) * x.size, np.minimum(x.size, 2.0**dtype.least_exponent)) * (1 + truncates)
    overflows = x.size > x.mid.dtype.type(dtype.largest) * (1 + roundoff(dtype) / 4)
    return Balls(x.mid, np.asarray(x.radius + error), 0 if x.floor >= 0 else -np.inf).opened(overflows)


RULES: dict[str, Rule] = {
    **{rule.__name__: rule for rule in (constant, negate, absolute, add, subtract, multiply, square, divide)},
    **{rule.__name__: rule for rule in (maximum, less, where, either, unless_overflow, stored)},
    "sqrt": _monotone("sqrt", np.sqrt, 0),
    "rsqrt": _monotone("rsqrt", lambda x: 1 / np.sqrt(x), 0),
    "exp": _monotone("exp", np.exp, 0, exponential=True),
    "log": _monotone("log", np.log),
    "erf": _monotone("erf", _erf, -1),
    "tanh": _monotone("tanh", np.tanh, -1),
    "sigmoid": _monotone("sigmoid", lambda x: 1 / (1 + np.exp(-x)), 0),
}
