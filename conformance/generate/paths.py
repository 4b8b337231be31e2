"""Cases that reach a kernel's special paths by construction, where random ones would need luck."""

from functools import cache
from itertools import product

from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.geometry import channel_axis
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.family import cases_of, usual_calls
from opconform.conformance.generate.giants import with_repeating_values
from opconform.conformance.generate.patterns import Pattern, patterns_for, plainest_pattern
from opconform.conformance.generate.specs import CaseSpec, with_quantization
from opconform.oracle import DType, Op, Shape

LONG_AXES = 3
_LONG = 2**24  # past which a float32 no longer holds every integer
# A layout, whether the sizes are odd, and whether the channels leave a tail after the last whole vector.
USUAL_VARIANTS = list(product(("contiguous", "channels_last"), (True, False), (True, False)))


@cache
def usual_count(op: Op) -> int:
    """Counts the usual calls and their variants, in one dtype."""
    shape = (8,) * cases_of(op).ranks()[0]
    return len(usual_calls(op, shape)) * len(USUAL_VARIANTS)


def usual_spec(draw: Draw, op: Op, dtype: DType, number: int) -> CaseSpec:
    """Draws a call that models make, in either dense layout, on odd or even sizes, with a channel tail or none."""
    turn, place = divmod(number, usual_count(op))
    call, variant = divmod(place, len(USUAL_VARIANTS))
    kind, odd, tail = USUAL_VARIANTS[variant]
    calls = usual_calls(op, _usual_shape(draw, op, kind, odd, tail, first_turn=not turn))
    geometry = cases_of(op).completed(draw, calls[call % len(calls)], dtype)
    case = with_quantization(draw, case_without_values(op, dtype, geometry))
    layouts = {} if kind == "contiguous" else _other_dense_layouts(draw, case)
    patterns = cases_of(op).usual_patterns(op, dtype)
    pattern = patterns[(number + call) % len(patterns)]
    if turn and draw.chance(0.5):
        pattern = draw.choice(patterns_for(op, dtype))
    pattern = cases_of(op).pattern_for(case, pattern)
    return CaseSpec(case.with_layouts(layouts, ()), pattern, draw.integer(0, 2**31), "usual")


def _other_dense_layouts(draw: Draw, case: Case) -> dict[str, Layout]:
    """Lays images out channels-last. Of matrices, it transposes one or all."""
    if case.op.is_on_images:
        kind, names = "channels_last", [name for name in case.inputs if case.op.roles[name] != "coordinates"]
    else:
        kind, names = "permuted", draw.choice([list(case.inputs), *([name] for name in case.inputs)])
    return {name: Layout.of_kind(kind, len(case.inputs[name].shape)) for name in names}


def _usual_shape(draw: Draw, op: Op, kind: str, odd: bool, tail: bool, *, first_turn: bool) -> Shape:
    """Draws a shape whose innermost axis gives a vector loop a body and a tail. Later turns mix the parities."""
    rank = cases_of(op).ranks()[0]
    shape = [4 + (odd if first_turn or draw.chance(0.6) else not odd)] * rank
    channels_innermost = op.channels_last or kind == "channels_last"
    short_rows = channels_innermost or rank > 4
    shape[rank - 2 if op.channels_last else rank - 1] = 2 * draw.integer(*((4, 6) if short_rows else (8, 17))) + odd
    vector = (32 if channels_innermost else 8) // (2 if rank > 4 and channels_innermost else 1)
    shape[0] = 1 if first_turn and (channels_innermost or rank > 4) else draw.choice((1, 1, 2))
    shape[channel_axis(op, rank) or 0] = vector + (3 if tail else 0) if first_turn else draw.choice((3, 4, 8, 16, 19))
    return tuple(shape)


@cache
def axis_products(op: Op) -> list[tuple[int, int, int]]:
    """Lists each rank, with the first of two adjacent axes whose product is large, and the axis to change."""
    cases, found = cases_of(op), []
    for rank in dict.fromkeys(rank for rank in cases.ranks() if rank >= 2):
        changed = [axis for axis in range(rank) if cases.call_along((2,) * rank, axis)]
        found += [(rank, rank - 2, axis) for axis in changed]
        found += [(rank, first, changed[-1 - first % len(changed)]) for first in range(rank - 2) if changed]
    return found


def axis_product_spec(draw: Draw, op: Op, dtype: DType, number: int) -> CaseSpec:
    rank, first, axis = axis_products(op)[number % len(axis_products(op))]
    shape = [1] * rank
    shape[first : first + 2] = draw.integer(258, 266), draw.integer(256, 260)
    case = with_quantization(draw, _along(op, dtype, tuple(shape), axis))
    return CaseSpec(case, plainest_pattern(op), draw.integer(0, 2**31))


def long_case(draw: Draw, op: Op, dtype: DType, number: int) -> Case:
    """Draws a case with one axis just past 2**24, of either parity. Its result is sampled, as a giant's is."""
    rank = cases_of(op).ranks()[0]
    axis = rank - 2 if op.channels_last else rank - 1
    shape = [1] * rank
    shape[axis] = _LONG + 4 * draw.integer(1, 500) + number + 1
    return with_repeating_values(_along(op, dtype, tuple(shape), axis), Pattern.ORDINARY, draw.integer(0, 2**31))


def _along(op: Op, dtype: DType, shape: Shape, axis: int) -> Case:
    call = cases_of(op).call_along(shape, axis)
    assert call is not None
    return case_without_values(op, dtype, call)
