"""Pooling to a given output size."""

from math import prod

from opconform.oracle.axes import adaptive, adaptive_mean, kept
from opconform.oracle.dtypes import FLOATS
from opconform.oracle.op import BATCHED, NOT_EMPTY, Op, constrained, require, require_batch
from opconform.oracle.ops.torch.max_pool import max_pool_signature
from opconform.oracle.ops.torch.spelling import output_size
from opconform.oracle.parameters import Ints
from opconform.oracle.plan import Linear, Max, Plan
from opconform.oracle.signature import Signature, image
from opconform.oracle.tensor import Tensor

_NOT_NEGATIVE = "No output size is negative."


@constrained(C1=BATCHED, C2="No spatial axis of the input is empty.", C3=_NOT_NEGATIVE)
def adaptive_avg_pool(input: Tensor, output_size: Ints) -> Plan:
    """The mean of each window. Window `o` runs from `floor(o * n / size)` up to `ceil((o + 1) * n / size)`.

    So windows overlap unless the size divides `n`, and the output may be the larger. `[1, 2, 3, 4, 8]` to a size
    of 2 is `[2, 5]`.
    """
    rank = len(output_size)
    require(len(input.shape) - rank in (1, 2), "C1", input.shape)
    require(all(input.shape[-rank:]), "C2", input.shape)
    require(min(output_size) >= 0, "C3", output_size)
    return Linear.of([*kept(input.shape[:-rank]), *map(adaptive_mean, input.shape[-rank:], output_size)])


@constrained(C1=BATCHED, C2=NOT_EMPTY, C3=_NOT_NEGATIVE)
def adaptive_max_pool(input: Tensor, output_size: Ints) -> Plan:
    """The maximum of each window of `adaptive_avg_pool2d`, and its index. Ties and NaN are as in `max_pool2d`."""
    rank = len(output_size)
    require_batch(input.shape, rank)
    require(min(output_size) >= 0, "C3", output_size)
    spatial = input.shape[-rank:]
    return Max.of([*kept(input.shape[:-rank]), *map(adaptive, spatial, output_size)], plane=prod(spatial))


OPS = [
    Op(f"adaptive_avg_pool{n}d", adaptive_avg_pool, Signature([image(n)], FLOATS), [output_size(n)], "weighted")
    for n in (1, 2, 3)
]
OPS += [
    Op(f"adaptive_max_pool{n}d", adaptive_max_pool, max_pool_signature(n), [output_size(n)], "max") for n in (1, 2, 3)
]
