"""Draws the calls of a user's op. A shape that it refuses is nudged until it does not."""

from collections.abc import Sequence
from math import prod

from opconform.conformance.core.case import case_without_values
from opconform.conformance.core.facts import entries
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.core.own_ops import DefinitionError, formulas, measured
from opconform.conformance.core.own_ops.measured import Planner
from opconform.conformance.families.own.formula_cases import OwnFormulaCases, any_value
from opconform.conformance.generate.cases import Cases, Sweep
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.sizes import ParamStyle
from opconform.oracle import DType, Params, Shape

_MOST_DRAWS, _USUAL = 2000, 6
_MOST_WEIGHED = 4200  # elements, since each weight has to be measured


class OwnCases(Cases):
    def ranks(self) -> Sequence[int]:
        assert isinstance(self.op.definition.plan, Planner)
        return (self.op.definition.plan.rank,)

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        while self.op.weighs and prod(shape) > _MOST_WEIGHED:
            shape[shape.index(max(shape))] //= 2
        for turn in range(_MOST_DRAWS):
            drawn = {each.name: any_value(draw, each) for each in self.op.parameters}
            sizes = _nudged(draw, shape, drawn, turn) if turn else shape
            if not (refusal := case_without_values(self.op, dtype, self.call(sizes, drawn)).violation):
                shape[:] = sizes
                return drawn
        raise DefinitionError(f"the definition of {self.op} refuses all of {_MOST_DRAWS:,} calls; the last: {refusal}")

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        return [self.drawn(Seeded(f"usual/{number}"), self.op.dtypes[0], shape, "usual") for number in range(_USUAL)]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        return None

    def sweep(self) -> Sweep:
        (rank,) = self.ranks()
        for most in range(8, 0, -1):
            own = {each.name: (each.length, list(each.options)[:most]) for each in self.op.parameters}
            if most**rank * prod(len(values) ** (count or 1) for count, values in own.values()) <= 10_000:
                break
        swept = {name: [tuple(values)] * count if count else tuple(values) for name, (count, values) in own.items()}
        return Sweep([range(1, most + 1)] * rank, swept)


def _nudged(draw: Draw, shape: Sequence[int], drawn: Params, turn: int) -> list[int]:
    """Makes some axes a multiple of something, a small number, or as long as the last. Later turns start small."""
    amounts = [abs(n) for value in drawn.values() for n in entries(value) if type(n) is int and 1 < abs(n) < 300]
    sizes = list(shape) if turn < 30 else [draw.integer(1, 8) for _ in shape]
    step = draw.choice([2, 3, 4, 8, 16, *amounts * 3])
    for axis in reversed(range(len(sizes))):
        n, square = sizes[axis], step * step if step < 9 else step
        multiples = [max(-(-n // each), 1) * each for each in (step, step, step, square)]
        sizes[axis] = draw.choice((n, n, n, *multiples, n + 2 * step, draw.integer(1, 4), sizes[-1]))
    return sizes if prod(sizes) <= max(2 * prod(shape), _MOST_WEIGHED) else list(shape)


GENERATORS = {measured: OwnCases, formulas: OwnFormulaCases}
