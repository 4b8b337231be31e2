from collections.abc import Sequence

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.families.windows import not_empty
from opconform.conformance.generate.sizes import ParamStyle, Sweep, wide_amount
from opconform.oracle import DType, Op, Params, Shape


def ranks(op: Op) -> Sequence[int]:
    return 4, 4, 4, 3, 5


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    not_empty(shape)
    if style in ("wide", "vast"):
        shape[draw.integer(2, len(shape) - 1)] = wide_amount(draw, style)
    return {}


def usual(op: Op, shape: Shape) -> list[tuple[Shape, Params]]:
    return [(shape, {}), ((*shape[:2], 7, 7), {})]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    # A long axis is the channels', since a single output would be a sum of millions of terms.
    return (
        ((1, shape[axis], *[1] * (len(shape) - 2)) if shape[axis] > 2**20 else shape, {})
        if axis == len(shape) - 1
        else None
    )


def sweep(op: Op) -> Sweep:
    return Sweep([(1, 2), range(1, 10), range(1, 12), range(1, 20)], {})
