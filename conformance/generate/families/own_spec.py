"""A user's op. Nothing is known of which shapes it takes, so one that it refuses is nudged until it does not."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

from opconform.conformance.core.case import case_without_values
from opconform.conformance.core.facts import entries
from opconform.conformance.core.measured import Planner
from opconform.conformance.core.own_ops import DefinitionError
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import DType, Op, Params, Shape

_MOST_DRAWS, _USUAL = 2000, 6
_MOST_WEIGHED = 4200  # elements, since each weight has to be measured


def ranks(op: Op) -> Sequence[int]:
    assert isinstance(op.definition.plan, Planner)
    return (op.definition.plan.rank,)


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    while op.weighs and prod(shape) > _MOST_WEIGHED:
        shape[shape.index(max(shape))] //= 2
    for turn in range(_MOST_DRAWS):
        drawn = {
            each.name: [draw.choice(each.options) for _ in range(each.length)]
            if each.length
            else draw.choice(each.options)
            for each in op.forward_op.parameters
        }
        sizes = _nudged(draw, shape, drawn, turn) if turn else shape
        if not (refusal := case_without_values(op.forward_op, dtype, tuple(sizes), drawn).violation):
            shape[:] = sizes
            return drawn
    raise DefinitionError(
        f"the definition of {op.forward_op} refuses all of {_MOST_DRAWS:,} calls; the last: {refusal}"
    )


def _nudged(draw: Draw, shape: Sequence[int], drawn: Params, turn: int) -> list[int]:
    """Some axes become a multiple of something, a small number, or as long as the last. Later turns start small."""
    amounts = [abs(n) for value in drawn.values() for n in entries(value) if type(n) is int and 1 < abs(n) < 300]
    sizes = list(shape) if turn < 30 else [draw.integer(1, 8) for _ in shape]
    step = draw.choice([2, 3, 4, 8, 16, *amounts * 3])
    for axis in reversed(range(len(sizes))):
        n, square = sizes[axis], step * step if step < 9 else step
        multiples = [max(-(-n // each), 1) * each for each in (step, step, step, square)]
        sizes[axis] = draw.choice((n, n, n, *multiples, n + 2 * step, draw.integer(1, 4), sizes[-1]))
    return sizes if prod(sizes) <= max(2 * prod(shape), _MOST_WEIGHED) else list(shape)


@lru_cache(maxsize=256)
def usual(op: Op, shape: Shape) -> Sequence[tuple[Shape, Params]]:
    calls = []
    for number in range(_USUAL):
        sizes = list(shape)
        drawn = params(Seeded(f"usual/{number}"), op, op.dtypes[0], sizes, "usual")
        calls.append((tuple(sizes), drawn))
    return calls


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    return None


def sweep(op: Op) -> Sweep:
    (rank,) = ranks(op)
    for most in range(8, 0, -1):
        own = {each.name: (each.length, list(each.options)[:most]) for each in op.forward_op.parameters}
        if most**rank * prod(len(values) ** (count or 1) for count, values in own.values()) <= 10_000:
            break
    swept = {name: [tuple(values)] * count if count else tuple(values) for name, (count, values) in own.items()}
    return Sweep([range(1, most + 1)] * rank, swept)
