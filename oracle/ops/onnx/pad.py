"""Pad."""

from typing import Literal, get_args

from opconform.oracle.axes import continued, kept, shifted
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.fill import fill
from opconform.oracle.op import Constraint, constrained, forward_only, require
from opconform.oracle.ops.onnx.spelling import AXES, DISTINCT_AXES, chosen_axes
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Copy, Plan
from opconform.oracle.signature import ANY_IMAGE, Signature
from opconform.oracle.tensor import Tensor

Mode = Literal["constant", "reflect", "edge", "wrap"]


@constrained(
    C1="`pads` has two entries for each of `axes`, which by default are all.",
    C2="Each padded size is from 0 to the largest int64.",
    C3=Constraint("In `constant` mode, `constant_value` is within the dtype's range.", by_dtype=True),
    C4=DISTINCT_AXES,
    C5="In the other modes, the crops of an axis that is padded leave an element, and for `reflect` more than any pad.",
)
def onnx_pad(input: Tensor, pads: Ints, constant_value: complex, axes: Ints | None, mode: Mode) -> Plan:
    """Pads a tensor of any rank. `pads` has the start of every axis, and then the end of every axis.

    A negative pad crops. The text does not say whether that comes first; the reference code and the node tests do it
    first, where PyTorch reflects first. `[1, 2, 3, 4]` with `[-1, 2]` is `[2, 3, 4, 3, 2]` in `reflect` mode,
    `[2, 3, 4, 4, 4]` in `edge` mode and `[2, 3, 4, 2, 3]` in `wrap` mode, which may go round several times. The
    reference code, and not the text, limits a reflection to one. The fill is converted as for `constant_pad_nd`.
    """
    chosen, along = chosen_axes(axes, len(input.shape)), kept(input.shape)
    require(len(pads) == 2 * len(chosen), "C1", f"{len(pads)} pads for {len(chosen)} axes")
    for axis, before, after in zip(chosen, pads, pads[len(chosen) :], strict=False):
        n, most = input.shape[axis], max(before, after)
        require(0 <= before + n + after < 2**63, "C2", before + n + after)
        if mode == "constant":
            along[axis] = shifted(n, before, after)
        else:
            left = n + min(before, 0) + min(after, 0)
            needed = most + 1 if mode == "reflect" else 1
            require(most <= 0 or left >= needed, "C5", f"({before}, {after}) on a size of {n}")
            along[axis] = continued(n, before, after, mode)
    return Copy.of(along, fill=fill(input, constant_value) if mode == "constant" else 0)


_PARAMETERS = (
    Parameter("pads", "integers", "pad", halves=True),
    Parameter("constant_value", "number", "fill", default=0),
    AXES,
    Parameter("mode", "choice", "mode", default="constant", values=get_args(Mode)),
)
OPS = [forward_only(onnx_pad, Signature([ANY_IMAGE], PLAIN), _PARAMETERS, "copy")]
