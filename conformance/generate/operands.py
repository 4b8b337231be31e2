"""Draws the calls of a product, by the named dimensions that its operands share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, prod

from opconform.conformance.core.case import Case, valid_case_without_values
from opconform.conformance.core.geometry import Geometry, with_size
from opconform.conformance.core.vectorized import window_taps
from opconform.conformance.generate.cases import MOST_DRAWS, Cases, Sweep
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.factors import factors_in_pattern, longest_sum
from opconform.conformance.generate.patterns import Pattern, patterns_for
from opconform.conformance.generate.sizes import ParamStyle, wide_amount
from opconform.oracle import DType, Op, Params, Shape, Tensor
from opconform.oracle.product import Product

NEAR_TILES = (7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65)
NEAR_LARGE_TILES = (96, 127, 128, 129, 130, 160, 255, 256, 257)
_MOST_PRODUCTS, _MOST_ELEMENTS = 2_500_000, 150_000
_MOST_ROUNDED = {Pattern.EXTREMES: 2000, Pattern.SUBNORMALS: 20_000, Pattern.SPECIALS: 400_000}  # products
Sizes = dict[str, int]


class OperandCases(Cases):
    SAME_SIGN_IF_WIDE = 0.2

    def ranks(self) -> Sequence[int]:
        return super().ranks() if self.op.is_on_images else (2, 2, 3, 3, 4)

    def call(self, shape: Sequence[int], params: Params) -> Geometry:
        """Returns a call. `params` may also size the dimensions that the first operand lacks, which are otherwise 2."""
        own = {name: params.get(name, 2) for name in self._later_dimensions}
        return self._bound(self._named(shape) | own, {name: each for name, each in params.items() if name not in own})

    def drawn(self, draw: Draw, dtype: DType, shape: Sequence[int], style: ParamStyle) -> Geometry:
        for _ in range(MOST_DRAWS):
            grown = list(shape)
            params = self.draw_any_params(draw, grown, style)
            geometry = self.completed(
                draw, self._varied(draw, self._bound(self._sizes(draw, grown, style), params)), dtype
            )
            if valid_case_without_values(self.op, dtype, geometry):
                return geometry
        raise self.none_valid(shape)

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        params = self.plain_params(shape)
        calls = (self.call(shape, params | dict.fromkeys(self._later_dimensions, size)) for size in (32, 19, 1))
        return [each for each in calls if valid_case_without_values(self.op, self.op.dtypes[0], each)]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        return self.call(shape, self.plain_params(shape)) if axis == len(shape) - 1 else None

    def sweep(self) -> Sweep:
        sizes = range(10 if self.ranks()[0] + len(self._later_dimensions) <= 4 else 3)
        later = dict.fromkeys(self._later_dimensions, sizes)
        return Sweep([sizes] * self.ranks()[0], {**super().sweep().params, **later})

    def values(self, case: Case, pattern: Pattern, seed: int) -> dict[str, Tensor]:
        return factors_in_pattern(case, pattern, Seeded(str(seed)))

    def is_cheap(self, case: Case, style: ParamStyle) -> bool:
        return _count_products(case) <= _MOST_PRODUCTS and case.size <= max(_MOST_ELEMENTS, 2 * prod(case.shape))

    def cost(self, case: Case) -> int:
        return case.size + window_taps(case.base)

    def usual_patterns(self, op: Op, dtype: DType) -> Sequence[Pattern]:
        """A path may have an arithmetic of its own, and each of these shows a lost term too."""
        sharp = Pattern.INTEGERS, Pattern.WIDE_INTEGERS, Pattern.ORDINARY
        return [each for each in sharp if each in patterns_for(op, dtype)]

    def pattern_for(self, case: Case, pattern: Pattern) -> Pattern:
        if not case.dtype.inexact:
            return pattern if longest_sum(case) < 2**12 else Pattern.INTEGERS  # so that no sum leaves 32 bits
        is_rounded = pattern in (Pattern.ORDINARY, Pattern.IMPULSES, Pattern.SAME_SIGN)
        most = 300_000 if is_rounded and case.dtype.size == 8 else _MOST_ROUNDED.get(pattern, inf)
        assert isinstance(case.base, Product)
        may_overflow_early = pattern == Pattern.EXTREMES and (case.base.scheme.gain > 1 or not case.base.scale)
        return Pattern.WIDE_INTEGERS if _count_products(case) > most or may_overflow_early else pattern

    @cached_property
    def _later_dimensions(self) -> list[str]:
        first = [word.removesuffix("?") for word in self.op.dimensions]
        return [name for name in self.op.signature.dimension_names if name not in first]

    def _named(self, shape: Sequence[int]) -> Sizes:
        return dict(zip(self.op.signature.operands[0].axis_names(len(shape)), shape, strict=True))

    def _sizes(self, draw: Draw, shape: Sequence[int], style: ParamStyle) -> Sizes:
        """Sizes every dimension. The size that the first operand was aimed at may go to any of them."""
        sizes, small = self._named(shape), prod(shape) <= 200
        aimed = max(sizes, key=lambda name: sizes[name] or inf)
        for name in self._later_dimensions:
            if style == "usual" and prod(shape) < 20_000:
                sizes[name] = draw.choice(NEAR_TILES)
            else:
                sizes[name] = draw.integer(1, 6 if small else 2)
        named = [name for name in self.op.signature.dimension_names if name in sizes]
        if style == "trap" and small:  # each dimension is at or beside a multiple of the usual tiles
            tiles = NEAR_TILES if draw.chance(0.6) else NEAR_TILES[3:] + NEAR_LARGE_TILES
            return {name: draw.choice(tiles) if name in named else min(n, 2) for name, n in sizes.items()}
        if style in ("wide", "vast"):
            return sizes | {draw.choice(named): wide_amount(draw, style)}
        other = draw.choice(named)
        return sizes | {other: sizes[aimed], aimed: sizes[other]} if other in self._later_dimensions else sizes

    def _bound(self, sizes: Sizes, params: Params) -> Geometry:
        shapes = {each.name: each.under(params).shape_given(sizes) for each in self.op.signature.operands}
        return Geometry(self.op, shapes, params)

    def _varied(self, draw: Draw, geometry: Geometry) -> Geometry:
        """Leaves out at times an operand, or the dimensions that one may lack, or broadcasts one."""
        shapes, signature = dict(geometry.shapes), self.op.signature
        for operand in signature.operands:
            axes, way = geometry.axes(operand.name), draw.integer(0, 11)
            run = len(axes) - len(operand.words) + 1 if operand.words[0] == signature.broadcasts else 0
            if operand.optional and way < 4:
                del shapes[operand.name]
            elif way == 4:
                shapes[operand.name] = tuple(size for name, size in axes if name in operand.words)
            elif way in (5, 6) and run > 0:
                shapes[operand.name] = shapes[operand.name][draw.integer(1, run) :]
            elif way in (7, 8) and run > 0:
                shapes[operand.name] = with_size(shapes[operand.name], draw.integer(0, run - 1), 1)
        return replace(geometry, shapes=shapes)


def _count_products(case: Case) -> int:
    assert isinstance(case.base, Product)
    return prod(case.base.loops.values())
