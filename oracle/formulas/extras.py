"""The primitives that only users' formulas need. `exact.py` says what they mean, as it does for the others."""

from collections.abc import Sequence
from math import inf, prod

from opconform.oracle.formulas.nodes import Axes, Node, Value, broadcast_shapes, elementwise, maximum, where
from opconform.oracle.product import Product
from opconform.oracle.tensor import Shape


def literal(values: Sequence[float], shape: Shape) -> Node:
    """Returns a tensor of exact numbers, which are given row-major."""
    assert len(values) == prod(shape)
    return Node("literal", (), shape, tuple(values))


def concatenate(parts: Sequence[Node], axis: int) -> Node:
    shape = parts[0].shape
    length = sum(each.shape[axis] for each in parts)
    return Node("concatenate", tuple(parts), (*shape[:axis], length, *shape[axis + 1 :]), axis)


def gather(x: Node, axis: int, index: Node) -> Node:
    """Picks along an axis by the values of `index`, which are held to its ends. The other axes broadcast."""
    others = broadcast_shapes(*((*each.shape[:axis], 1, *each.shape[axis + 1 :]) for each in (x, index)))
    x, index = (each.broadcast_to((*others[:axis], each.shape[axis], *others[axis + 1 :])) for each in (x, index))
    return Node("gather", (x, index), index.shape, (axis,))


def scatter(x: Node, axis: int, positions: Sequence[int], size: int) -> Node:
    """Adds each slice along an axis to its position among `size` zeros. It is the transpose of `take`."""
    return Node("scatter", (x,), (*x.shape[:axis], size, *x.shape[axis + 1 :]), (axis, positions))


def product(plan: Product, first: Node, second: Node) -> Node:
    """Follows the loops of a plan, such as a convolution's, without its bias."""
    return Node("product", (first, second), plan.result.shape, plan)


def cumprod(x: Node, axis: int) -> Node:
    return Node("cumprod", (x,), x.shape, (axis,))


def sort(x: Node, axis: int) -> Node:
    """Puts the least first, and NaN last."""
    return Node("sort", (x,), x.shape, (axis,))


def argsort(x: Node, axis: int) -> Node:
    """Returns the positions in the order of `sort`. A kernel may put equal values in any order."""
    return Node("argsort", (x,), x.shape, (axis,))


def argmax(x: Node, axis: int) -> Node:
    """Returns the position of the first NaN, or else of the first of the greatest values."""
    return Node("argmax", (x,), (*x.shape[:axis], 1, *x.shape[axis + 1 :]), (axis,))


def share_of_max(x: Node, axes: Axes) -> Node:
    """Returns the derivative of the maximum. Equal winners share it evenly, though a kernel may share it otherwise."""
    return Node("share_of_max", (x,), x.shape, axes)


def power(base: Value, exponent: Value) -> Node:
    return elementwise("power", base, exponent)


def sin(x: Node) -> Node:
    return elementwise("sin", x)


def cos(x: Node) -> Node:
    return elementwise("cos", x)


def floor(x: Node) -> Node:
    return elementwise("floor", x)


def whole(x: Node) -> Node:
    """Marks a value that a kernel works out in integers, and so does not round."""
    return elementwise("whole", x)


def detached(x: Node) -> Node:
    """Returns the same value, through which no gradient flows."""
    return elementwise("detached", x)


def pivot(x: Node) -> Node:
    """Returns a number that is taken off and put back, so that any would do: the value if it is finite, or else 0."""
    return elementwise("pivot", x)


def less_equal(a: Value, b: Value) -> Node:
    return elementwise("less_equal", a, b)


def minimum(a: Node, b: Node) -> Node:
    return -maximum(-a, -b)


def equal(a: Node, b: Node) -> Node:
    return where(less_equal(a, b), less_equal(b, a), 0)


def is_nan(x: Node) -> Node:
    return where(less_equal(-inf, x), 0, 1)


def kink(x: Node, at: Value, below: Value, above: Value) -> Node:
    """Joins two pieces that meet where `x` is `at`. There a backward may take the slope of either."""
    return elementwise("where", elementwise("less", at, x), above, below, setting="kink")


def terms_of(node: Node) -> int:
    """Returns how many terms a primitive adds up for one element."""
    if node.primitive == "matmul":
        return node.args[0].shape[-1]
    if node.primitive == "product":
        return int(node.setting.terms_per_element)
    return node.args[0].count(node.setting) if node.primitive.endswith(("sum", "mean", "deviations", "softmax")) else 1
