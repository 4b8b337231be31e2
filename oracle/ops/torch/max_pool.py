"""Max pooling with indices."""

from math import prod

from opconform.oracle.axes import Axis, has_no_empty_window, kept
from opconform.oracle.dtypes import ORDERED
from opconform.oracle.op import BATCHED, NOT_EMPTY, Op, constrained, require, require_batch
from opconform.oracle.ops.torch.spelling import CEIL_MODE, HALF_PADDING, dilation, pool_window, pool_windows
from opconform.oracle.parameters import Ints
from opconform.oracle.plan import Max, Plan
from opconform.oracle.signature import INDICES, OUTPUT, Signature, image
from opconform.oracle.tensor import Tensor
from opconform.oracle.windows import POSITIVE_WINDOW, SOME_WINDOW

_HAS_A_TAP = "Every window has a tap inside the input."


@constrained(C1=BATCHED, C2=NOT_EMPTY, C3=POSITIVE_WINDOW, C4=HALF_PADDING, C5=SOME_WINDOW, C6=_HAS_A_TAP)
def max_pool(input: Tensor, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool) -> Plan:
    """The maximum of each window, and its int64 index, counted row-major within one plane or volume.

    Window `o` has the taps `o * s - p + j * d` for `j < k`. There are `(n + 2p - d(k - 1) - 1) / s + 1`
    windows, rounded down. `ceil_mode` rounds up instead, but drops a last window that starts past the input.

    Padding never wins. Taps are scanned row-major, and a tap replaces the best when it is greater or NaN. So
    the first of equal values wins (+0 and -0 are equal), the last NaN wins, and a window of `-inf` picks its
    first real tap. `[1, 3, 3, 2]` with `k = 3` and `s = 1` gives `[3, 3]` at indices `[1, 1]`.
    """

    def axis(n: int, k: int, s: int, p: int, d: int) -> Axis:
        along = pool_windows(n, k, s, p, d, ceil_mode)
        require(has_no_empty_window(along), "C6", f"dilation {d} on a size of {n}")
        return along

    rank = len(kernel_size)
    require_batch(input.shape, rank)
    spatial = input.shape[-rank:]
    pooled = list(map(axis, spatial, kernel_size, stride, padding, dilation))
    return Max.of(kept(input.shape[:-rank]) + pooled, plane=prod(spatial))


def max_pool_signature(rank: int) -> Signature:
    return Signature([image(rank)], ORDERED, [OUTPUT, INDICES])


OPS = [
    Op(f"max_pool{rank}d", max_pool, max_pool_signature(rank), [*pool_window(rank), dilation(rank), CEIL_MODE], "max")
    for rank in (1, 2, 3)
]
