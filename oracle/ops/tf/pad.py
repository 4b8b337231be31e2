"""Constant and mirror pads."""

from opconform.oracle.axes import continued, shifted
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.fill import fill
from opconform.oracle.op import Constraint, constrained, forward_only, require
from opconform.oracle.ops.tf.spelling import ANY_RANK
from opconform.oracle.parameters import Pairs, Parameter
from opconform.oracle.plan import Copy, Plan
from opconform.oracle.signature import Signature
from opconform.oracle.tensor import Shape, Tensor

_CONSTRAINTS = {"C1": "`paddings` has a pair for each axis.", "C2": "No padding is negative."}


@constrained(**_CONSTRAINTS, C3=Constraint("`constant_values` is within the dtype's range.", by_dtype=True))
def tf_pad(input: Tensor, paddings: Pairs, constant_values: complex) -> Plan:
    """Surrounds a tensor of any rank with a value. `paddings` holds `[before, after]` pairs, first axis first.

    The value is converted as for `constant_pad_nd`. For a quantized tensor, LiteRT's PAD has the zero point there.
    """
    return Copy.of([shifted(*each) for each in _along(input.shape, paddings)], fill=fill(input, constant_values))


@constrained(**_CONSTRAINTS, C3="No padding is longer than its axis, and for `REFLECT` none is as long.")
def tf_mirror_pad(input: Tensor, paddings: Pairs, mode: str) -> Plan:
    """Mirrors about the ends of each axis. `SYMMETRIC` repeats the edge element, and `REFLECT` does not.

    `[1, 2, 3]` with `[[2, 1]]` is `[3, 2, 1, 2, 3, 2]` by `REFLECT`, and `[2, 1, 1, 2, 3, 3]` by `SYMMETRIC`.
    """
    along, reflects = _along(input.shape, paddings), mode == "REFLECT"
    for n, before, after in along:
        require(max(before, after) <= (n - 1 if reflects else n), "C3", f"({before}, {after}) on a size of {n}")
    return Copy.of([continued(*each, "reflect" if reflects else "symmetric") for each in along])


def _along(shape: Shape, paddings: Pairs) -> list[tuple[int, int, int]]:
    require(len(paddings) == len(shape), "C1", f"{len(paddings)} pairs for {shape}")
    require(all(min(pair) >= 0 for pair in paddings), "C2", paddings)
    return [(n, before, after) for n, (before, after) in zip(shape, paddings, strict=True)]


_SIGNATURE, _PADDINGS = Signature([ANY_RANK], PLAIN), Parameter("paddings", "pairs", "pad")
_FILL = Parameter("constant_values", "number", "fill", default=0)
_MODE = Parameter("mode", "choice", "mode", values=("REFLECT", "SYMMETRIC"))
OPS = [
    forward_only(tf_pad, _SIGNATURE, [_PADDINGS, _FILL], "copy"),
    forward_only(tf_mirror_pad, _SIGNATURE, [_PADDINGS, _MODE], "copy"),
]
