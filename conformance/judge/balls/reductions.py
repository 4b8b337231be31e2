"""The rules of the primitives that combine many elements. Each holds for any order, and for the usual rewritings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.judge.balls.arithmetic import Arithmetic, Balls, Rule, distance, least_normal, roundoff
from opconform.conformance.judge.balls.elementwise import narrowed
from opconform.oracle.formulas.nodes import Node

_HEADROOM = 64  # a scale may be applied to a product, or to its factors, so it may overflow that much sooner
_WELFORD_STEPS = 8  # roundings that a running mean has besides those of a sum
_LONG_ROW = 2**14  # in a shorter one, the bound for a row of mostly zeros is never the sharper


def _along(node: Node, reduction: Callable[..., Any] = np.sum, **options: Any) -> Callable[[Array], Array]:
    return lambda values: np.asarray(reduction(values, axis=node.setting, keepdims=True, **options))


def added(arithmetic: Arithmetic, x: Balls, add: Callable[[Array], Array]) -> Balls:
    """Zeros add no error. Nor do integers, so long as the accumulator holds every partial sum."""
    reach = add(x.size)
    error = arithmetic.growth(add(x.size > 0) - 1) * reach
    if x.is_exact and np.array_equal(x.finite, np.rint(x.finite)):
        error = np.where(reach * arithmetic.step <= 1, 0, error)
    return arithmetic.rounded(add(x.mid), add(x.radius), error, 0 if x.floor >= 0 else -np.inf, reach)


def total(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    return added(arithmetic, x, _along(node))


def cumsum(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    return added(arithmetic, x, partial(np.cumsum, axis=node.setting[0]))


def mean(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    """The sum or each term may be divided, or a running mean may be kept."""
    add, n = _along(node), node.args[0].count(node.setting)
    reach = add(x.size)
    share = arithmetic.growth(n + _WELFORD_STEPS) + arithmetic.relative_error("divide")
    error = share * reach / max(n, 1) + n * arithmetic.underflow * (reach > 0)
    return arithmetic.rounded(add(x.mid) / n, add(x.radius) / max(n, 1), error, 0 if x.floor >= 0 else -np.inf, reach)


def squared_deviations(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    """Two passes add the square of the mean's error. Welford's error goes by the root of the plain sum of squares."""
    add, n = _along(node), node.args[0].count(node.setting)
    centre = mean(arithmetic, node, x)
    deviations = x.mid - centre.mid
    mid = add(deviations * deviations)
    sizes = np.where(np.isfinite(deviations), np.abs(deviations), 0)
    carried = 0 if x.is_exact else add((2 * sizes + x.radius) * x.radius)
    own, plain = np.where(np.isfinite(mid), mid, 0) + carried, add(x.size * x.size)
    growth = arithmetic.growth(n + _WELFORD_STEPS) + 3 * arithmetic.step
    mean_error = centre.radius - add(x.radius) / max(n, 1)
    error = 2 * growth * np.sqrt(own * plain) + n * mean_error**2 + n * arithmetic.underflow * (plain > 0)
    if n > _LONG_ROW:
        # Over a run of zeros the running mean dies away, so the terms soon fall below a rounding of the sum.
        nonzero = add(x.size > 0)
        steps = arithmetic.growth((nonzero + _WELFORD_STEPS) * (3 + np.log(n))) + 3 * arithmetic.step
        share = 2 * steps + 2 * np.sqrt(nonzero * arithmetic.addition) + nonzero / n
        error = np.minimum(error, share * plain + n * mean_error**2 + n * arithmetic.underflow * (plain > 0))
    if arithmetic.precision.variance == "one-pass":
        return arithmetic.rounded(mid, carried, error + 3 * growth * plain, reach=n * plain)
    # A merge of two parts multiplies the square of the gap between their means by both of their counts.
    return arithmetic.rounded(mid, carried, error, 0, reach=max(n, 4) * (own + error))


def greatest(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    top = _along(node, np.max, initial=-np.inf)
    mid = top(x.mid)
    if x.is_exact:
        return Balls.exact(mid, x.floor)
    radius = np.maximum(distance(top(x.low), mid), distance(top(x.high), mid))
    return Balls(mid, radius, x.floor).opened(_along(node, np.any)(x.is_open))


class _Logarithms(NamedTuple):
    """The logarithms of a softmax, and how far below and above those a legal kernel's may lie."""

    mid: Array
    below: Array
    above: Array
    is_open: Array  # for each row
    is_masked: Array  # marks the rows of only -inf


def _logarithms(arithmetic: Arithmetic, node: Node, x: Balls) -> _Logarithms:
    """A logit may be scaled for `exp2` before the maximum is taken off, and an online sum is rescaled at any step."""
    add, n = _along(node), node.args[0].count(node.setting)
    top = _along(node, np.max, initial=-np.inf)(x.mid)
    top_size = np.where(np.isfinite(top), np.abs(top), 0)
    shifted = x.mid - top
    gaps = np.where(np.isfinite(shifted), -shifted, 0)
    slack = x.radius + 2 * roundoff(arithmetic.wide) * (x.size + top_size) + 3 * arithmetic.step * gaps
    log_of_sum = np.log(add(np.exp(shifted)))
    least, most = np.log(add(np.exp(shifted - slack))), np.log(add(np.exp(shifted + slack)))
    # The terms that are left out here add up to less than one rounding of the sum.
    counted = np.minimum(add(shifted + slack - least > np.log(arithmetic.addition / max(n, 1))) + 2, n)
    rescaling = arithmetic.addition + arithmetic.relative_error("exp") - arithmetic.narrow_step
    rescalings = arithmetic.counted(counted) * rescaling
    rounding = np.log1p(arithmetic.growth(counted)) + rescalings + 2 * arithmetic.relative_error("exp")
    rounding += arithmetic.relative_error("divide") + n * arithmetic.underflow
    rounding += arithmetic.relative_error("log") * np.log(max(n, 1)) + arithmetic.absolute_error("log")
    is_open = _along(node, np.any)(x.is_open) | (top_size > arithmetic.wide.largest / 2)
    if arithmetic.precision.softmax == "unshifted":
        highest = np.log(arithmetic.largest / max(n, 1))
        is_open |= (top > highest - 1) | (top < np.log(arithmetic.underflow / arithmetic.step * max(n, 1)))
        rounding += arithmetic.step
    if not x.is_finite:  # one NaN that surely counts settles its row
        is_open &= ~_along(node, np.any)(np.isnan(x.mid) & ~x.is_open)
    below, above = slack + (most - log_of_sum) + rounding, slack + (log_of_sum - least) + rounding
    if arithmetic.is_forward and not x.is_exact:
        common = np.maximum(x.radius - 2 * roundoff(arithmetic.storage) * x.size, 0)
        is_top = (shifted == 0) & (add(shifted == 0) == 1)
        least, most = (_log_of_sum_beside(is_top, shifted, sign * slack, sign * common, add) for sign in (-1, 1))
        below = np.where(is_top, np.fmin(below, slack - common + (most - log_of_sum) + rounding), below)
        above = np.where(is_top, np.fmin(above, slack - common + (log_of_sum - least) + rounding), above)
    return _Logarithms(shifted - log_of_sum, below, above, is_open, top == -np.inf)


def _log_of_sum_beside(
    is_top: Array, shifted: Array, error: Array, common: Array, add: Callable[[Array], Array]
) -> Array:
    """Returns the logarithm of a softmax's sum, as the greatest logit's share sees it.

    Part of that logit's error is `common` to the numerator and the sum, so it only moves the other terms.
    """
    moved = np.where(is_top, error - common, error + add(np.where(is_top, common, 0)))
    return np.asarray(np.log(add(np.exp(shifted + moved))))


def softmax(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    logs = _logarithms(arithmetic, node, x)
    mid = np.exp(logs.mid)
    highest = np.exp(logs.mid + logs.above)
    if node.primitive == "softmax":  # attention may work a logit out twice, and then its share is not held near 1
        highest = np.minimum(highest, 2)
    radius = np.maximum(highest - mid, mid - np.exp(logs.mid - logs.below)) + arithmetic.underflow
    if arithmetic.precision.softmax == "unshifted":  # an exponential underflows before it is divided
        radius += arithmetic.step
    if not x.is_finite:
        # Where a share may overflow, the row's sum may also be 0, and a masked key's share is then 0 / 0.
        may_overflow = _along(node, np.any)(highest > arithmetic.wide.largest)
        radius = np.where(np.isfinite(logs.mid), radius, np.where(may_overflow & (x.mid == -np.inf), np.inf, 0))
        if node.primitive == "masked_softmax":
            mid = np.where(logs.is_masked, 0, mid)
            # In a row of NaN, a kernel that skips a masked key gives it 0.
            radius = np.where(np.isnan(mid) & (x.is_open | (x.mid == -np.inf)), np.inf, radius)
    return Balls(mid, radius, 0).opened(logs.is_open | np.isnan(radius))


def log_softmax(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    logs = _logarithms(arithmetic, node, x)
    radius = np.where(np.isfinite(logs.mid), np.maximum(logs.below, logs.above), 0)
    return arithmetic.rounded(logs.mid, radius, 0).opened(logs.is_open)


def bilinear(arithmetic: Arithmetic, a: Balls, b: Balls, product: Callable[[Array, Array], Array], terms: int) -> Balls:
    """Is the rule of any sum of at most `terms` products, whose additions may truncate as a tensor core's do.

    A NaN is due only where it meets a factor that is surely not zero. Other sums with an infinity or NaN are open.
    """
    if narrow := arithmetic.precision.operand_format(arithmetic.storage):
        a, b = (narrowed(each, narrow, truncates=True) for each in (a, b))
    has_open = not all(each.is_exact or np.isfinite(each.radius).all() for each in (a, b))
    x, y = (_tame(each) if has_open else each for each in (a, b))
    mid, reach = product(x.finite, y.finite), product(x.size, y.size)
    carried: Any = 0 if x.is_exact else product(x.radius, y.size)
    if not y.is_exact:
        carried = carried + product(np.abs(x.finite), y.radius)
    counts: Any = terms
    if min(np.count_nonzero(each.size) / max(each.size.size, 1) for each in (x, y)) < 0.5:  # zeros add no error
        counts = product((x.size > 0).astype(np.float64), (y.size > 0).astype(np.float64))
    headroom = 1 if arithmetic.largest < arithmetic.wide.largest / 2 else _HEADROOM
    flushed = least_normal(arithmetic.wide) * (1 + x.size.max(initial=0) + y.size.max(initial=0))
    error = arithmetic.growth(2 * counts + 1) * reach + counts * (arithmetic.underflow + flushed) * (reach > 0)
    result = arithmetic.rounded(mid, carried, error, 0 if min(a.floor, b.floor) >= 0 else -np.inf, reach * headroom)
    result = replace(result, additions=float(np.max(counts, initial=0)))
    if a.is_finite and b.is_finite and not has_open:
        return result

    def meets(marks_of_a: Array, marks_of_b: Array) -> Array:
        return np.asarray(product(marks_of_a.astype(np.float64), marks_of_b.astype(np.float64)) > 0)

    wild_a, wild_b = (~np.isfinite(each.mid) | each.is_open for each in (a, b))
    nan_a, nan_b = (np.isnan(each.mid) & ~each.is_open for each in (a, b))
    counts_a, counts_b = (~each.may_be_zero & ~each.is_open for each in (a, b))
    touched = meets(wild_a, np.ones_like(wild_b)) | meets(np.ones_like(wild_a), wild_b)
    is_nan = meets(nan_a, counts_b) | meets(counts_a, nan_b)
    radius = np.where(is_nan, 0, np.where(touched, np.inf, result.radius))
    return Balls(np.where(is_nan, np.nan, mid), radius, result.floor, result.additions)


def _tame(x: Balls) -> Balls:
    """Returns the balls with an exact 0 for each that is open."""
    return Balls(np.where(x.is_open, 0, x.mid), np.where(x.is_open, 0, x.radius))


def matmul(arithmetic: Arithmetic, node: Node, a: Balls, b: Balls) -> Balls:
    return bilinear(arithmetic, a, b, np.matmul, a.mid.shape[-1])


RULES: dict[str, Rule] = {
    **{rule.__name__: rule for rule in (cumsum, mean, squared_deviations, softmax, log_softmax, matmul)},
    "sum": total,
    "max": greatest,
    "masked_softmax": softmax,
}
