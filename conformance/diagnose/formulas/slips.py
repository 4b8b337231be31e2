"""The slips of the pen that one step of a formula invites."""

from collections.abc import Iterator, Sequence

from opconform.conformance.diagnose.formulas.text import mention, shown
from opconform.oracle.formulas.nodes import Node, absolute, constant, elementwise, sqrt, square

_CONFUSED = {
    "add": ["subtract", "maximum"],
    "subtract": ["add"],
    "multiply": ["divide"],
    "divide": ["multiply"],
    "rsqrt": ["sqrt"],
    "sqrt": ["rsqrt"],
    "square": ["absolute"],
    "erf": ["tanh"],
    "tanh": ["erf", "sigmoid"],
    "sigmoid": ["tanh"],
    "sum": ["mean"],
    "mean": ["sum"],
    "max": ["sum"],
    "softmax": ["log_softmax"],
    "log_softmax": ["softmax"],
}
_MAY_BE_SKIPPED = ("square", "sqrt", "exp", "log", "erf", "tanh", "sigmoid", "absolute", "negate", "cumsum")


def slips_of(node: Node, earlier: Sequence[Node]) -> Iterator[Node]:
    """Yields what a kernel may compute in place of a step, the likeliest first. `earlier` are the named values."""
    kind, args = node.primitive, node.args
    if kind in ("add", "subtract", "multiply", "divide", "maximum"):
        # A tensor that only a number stands for would mostly do as 0 does, and that is plainer.
        yield from (each for each in args if kind in ("add", "subtract") or each.shape or not node.shape)
        yield constant(0)
    elif kind in _MAY_BE_SKIPPED:
        yield args[0]
    for other in _CONFUSED.get(kind, ()):
        yield Node(other, args, node.shape, node.setting)
    if kind in ("subtract", "divide"):
        yield elementwise(kind, *args[::-1])
    elif kind == "rsqrt":
        yield 1 / args[0]
    elif kind == "cumsum":
        yield node - args[0]
        yield node.with_args(args[0].flip(*node.setting)).flip(*node.setting)
    elif kind in ("sigmoid", "exp", "softmax", "log_softmax"):
        yield node.with_args(-args[0])
    elif kind == "squared_deviations":
        yield square(args[0]).sum(node.setting)
        yield absolute(args[0] - args[0].mean(node.setting)).sum(node.setting)
    for place, arg in enumerate(args):
        if shown(arg).name:
            others = (each for each in earlier if each.shape == arg.shape and each.name != mention(arg))
            yield from (node.with_args(*args[:place], each, *args[place + 1 :]) for each in others)
    if kind in ("multiply", "divide"):
        yield sqrt(node)
        yield elementwise(kind, node, args[1])
