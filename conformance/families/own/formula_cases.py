"""Draws the calls of a user's formula, by its named dimensions."""

from collections.abc import Sequence
from math import inf, prod

import numpy as np

from opconform.conformance.core.arrays import Array, spacing
from opconform.conformance.core.case import Case, valid_case_without_values
from opconform.conformance.core.facts import entries
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.core.own_ops.formulas import FormulaPlanner, Sizes, TensorRange
from opconform.conformance.families.formula.cases.rows import BESIDE_BLOCKS, LONG_ROWS, RowCases
from opconform.conformance.generate.cases import Sweep
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.operands import NEAR_TILES
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.rows import along, row_maker
from opconform.conformance.generate.sizes import ParamStyle, wide_amount
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.parameters import Parameter

_MOST_WORK, _MOST_NUDGES = 2**18, 60
_IN_PLACE_OF_NON_FINITE = {Pattern.SPECIALS: Pattern.ORDINARY, Pattern.MASKED: Pattern.SPIKES}


class OwnFormulaCases(RowCases):
    def __init__(self, op: Op) -> None:
        super().__init__(op)
        assert isinstance(self.op.definition.plan, FormulaPlanner)
        self.planner = self.op.definition.plan
        self.first = self.op.dimensions
        self.later = [name for name in self.planner.dimensions if name not in self.first]

    def ranks(self) -> Sequence[int]:
        return (len(self.first),)

    def call(self, shape: Sequence[int], params: Params) -> Geometry:
        """`params` may also size the dimensions that the first operand lacks."""
        sizes = self.planner.example[0] | {name: params[name] for name in self.later if name in params}
        own = {name: each for name, each in params.items() if name not in self.later}
        return Geometry(self.op, self.planner.shapes(sizes | self._sizes_of(shape)), own)

    def plain_params(self, shape: Sequence[int]) -> Params:
        return dict(self.planner.example[1])

    def drawn(self, draw: Draw, dtype: DType, shape: Sequence[int], style: ParamStyle) -> Geometry:
        is_roomy = style == "usual" and prod(shape) < 20_000
        sizes = {
            x: draw.choice(NEAR_TILES) if is_roomy and draw.chance(0.6) else draw.integer(1, 5) for x in self.later
        }
        sizes |= self._sizes_of(shape)
        if not sizes:
            return self._valid_near(draw, sizes, "")
        aimed = max(sizes, key=sizes.__getitem__)
        other = draw.choice([*self.planner.summed_dimensions * 2, *sizes])
        if style in ("trap", "wide", "vast"):
            lengths = BESIDE_BLOCKS if style == "trap" else LONG_ROWS
            sizes = {name: min(size, 4) for name, size in sizes.items()}
            aimed, sizes[other] = other, wide_amount(draw, style) if style == "vast" else draw.choice(lengths)
        elif other in self.later and draw.chance(0.5):
            aimed, sizes[other], sizes[aimed] = other, sizes[aimed], sizes[other]
        return self._valid_near(draw, sizes, aimed)

    def on_shape(self, draw: Draw, shape: Shape) -> Geometry:
        return self.drawn(draw, self.op.dtypes[0], shape, "usual")

    def with_rows(self, count: int, length: int, way: int) -> Geometry:
        """Gives the length to each dimension that is summed along in turn, and the count to another."""
        names = self.planner.dimensions
        rows = self.planner.summed_dimensions[::-1] or [name for name in self.first if name in names][-1:] or [""]
        row = rows[(way // 2 + way) % len(rows)]
        counted = [name for name in sorted(names, key=rows.__contains__) if name != row][:1]
        sizes = {name: min(size, 2 + way % 2) for name, size in self.planner.example[0].items()}
        sizes |= dict.fromkeys(counted, count) | ({row: length} if row else {})
        return self._valid_near(Seeded(f"rows/{count}/{length}/{way}"), sizes, row if length > count else "")

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        return None

    def sweep(self) -> Sweep:
        sizes = range(1, max(int(2000 ** (1 / max(len(self.planner.dimensions), 1))), 2) + 1)
        own = {each.name: tuple(each.options[:2]) for each in self.parameters}
        options = {
            each.name: [own[each.name]] * each.length if each.length else own[each.name] for each in self.parameters
        }
        first = [(int(word),) if word.isdigit() else sizes for word in self.first]
        return Sweep(first, options | dict.fromkeys(self.later, sizes))

    def rows_of(self, case: Case) -> tuple[Shape, Sequence[int]]:
        return case.shape, self._row_axes(self.op.tensors[0])

    def pattern_for(self, case: Case, pattern: Pattern) -> Pattern:
        """Legal kernels order their steps as they like, so they differ near an overflow, and in a gradient at NaN."""
        if pattern == Pattern.EXTREMES and case.dtype.largest > 1e5:
            return Pattern.LARGE
        return _IN_PLACE_OF_NON_FINITE.get(pattern, pattern) if case.op.is_backward else pattern

    def values_of(self, case: Case, name: str, pattern: Pattern, draw: Seeded) -> Array:
        """A later operand has the pattern at times too, since any of them may be the one that is summed."""
        pattern, declared = self.pattern_for(case, pattern), self.planner.tensors.get(name)
        if name in self.op.tensors[1:] and draw.chance(0.3):
            values = along(case.inputs[name].shape, self._row_axes(name), row_maker(pattern), draw, case.dtype)
        else:
            values = super().values_of(case, name, pattern, draw)
        return _within(values, declared, case.dtype) if declared else values

    def _row_axes(self, name: str) -> Sequence[int]:
        words = self.op.signature.tensors[name].words
        return [axis for axis, word in enumerate(words) if word in self.planner.summed_dimensions][-1:] or range(
            len(words)
        )[-1:]

    def _sizes_of(self, shape: Sequence[int]) -> Sizes:
        return {word: size for word, size in zip(self.first, shape, strict=False) if not word.isdigit()}

    def _valid_near(self, draw: Draw, sizes: Sizes, aimed: str) -> Geometry:
        """Returns a valid call near these sizes that is quick to judge. The `aimed` dimension is the last to shrink."""
        wanted = self.planner.example[0] | {name: max(size, 1) for name, size in sizes.items()}
        for turn in range(_MOST_NUDGES):
            params = {each.name: any_value(draw, each) for each in self.parameters}
            sizes = self._affordable(wanted, aimed)
            if turn:
                sizes = self._affordable(self._nudged(draw, sizes, params, aimed if turn < 30 else ""), aimed, 8)
            geometry = Geometry(self.op, self.planner.shapes(sizes), params)
            if valid_case_without_values(self.op, self.op.dtypes[0], geometry):
                return geometry
        return Geometry(self.op, self.planner.shapes(self.planner.example[0]), self.plain_params(()))

    def _affordable(self, sizes: Sizes, aimed: str, leeway: int = 1) -> Sizes:
        sizes = dict(sizes)
        while self.planner.work(sizes) > leeway * _MOST_WORK and max(sizes.values(), default=1) > 1:
            others = [name for name, size in sizes.items() if name != aimed and size > 3]
            sizes[max(others or sizes, key=sizes.__getitem__)] //= 2
        return sizes

    def _nudged(self, draw: Draw, sizes: Sizes, params: Params, aimed: str) -> Sizes:
        """Makes some sizes those of a call that is known to be valid, a multiple of something, or equal to another."""
        amounts = [abs(n) for value in params.values() for n in entries(value) if type(n) is int and 1 < abs(n) < 300]
        step, nudged = draw.choice([2, 2, 3, 4, 8, 16, *amounts * 3]), {}
        for name, size in sizes.items():
            known = self.planner.example[0][name]
            near = [size, *(-(-size // each) * each for each in (step, known))]
            far = [known, known, known, size + 2 * step, draw.choice(list(sizes.values()))]
            nudged[name] = draw.choice(near if name == aimed else near + far)
        return nudged


def any_value(draw: Draw, parameter: Parameter) -> object:
    if parameter.kind == "real":
        low, high = min(parameter.values), max(parameter.values)
        share = draw.choice((0, 1)) if draw.chance(0.2) else draw.integer(0, 1000) / 1000
        value = low * (high / low) ** share if 0 < 100 * low < high else low + (high - low) * share
        return min(max(float(f"{value:.3g}"), low), high)
    drawn = [draw.choice(parameter.options) for _ in range(parameter.length or 1)]
    return drawn if parameter.length else drawn[0]


def _within(values: Array, declared: TensorRange, dtype: DType) -> Array:
    """Moves values into a range. They stay there once they are rounded to the dtype."""
    low, high = declared.low, declared.high
    if (low, high) == (-inf, inf):
        return values
    values = np.nan_to_num(values, nan=0, posinf=1, neginf=-1)
    if high == inf or low == -inf:
        values = low + np.abs(values) if high == inf else high - np.abs(values)
    else:
        values = (low + high) / 2 + (high - low) / 2 * values / (1 + np.abs(values))
    ends = np.clip([low, high], -dtype.largest, dtype.largest)
    steps = spacing(dtype, np.abs(ends))
    return np.asarray(np.clip(values, np.ceil(ends[0] / steps[0]) * steps[0], np.floor(ends[1] / steps[1]) * steps[1]))
