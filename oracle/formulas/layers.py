"""The layers that several ops are made of, as formulas. Each returns its output and its backward.

A user's function is traced to these too, so that the same kernels are legal for it.
"""

from collections.abc import Callable
from decimal import Decimal, localcontext
from math import inf, nan
from typing import NamedTuple

from opconform.oracle.formulas.elementary import CONTEXT, PI
from opconform.oracle.formulas.nodes import (
    Axes,
    Node,
    Value,
    constant,
    either,
    erf,
    exp,
    less,
    positions,
    rsqrt,
    sigmoid,
    square,
    stored,
    tanh,
    unless_overflow,
    where,
)
from opconform.oracle.tensor import Shape

with localcontext(CONTEXT):
    _ROOT_OF_HALF, _NORMAL_PEAK = Decimal("0.5").sqrt(), 1 / (2 * PI).sqrt()
    _TANH_SLOPE, _TANH_CUBIC = (2 / PI).sqrt(), Decimal("0.044715")


class Layer(NamedTuple):
    output: Node
    backward: Callable[[Node], tuple[Node, ...]]  # gives the gradient of each floating tensor but a mask


def softmax(x: Node, axes: Axes) -> Layer:
    output = x.softmax(axes).named("y")

    def backward(g: Node) -> tuple[Node]:
        y = stored(output)
        return (y * (g - (g * y).sum(axes)),)

    return Layer(output, backward)


def log_softmax(x: Node, axes: Axes) -> Layer:
    output = x.log_softmax(axes).named("y")
    return Layer(output, lambda g: (g - exp(stored(output)) * g.sum(axes),))


def mean(x: Node, axes: Axes) -> Layer:
    count = constant(max(x.count(axes), 1)).named("n")
    return Layer(x.mean(axes), lambda g: ((g / count).broadcast_to(x.shape),))


def variance(x: Node, axes: Axes, correction: float) -> Layer:
    """With too few elements for the correction, the divisor is 0."""
    n = x.count(axes)
    factor = (1 / constant(n - correction).named("divisor") if n > correction else constant(inf)).named("factor")
    squares = x.squared_deviations(axes)
    if not n or 1 == n <= correction:  # no legal kernel finds a deviation here, so this is surely 0 / 0
        squares = where(0, squares, nan)
    return Layer(squares * factor, lambda g: (2 * factor * g * (x - x.mean(axes).named("mean")),))


def normalization(
    x: Node, axes: Axes, eps: float, weight: Node | None, bias: Node | None, affine: Shape, *, centered: bool = True
) -> Layer:
    """Scales each row to a mean square of 1, once it is `centered`. Any weight and bias have the shape `affine`."""
    centre = x.mean(axes).named("mean")
    if centered:
        deviation = (x - centre).named("deviation")
        spread = (x.squared_deviations(axes) / constant(x.count(axes)).named("n")).named("variance")
    else:
        deviation, spread = x, square(x).mean(axes).named("mean_square")
    rstd = rsqrt(spread + constant(eps).named("eps")).named("rstd")
    normalized = (deviation * rstd).named("xhat")
    scaled = (normalized * weight).named("scaled") if weight else normalized.also_called("scaled")
    padded = (1,) * (len(x.shape) - len(affine)) + affine
    shared = tuple(axis for axis, size in enumerate(padded) if size == 1)

    def backward(g: Node) -> tuple[Node, ...]:
        h = (g * weight).named("h") if weight else g.also_called("h")
        moment = (h * x).mean(axes)
        xhat = unless_overflow(stored(normalized), moment)  # a kernel may recover it from the stored output
        xhat = unless_overflow(xhat, (g * deviation).mean(axes))  # or sum first, and only then scale and weight
        across = h - h.mean(axes) if centered else h
        grad_input = rstd * (across - xhat * (h * xhat).mean(axes))
        # Multiplied out, it leaves the range of the arithmetic in other places.
        slope = (moment - centre * h.mean(axes) if centered else moment) * (square(rstd) * rstd)
        multiplied_out = rstd * across - unless_overflow(slope, slope * x.count(axes)) * deviation
        grad_input = either(grad_input, unless_overflow(multiplied_out, (h * rstd).sum(axes)))
        grad_weight, grad_bias = ((each.sum(shared).reshape(affine)) for each in (g * xhat, g))
        return (grad_input, grad_weight, grad_bias) if centered else (grad_input, grad_weight)

    return Layer(scaled + bias if bias else scaled, backward)


def gelu(x: Node, approximate: str) -> Layer:
    exact, by_tanh = _gelu_by_erf(x), _gelu_by_tanh(x)
    own, other = (by_tanh, exact) if approximate == "tanh" else (exact, by_tanh)
    gate, slope = (either(a, b, ("gelu", "either")) for a, b in zip(own, other, strict=True))
    return Layer(x * gate, lambda g: (g * (gate + x * slope),))


def _gelu_by_erf(x: Node) -> tuple[Node, Node]:
    """Returns what `x` is multiplied by, and the derivative of that."""
    gate = 0.5 * (1 + erf(x * _ROOT_OF_HALF))
    return gate.named("gate"), (exp(-0.5 * square(x)) * _NORMAL_PEAK).named("slope")


def _gelu_by_tanh(x: Node) -> tuple[Node, Node]:
    t = tanh(x * (1 + square(x) * _TANH_CUBIC) * _TANH_SLOPE)
    slope = 0.5 * (1 - square(t)) * (1 + 3 * square(x) * _TANH_CUBIC) * _TANH_SLOPE
    return (0.5 * (1 + t)).named("gate"), slope.named("slope")


def silu(x: Node) -> Layer:
    s = sigmoid(x)
    return Layer(x * s, lambda g: (g * s * (1 + x * (1 - s)),))


def additive_mask(kept: Node) -> Node:
    return where(kept, 0, -inf)


def causal_mask(queries: int, keys: int) -> Node:
    """Returns the additive mask under which query `i` sees keys 0 to `i`."""
    last_seen = positions(queries).reshape((queries, 1)).named("last_key")
    return where(less(last_seen, positions(keys)), -inf, 0)


def attention(query: Node, key: Node, value: Node, mask: Node | None, scale: Value | None) -> Layer:
    """`mask` is additive. The leading axes of all four broadcast."""
    factor = (rsqrt(max(query.shape[-1], 1)) if scale is None else constant(scale)).named("scale")
    scores = ((query @ key.transposed) * factor).named("scores")
    logits = scores.also_called("logits")
    if mask:  # a kernel may skip a masked key, and so not see a NaN in it
        mask = mask.also_called("mask")
        masked = scores + mask
        logits = either(masked, where(less(-inf, mask), masked, -inf)).named("logits")
    last = (len(logits.shape) - 1,)
    p = stored(stored(logits.masked_softmax(last).named("p")))  # the sum may be of rounded probabilities too
    output = (p @ value).named("output")

    def backward(g: Node) -> tuple[Node, ...]:
        grad_p, across = g @ value.transposed, (len(g.shape) - 1,)
        # A kernel that stores its probabilities sums over those, and so overflows elsewhere than a blockwise one.
        delta = either((g * stored(output)).sum(across), (p * grad_p).sum(across)).named("delta")
        grad_logits = p * (grad_p - delta)
        if mask:
            grad_logits = either(grad_logits, where(less(-inf, mask), grad_logits, 0))
        grad_scores = stored(stored(grad_logits) * factor).named("grad_scores")
        gradients = grad_scores @ key, grad_scores.transposed @ query, p.transposed @ g
        return tuple(each.sum_to(of.shape) for each, of in zip(gradients, (query, key, value), strict=True))

    return Layer(output, backward)


def grouped_attention(query: Node, key: Node, value: Node, mask: Node | None, scale: Value | None) -> Layer:
    """Is `attention` in which each head of the key and of the value serves a run of the query's heads."""
    heads = query.shape[-3]

    def in_groups(x: Node) -> Node:
        *batch, own, rows, columns = x.shape
        return x.reshape((*batch, own, 1, rows, columns))

    def repeated(x: Node) -> Node:
        *batch, own, rows, columns = x.shape
        copies = in_groups(x).broadcast_to((*batch, own, heads // own, rows, columns))
        return copies.reshape((*batch, heads, rows, columns)).named(x.name)

    def summed(gradient: Node, x: Node) -> Node:
        *batch, own, rows, columns = x.shape
        # Each query head's part may be stored before the parts are added.
        return (
            stored(gradient)
            .reshape((*batch, own, heads // own, rows, columns))
            .sum_to(in_groups(x).shape)
            .reshape(x.shape)
        )

    if key.shape[-3] == value.shape[-3] == heads:
        return attention(query, key, value, mask, scale)
    shared = [x if x.shape[-3] == heads else repeated(x) for x in (key, value)]
    inner = attention(query, shared[0], shared[1], mask, scale)

    def backward(g: Node) -> tuple[Node, ...]:
        grad_query, grad_key, grad_value = inner.backward(g)
        return grad_query, summed(grad_key, key), summed(grad_value, value)

    return Layer(inner.output, backward)
