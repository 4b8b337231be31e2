"""Constant pad, and how a Python number becomes the fill."""

import math
from collections.abc import Sequence

from opconform.oracle.axes import kept, shifted
from opconform.oracle.dtypes import DTYPES, DType, f32
from opconform.oracle.op import Constraint, Op, Operand, constrained, require
from opconform.oracle.ops.torch.spelling import pairs
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import Copy, Plan
from opconform.oracle.tensor import Quantization, Tensor


@constrained(
    C1="`pad` has an even length, at most twice the rank.",
    C2="The crops of an axis remove no more than its size.",
    C3=Constraint("If any pad is positive, `value` is within the dtype's range.", on_fill=True),
    C4="Each padded size fits in an int64.",
)
def constant_pad(input: Tensor, pad: Sequence[int], value: complex) -> Plan:
    """Surrounds a tensor of any rank with `value`. `pad` holds (before, after) pairs, last axis first.

    Output `o` reads `o - before` where that exists, and is the fill elsewhere. A negative pad crops, and the
    result may be empty: `[1, 2, 3]` with `(-1, 2)` and `value=9` is `[2, 3, 9, 9]`.

    The fill is `value` in the input's dtype. For bool it is `value != 0`. For integers a fraction is
    truncated, and a negative integer wraps for unsigned types (-1 is 255 in uint8). Floats round to nearest;
    those narrower than float32 round twice, through float32. For a quantized input it is
    `zero_point + value / scale`, computed in float32, rounded half to even and clamped.
    """
    rank = len(input.shape)
    require(len(pad) % 2 == 0 and len(pad) <= 2 * rank, "C1", f"{len(pad)} pads for rank {rank}")
    untouched = rank - len(pad) // 2
    axes = kept(input.shape[:untouched])
    for n, (before, after) in zip(input.shape[untouched:], pairs(pad), strict=True):
        require(max(-before, 0) + max(-after, 0) <= n, "C2", f"({before}, {after}) on a size of {n}")
        require(before + n + after < 2**63, "C4", before + n + after)
        axes.append(shifted(n, before, after))
    return Copy.of(axes, fill=fill(input, value) if any(amount > 0 for amount in pad) else 0, once=True)


def fill(like: Tensor, value: complex) -> int:
    dtype = like.dtype
    if dtype.kind == "bool":
        return int(value != 0)
    if dtype.kind == "complex":
        return dtype.join(_real_fill(dtype.part, value.real), _real_fill(dtype.part, value.imag))
    require(value.imag == 0, "C3", f"{value} for {dtype}")
    if like.quantization:
        return _quantized_fill(dtype, value.real, like.quantization)
    return _real_fill(dtype, value.real)


def _real_fill(dtype: DType, value: float) -> int:
    lowest = -dtype.largest if dtype.kind == "uint" and isinstance(value, int) else dtype.lowest
    special = dtype.kind == "float" and (value != value or (abs(value) == math.inf and dtype.has_infinity))
    require(special or lowest <= value <= dtype.largest, "C3", f"{value} for {dtype}")
    return dtype.encode(f32(value) if dtype.kind == "float" and dtype.width < 32 else value)


def _quantized_fill(dtype: DType, value: float, quantization: Quantization) -> int:
    require(value == value, "C3", f"{value} for {dtype}")
    steps = f32(f32(value) * f32(1 / f32(quantization.scale)))
    level = f32(quantization.zero_point + steps)
    return dtype.encode(round(min(max(level, dtype.lowest), dtype.largest)))


_PARAMETERS = (Parameter("pad", "integers", "pad"), Parameter("value", "number", "fill", default=0))
_INPUT = Operand("input", "data", "NC*")
OPS = [Op("constant_pad_nd", constant_pad, (_INPUT,), _PARAMETERS, tuple(DTYPES.values()), "move", in_release_1_0=True)]
