"""The loops of convolutions and of matrix products, in no dialect's spelling."""

from collections.abc import Mapping, Sequence
from typing import Any

from opconform.oracle.axes import Window
from opconform.oracle.op import Constraint, Constraints, require
from opconform.oracle.product import BROADCAST, Access, Bias, Index, Product
from opconform.oracle.signature import Operand, Signature
from opconform.oracle.tensor import Shape, Tensor

LEFT, RIGHT = Operand("input", "batch... M? K"), Operand("other", "batch... K N?")
MATMUL = {
    "C1": "Each operand has at least one axis.",
    "C2": "The operands have the same size `K`.",
    "C3": "Counted from the last, two batch axes have the same size, or one of them has a size of 1.",
}
BIAS_FITS = Constraint("The bias has one element for each output channel.", on_bias=True)


def matmul_signature(dtypes: Sequence[Any]) -> Signature:
    return Signature([LEFT, RIGHT], dtypes, [Operand("output", "batch... M? N?")], broadcasts="batch...")


def matrix_product(input: Shape, other: Shape) -> Product:
    """Returns the plan of NumPy's `matmul`, and checks MATMUL."""
    shapes = f"{input} and {other}"
    require(bool(input and other), "C1", shapes)
    left = dict(zip(LEFT.axis_names(len(input)), input, strict=True))
    right = dict(zip(RIGHT.axis_names(len(other)), other, strict=True))
    require(left["K"] == right["K"], "C2", shapes)

    loops = left | right | {name: size for name, size in left.items() if size != 1}  # a size of 1 gives way
    require(all(size in (1, loops[name]) for name, size in right.items()), "C3", shapes)
    batch = [f"batch[{axis}]" for axis in range(2 - max(len(left), len(right)), 0)]
    kept = [name for name in (*batch, "M", "N") if name in loops]

    def access(tensor: str, sizes: Mapping[str, int]) -> Access:
        indices = [name if size == loops[name] else BROADCAST for name, size in sizes.items()]
        return Access.of(tensor, tuple(sizes.values()), indices)

    output = access("output", {name: loops[name] for name in kept})
    return Product.over(loops, output, access("input", left), access("other", right))


def dense_layer(input: Shape, weight: Shape, bias: Shape) -> Product:
    """Returns the plan of `input @ weight.T + bias`. A weight with one axis gives an output that lacks `N`."""
    rows = dict(zip(LEFT.axis_names(len(input)), input[:-1], strict=False))
    columns = dict(zip("N", weight[:-1], strict=False))
    return Product.over(
        {**rows, **columns, "K": weight[-1]},
        Access.of("output", (*input[:-1], *weight[:-1]), [*rows, *columns]),
        Access.of("input", input, [*rows, "K"]),
        Access.of("weight", weight, [*columns, "K"]),
        bias=Bias(bias),
    )


def can_broadcast(shape: Shape, whole: Shape) -> bool:
    return len(shape) <= len(whole) and all(n in (1, m) for n, m in zip(shape[::-1], whole[::-1], strict=False))


DENSE_OPERANDS = Operand("input", "batch... K"), Operand("weight", "N K"), Operand("bias", "N", "bias", optional=True)


def convolution(
    input: Shape,
    outputs: int,
    groups: int,
    windows: Sequence[Window],
    lengths: Sequence[int],
    *,
    transposed: bool = False,
) -> Product:
    """Returns the plan for `[N?, C, spatial...]`, with `outputs` channels and the spatial `lengths` in its output.

    The weight is `[Co, C / groups, taps...]` or, if `transposed`, `[C, Co / groups, taps...]`. The windows then slide
    over the output, and not over the input.
    """
    rank = len(windows)
    *batch, channels = input[:-rank]
    positions, taps = ([f"{name}[{axis}]" for axis in range(-rank, 0)] for name in ("position", "tap"))
    loops = dict(zip(["sample"], batch, strict=False))
    samples = list(loops)
    loops |= {"group": groups, "filter": outputs // groups, "channel": channels // groups}
    loops |= dict(zip(positions, input[-rank:] if transposed else lengths, strict=True))
    loops |= {tap: window.kernel for tap, window in zip(taps, windows, strict=True)}

    channel = Index({"group": loops["channel"], "channel": 1})
    filter = Index({"group": loops["filter"], "filter": 1})
    sliding = [
        Index({position: window.stride, tap: window.dilation}, -window.before)
        for position, tap, window in zip(positions, taps, windows, strict=True)
    ]
    kernel = [window.kernel for window in windows]
    if transposed:
        weight = Access.of("weight", (channels, loops["filter"], *kernel), [channel, "filter", *taps])
    else:
        weight = Access.of("weight", (outputs, loops["channel"], *kernel), [filter, "channel", *taps])
    return Product.over(
        loops,
        Access.of("output", (*batch, outputs, *lengths), [*samples, filter, *(sliding if transposed else positions)]),
        Access.of("input", input, [*samples, channel, *(positions if transposed else sliding)]),
        weight,
        bias=Bias((outputs,), -rank - 1),
        slides=dict(zip(taps, positions, strict=True)),
    )


def reordered(access: Access, order: Sequence[int]) -> Access:
    """Returns the access to a tensor that has the same axes in another order."""
    return Access(access.tensor, tuple(access.shape[k] for k in order), [access.indices[k] for k in order])


def require_channels(channels: int, weight: Shape, groups: int, bias: Tensor | None, *, transposed: bool) -> int:
    """Checks CHANNELS, and returns the number of output channels."""
    require(groups >= 1 and weight[0] >= 1 and weight[0] % groups == 0, "C6", f"{groups} groups for {weight}")
    wanted, outputs = (weight[0], weight[1] * groups) if transposed else (weight[1] * groups, weight[0])
    require(channels == wanted and outputs >= 1, "C7", f"{channels} channels for {weight} in {groups} groups")
    require(bias is None or bias.shape == (outputs,), "C8", bias and bias.shape)
    return outputs


CHANNELS: Constraints = {
    "C6": "The number of groups is at least 1, and divides the weight's first axis, which is not empty.",
    "C7": "The input has as many channels as the weight is for, and there is an output channel.",
    "C8": BIAS_FITS,
}


def transposed_length(size: int, window: Window, output_padding: int = 0) -> int:
    """Returns the size of an axis over which `size` windows slide."""
    return (size - 1) * window.stride + window.span + output_padding - window.before - window.after
