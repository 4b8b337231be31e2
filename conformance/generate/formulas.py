"""What the generators of all formulas share: values that are aimed at the rows which a formula reduces."""

from collections.abc import Sequence
from math import prod

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.generate.cases import Cases
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.rows import Rows, along, holding, row_maker
from opconform.conformance.generate.sizes import ParamStyle
from opconform.oracle import DType, Op, Shape, Tensor
from opconform.oracle.formulas.plan import Formula

_MOST_ELEMENTS = 70_000  # of a drawn case's largest node, unless its input is larger
_OF_GRADIENTS = (Pattern.ORDINARY,) * 4 + (Pattern.SPIKES, Pattern.SAME_SIGN, Pattern.INTEGERS)
# With such a gradient, each way to multiply a backward out overflows in other places.
_NEAR_OVERFLOW = (Pattern.EXTREMES, Pattern.VERY_NEGATIVE)


class FormulaCases(Cases):
    SAME_SIGN_IF_WIDE = 0.25

    def rows_of(self, case: Case) -> tuple[Shape, Sequence[int]]:
        """Returns a shape that the forward's first operand may be viewed in, and the axes of a row there."""
        return case.shape, range(len(case.shape))[-1:]

    def values(self, case: Case, pattern: Pattern, seed: int) -> dict[str, Tensor]:
        draw = Seeded(str(seed))
        return {name: holding(each, self.values_of(case, name, pattern, draw)) for name, each in case.inputs.items()}

    def values_of(self, case: Case, name: str, pattern: Pattern, draw: Seeded) -> Array:
        """The pattern goes to the forward's first operand. A gradient often has it too, and a weight is ordinary."""
        shape = case.inputs[name].shape
        axes: Sequence[int] = range(len(shape))[-1:]
        if name == self.op.tensors[0]:
            shape, axes = self.rows_of(case)
            if pattern == Pattern.SAME_SIGN and case.op.is_backward:
                return along(shape, axes, _alike_rows, draw, case.dtype)
        elif name in case.op.output_shaped:
            is_shared = pattern in _OF_GRADIENTS or (pattern not in _NEAR_OVERFLOW and draw.chance(0.2))
            pattern = pattern if is_shared else draw.choice(_OF_GRADIENTS)
            if shape == case.shape:
                shape, axes = self.rows_of(case)
            if draw.chance(0.3):  # a weight's gradient is a sum over the rows
                axes = [axis for axis in range(len(shape)) if axis not in axes]
        else:
            pattern = Pattern.IMPULSES if draw.chance(0.05) else Pattern.ORDINARY
        return along(shape, axes, row_maker(pattern), draw, case.dtype)

    def cost(self, case: Case) -> int:
        assert isinstance(case.base, Formula)
        return case.base.largest_node

    def is_cheap(self, case: Case, style: ParamStyle) -> bool:
        return self.cost(case) <= max(_MOST_ELEMENTS, 2 * prod(case.shape))

    def usual_patterns(self, op: Op, dtype: DType) -> Sequence[Pattern]:
        return Pattern.ORDINARY, Pattern.SPIKES, Pattern.LARGE_MEAN, Pattern.LATE_PEAK, Pattern.TINY_SPREAD


def _alike_rows(rows: Rows) -> Array:
    """Each column keeps its side of the mean, so that the terms of a weight's gradient have one sign too."""
    return np.asarray(1 + 2 * (rows.positions % 2) + rows.plain() / 8)
