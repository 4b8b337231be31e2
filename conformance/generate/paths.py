"""Cases that reach a kernel's special paths by construction, where random ones would need luck."""

from functools import cache
from itertools import product

from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.facts import channel_axis
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.family import family_of
from opconform.conformance.generate.giants import with_repeating_values
from opconform.conformance.generate.patterns import Pattern, patterns_for, plainest
from opconform.conformance.generate.specs import CaseSpec, quantized
from opconform.oracle import DType, Op, Shape

LONG_AXES = 3
_LONG = 2**24  # past which a float32 no longer holds every integer
_KINDS_AND_PARITIES = list(product(("contiguous", "channels_last"), (1, 0)))


@cache
def usual_count(op: Op) -> int:
    """For each dtype."""
    shape = (8,) * family_of(op).ranks(op)[0]
    return len(family_of(op).usual(op, shape)) * len(_KINDS_AND_PARITIES)


def usual_spec(draw: Draw, op: Op, dtype: DType, number: int) -> CaseSpec:
    """Each call that models make, in each of the two dense layouts, on odd and on even sizes."""
    turn, place = divmod(number, usual_count(op))
    kind, odd = _KINDS_AND_PARITIES[place % 4]
    rank = family_of(op).ranks(op)[0]
    # Rows are long enough for a vector loop to have a body and a tail. After the first turn, parities mix.
    shape = [4 + (odd if not turn or draw.chance(0.6) else 1 - odd)] * rank
    last = rank - 1 - (op.channels_last)
    shape[last] = 2 * draw.integer(4, 9 if rank > 4 else 18) + odd
    shape[0], shape[channel_axis(op, rank) or 0] = (
        draw.choice((1, 1, 2)),
        draw.choice((3, 4, 8) if rank > 4 else (3, 4, 8, 16)),
    )
    calls = family_of(op).usual(op, tuple(shape))
    case = quantized(draw, case_without_values(op, dtype, *calls[place // 4 % len(calls)]))
    images = [name for name in op.tensors if kind != "contiguous" and name != op.coordinates_operand]
    layouts = {name: Layout.of_kind(kind, len(case.inputs[name].shape)) for name in images}
    pattern = plainest(op) if op.sums or op.weighs else Pattern.PATCHWORK
    pattern = draw.choice(patterns_for(op, dtype)) if turn and draw.chance(0.5) else pattern
    return CaseSpec(case.with_layouts(layouts, ()), pattern, draw.integer(0, 2**31), "usual")


@cache
def products(op: Op) -> list[tuple[int, int, int]]:
    """Each rank, with the first of two adjacent axes whose product is large, and the one axis that the op changes."""
    family, found = family_of(op), []
    for rank in dict.fromkeys(rank for rank in family.ranks(op) if rank >= 2):
        changed = [axis for axis in range(rank) if family.along(op, (2,) * rank, axis)]
        found += [(rank, rank - 2, axis) for axis in changed]
        found += [(rank, first, changed[-1 - first % len(changed)]) for first in range(rank - 2) if changed]
    return found


def product_spec(draw: Draw, op: Op, dtype: DType, number: int) -> CaseSpec:
    rank, first, axis = products(op)[number % len(products(op))]
    shape = [1] * rank
    shape[first : first + 2] = draw.integer(258, 266), draw.integer(256, 260)
    case = quantized(draw, _along(op, dtype, tuple(shape), axis))
    return CaseSpec(case, plainest(op), draw.integer(0, 2**31))


def long_case(draw: Draw, op: Op, dtype: DType, number: int) -> Case:
    """One axis just past 2**24, of either parity. Its result is sampled, as a giant's is."""
    rank = family_of(op).ranks(op)[0]
    axis = rank - 1 - (op.channels_last)
    shape = [1] * rank
    shape[axis] = _LONG + 4 * draw.integer(1, 500) + number + 1
    return with_repeating_values(_along(op, dtype, tuple(shape), axis), Pattern.ORDINARY, draw.integer(0, 2**31))


def _along(op: Op, dtype: DType, shape: Shape, axis: int) -> Case:
    call = family_of(op).along(op, shape, axis)
    assert call is not None
    return case_without_values(op, dtype, *call)
