"""A product in NumPy: the oracle's sums over the terms of an element, for every element at once."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw, spacing
from opconform.conformance.core.contraction import contract
from opconform.conformance.core.weights import NonFinite
from opconform.oracle import DType, Tensor
from opconform.oracle.bounds import Totals
from opconform.oracle.plan import Operands
from opconform.oracle.precision import Roundoffs
from opconform.oracle.product import BROADCAST, Access, Product

_SAFE_IN_FLOAT64 = 1e100  # the products of numbers from its reciprocal up to it neither overflow nor underflow


def factor_values(plan: Product, operands: Operands) -> list[Array]:
    """Returns each factor's elements in float64."""
    return [_values(operands.named[each.tensor]) for each in plan.factors]


def in_float64(plan: Product, operands: Operands) -> Array:
    """Returns the result as a legal kernel that computes in float64 gives it, before it is stored."""
    parts = (
        each.scale * contract(each, [x[None] for x in factor_values(each, operands)]) for each in plan.addends(operands)
    )
    return np.asarray(reduce(np.add, parts)[0])


def totals(plan: Product, operands: Operands, u: Roundoffs) -> tuple[Totals, NonFinite | None]:
    """Returns the sums over the finite terms, and those over the others if there are any."""
    addends = [(each, factor_values(each, operands)) for each in plan.addends(operands)]
    finite = Totals(*reduce(np.add, (_finite_totals(*each, u) for each in addends)))
    wild = [_non_finite_totals(each, values) for each, values in addends if each.scale and not _are_finite(values)]
    if not wild:
        return finite, None
    signed, nans, count = reduce(np.add, wild)
    return finite, NonFinite(signed, count, count, nans, count)


def may_be_nan(plan: Product, operands: Operands, largest: float = np.finfo(float).max) -> Array:
    """Marks the elements in which a legal kernel may multiply an infinity or NaN by a zero that is no true factor.

    A factor past `largest` counts as an infinity.
    """
    marks = np.zeros(plan.outputs, bool)
    for each in plan.addends(operands):
        values = factor_values(each, operands)
        for k, factor in enumerate(each.factors):
            if (each.slides or not each.scale) and (wild := ~(abs(values[k]) <= largest)).any():
                in_terms = _counted(each, k, wild) if each.scale else 0
                marks |= contract(each.reach_of(factor), [wild[None] * 1.0])[0] > in_terms
    return marks


def reading(plan: Product, operands: Operands, marked: Callable[[Array], Array]) -> Array:
    """Marks the elements that have a term with a marked factor."""
    marks = np.zeros(plan.outputs, bool)
    for each in plan.addends(operands):
        for k, values in enumerate(factor_values(each, operands)):
            if (own := marked(values)).any():
                marks |= _counted(each, k, own) > 0
    return marks


def plane_sizes(plan: Product, operands: Operands) -> Array:
    """Returns a bound on every sum in each element's plane, as if each window held the plane's largest value.

    It is not finite where the plane, or a kernel that slides over it, holds an infinity or NaN.
    """
    spatial = {*plan.slides, *plan.slides.values()}
    layers, factors = [], []
    for factor, values in zip(plan.factors, factor_values(plan, operands), strict=True):
        axes = tuple(k for k, index in enumerate(factor.indices) if spatial & {*index.steps})
        sizes = abs(values).reshape(factor.shape)
        slides = plan.is_kernel(factor) or (plan.is_kernel(plan.result) and not plan.is_windowed(factor))
        sizes = sizes.sum(axes, keepdims=True) if slides else sizes.max(axes, keepdims=True, initial=0)
        layers.append(sizes.reshape(1, -1))
        factors.append(_planes_of(factor, spatial))
    planes = Product.over(plan.loops, _planes_of(plan.result, spatial), *factors)
    return np.broadcast_to(contract(planes, layers).reshape(planes.result.shape), plan.result.shape).ravel()


def _planes_of(access: Access, spatial: set[str]) -> Access:
    """Returns the access to a tensor that has one element for each plane."""
    pairs = [(1, BROADCAST) if spatial & {*index.steps} else (n, index) for n, index in zip(*access[1:], strict=True)]
    return Access(access.tensor, tuple(n for n, _ in pairs), [index for _, index in pairs])


def _values(tensor: Tensor) -> Array:
    with np.errstate(invalid="ignore"):
        return numbers(raw(tensor), tensor.dtype).astype(np.float64)


def _are_finite(values: Sequence[Array]) -> bool:
    return all(np.isfinite(each).all() for each in values)


def _counted(plan: Product, k: int, marks: Array) -> Array:
    """Counts each element's terms in which factor `k` is marked."""
    layers = [np.ones((1, np.prod(each.shape, dtype=int))) for each in plan.factors]
    layers[k] = marks[None] * 1.0
    return np.asarray(contract(plan, layers)[0])


def _finite_totals(plan: Product, values: Sequence[Array], u: Roundoffs) -> Array:
    """Returns the rows of `Totals`."""
    real, finite = type(u.arithmetic), [np.isfinite(each) for each in values]
    tame = [np.where(mask, each, 0) for mask, each in zip(finite, values, strict=True)]
    layers = [_finite_layers(*each, u.operands) for each in zip(tame, finite, strict=True)]
    are_extreme = real is not float and any(_has_extremes(abs(each)) for each in tame)
    sums = contract(plan, [each.astype(real) for each in layers] if are_extreme else layers).astype(real, copy=False)
    mid, size, count, terms, whole, grown, *widened = sums
    if real is not float and not are_extreme and (terms > whole).any():  # only the middle needs more than float64
        mid = contract(plan, [each[None].astype(real) for each in tame])[0]
    magnitude = widened[0] if widened else size
    # Each term adds `(|a| + 1) * (|b| + 1) - 1` to the reach: its size, and those of its factors.
    reach = np.maximum(grown - terms, size)
    fractional = terms - whole + (magnitude > size) if plan.scale % 1 == 0 else terms
    return np.stack([plan.scale * mid, abs(plan.scale) * size, abs(plan.scale) * magnitude, count, reach, fractional])


def _finite_layers(values: Array, finite: Array, narrow: DType | None) -> Array:
    sizes = abs(values)
    layers = [values, sizes, values != 0, finite, finite & (values == np.rint(values)), sizes + finite]
    if narrow:
        step = spacing(narrow, sizes)
        layers.append(sizes + step * (sizes % step > 0))
    return np.array(layers, np.float64)


def _has_extremes(sizes: Array) -> bool:
    return bool(((sizes > _SAFE_IN_FLOAT64) | ((sizes > 0) & (sizes < 1 / _SAFE_IN_FLOAT64))).any())


def _non_finite_totals(plan: Product, values: Sequence[Array]) -> Array:
    """Returns the sum of the signs of the infinite terms, the count of the NaN ones, and the count of both."""

    def layers(own: Array) -> Array:
        signs, finite = (own > 0) * 1.0 - (own < 0), np.isfinite(own)  # a NaN has no sign
        return np.array([signs, abs(signs), np.ones(len(own)), signs * finite, abs(signs) * finite, finite])

    sums = contract(plan, list(map(layers, values)))
    signed, infinite, count = sums[:3] - sums[3:]  # a sum over all terms, less that over the finite ones
    return np.stack([np.sign(plan.scale) * signed, count - infinite, count])
