"""Matrix products."""

from collections.abc import Mapping

from opconform.oracle.dtypes import FLOATS
from opconform.oracle.op import Op, constrained, require
from opconform.oracle.plan import Plan
from opconform.oracle.product import Access, Index, Product
from opconform.oracle.signature import Operand, Signature
from opconform.oracle.tensor import Tensor


@constrained(
    C1="Each operand has at least one axis.",
    C2="The operands have the same size `K`.",
    C3="Counted from the last, two batch axes have the same size, or one of them has a size of 1.",
)
def matmul(input: Tensor, other: Tensor) -> Plan:
    """`output[batch..., m, n]` is the sum over `k` of `input[batch..., m, k] * other[batch..., k, n]`.

    A batch axis that an operand lacks, or in which its size is 1, is broadcast. An operand with one axis is a vector of
    `K` elements, and the output then lacks its `M` or `N`. A sum of no terms is 0. `[[1, 2], [3, 4]]` times `[5, 6]`
    is `[17, 39]`.

    The backward takes `input` and `other`, and returns the gradients of both.
    """
    shapes = f"{input.shape} and {other.shape}"
    require(bool(input.shape and other.shape), "C1", shapes)
    left = dict(zip(_INPUT.axis_names(len(input.shape)), input.shape, strict=True))
    right = dict(zip(_OTHER.axis_names(len(other.shape)), other.shape, strict=True))
    require(left["K"] == right["K"], "C2", shapes)

    loops = left | right | {name: size for name, size in left.items() if size != 1}  # a size of 1 gives way
    require(all(size in (1, loops[name]) for name, size in right.items()), "C3", shapes)
    batch = [f"batch[{axis}]" for axis in range(2 - max(len(left), len(right)), 0)]
    kept = [name for name in (*batch, "M", "N") if name in loops]

    def access(tensor: str, sizes: Mapping[str, int]) -> Access:
        indices = [name if size == loops[name] else _FIRST for name, size in sizes.items()]
        return Access.of(tensor, tuple(sizes.values()), indices)

    output = access("output", {name: loops[name] for name in kept})
    return Product.over(loops, output, access("input", left), access("other", right))


_FIRST = Index(steps={}, offset=0)  # where a broadcast axis is always read
_INPUT, _OTHER = Operand("input", "batch... M? K"), Operand("other", "batch... K N?")
_SIGNATURE = Signature([_INPUT, _OTHER], FLOATS, [Operand("output", "batch... M? N?")], broadcasts="batch...")
OPS = [Op("matmul", matmul, _SIGNATURE, (), "product")]
