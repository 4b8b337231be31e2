"""Convolutions, and their transposes."""

from collections.abc import Sequence

from opconform.oracle.axes import Window
from opconform.oracle.contractions import CHANNELS, convolution, require_channels, transposed_length
from opconform.oracle.dtypes import FLOATS
from opconform.oracle.op import Constraints, Definition, Op, constrained, require
from opconform.oracle.ops.torch.spelling import dilation
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.signature import Operand, Signature, image
from opconform.oracle.tensor import Tensor
from opconform.oracle.windows import WINDOWED, require_window, some_windows

_CONSTRAINTS: Constraints = {
    "C1": "The input is `[C, spatial...]` or `[N, C, spatial...]`, and the weight has two axes before its taps.",
    "C2": "No spatial axis of the input is empty.",
    **WINDOWED,
    **CHANNELS,
}


@constrained(**_CONSTRAINTS)
def conv(
    input: Tensor, weight: Tensor, bias: Tensor | None, stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Plan:
    """`output[n, o, y]` is `bias[o]` plus the sum of `input[n, g * Cg + c, y * s - p + k * d] * weight[o, c, k]`.

    The sum is over the `Cg = C / groups` channels `c` and the taps `k`, and `g = o // (Co / groups)` is the group of
    `o`. The kernel is not flipped, and the padding is zeros. An axis has `(n + 2p - d(k - 1) - 1) // s + 1` outputs.
    `[[1, 2, 3]]` with a weight of `[[[1, 10]]]` is `[[21, 32]]`.

    With no input channels the output is the bias. PyTorch then returns no output channels, so no case is drawn so.

    The backward takes `input` and `weight`, and returns their gradients and that of the bias.
    """
    windows = _windows(input, weight, stride, padding, dilation)
    channels, *sizes = input.shape[-len(windows) - 1 :]
    outputs = require_channels(channels, weight.shape, groups, bias, transposed=False)
    lengths = [some_windows(n, window).length for n, window in zip(sizes, windows, strict=True)]
    return convolution(input.shape, outputs, groups, windows, lengths)


@constrained(
    **_CONSTRAINTS | {"C5": "Each output size is at least 1."},
    C9="Each output padding is at least 0, and less than its stride or its dilation.",
)
def conv_transpose(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    output_padding: Ints,
) -> Plan:
    """Each `input[n, c, y] * weight[c, o, k]` is added to `output[n, g * Cog + o, y * s - p + k * d]`, if that exists.

    The weight is `[C, Cog, taps...]` with `Cog = Co / groups`, and `g` is the group of `c`. Every output starts at its
    channel's bias. An axis has `(n - 1)s - 2p + d(k - 1) + 1 + output_padding` outputs. `[[1, 2]]` with a weight of
    `[[[1, 10]]]` is `[[1, 12, 20]]`.

    The backward takes `input` and `weight`, and returns their gradients and that of the bias.
    """
    windows = _windows(input, weight, stride, padding, dilation)
    channels, *sizes = input.shape[-len(windows) - 1 :]
    outputs = require_channels(channels, weight.shape, groups, bias, transposed=True)
    within = (0 <= extra < max(each.stride, each.dilation) for extra, each in zip(output_padding, windows, strict=True))
    require(all(within), "C9", f"{output_padding} for stride {stride} and dilation {dilation}")
    lengths = list(map(transposed_length, sizes, windows, output_padding))
    require(min(lengths) >= 1, "C5", lengths)
    return convolution(input.shape, outputs, groups, windows, lengths, transposed=True)


def _windows(input: Tensor, weight: Tensor, stride: Ints, padding: Ints, dilation: Ints) -> Sequence[Window]:
    rank = len(stride)
    fits = len(input.shape) - rank in (1, 2) and len(weight.shape) == rank + 2
    require(fits, "C1", f"{input.shape} and {weight.shape}")
    require(all(input.shape[-rank:]), "C2", input.shape)
    return list(map(require_window, map(Window, weight.shape[2:], stride, padding, padding, dilation)))


def _op(definition: Definition, rank: int, channels: str, *more: Parameter) -> Op:
    taps, outputs = (" ".join(prefix + axis for axis in "DHW"[-rank:]) for prefix in "KO")
    operands = image(rank), Operand("weight", f"{channels} {taps}"), Operand("bias", "Co", "bias", optional=True)
    parameters = (
        Parameter("stride", "per_axis", "stride", rank, 1, range(1, 4)),
        Parameter("padding", "per_axis", "pad", rank, 0, range(4)),
        dilation(rank),
        Parameter("groups", "integer", "groups", default=1, values=range(1, 3)),
    )
    signature = Signature(operands, FLOATS, [Operand("output", f"N? Co {outputs}")])
    return Op(f"{definition.plan.__name__}{rank}d", definition, signature, (*parameters, *more), "product")


OPS = [_op(conv, rank, "Co Cg") for rank in (1, 2, 3)]
OPS += [
    _op(conv_transpose, rank, "C Cog", Parameter("output_padding", "per_axis", "output_pad", rank, 0, range(2)))
    for rank in (1, 2, 3)
]
