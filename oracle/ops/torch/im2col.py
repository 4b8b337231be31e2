"""Windows as columns, and back."""

from math import prod

from opconform.oracle.axes import Window
from opconform.oracle.dtypes import INEXACT, PLAIN
from opconform.oracle.op import BATCHED, NOT_EMPTY, Op, constrained, require, require_batch
from opconform.oracle.ops.torch.spelling import dilation, output_size
from opconform.oracle.parameters import Ints, Parameter, Params
from opconform.oracle.plan import Plan
from opconform.oracle.signature import Operand, Signature, image
from opconform.oracle.tensor import Shape, Tensor
from opconform.oracle.windows import WINDOWED, columns


@constrained(C1=BATCHED, C2=NOT_EMPTY, **WINDOWED)
def im2col(input: Tensor, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Plan:
    """Lays each window of `[N, C, H, W]` out as a column of `[N, C * kh * kw, L]`. The padding is zeros.

    `output[n, (c * kh + i) * kw + j, y * ow + x] = input[n, c, y * s - p + i * d, x * s - p + j * d]`. An axis has
    `(n + 2p - d(k - 1) - 1) // s + 1` windows. `[[[1, 2, 3]]]` with a kernel of `[1, 2]` is `[[1, 2], [2, 3]]`.
    """
    require_batch(input.shape, 2)
    return columns(input.shape, list(map(Window, kernel_size, stride, padding, padding, dilation)))


@constrained(
    C1="The input is `[C * kh * kw, L]` or `[N, C * kh * kw, L]`.",
    C2="No input axis but `N` is empty, and each output size is at least 1.",
    **WINDOWED,
    C6="The rows divide by `kh * kw`, and `L` is the number of windows.",
)
def col2im(input: Tensor, output_size: Ints, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Plan:
    """The transpose of `im2col` on an image of `output_size`: each element is added where it would have come from.

    `[[1, 2], [2, 3]]` with an output size of `[1, 3]` and a kernel of `[1, 2]` is `[[[1, 4, 3]]]`.
    """
    require_batch(input.shape, 1)
    require(min(kernel_size) >= 1, "C3", kernel_size)
    image = (*input.shape[:-2], max(input.shape[-2] // prod(kernel_size), 1), *(max(n, 0) for n in output_size))
    plan = im2col.plan(Tensor(input.dtype, image, b""), kernel_size, dilation, padding, stride)
    require(plan.output.shape == input.shape, "C6", f"{input.shape}, not {plan.output.shape}")
    return plan.transposed()


def _nearest_valid_shape(shape: Shape, params: Params) -> Shape:
    taps, windows = prod(params["kernel_size"]), 1
    for n, k, d, p, s in zip(*(params[each.name] for each in _FOLDING), strict=True):
        windows *= max((n + 2 * p - d * (k - 1) - 1) // max(s, 1) + 1, 0)
    return (*shape[:-2], max(shape[-2] // taps, 1) * taps, windows) if len(shape) > 1 and taps > 0 else shape


_WINDOW = (
    Parameter("kernel_size", "per_axis", "window", 2, values=range(1, 5)),
    dilation(2),
    Parameter("padding", "per_axis", "pad", 2, 0, range(4)),
    Parameter("stride", "per_axis", "stride", 2, 1, range(1, 4)),
)
_FOLDING = (output_size(2), *_WINDOW)
OPS = [
    Op("im2col", im2col, Signature([image(2)], PLAIN), _WINDOW, "copy"),
    Op("col2im", col2im, Signature([Operand("input", "N? C L")], INEXACT), _FOLDING, "sum", _nearest_valid_shape),
]
