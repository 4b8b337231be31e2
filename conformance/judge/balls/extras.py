"""The rules of the primitives that only users' formulas need."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.contraction import contract
from opconform.conformance.judge.balls.arithmetic import Arithmetic, Balls, Rule, any_open, distance, roundoff
from opconform.conformance.judge.balls.reductions import added, bilinear
from opconform.oracle.bounds import transform_error
from opconform.oracle.formulas.nodes import Node
from opconform.oracle.product import Access, Product


def literal(arithmetic: Arithmetic, node: Node) -> Balls:
    return Balls.exact(np.array(node.setting, arithmetic.real).reshape(node.shape))


def concatenate(arithmetic: Arithmetic, node: Node, *parts: Balls) -> Balls:
    mid = np.concatenate([each.mid for each in parts], node.setting)
    radius = np.concatenate([each.radius for each in parts], node.setting)
    return Balls(mid, radius, min(each.floor for each in parts))


def gather(arithmetic: Arithmetic, node: Node, x: Balls, index: Balls) -> Balls:
    (axis,) = node.setting
    picked = np.clip(index.finite, 0, x.mid.shape[axis] - 1).astype(np.int64)
    return x.moved(lambda values: np.take_along_axis(values, picked, axis)).opened(index.radius >= 0.5)


def scatter(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    axis, positions = node.setting

    def add(values: Array) -> Array:
        sums = np.zeros(node.shape, arithmetic.real)
        np.add.at(sums, (*(slice(None),) * axis, np.asarray(positions, np.int64)), values)
        return sums

    return added(arithmetic, x, add)


def product(arithmetic: Arithmetic, node: Node, a: Balls, b: Balls) -> Balls:
    """A transform, such as Winograd's, spreads its errors over a plane, and with them any infinity or NaN."""
    plan: Product = node.setting

    def follow(first: Array, second: Array) -> Array:
        return contract(plan, [first[None], second[None]]).reshape(node.shape)

    result = bilinear(arithmetic, a, b, follow, plan.terms_per_element)
    if arithmetic.precision.algorithm != "transform":
        return _with_padding(plan, result, [a, b])
    sizes = [np.where(np.isfinite(each.mid), each.size, np.inf) for each in (a, b)]
    largest = [
        np.broadcast_to(_largest_in_plane(plan, *each), each[1].shape) for each in zip(plan.factors, sizes, strict=True)
    ]
    relative, absolute = transform_error(plan.terms_per_element, arithmetic.storage, arithmetic.precision)
    error = relative * _largest_in_plane(plan, plan.result, follow(*largest)) + absolute
    return Balls(result.mid, np.where(np.isnan(error), np.inf, result.radius + error))


def _largest_in_plane(plan: Product, access: Access, sizes: Array) -> Array:
    spatial = {*plan.slides, *plan.slides.values()}
    axes = tuple(axis for axis, index in enumerate(access.indices) if spatial & {*index.steps})
    return np.asarray(sizes.max(axes, keepdims=True, initial=0))


def _with_padding(plan: Product, result: Balls, factors: list[Balls]) -> Balls:
    """Opens the sums in which a kernel may multiply an infinity or NaN by a zero of the padding, or between taps."""
    for access, factor in zip(plan.factors, factors, strict=True):
        if not factor.is_finite:
            reached = contract(plan.reach_of(access), [(~np.isfinite(factor.mid)).astype(np.float64)[None]])
            result = result.opened((reached.reshape(result.mid.shape) > 0) & ~np.isnan(result.mid))
    return result


def cumprod(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    """A scan may multiply any run of neighbours first, and that may overflow or underflow where no result does."""
    (axis,) = node.setting
    mid, size = np.cumprod(x.mid, axis), np.cumprod(x.size, axis)
    carried = 0 if x.is_exact else np.maximum(size - np.cumprod(np.abs(x.finite), axis), 0)
    logs = np.cumsum(np.log(np.where(x.size > 0, x.size, 1)), axis)
    rise = np.maximum.accumulate(logs - np.minimum(np.minimum.accumulate(logs, axis), 0), axis)
    fall = np.minimum.accumulate(logs - np.maximum(np.maximum.accumulate(logs, axis), 0), axis)
    roundings = np.cumsum((np.abs(x.mid) != 1) | (x.radius > 0), axis)
    error = np.expm1(arithmetic.growth(roundings)) * size + np.where(
        fall < np.log(arithmetic.underflow / arithmetic.step), size, 0
    )
    result = arithmetic.rounded(mid, carried, error + arithmetic.underflow * np.exp(rise) * (size > 0))
    is_wild = np.logical_or.accumulate(np.isinf(x.mid) | x.is_open, axis)
    return result.opened(is_wild | (rise > np.log(arithmetic.largest) - 1))


def sort(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    (axis,) = node.setting
    mid, low, high = (np.sort(each, axis) for each in (x.mid, x.low, x.high))
    radius = np.maximum(distance(low, mid), distance(high, mid))
    return Balls(mid, radius, x.floor).opened(np.asarray(x.is_open.any(axis, keepdims=True)))


def argsort(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    """A position is sure if its ball lies above all that come before it, and below all that come after."""
    (axis,) = node.setting
    order = np.argsort(x.mid, axis, kind="stable")
    low, high = (np.moveaxis(np.take_along_axis(each, order, axis), axis, 0) for each in (x.low, x.high))
    is_apart = np.maximum.accumulate(high)[:-1] < np.minimum.accumulate(low[::-1])[::-1][1:]
    ends = np.ones((1, *low.shape[1:]), bool)
    is_sure = np.concatenate([ends, is_apart]) & np.concatenate([is_apart, ends])
    radius = np.where(np.moveaxis(is_sure, 0, axis), 0, len(low)).astype(arithmetic.real)
    return Balls(order.astype(arithmetic.real), radius, 0)


def _contenders(node: Node, x: Balls) -> Array:
    """Marks the elements that may be the greatest of their row."""
    return np.asarray(x.high >= x.low.max(node.setting, keepdims=True, initial=-np.inf))


def argmax(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    """Of exactly equal values the first wins. Where rounding decides, any contender may."""
    (axis,) = node.setting
    mid = np.argmax(x.mid, axis, keepdims=True).astype(arithmetic.real)
    if x.is_exact:
        return Balls.exact(mid, 0)
    places = np.arange(x.mid.shape[axis]).reshape(-1, *(1,) * (x.mid.ndim - axis - 1))
    radius = np.where(_contenders(node, x), np.abs(places - mid), 0).max(axis, keepdims=True)
    return Balls(mid, radius, 0).opened(np.asarray(x.is_open.any(axis, keepdims=True)))


def share_of_max(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    wins, may_win = x.mid == x.mid.max(node.setting, keepdims=True, initial=-np.inf), _contenders(node, x)
    mid = wins.astype(arithmetic.real) / wins.sum(node.setting, keepdims=True)
    is_contested = may_win & (may_win.sum(node.setting, keepdims=True) > 1)
    radius = np.where(is_contested, np.maximum(mid, 1 - mid), 0)
    return Balls(mid, radius, 0).opened(np.isnan(mid) | x.is_open.any(node.setting, keepdims=True))


def power(arithmetic: Arithmetic, node: Node, base: Balls, exponent: Balls) -> Balls:
    """It is furthest off at a corner of the two balls, or at a base of 0. A kernel may take `exp2(y * log2(x))`."""
    mid = np.asarray(np.power(base.mid, exponent.mid))
    bases = [base.mid] if base.is_exact else [base.low, base.high, np.where(base.may_be_zero, 0, base.mid)]
    exponents = [exponent.mid] if exponent.is_exact else [exponent.low, exponent.high]
    carried = reduce(np.maximum, [distance(np.power(x, y), mid) for x in bases for y in exponents])
    size = np.where(np.isfinite(mid), np.abs(mid), 0) + carried
    logarithm = np.abs(np.log(np.where(base.size > 0, base.size, 1)))
    in_exponent = exponent.size * (arithmetic.relative_error("log") * logarithm + arithmetic.absolute_error("log"))
    result = arithmetic.rounded(mid, carried, (arithmetic.relative_error("exp") + np.expm1(in_exponent)) * size)
    is_unsure = ~np.isfinite(mid) & ~np.isnan(base.mid) & ~np.isnan(exponent.mid)
    return result.opened(any_open(base, exponent) | is_unsure)


def _periodic(name: str, function: Callable[[Array], Array]) -> Rule:
    """Returns the rule of the sine or the cosine, whose angle a kernel may round as it reduces that."""

    def rule(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
        carried = np.minimum(x.radius + 2 * roundoff(arithmetic.wide) * x.size, 2)
        return arithmetic.rounded(function(x.mid), carried, arithmetic.absolute_error(name)).opened(any_open(x))

    return rule


def floor(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    mid = np.asarray(np.floor(x.mid))
    radius = np.maximum(distance(np.floor(x.low), mid), distance(np.floor(x.high), mid))
    return Balls(mid, np.asarray(radius), float(np.floor(x.floor))).opened(any_open(x))


def whole(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    return Balls(x.mid, np.asarray(np.floor(x.radius)), x.floor)


def pivot(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    return Balls.exact(x.finite)


def less_equal(arithmetic: Arithmetic, node: Node, a: Balls, b: Balls) -> Balls:
    may_turn = ((a.low <= b.high) & (a.high > b.low)) | any_open(a, b)
    return Balls(np.asarray(a.mid <= b.mid, arithmetic.real), np.asarray(may_turn, arithmetic.real), 0)


RULES: dict[str, Rule] = {
    **{rule.__name__: rule for rule in (literal, concatenate, gather, scatter, product, cumprod, sort, argmax)},
    **{rule.__name__: rule for rule in (argsort, share_of_max, power, floor, whole, pivot, less_equal)},
    "detached": lambda arithmetic, node, x: x,
    "sin": _periodic("sin", np.sin),
    "cos": _periodic("cos", np.cos),
}
