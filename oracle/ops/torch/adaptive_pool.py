"""Pooling to a given output size."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

from opconform.oracle.axes import Axis, adaptive, averaged, kept
from opconform.oracle.dtypes import FLOATS
from opconform.oracle.op import BATCHED, NOT_EMPTY, Op, constrained, require, require_batch
from opconform.oracle.ops.torch.spelling import max_pool_signature, output_size
from opconform.oracle.plan import Linear, Max, Plan
from opconform.oracle.signature import Signature, image
from opconform.oracle.tensor import Tensor

_NOT_NEGATIVE = "No output size is negative."


@constrained(C1=BATCHED, C2="No spatial axis of the input is empty.", C3=_NOT_NEGATIVE)
def adaptive_avg_pool(input: Tensor, output_size: Sequence[int]) -> Plan:
    """The mean of each window. Window `o` runs from `floor(o * n / size)` up to `ceil((o + 1) * n / size)`.

    So windows overlap unless the size divides `n`, and the output may be the larger. `[1, 2, 3, 4, 8]` to a size
    of 2 is `[2, 5]`.
    """
    rank = len(output_size)
    require(len(input.shape) - rank in (1, 2), "C1", input.shape)
    require(all(input.shape[-rank:]), "C2", input.shape)
    require(min(output_size) >= 0, "C3", output_size)
    return Linear.of([*kept(input.shape[:-rank]), *map(_averaged, input.shape[-rank:], output_size)])


@lru_cache(maxsize=4096)
def _averaged(n: int, size: int) -> Axis:
    return averaged(adaptive(n, size))


@constrained(C1=BATCHED, C2=NOT_EMPTY, C3=_NOT_NEGATIVE)
def adaptive_max_pool(input: Tensor, output_size: Sequence[int]) -> Plan:
    """The maximum of each window of `adaptive_avg_pool2d`, and its index. Ties and NaN are as in `max_pool2d`."""
    rank = len(output_size)
    require_batch(input.shape, rank)
    require(min(output_size) >= 0, "C3", output_size)
    spatial = input.shape[-rank:]
    return Max.of([*kept(input.shape[:-rank]), *map(adaptive, spatial, output_size)], plane=prod(spatial))


_AVERAGES = [
    Op(
        f"adaptive_avg_pool{rank}d",
        adaptive_avg_pool,
        Signature([image(rank)], FLOATS),
        [output_size(rank)],
        "weighted",
    )
    for rank in (1, 2, 3)
]
_MAXIMA = [
    Op(f"adaptive_max_pool{rank}d", adaptive_max_pool, max_pool_signature(rank), [output_size(rank)], "max")
    for rank in (1, 2, 3)
]
OPS = [*_AVERAGES, *_MAXIMA]
