"""Space to batch and its inverse, as TensorFlow defines them."""

from math import prod

from opconform.oracle.axes import kept, shifted
from opconform.oracle.blocks import require_blocks
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.op import Op, constrained, require
from opconform.oracle.ops.tf.spelling import ANY_RANK
from opconform.oracle.parameters import Ints, Pairs, Parameter
from opconform.oracle.plan import AxisStride, Copy, IndexMap, Plan
from opconform.oracle.signature import Signature
from opconform.oracle.tensor import Shape, Tensor, row_major_strides

_ANY_RANK = {
    "C1": "There is one pair per block size, and the input has at least `1 + M` axes.",
    "C2": "Each block size is at least 1.",
}
_SQUARE = {"C1": "The input has 4 axes.", "C2": "`block_size` is at least 2."}


@constrained(**_ANY_RANK, C3="No padding is negative.", C4="Each padded size divides by its block size.")
def space_to_batch_nd(input: Tensor, block_shape: Ints, paddings: Pairs) -> Plan:
    """Pads the `M` spatial axes of `[N, spatial..., rest...]` with zeros, and deals each block into the batch.

    `output[flat(r) * N + n, q..., rest...] = input[n, q * B + r - before..., rest...]`, where `B` is the
    block shape and `r` an offset within a block, flattened row-major. `M = 0` is the identity.
    `[[1, 2, 3]]` with block `[2]` and paddings `[[0, 1]]` is `[[1, 3], [2, 0]]`.
    """
    batch, spatial, rest = _split(input.shape, block_shape, paddings)
    padded = [shifted(n, before, after) for n, (before, after) in zip(spatial, paddings, strict=True)]
    for axis, block in zip(padded, block_shape, strict=True):
        require(axis.length % block == 0, "C4", f"a size of {axis.length} and a block of {block}")
    blocks = [axis.length // block for axis, block in zip(padded, block_shape, strict=True)]
    axes = kept([batch]) + padded + kept(rest)
    return Copy(axes, IndexMap(input.shape), _blocked(batch, blocks, rest, block_shape), once=True)


@constrained(
    **_ANY_RANK,
    C3="No crop is negative.",
    C4="The batch divides by the product of the block sizes.",
    C5="The crops of an axis remove no more than its size times its block size.",
)
def batch_to_space_nd(input: Tensor, block_shape: Ints, crops: Pairs) -> Plan:
    """Undoes `space_to_batch_nd`, then crops the spatial axes. Each is the other's backward.

    `output[n, q * B + r - before..., rest...] = input[flat(r) * N + n, q..., rest...]`.
    `[[1, 3], [2, 0]]` with block `[2]` and crops `[[0, 1]]` is `[[1, 2, 3]]`.
    """
    dealt_batch, blocks, rest = _split(input.shape, block_shape, crops)
    batch, spare = divmod(dealt_batch, prod(block_shape))
    require(spare == 0, "C4", f"a batch of {dealt_batch} and blocks of {prod(block_shape)}")
    cropped = []
    for count, block, (before, after) in zip(blocks, block_shape, crops, strict=True):
        require(before + after <= count * block, "C5", f"({before}, {after}) on a size of {count * block}")
        cropped.append(shifted(count * block, -before, -after))
    axes = kept([batch]) + cropped + kept(rest)
    output = IndexMap(tuple(axis.length for axis in axes))
    return Copy(axes, _blocked(batch, blocks, rest, block_shape), output, once=True)


@constrained(**_SQUARE, C3="No padding is negative.", C4="Each padded size divides by `block_size`.")
def space_to_batch(input: Tensor, block_size: int, paddings: Pairs) -> Plan:
    """`space_to_batch_nd` on NHWC, with square blocks."""
    require_blocks(input.shape, block_size, least=2)
    return space_to_batch_nd.plan(input, [block_size, block_size], paddings)


@constrained(
    **_SQUARE,
    C3="No crop is negative.",
    C4="The batch divides by `block_size` squared.",
    C5="The crops of an axis remove no more than its size times `block_size`.",
)
def batch_to_space(input: Tensor, block_size: int, crops: Pairs) -> Plan:
    """`batch_to_space_nd` on NHWC, with square blocks."""
    require_blocks(input.shape, block_size, least=2)
    return batch_to_space_nd.plan(input, [block_size, block_size], crops)


def _split(shape: Shape, block_shape: Ints, margins: Pairs) -> tuple[int, Shape, Shape]:
    rank = len(block_shape)
    require(len(margins) == rank < len(shape), "C1", f"{rank} block sizes, {len(margins)} pairs and {shape}")
    require(all(block >= 1 for block in block_shape), "C2", block_shape)
    require(all(min(pair) >= 0 for pair in margins), "C3", margins)
    return shape[0], shape[1 : 1 + rank], shape[1 + rank :]


def _blocked(batch: int, blocks: Ints, rest: Shape, block_shape: Ints) -> IndexMap:
    """Maps the axes into `[block_shape..., batch, blocks..., rest...]`, with its leading axes merged into one."""
    rank = len(block_shape)
    strides = row_major_strides((*block_shape, batch, *blocks, *rest))
    places = [
        AxisStride(batch, strides[rank]),
        *map(AxisStride, blocks, strides[rank + 1 :], block_shape, strides),
        *map(AxisStride, rest, strides[2 * rank + 1 :]),
    ]
    return IndexMap((prod(block_shape) * batch, *blocks, *rest), places)


_SHAPE, _SIZE = Parameter("block_shape", "integers", "block"), Parameter("block_size", "integer", "block")
OPS = [
    Op(each.plan.__name__, each, Signature([ANY_RANK], PLAIN), parameters, "move")
    for each, parameters in (
        (space_to_batch_nd, (_SHAPE, Parameter("paddings", "pairs", "pad"))),
        (batch_to_space_nd, (_SHAPE, Parameter("crops", "pairs", "pad"))),
        (space_to_batch, (_SIZE, Parameter("paddings", "pairs", "pad", 2))),
        (batch_to_space, (_SIZE, Parameter("crops", "pairs", "pad", 2))),
    )
]
