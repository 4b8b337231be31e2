"""Windows as columns."""

from collections.abc import Sequence
from math import prod

from opconform.oracle.axes import Axis, kept
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.op import BATCHED, NOT_EMPTY, Op, constrained, image, require, require_batch
from opconform.oracle.ops.torch.spelling import POSITIVE_WINDOW, SOME_WINDOW, dilation
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import AxisStride, Copy, IndexMap, Plan
from opconform.oracle.tensor import Tensor, row_major_strides

Ints = Sequence[int]


@constrained(C1=BATCHED, C2=NOT_EMPTY, C3=POSITIVE_WINDOW, C4="No padding is negative.", C5=SOME_WINDOW)
def im2col(input: Tensor, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Plan:
    """Lays each window of `[N, C, H, W]` out as a column of `[N, C * kh * kw, L]`. The padding is zeros.

    `output[n, (c * kh + i) * kw + j, y * ow + x] = input[n, c, y * s - p + i * d, x * s - p + j * d]`. An axis has
    `(n + 2p - d(k - 1) - 1) // s + 1` windows. `[[[1, 2, 3]]]` with a kernel of `[1, 2]` is `[[1, 2], [2, 3]]`.
    """
    require_batch(input.shape, 2)
    leading = input.shape[:-2]
    axes = list(map(_taps_by_windows, input.shape[-2:], kernel_size, dilation, padding, stride))
    counts = [axis.length // k for axis, k in zip(axes, kernel_size, strict=True)]
    strides = row_major_strides((*leading, *kernel_size, *counts))
    places = [*map(AxisStride, leading, strides), *map(AxisStride, kernel_size, strides[-4:], counts, strides[-2:])]
    shape = (*leading[:-1], leading[-1] * prod(kernel_size), prod(counts))
    return Copy(kept(leading) + axes, IndexMap(input.shape), IndexMap(shape, places))


def _taps_by_windows(n: int, k: int, d: int, p: int, s: int) -> Axis:
    """Position `j * count + o` is tap `j` of window `o`."""
    require(min(k, s, d) >= 1, "C3", f"kernel size {k}, stride {s} and dilation {d}")
    require(p >= 0, "C4", p)
    count = (n + 2 * p - d * (k - 1) - 1) // s + 1
    require(count >= 1, "C5", f"a size of {n} with padding {p} for a window that spans {d * (k - 1) + 1}")
    return Axis(n, k * count, lambda at: (i,) if 0 <= (i := at % count * s - p + at // count * d) < n else ())


_WINDOW = (
    Parameter("kernel_size", "per_axis", "window", 2, values=range(1, 5)),
    dilation(2),
    Parameter("padding", "per_axis", "pad", 2, 0, range(4)),
    Parameter("stride", "per_axis", "stride", 2, 1, range(1, 4)),
)
OPS = [Op("im2col", im2col, (image(2),), _WINDOW, PLAIN, "copy")]
