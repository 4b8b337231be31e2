"""Constant pad."""

from opconform.oracle.axes import kept, shifted
from opconform.oracle.dtypes import DTYPES
from opconform.oracle.fill import fill
from opconform.oracle.op import Constraint, Op, constrained, require
from opconform.oracle.ops.torch.spelling import pairs
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Copy, Plan
from opconform.oracle.signature import ANY_IMAGE, Signature
from opconform.oracle.tensor import Tensor


@constrained(
    C1="`pad` has an even length, at most twice the rank.",
    C2="The crops of an axis remove no more than its size.",
    C3=Constraint("If any pad is positive, `value` is within the dtype's range.", by_dtype=True),
    C4="Each padded size fits in an int64.",
)
def constant_pad(input: Tensor, pad: Ints, value: complex) -> Plan:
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


_PARAMETERS = (Parameter("pad", "integers", "pad"), Parameter("value", "number", "fill", default=0))
OPS = [Op("constant_pad_nd", constant_pad, Signature([ANY_IMAGE], list(DTYPES.values())), _PARAMETERS, "move")]
