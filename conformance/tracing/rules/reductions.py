"""The ops that combine the elements along some axes."""

from collections.abc import Sequence
from math import inf
from typing import Any

from opconform.conformance.tracing.rules.pointwise import truth
from opconform.conformance.tracing.rules.table import Call, axes_of, axis_of, rule, total, with_an_axis
from opconform.oracle.formulas import extras, layers
from opconform.oracle.formulas.nodes import Node, absolute, exp, log, maximum, sqrt, square

Dims = int | Sequence[int] | None


@rule("sum")
def added(x: Node, call: Call, dim: Dims = None, dims: Dims = None) -> Node:
    axes = axes_of(x, dims if dim is None else dim)
    return total(x, axes) if call.dtype.inexact else x.sum(axes)


@rule()
def mean(x: Node, dim: Dims = None) -> Node:
    return x.mean(axes_of(x, dim))


@rule()
def var(x: Node, dim: Dims = None, correction: float | None = None, unbiased: bool = True) -> Node:
    return layers.variance(x, axes_of(x, dim), unbiased if correction is None else correction).output


@rule()
def std(x: Node, dim: Dims = None, correction: float | None = None, unbiased: bool = True) -> Node:
    return sqrt(var(x, dim, correction, unbiased))


@rule()
def var_mean(x: Node, dim: Dims = None, correction: float | None = None, unbiased: bool = True) -> list[Node]:
    return [var(x, dim, correction, unbiased), mean(x, dim)]


@rule()
def std_mean(x: Node, dim: Dims = None, correction: float | None = None, unbiased: bool = True) -> list[Node]:
    return [std(x, dim, correction, unbiased), mean(x, dim)]


@rule(kind="exact")
def amax(x: Node, dim: Dims = None) -> Node:
    return x.max(axes_of(x, dim))


@rule(kind="exact")
def amin(x: Node, dim: Dims = None) -> Node:
    return -amax(-x, dim)


@rule(kind="exact")
def aminmax(x: Node, dim: Dims = None) -> list[Node]:
    return [amin(x, dim), amax(x, dim)]


@rule(kind="exact")
def argmax(x: Node, dim: int | None = None) -> Node:
    if dim is None or not x.shape:
        return extras.argmax(x.reshape((x.count(axes_of(x, None)),)), 0)
    return extras.argmax(x, axis_of(x, dim))


@rule(kind="exact")
def argmin(x: Node, dim: int | None = None) -> Node:
    return argmax(-x, dim)


@rule("max", kind="exact")
def greatest(x: Node, dim: int | None = None, other: Node | None = None) -> Any:
    if other:
        return maximum(x, other)
    return amax(x) if dim is None else [amax(x, dim), argmax(x, dim)]


@rule("min", kind="exact")
def least(x: Node, dim: int | None = None, other: Node | None = None) -> Any:
    if other:
        return extras.minimum(x, other)
    return amin(x) if dim is None else [amin(x, dim), argmin(x, dim)]


@rule("any", kind="exact")
def some(x: Node, dim: Dims = None) -> Node:
    return amax(truth(x), dim)


@rule("all", kind="exact")
def every(x: Node, dim: Dims = None) -> Node:
    return amin(truth(x), dim)


@rule("sort", kind="exact")
def in_sorted_order(x: Node, dim: int = -1, descending: bool = False) -> list[Node]:
    ascending = [each(with_an_axis(x), axis_of(x, dim)) for each in (extras.sort, extras.argsort)]
    return [each.flip(axis_of(x, dim)) if descending else each for each in ascending]


@rule(kind="exact")
def topk(x: Node, k: int, dim: int, largest: bool, sorted: bool) -> Any:
    return (
        [each.take(axis_of(x, dim), range(k)) for each in in_sorted_order(x, dim, largest)]
        if sorted
        else NotImplemented
    )


@rule()
def cumsum(x: Node, dim: int, call: Call) -> Node:
    return with_an_axis(x * 1 if call.dtype.inexact else x).cumsum(axis_of(x, dim))


@rule()
def cumprod(x: Node, dim: int) -> Node:
    return extras.cumprod(with_an_axis(x), axis_of(x, dim))


@rule("prod")
def multiplied(x: Node, dim: int | None = None) -> Node:
    row, axis = (x.reshape((x.count(axes_of(x, None)),)), 0) if dim is None or not x.shape else (x, axis_of(x, dim))
    return extras.cumprod(row, axis).take(axis, range(row.shape[axis])[-1:])


@rule()
def logsumexp(x: Node, dim: Dims, call: Call) -> Node:
    axes = axes_of(x, dim)
    top = extras.pivot(x.max(axes))
    return top + call.stored(log(call.stored(call.stored(exp(call.stored(x - top))).sum(axes))))


@rule("softmax", "_softmax")
def softmax(x: Node, dim: int, call: Call) -> Node:
    return call.layer(layers.softmax(x, axes_of(x, dim)), x)


@rule("_safe_softmax")
def masked_softmax(x: Node, dim: int) -> Node:
    return x.masked_softmax(axes_of(x, dim))


@rule("log_softmax", "_log_softmax")
def log_softmax(x: Node, dim: int, call: Call) -> Node:
    return call.layer(layers.log_softmax(x, axes_of(x, dim)), x)


@rule("linalg_vector_norm", "norm")
def vector_norm(x: Node, ord: float | None = None, p: float | None = None, dim: Dims = None) -> Node:
    order, axes = next((each for each in (ord, p) if each is not None), 2), axes_of(x, dim)
    if abs(order) == inf:
        return (amax if order > 0 else amin)(absolute(x), dim)
    if order in (0, 1):
        return total(absolute(x) if order else truth(x), axes)
    if order == 2:
        return sqrt(square(x).sum(axes))
    return extras.power(extras.power(absolute(x), float(order)).sum(axes), 1 / order)
