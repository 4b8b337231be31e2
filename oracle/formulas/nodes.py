"""A formula is a graph of nodes. Each applies one primitive to whole tensors, which broadcast as in NumPy.

Nothing is computed here. `exact.py` says what each primitive means, and the judge has a rule for how far a kernel's
own may stray. A reduction keeps the axes that it reduces, with a size of 1. A truth is 1 or 0.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import zip_longest
from math import prod
from typing import Any

from opconform.oracle.tensor import Shape

Axes = tuple[int, ...]  # sorted, and none negative


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    primitive: str
    args: tuple["Node", ...]
    shape: Shape
    setting: Any = None  # whatever else the primitive needs, such as its axes
    name: str = ""  # by which an explanation speaks of it

    def named(self, name: str) -> "Node":
        return replace(self, name=name)

    def also_called(self, name: str) -> "Node":
        """Gives a value a second name, for a step that this call skips. So every call is spoken of alike."""
        return Node("reshape", (self,), self.shape, name=name)

    def with_args(self, *args: "Node") -> "Node":
        return replace(self, args=args)

    def __add__(self, other: "Value") -> "Node":
        return elementwise("add", self, other)

    def __radd__(self, other: "Value") -> "Node":
        return elementwise("add", other, self)

    def __sub__(self, other: "Value") -> "Node":
        return elementwise("subtract", self, other)

    def __rsub__(self, other: "Value") -> "Node":
        return elementwise("subtract", other, self)

    def __mul__(self, other: "Value") -> "Node":
        return elementwise("multiply", self, other)

    def __rmul__(self, other: "Value") -> "Node":
        return elementwise("multiply", other, self)

    def __truediv__(self, other: "Value") -> "Node":
        return elementwise("divide", self, other)

    def __rtruediv__(self, other: "Value") -> "Node":
        return elementwise("divide", other, self)

    def __neg__(self) -> "Node":
        return elementwise("negate", self)

    def __matmul__(self, other: "Node") -> "Node":
        """Multiplies matrices, whose leading axes broadcast."""
        batch = broadcast_shapes(self.shape[:-2], other.shape[:-2])
        return Node("matmul", (self, other), (*batch, self.shape[-2], other.shape[-1]))

    def count(self, axes: Axes) -> int:
        return prod(self.shape[axis] for axis in axes)

    def sum(self, axes: Axes) -> "Node":
        return self._reduced("sum", axes)

    def mean(self, axes: Axes) -> "Node":
        return self._reduced("mean", axes)

    def max(self, axes: Axes) -> "Node":
        """The greatest element, or NaN if there is one."""
        return self._reduced("max", axes)

    def squared_deviations(self, axes: Axes) -> "Node":
        """The sum of the squares of the differences from the mean."""
        return self._reduced("squared_deviations", axes)

    def cumsum(self, axis: int) -> "Node":
        return Node("cumsum", (self,), self.shape, (axis,))

    def softmax(self, axes: Axes) -> "Node":
        """Gives NaN throughout a row that holds NaN or +inf, or only -inf."""
        return Node("softmax", (self,), self.shape, axes)

    def masked_softmax(self, axes: Axes) -> "Node":
        """Is `softmax`, except that a row of only -inf gives zeros."""
        return Node("masked_softmax", (self,), self.shape, axes)

    def log_softmax(self, axes: Axes) -> "Node":
        return Node("log_softmax", (self,), self.shape, axes)

    def reshape(self, shape: Sequence[int]) -> "Node":
        return self if tuple(shape) == self.shape else Node("reshape", (self,), tuple(shape))

    def broadcast_to(self, shape: Sequence[int]) -> "Node":
        return self if tuple(shape) == self.shape else Node("broadcast", (self,), tuple(shape))

    def permute(self, order: Sequence[int]) -> "Node":
        return Node("permute", (self,), tuple(self.shape[axis] for axis in order), tuple(order))

    def take(self, axis: int, positions: Sequence[int]) -> "Node":
        """Picks positions along one axis. That is a slice, a flip or a repeat."""
        shape = (*self.shape[:axis], len(positions), *self.shape[axis + 1 :])
        return Node("take", (self,), shape, (axis, positions))

    def flip(self, axis: int) -> "Node":
        return self.take(axis, range(self.shape[axis])[::-1])

    @property
    def transposed(self) -> "Node":
        """Has the last two axes exchanged."""
        *batch, rows, columns = range(len(self.shape))
        return self.permute([*batch, columns, rows])

    def sum_to(self, shape: Shape) -> "Node":
        """Undoes a broadcast from `shape`, by adding."""
        padded = (1,) * (len(self.shape) - len(shape)) + shape
        axes = tuple(axis for axis, size in enumerate(padded) if size != self.shape[axis])
        return (self.sum(axes) if axes else self).reshape(shape)

    def _reduced(self, primitive: str, axes: Axes) -> "Node":
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(self.shape))
        return Node(primitive, (self,), shape, axes)


Value = Node | float | Decimal


def operand(name: str, shape: Shape) -> Node:
    return Node("operand", (), shape, name, name)


def constant(value: Value) -> Node:
    return value if isinstance(value, Node) else Node("constant", (), (), value)


def positions(count: int) -> Node:
    """Returns 0, 1, 2 and so on."""
    return Node("positions", (), (count,))


def elementwise(primitive: str, *values: Value, setting: Any = None) -> Node:
    args = tuple(map(constant, values))
    return Node(primitive, args, broadcast_shapes(*(each.shape for each in args)), setting)


def _function(primitive: str) -> Callable[..., Node]:
    return lambda *values: elementwise(primitive, *values)


exp, log, erf, tanh, sigmoid = map(_function, ("exp", "log", "erf", "tanh", "sigmoid"))
square, sqrt, rsqrt, absolute = map(_function, ("square", "sqrt", "rsqrt", "absolute"))
maximum, less, where = map(_function, ("maximum", "less", "where"))


def stored(value: Node, dtype: str = "storage") -> Node:
    """Marks a value that a kernel may round to a dtype, which by default is that of the call."""
    return elementwise("stored", value, setting=dtype)


def either(value: Value, other: Value, declared: tuple[str, str] | None = None) -> Node:
    """Returns `value`, for which a kernel may give `other`. That may take a key and a value of its precision."""
    return elementwise("either", value, other, setting=declared)


def unless_overflow(value: Node, step: Node) -> Node:
    """Returns `value`, to which a kernel may come by way of `step`. Where that overflows, any result is legal."""
    return elementwise("unless_overflow", value, step)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Raises ValueError if they do not broadcast."""
    sizes = [set(each) - {1} for each in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)]
    if any(len(each) > 1 for each in sizes):
        raise ValueError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
    return tuple(max(each, default=1) for each in sizes[::-1])


def in_order(results: Iterable[Node]) -> list[Node]:
    """Lists every node that the results need, each after its arguments."""
    done: dict[Node, None] = {}
    waiting = list(results)[::-1]
    while waiting:
        missing = [each for each in waiting[-1].args if each not in done]
        if missing:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)


def rewritten(results: Sequence[Node], change: Callable[[Node], Node | None]) -> list[Node]:
    """Returns the results of a formula in which `change` has replaced some nodes. It gives None for the others."""
    new: dict[Node, Node] = {}
    for node in in_order(results):
        args = tuple(new[each] for each in node.args)
        same = node if args == node.args else node.with_args(*args)
        new[node] = change(same) or same
    return [new[each] for each in results]
