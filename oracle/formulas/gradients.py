"""Derives the backward of a formula, by the chain rule from its result to its operands."""

from collections.abc import Callable, Mapping, Sequence
from decimal import localcontext
from typing import NamedTuple

from opconform.oracle.formulas import extras
from opconform.oracle.formulas.elementary import CONTEXT, PI
from opconform.oracle.formulas.nodes import (
    Node,
    constant,
    either,
    exp,
    in_order,
    less,
    log,
    positions,
    square,
    stored,
    where,
)

with localcontext(CONTEXT):
    _SLOPE_OF_ERF = 2 / PI.sqrt()

# From the gradient of a node, the node and its arguments, a rule gives the gradient of each, before any sum that
# undoes a broadcast. It gives None for an argument that has none.
_Gradients = Sequence[Node | None]
_Rule = Callable[..., _Gradients]
_CONSTANT_IN_PIECES = {"less", "less_equal", "floor", "whole", "pivot", "detached", "argmax", "argsort", "share_of_max"}
_FROM_THE_RESULT = {"divide", "sqrt", "rsqrt", "exp", "tanh", "sigmoid"}


class Stated(NamedTuple):
    """A backward that was written by hand, for a layer whose kernels use a form of their own."""

    inputs: Sequence[Node]
    backward: Callable[[Node], _Gradients]


def gradients(
    result: Node, grad_output: Node, operands: Sequence[Node], stated: Mapping[Node, Stated] = {}
) -> list[Node]:
    """Returns the gradient of each operand. Wherever the forward may store a value, so may the backward."""
    nodes, varying = in_order([result]), set(operands)
    for node in nodes:
        if node.primitive not in _CONSTANT_IN_PIECES and not varying.isdisjoint(node.args):
            varying.add(node)
    found = {result: grad_output}
    formats = {node.args[0]: node.setting for node in nodes if node.primitive == "stored"}
    narrowest = next(iter(formats.values()), None)
    for node in reversed(nodes):
        if node not in found or node not in varying or not node.args:
            continue
        inputs, backward = stated.get(node) or _derived(node, formats.get(node))
        for arg, gradient in zip(inputs, backward(found[node]), strict=True):
            if gradient is None or arg not in varying:
                continue
            if node in formats:
                gradient = stored(gradient, formats[node])
            gradient = gradient.sum_to(arg.shape)
            if arg in found:
                gradient = found[arg] + gradient
                if narrowest and (arg.primitive == "stored" or not arg.args):
                    gradient = stored(gradient, narrowest)
            found[arg] = gradient
    return [found.get(each) or constant(0).broadcast_to(each.shape) for each in operands]


def _derived(node: Node, stored_in: str | None) -> Stated:
    """A backward may start from the stored result, as those of `tanh` and `exp` usually do."""
    result = stored(node, stored_in) if stored_in and node.primitive in _FROM_THE_RESULT else node
    return Stated(node.args, lambda g: _RULES[node.primitive](g, result, *node.args))


def _step(a: Node, b: Node | float) -> Node:
    """Returns 1 where `a` is the greater and 0 where `b` is. At a tie it is a half, or anything from 0 to 1."""
    return where(less(b, a), 1, where(less(a, b), 0, either(0.5, 1)))


def _where(g: Node, node: Node, truth: Node, a: Node, b: Node) -> _Gradients:
    if node.setting == "kink":
        at, x = truth.args
        return None, g * _step(x, at), g * _step(at, x)
    return None, where(truth, g, 0), where(truth, 0, g)


def _power(g: Node, y: Node, base: Node, exponent: Node) -> _Gradients:
    if exponent.primitive == "constant":  # so that a whole exponent stays whole
        return g * exponent * extras.power(base, exponent.setting - 1), None
    return g * exponent * extras.power(base, exponent - 1), g * y * log(base)


def _softmax(g: Node, node: Node, x: Node) -> _Gradients:
    return (node * (g - (g * node).sum(node.setting)),)


def _cumprod(g: Node, node: Node, x: Node) -> _Gradients:
    """Works out the running products with each factor left out in turn, and so divides by no zero."""
    (axis,), rank = node.setting, len(x.shape)
    length = x.shape[axis]
    along = positions(length).reshape((length, *(1,) * (rank - axis - 1)))
    left_out = positions(length).reshape((length, *(1,) * rank))
    products = extras.cumprod(where(extras.equal(along, left_out), 1, x), axis + 1)
    sums = where(less(along, left_out), 0, products * g).sum((axis + 1,))
    order = [axis + 1, *range(1, axis + 1), 0, *range(axis + 2, rank + 1)]
    return (sums.permute(order).reshape(x.shape),)


def _concatenate(g: Node, node: Node, *parts: Node) -> _Gradients:
    pieces, start = [], 0
    for part in parts:
        pieces.append(g.take(node.setting, range(start, start + part.shape[node.setting])))
        start += part.shape[node.setting]
    return pieces


def _gather(g: Node, node: Node, x: Node, index: Node) -> _Gradients:
    (axis,) = node.setting
    before, after = g.shape[: axis + 1], g.shape[axis + 1 :]
    sources = positions(x.shape[axis]).reshape((x.shape[axis], *(1,) * len(after)))
    is_read = extras.equal(index.reshape((*before, 1, *after)), sources)
    return where(is_read, g.reshape((*before, 1, *after)), 0).sum((axis,)).reshape(x.shape), None


def _product(g: Node, node: Node, first: Node, second: Node) -> _Gradients:
    plans = [node.setting.gradient_of(each.tensor) for each in node.setting.factors]
    return extras.product(plans[0], g, second), extras.product(plans[1], g, first)


_RULES: dict[str, _Rule] = {
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -g * y / b),
    "negate": lambda g, y, x: (-g,),
    "absolute": lambda g, y, x: (g * where(less(0, x), 1, where(less(x, 0), -1, either(0, 1))),),
    "square": lambda g, y, x: (2 * g * x,),
    "sqrt": lambda g, y, x: (0.5 * g / y,),
    "rsqrt": lambda g, y, x: (-0.5 * g * y * square(y),),
    "exp": lambda g, y, x: (g * y,),
    "log": lambda g, y, x: (g / x,),
    "erf": lambda g, y, x: (g * exp(-square(x)) * _SLOPE_OF_ERF,),
    "tanh": lambda g, y, x: (g * (1 - square(y)),),
    "sigmoid": lambda g, y, x: (g * y * (1 - y),),
    "sin": lambda g, y, x: (g * extras.cos(x),),
    "cos": lambda g, y, x: (-g * extras.sin(x),),
    "power": _power,
    "maximum": lambda g, y, a, b: (g * _step(a, b), g * _step(b, a)),
    "where": _where,
    "stored": lambda g, y, x: (stored(g, y.setting),),
    "either": lambda g, y, own, other: (g, None),
    "sum": lambda g, y, x: (g.broadcast_to(x.shape),),
    "mean": lambda g, y, x: ((g / max(x.count(y.setting), 1)).broadcast_to(x.shape),),
    "max": lambda g, y, x: (g * extras.share_of_max(x, y.setting),),
    "squared_deviations": lambda g, y, x: (2 * g * (x - x.mean(y.setting)),),
    "cumsum": lambda g, y, x: (g.flip(*y.setting).cumsum(*y.setting).flip(*y.setting),),
    "cumprod": _cumprod,
    "softmax": _softmax,
    "masked_softmax": _softmax,
    "log_softmax": lambda g, y, x: (g - exp(y) * g.sum(y.setting),),
    "matmul": lambda g, y, a, b: (g @ b.transposed, a.transposed @ g),
    "product": _product,
    "reshape": lambda g, y, x: (g.reshape(x.shape),),
    "broadcast": lambda g, y, x: (g,),
    "permute": lambda g, y, x: (g.permute([y.setting.index(axis) for axis in range(len(x.shape))]),),
    "take": lambda g, y, x: (extras.scatter(g, y.setting[0], y.setting[1], x.shape[y.setting[0]]),),
    "concatenate": _concatenate,
    "gather": _gather,
    "scatter": lambda g, y, x: (g.take(*y.setting),),
    "sort": lambda g, y, x: _gather(g, y, x, extras.argsort(x, *y.setting))[:1],
}
