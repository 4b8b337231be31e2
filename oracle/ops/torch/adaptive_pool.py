"""Pooling to a given output size."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

from opconform.oracle.axes import Axis, adaptive, averaged, kept
from opconform.oracle.dtypes import FLOATS, ORDERED
from opconform.oracle.op import BATCHED, INDICES, NOT_EMPTY, OUTPUT, Op, constrained, image, require, require_batch
from opconform.oracle.ops.torch.spelling import output_size
from opconform.oracle.plan import Linear, Max, Plan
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


OPS = [
    *(
        Op(f"adaptive_avg_pool{rank}d", adaptive_avg_pool, (image(rank),), (output_size(rank),), FLOATS, "weighted")
        for rank in (1, 2, 3)
    ),
    *(
        Op(
            f"adaptive_max_pool{rank}d",
            adaptive_max_pool,
            (image(rank),),
            (output_size(rank),),
            ORDERED,
            "max",
            (OUTPUT, INDICES),
        )
        for rank in (1, 2, 3)
    ),
]
