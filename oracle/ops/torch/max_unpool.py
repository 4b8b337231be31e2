"""Max unpooling: a scatter by indices."""

from math import prod

from opconform.oracle.axes import anywhere, kept
from opconform.oracle.dtypes import ORDERED
from opconform.oracle.op import BATCHED, NOT_EMPTY, Op, constrained, require, require_batch
from opconform.oracle.ops.torch.spelling import output_size
from opconform.oracle.parameters import Ints
from opconform.oracle.plan import Lookup, Plan, Transposed
from opconform.oracle.signature import Operand, Signature, image
from opconform.oracle.tensor import Tensor


@constrained(C1=BATCHED, C2=NOT_EMPTY, C3="`indices` has the shape of the input.", C4="Each output size is at least 1.")
def max_unpool(input: Tensor, indices: Tensor, output_size: Ints) -> Plan:
    """Puts each input element at its index, counted row-major within one plane or volume. The rest is zero.

    `[[7, 9]]` with indices `[[3, 0]]` and an output size of `[2, 2]` is `[[9, 0], [0, 7]]`. Where several elements
    have one index, any of them may stay. In the backward, each of them gets that gradient. An index outside its
    plane has no meaning.
    """
    rank = len(output_size)
    require_batch(input.shape, rank)
    require(indices.shape == input.shape, "C3", indices.shape)
    require(min(output_size) >= 1, "C4", output_size)
    spatial = list(map(anywhere, output_size, input.shape[-rank:]))
    return Transposed.of_base(Lookup.of(kept(input.shape[:-rank]) + spatial, plane=prod(output_size)), "any")


def _signature(rank: int) -> Signature:
    return Signature([image(rank), Operand("indices", image(rank).dimensions, "index")], ORDERED)


OPS = [Op(f"max_unpool{rank}d", max_unpool, _signature(rank), [output_size(rank)], "any") for rank in (2, 3)]
