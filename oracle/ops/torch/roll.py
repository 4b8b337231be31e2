"""Rotating along axes."""

from math import prod

from opconform.oracle.axes import Axis, itself
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.op import Op, constrained, require
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import AxisStride, Copy, IndexMap, Plan
from opconform.oracle.signature import ANY_IMAGE, Signature
from opconform.oracle.tensor import Tensor


@constrained(
    C1="There is a shift for each of `dims`, or just one if `dims` is empty.",
    C2="Each of `dims` is an axis of the input.",
)
def roll(input: Tensor, shifts: Ints, dims: Ints) -> Plan:
    """Moves elements on by a shift along each of `dims`, and brings those that fall off back in at the other end.

    A shift may be negative, or longer than its axis. Negative dims count from the last, and the shifts of a repeated
    one add up. With no dims, the tensor rolls as if it were flat. `[1, 2, 3]` with a shift of 1 is `[3, 1, 2]`.
    """
    shape, rank = input.shape, len(input.shape)
    require(len(shifts) == max(len(dims), 1), "C1", f"{len(shifts)} shifts for {len(dims)} dims")
    require(all(-rank <= dim < rank for dim in dims), "C2", f"{dims} for {shape}")
    if not dims:
        flat = IndexMap(shape, [AxisStride(prod(shape), 1)])
        return Copy([_rolled(prod(shape), shifts[0])], flat, flat, once=True)
    totals = [sum(shift for shift, dim in zip(shifts, dims, strict=True) if dim % rank == k) for k in range(rank)]
    return Copy.of(list(map(_rolled, shape, totals)), once=True)


def _rolled(n: int, shift: int) -> Axis:
    return Axis(n, n, (lambda o: ((o - shift) % n,)) if shift else itself)


_PARAMETERS = (Parameter("shifts", "integers", "shift"), Parameter("dims", "integers", "axis", default=()))
OPS = [Op("roll", roll, Signature([ANY_IMAGE], PLAIN), _PARAMETERS, "move")]
