"""Average pooling."""

from functools import lru_cache
from operator import le
from typing import Any

from opconform.oracle.axes import Axis, averaged, kept
from opconform.oracle.dtypes import FLOATS
from opconform.oracle.op import BATCHED, NOT_EMPTY, Op, constrained, require, require_batch
from opconform.oracle.ops.torch.spelling import CEIL_MODE, HALF_PADDING, pool_window, pool_windows
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Linear, Plan
from opconform.oracle.signature import Signature, image
from opconform.oracle.tensor import Tensor
from opconform.oracle.windows import SOME_WINDOW

_POSITIVE = "Each kernel size and stride is at least 1."
_CONSTRAINTS = {"C1": BATCHED, "C2": NOT_EMPTY, "C3": _POSITIVE, "C4": HALF_PADDING, "C5": SOME_WINDOW}


@constrained(**_CONSTRAINTS, C6="`divisor_override` is not 0.")
def avg_pool(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Plan:
    """The sum of each window, over a divisor. The windows are those of max pooling, with no dilation.

    The divisor is `divisor_override`, which 1d lacks, if it is given. Otherwise it counts the window's taps inside
    the input and, with `count_include_pad`, inside the padding. What `ceil_mode` adds past the padding never counts:
    `[2, 4, 6, 8]` with `k = 3`, `s = 2`, `p = 1` and `ceil_mode` is `[2, 6, 4]`, and without `count_include_pad`
    `[3, 6, 8]`.
    """
    rank = len(kernel_size)
    require_batch(input.shape, rank)
    require(divisor_override != 0, "C6", divisor_override)
    divisors = [None if divisor_override is None else 1] * (rank - 1) + [divisor_override]
    along = zip(input.shape[-rank:], kernel_size, stride, padding, divisors, strict=True)
    return Linear.of(kept(input.shape[:-rank]) + [_axis(*each, ceil_mode, count_include_pad) for each in along])


@constrained(**avg_pool.constraints, C7="No kernel size is larger than its axis of the input.")
def avg_pool3d(input: Tensor, kernel_size: Ints, **others: Any) -> Plan:
    """As `avg_pool2d`, except that padding does not make up for an input that is smaller than the kernel."""
    plan = avg_pool.plan(input, kernel_size, **others)
    require(all(map(le, kernel_size, input.shape[-3:])), "C7", f"{kernel_size} for {input.shape}")
    return plan


@lru_cache(maxsize=4096)
def _axis(n: int, k: int, s: int, p: int, divisor: int | None, ceil_mode: bool, count_include_pad: bool) -> Axis:
    axis = pool_windows(n, k, s, p, 1, ceil_mode)
    if divisor is not None:
        return averaged(axis, lambda o: divisor)
    return averaged(axis, (lambda o: min(k, n + 2 * p - o * s)) if count_include_pad else None)


_INCLUDE = Parameter("count_include_pad", "flag", "mode", default=True)
_DIVISOR = Parameter("divisor_override", "integer", "divisor", default=None, values=(1, 2, 3, 7, -2))
OPS = [
    Op(f"avg_pool{rank}d", definition, Signature([image(rank)], FLOATS), [*pool_window(rank), *modes], "weighted")
    for rank, definition, modes in (
        (1, constrained(**_CONSTRAINTS)(avg_pool.plan), [CEIL_MODE, _INCLUDE]),
        (2, avg_pool, [CEIL_MODE, _INCLUDE, _DIVISOR]),
        (3, avg_pool3d, [CEIL_MODE, _INCLUDE, _DIVISOR]),
    )
]
