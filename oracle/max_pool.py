"""Max pooling with indices."""

from collections.abc import Sequence
from math import prod

from opconform.oracle.dtypes import ORDERED
from opconform.oracle.op import Op, require, require_batch
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import Axis, Plan, kept
from opconform.oracle.tensor import Tensor


def max_pool(
    input: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
) -> Plan:
    """The maximum of each window, and its int64 index, counted row-major within one plane or volume.

    Window `o` has the taps `o * s - p + j * d` for `j < k`. There are `(n + 2p - d(k - 1) - 1) / s + 1`
    windows, rounded down. `ceil_mode` rounds up instead, but drops a last window that starts past the input.

    Padding never wins. Taps are scanned row-major, and a tap replaces the best when it is greater or NaN. So
    the first of equal values wins (+0 and -0 are equal), the last NaN wins, and a window of `-inf` picks its
    first real tap. `[1, 3, 3, 2]` with `k = 3` and `s = 1` gives `[3, 3]` at indices `[1, 1]`.

    - C1: The input is `[C, spatial...]` or `[N, C, spatial...]`.
    - C2: No input axis but `N` is empty.
    - C3: Each kernel size, stride and dilation is at least 1.
    - C4: Each padding is between 0 and half its kernel size.
    - C5: Each axis has at least one window.
    - C6: Every window has a tap inside the input.
    """

    def axis(n: int, k: int, s: int, p: int, d: int) -> Axis:
        require(min(k, s, d) >= 1, "C3", f"kernel size {k}, stride {s} and dilation {d}")
        require(0 <= p <= k // 2, "C4", f"padding {p} for kernel size {k}")
        count = (n + 2 * p - d * (k - 1) - 1 + (s - 1 if ceil_mode else 0)) // s + 1
        if ceil_mode and (count - 1) * s >= n + p:
            count -= 1
        require(count >= 1, "C5", f"a size of {n} with padding {p} for a window that spans {d * (k - 1) + 1}")

        def taps(o: int) -> range:
            start = o * s - p
            return range(start if start >= 0 else start % d, min(start + d * k, n), d)

        # Only a dilation greater than the axis can step over it, and taps repeat within d windows.
        require(d <= n or all(map(taps, range(min(count, d)))), "C6", f"dilation {d} on a size of {n}")
        return Axis(n, count, taps)

    rank = len(kernel_size)
    require_batch(input.shape, rank, "C1", "C2")
    spatial = input.shape[-rank:]
    windows = list(map(axis, spatial, kernel_size, stride, padding, dilation))
    return Plan.of(kept(input.shape[:-rank]) + windows, plane=prod(spatial))


def _parameters(rank: int) -> tuple[Parameter, ...]:
    return (
        Parameter("kernel_size", "per_axis", rank),
        Parameter("stride", "per_axis", rank, default=lambda params: params["kernel_size"]),
        Parameter("padding", "per_axis", rank, default=0),
        Parameter("dilation", "per_axis", rank, default=1),
        Parameter("ceil_mode", "flag", default=False),
    )


OPS = [Op(f"max_pool{rank}d", max_pool, _parameters(rank), ORDERED, rank, selects=True) for rank in (1, 2, 3)]
