"""The table of rules, and what a rule is told of a call.

A rule is a function from a call's arguments, with a node for each tensor, to its results. It takes them by ATen's
names, except that the first goes by position. The tracer gives each result its shape, so a rule ignores `keepdim`.
A rule returns NotImplemented for an overload that it leaves to PyTorch's decomposition.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from opconform.oracle import DType, Shape
from opconform.oracle.formulas.gradients import Stated
from opconform.oracle.formulas.layers import Layer
from opconform.oracle.formulas.nodes import Axes, Node, constant, operand, stored

Function = TypeVar("Function", bound=Callable[..., Any])
# Whether an op may round, only picks or moves values, or gives another view of its first argument.
Kind = Literal["rounds", "exact", "view"]


class NoRule(Exception):
    """The function does something that no formula states. The message says what."""


@dataclass
class Notes:
    """What the rules of one trace record besides their nodes."""

    stated: dict[Node, Stated] = field(default_factory=dict)
    draws: dict[str, Callable[[], Any]] = field(default_factory=dict)  # a call draws that operand's values again
    needs_probabilities: bool = False  # an op refuses values outside 0 to 1, which on a GPU ends the process


class Call(NamedTuple):
    function: Any
    given: Mapping[str, Any]  # with PyTorch's own tensors
    shapes: Sequence[Shape]  # of the results
    dtype: DType  # of the first result
    notes: Notes
    writes: dict[str, Node]  # the rule enters here what the op leaves in an argument that it does not return

    @property
    def shape(self) -> Shape:
        return self.shapes[0]

    @property
    def is_narrow(self) -> bool:
        return self.dtype.kind == "float" and self.dtype.size < 4

    def stored(self, x: Node) -> Node:
        """Marks a value that PyTorch may round to a result's dtype, where that is narrower than float32."""
        return stored(x, self.dtype.name) if self.is_narrow else x

    def scalar(self, value: Node | float) -> Node:
        if isinstance(value, Node):
            return value
        number = constant(float(value))
        is_held = not self.is_narrow or self.dtype.decode(self.dtype.encode(float(value))) == value
        return number if is_held else self.stored(number)

    def layer(self, layer: Layer, *inputs: Node | None) -> Node:
        """Returns a layer's output, and keeps its backward. The gradient of an absent input is dropped."""

        def backward(g: Node) -> list[Node]:
            return [each for each, of in zip(layer.backward(g), inputs, strict=False) if of]

        self.notes.stated[layer.output] = Stated([each for each in inputs if each], backward)
        return layer.output

    def drawn(self, draw: Callable[[], Any]) -> Node:
        name = f"draw {len(self.notes.draws) + 1}"
        self.notes.draws[name] = draw
        return operand(name, self.shape)


class Rule(NamedTuple):
    function: Callable[..., Any]
    kind: Kind
    parameters: Sequence[str]

    def apply(self, call: Call, arguments: Mapping[str, Any]) -> Any:
        named = {**arguments, "call": call}
        if "other" not in named and "b" in named:  # as the decompositions' own primitives spell it
            named["other"] = named["b"]
        first = next(iter(arguments.values()))
        return self.function(first, **{name: named[name] for name in self.parameters[1:] if name in named})


RULES: dict[str, Rule] = {}


def rule(*names: str, kind: Kind = "rounds") -> Callable[[Function], Function]:
    """Enters a function as the rule of some ops, or of the one whose name it has."""

    def enter(function: Function) -> Function:
        entry = Rule(function, kind, list(inspect.signature(function).parameters))
        RULES.update(dict.fromkeys(names or [function.__name__], entry))
        return function

    return enter


def axis_of(x: Node, dim: int) -> int:
    return dim % max(len(x.shape), 1)


def axes_of(x: Node, dim: int | Sequence[int] | None) -> Axes:
    """No dimension stands for all of them, and a scalar has none."""
    dims = [dim] if isinstance(dim, int) else dim or range(len(x.shape))
    return tuple(sorted({axis_of(x, each) for each in dims})) if x.shape else ()


def with_an_axis(x: Node) -> Node:
    return x.reshape(x.shape or (1,))


def along(vector: Node, axis: int, rank: int) -> Node:
    """Returns a vector in the shape that broadcasts it along one axis of a tensor."""
    return vector.reshape((*vector.shape, *(1,) * (rank - axis - 1)))


def total(x: Node, axes: Axes) -> Node:
    """Returns a sum whose terms a kernel may scale by a later factor, so that it is not exact even on integers."""
    return (x * 1).sum(axes) if x.count(axes) > 1 else x.sum(axes)


def unknown(name: str, shape: Shape) -> Node:
    """Stands for a result with no rule, which is an error only if the function's own result needs it."""
    return Node("unknown", (), shape, name)
