"""Pads that continue a tensor with its own elements: replication, reflection and circular."""

from collections.abc import Callable

from opconform.oracle.axes import Axis, Margins, continued, kept
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.op import BATCHED, NOT_EMPTY, Op, constrained, require, require_batch
from opconform.oracle.ops.torch.spelling import pairs
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Copy, Plan
from opconform.oracle.signature import Signature, image
from opconform.oracle.tensor import Tensor

_CONSTRAINTS = {"C1": BATCHED, "C2": NOT_EMPTY, "C3": "Each padded size is at least 1."}


@constrained(**_CONSTRAINTS, C4="Each padded size fits in an int64.")
def replication_pad(input: Tensor, padding: Ints) -> Plan:
    """Repeats the edge elements. `padding` holds a (before, after) pair per spatial axis, last axis first.

    An axis of size `n` becomes `before + n + after` long, and output `o` reads `clamp(o - before, 0, n - 1)`.
    A negative pad crops, even past the far edge: `[1, 2, 3]` with `(-4, 3)` is `[3, 3]`.
    """

    def axis(n: int, before: int, after: int) -> Axis:
        require(before + n + after >= 1, "C3", before + n + after)
        require(before + n + after < 2**63, "C4", before + n + after)
        return Axis(n, before + n + after, lambda o: (0 if o < before else o - before if o < before + n else n - 1,))

    require_batch(input.shape, len(padding) // 2)
    return _padded(input, padding, axis)


@constrained(**_CONSTRAINTS, C4="Each pad is less than the size of its axis.")
def reflection_pad(input: Tensor, padding: Ints) -> Plan:
    """Mirrors about the edge elements, which are not repeated. `padding` is as for replication.

    With `i = |o - before|`, output `o` reads `min(i, 2 * (n - 1) - i)`: `[1, 2, 3]` with `(2, 1)` is
    `[3, 2, 1, 2, 3, 2]`. A negative pad crops the mirrored axis.
    """

    def axis(n: int, before: int, after: int) -> Axis:
        require(before + n + after >= 1, "C3", before + n + after)
        require(max(before, after) < n, "C4", f"a pad of {max(before, after)} on a size of {n}")
        return Axis(n, before + n + after, lambda o: (i if (i := abs(o - before)) < n else 2 * (n - 1) - i,))

    require_batch(input.shape, len(padding) // 2)
    return _padded(input, padding, axis)


@constrained(
    C1=BATCHED,
    C2="The crops of an axis remove no more than its size.",
    C3="No pad is longer than what the crops leave.",
)
def circular_pad(input: Tensor, padding: Ints) -> Plan:
    """Wraps around. `padding` is as for replication.

    Negative pads crop first. What is left then wraps: `[1, 2, 3, 4]` with `(-1, 2)` is `[2, 3, 4, 2, 3]`.
    """

    def axis(n: int, before: int, after: int) -> Axis:
        left = n - max(-before, 0) - max(-after, 0)
        require(left >= 0, "C2", f"crops of {n - left} on a size of {n}")
        require(max(before, after) <= left, "C3", f"a pad of {max(before, after)} with {left} left")
        return continued(n, before, after, "wrap")

    require(len(input.shape) - len(padding) // 2 in (1, 2), "C1", input.shape)
    return _padded(input, padding, axis)


def _padded(input: Tensor, padding: Ints, axis: Callable[[int, int, int], Axis]) -> Plan:
    rank = len(padding) // 2
    along = zip(input.shape[-rank:], pairs(padding), strict=True)
    spatial = [axis(n, *pair)._replace(form=Margins(*pair)) for n, pair in along]
    return Copy.of(kept(input.shape[:-rank]) + spatial)


_PADS = {"replication": replication_pad, "reflection": reflection_pad, "circular": circular_pad}
OPS = [
    Op(f"{mode}_pad{n}d", each, Signature([image(n)], PLAIN), [Parameter("padding", "integers", "pad", 2 * n)], "copy")
    for mode, each in _PADS.items()
    for n in (1, 2, 3)
]
