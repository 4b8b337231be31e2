"""Calls whose rows lie on both sides of each block that kernels use, along any axes."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import cycle, product
from math import prod

from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.facts import entries
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.generate.cases import Sweep
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.formulas import FormulaCases
from opconform.conformance.generate.patterns import Pattern, patterns_for
from opconform.conformance.generate.sizes import ParamStyle, wide_amount
from opconform.oracle import DType, Op, Params, Shape

BESIDE_BLOCKS = (7, 9, 15, 17, 31, 33, 48, 63, 65, 96, 100, 127, 129, 192, 255, 257, 384, 511, 513, 768, 1000)
LONG_ROWS = (1023, 1025, 1536, 2047, 2049, 3000, 4095, 4096, 4097, 5120, 8193, 12_289)
_LISTED_LENGTHS = (1, 2, 5, 16, 33, 64, 100, 257, 1024, 1031, 2050, 4096, 4099)
_LONGEST = (8200, 16_400, 32_800)  # past what one block of threads holds in its registers, and in shared memory


class RowCases(FormulaCases):
    """A subclass says how a call comes to have rows of some length."""

    RANKS = 2, 2, 3, 3, 4, 1, 5

    @abstractmethod
    def with_rows(self, count: int, length: int, way: int) -> Geometry:
        """Returns a plain call. An even `way` has its rows innermost, and the others vary what else a path needs."""

    @abstractmethod
    def on_shape(self, draw: Draw, shape: Shape) -> Geometry:
        """Draws a valid call, whose rows mostly take in the longest axis."""

    def drawn(self, draw: Draw, dtype: DType, shape: Sequence[int], style: ParamStyle) -> Geometry:
        sizes = list(shape)
        if style in ("trap", "wide", "vast") and sizes and 0 not in sizes:
            sizes = [min(n, 3 if style == "trap" else 2) for n in sizes]
            axis = -1 if draw.chance(0.6) else draw.integer(0, len(sizes) - 1)
            lengths = BESIDE_BLOCKS if style == "trap" else LONG_ROWS
            sizes[axis] = wide_amount(draw, style) if style == "vast" else draw.choice(lengths)
        return self.on_shape(draw, tuple(sizes))

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        return [self.on_shape(Seeded(f"usual/{number}"), shape) for number in range(3)]

    def edges(self, op: Op, dtype: DType) -> Iterator[tuple[Case, Pattern]]:
        """Yields every kind of values on short rows, and on long ones those that show a lost or a rounded term."""
        every = list(dict.fromkeys(patterns_for(op, dtype)))
        sharp = [Pattern.SPIKES, Pattern.SAME_SIGN, Pattern.LATE_PEAK, Pattern.ORDINARY, Pattern.MASKED]
        calls = [(9, length, way, pattern) for (length, way), pattern in product(((7, 0), (70, 0), (12, 1)), every)]
        calls += [(4, 300, 0, pattern) for pattern in every]
        lengths = _LISTED_LENGTHS if dtype.size < 8 else _LISTED_LENGTHS[::3]
        turns = cycle(sharp[1:])
        for number, length in enumerate(lengths):
            calls += [(3, length, 2 * number, Pattern.SPIKES), (3, length, 2 * number + 1, Pattern.SPIKES)]
            calls.append((2, length, 2 * number, next(turns)))
        calls += (
            [(16_500, 2, 0, Pattern.SAME_SIGN)] * 2
            if op.is_backward and len(op.results) > 1 and dtype.size == 2
            else []
        )
        calls += [(1, 4100, way, Pattern.SAME_SIGN) for way in (0, 1)]
        calls += [(count, 4, 0, each) for count in (131, 4100) for each in (Pattern.SAME_SIGN, Pattern.ORDINARY)]
        calls += [(2, length, 0, Pattern.SPIKES) for length in (_LONGEST if dtype is op.dtypes[0] else _LONGEST[:1])]
        calls += [(0, 3, 0, Pattern.ORDINARY), (3, 0, 0, Pattern.ORDINARY)]
        for count, length, way, pattern in calls:
            yield case_without_values(op, dtype, self.with_rows(count, length, way)), pattern


def longest_axis(shape: Shape) -> int:
    return max(reversed(range(len(shape))), key=shape.__getitem__, default=0)


class AxisCases(RowCases):
    """Serves the ops that are told their axis, or a list of axes."""

    def __init__(self, op: Op) -> None:
        super().__init__(op)
        self.axis = self.op.parameters[0]

    def rows_of(self, case: Case) -> tuple[Shape, Sequence[int]]:
        shape = case.shape or (1,)
        return shape, sorted(axis % len(shape) for axis in entries(case.params[self.axis.name]) or range(len(shape)))

    def with_rows(self, count: int, length: int, way: int) -> Geometry:
        return self._along((length, count), [0]) if way % 2 else self._along((count, length), [-1])

    def on_shape(self, draw: Draw, shape: Shape) -> Geometry:
        rank = max(len(shape), 1)
        axes = [longest_axis(shape) if draw.chance(0.6) else draw.choice((rank - 1, draw.integer(0, rank - 1)))]
        if self.axis.kind == "integers" and draw.chance(0.45):
            axes += [axis for axis in range(rank) if axis != axes[0] and draw.chance(0.5)]
        spelt = [axis - rank if draw.chance(0.5) else axis for axis in draw.shuffled(axes)]
        drawn = {"keepdim": draw.chance(0.5), "correction": draw.choice((1, 1, 1, 0, 0, 2))}
        own = {each.name: drawn[each.name] for each in self.parameters[1:]}
        return self._along(shape, spelt).with_params(own)

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        return self._along(shape, [axis]) if axis in (0, len(shape) - 1) else None

    def consistent(self, old: Geometry, new: Geometry) -> Geometry:
        """Renumbers the axes where one has been dropped. An empty list means something else, so one axis stays."""
        if new.params[self.axis.name] == []:
            return new.with_params({self.axis.name: old.params[self.axis.name]})
        rank = len(old.shape)
        lost = [k for k in range(rank) if old.shape[:k] + old.shape[k + 1 :] == new.shape]
        axes = [axis % max(rank, 1) for axis in entries(old.params[self.axis.name])]
        if not lost or not (kept := [axis - (axis > lost[0]) for axis in axes if axis != lost[0]]):
            return new
        return new.with_params({self.axis.name: self._spelt(kept)})

    def sweep(self) -> Sweep:
        axes = [range(-3, 3)] if self.axis.kind == "integers" else range(-3, 3)
        others = {each.name: each.options or (0, 1) for each in self.parameters[1:]}
        return Sweep([range(4), range(6), range(20)], {self.axis.name: axes, **others})

    def params_breaking(self, base: Case, constraint: str) -> Params:
        axes = entries(base.params[self.axis.name])
        return {self.axis.name: self._spelt([*axes, axes[0]] if constraint == "C2" else [max(len(base.shape), 1)])}

    def _spelt(self, axes: list[int]) -> int | list[int]:
        return axes if self.axis.kind == "integers" else axes[0]

    def _along(self, shape: Shape, axes: list[int]) -> Geometry:
        return self.call(shape, self.op.normalize({self.axis.name: self._spelt(axes)}))


class ActivationCases(RowCases):
    def with_rows(self, count: int, length: int, way: int) -> Geometry:
        modes = {each.name: each.options[(way + length) % len(each.options)] for each in self.parameters}
        return self.call((count, length), modes)

    def on_shape(self, draw: Draw, shape: Shape) -> Geometry:
        return self.call(shape, {each.name: draw.choice(each.options) for each in self.parameters})

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        return self.call(shape, self.plain_params(shape)) if axis == len(shape) - 1 else None

    def edges(self, op: Op, dtype: DType) -> Iterator[tuple[Case, Pattern]]:
        """Every kind of values meets every mode, in a vector loop's body and in its tail."""
        modes = range(prod(len(each.options) for each in self.parameters))
        for way, pattern in product(modes, dict.fromkeys(patterns_for(op, dtype))):
            yield case_without_values(op, dtype, self.with_rows(9, 37, way)), pattern
        for way, length in product(modes, (0, 1, 1031, 4099)):
            yield case_without_values(op, dtype, self.with_rows(1, length, way)), Pattern.ORDINARY
