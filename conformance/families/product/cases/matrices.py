"""Draws matrix products and dense layers."""

from collections.abc import Iterator, Sequence
from itertools import product

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.families.product.cases.finishing import (
    breaking_finish,
    finished,
    for_channels,
    plain_finish,
    with_ties,
)
from opconform.conformance.families.product.cases.paths import in_each_layout, in_patterns
from opconform.conformance.generate.cases import Sweep
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.operands import OperandCases
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.sizes import ParamStyle
from opconform.oracle import DType, Op, Params, Shape

_BATCHES = (), (1,), (3,), (1, 1), (1, 3), (2, 1), (2, 3)
_COEFFICIENTS = (1.0, 1.0, 2.0, -1.0, 0.5, 0.0, 0.3)
# Each is M, K and N.
_VECTORS = (1, 37, 21), (21, 37, 1), (1, 300, 1), (1, 259, 70), (70, 259, 1), (19, 1, 21)
_EMPTY = (3, 0, 5), (40, 0, 40), (0, 4, 5), (3, 4, 0)
_TILED = (64, 64, 64), (128, 32, 128), (129, 67, 131), (259, 35, 261), (33, 515, 35)
_LONG = (1025, 3, 2), (2, 3, 1025), (2, 1025, 3), (3, 2048, 4), (3, 4099, 5), (2, 16_411, 2)


class MatrixCases(OperandCases):
    def ranks(self) -> Sequence[int]:
        return super().ranks() if "..." in self.op.dimensions[0] else (2,)

    def plain_params(self, shape: Sequence[int]) -> Params:
        return self.op.normalize(plain_finish(self.op))

    def draw_any_params(self, draw: Draw, shape: list[int], style: ParamStyle) -> Params:
        flags = {each.name: draw.chance(0.4) for each in self.parameters if each.kind == "flag"}
        scales = {each.name: draw.choice(_COEFFICIENTS) for each in self.parameters if each.role == "coefficient"}
        if self.op.dialect == "tf":
            shape[-1] = max(shape[-1], 1)
        return self.plain_params(shape) | flags | (scales if draw.chance(0.6) else {})

    def completed(self, draw: Draw, geometry: Geometry, dtype: DType) -> Geometry:
        sizes = dict(sorted(geometry.dimensions))
        if "M?" in self.op.signature.operands[-1].words and "bias" in geometry.shapes:  # it may be broadcast
            rows, columns = sizes["M"], sizes["N"]
            shapes = (rows, columns), (rows, columns), (columns,), (columns,), (1, columns), (rows, 1), (1,), (1, 1), ()
            geometry = geometry.with_shapes({"bias": draw.choice(shapes)})
        return finished(draw, geometry, dtype, sizes.get("N", 1), sizes["K"])

    def consistent(self, old: Geometry, new: Geometry) -> Geometry:
        for each in self.op.signature.operands:
            if old.params.get(each.reversed_by) != new.params.get(each.reversed_by):
                new = new.with_shapes({each.name: new.shapes[each.name][::-1]})
        return for_channels(new, dict(sorted(new.dimensions)).get("N", 1))

    def params_breaking(self, base: Case, constraint: str) -> Params:
        return breaking_finish(base, constraint)

    def sweep(self) -> Sweep:
        sizes = range(self.op.dialect == "tf", 10)
        flags = {each.name: each.options for each in self.parameters if each.kind == "flag"}
        return Sweep([sizes] * 2, {"N": sizes, **flags})

    def call(self, shape: Sequence[int], params: Params) -> Geometry:
        return super().call(shape, self.plain_params(shape) | params)

    def edges(self, op: Op, dtype: DType) -> Iterator[tuple[Case, Pattern]]:
        draw = Seeded(f"edges/{op}/{dtype}")
        coefficients = [{}, {each.name: 2.0 for each in self.parameters if each.role == "coefficient"}]
        hardest = Pattern.SPECIALS if dtype.inexact else Pattern.EXTREMES

        def calls(*sizes: Shape) -> list[Geometry]:
            plain = (
                self.call((m, k), {"N": n, **scales}) for m, k, n in sizes for scales in coefficients[: 1 if k else 2]
            )
            return [self.completed(draw, each, dtype) for each in plain]

        yield from in_patterns(op, dtype, calls(*_VECTORS, *_EMPTY, *_TILED, *_LONG), [Pattern.INTEGERS])
        yield from in_patterns(op, dtype, calls(*_VECTORS[3:5], *_TILED[::2], *_LONG[2:5]), [Pattern.WIDE_INTEGERS])
        yield from in_patterns(
            op, dtype, calls((5, 7, 3), (9, 37, 18), (1, 19, 5), (4, 70, 3), (3, 133, 2)) * 2, [hardest]
        )
        unbiased = [
            each.without_operand("bias") for each in calls(*_VECTORS[:2], _EMPTY[0], _TILED[2]) if "bias" in each.shapes
        ]
        yield from in_patterns(op, dtype, unbiased, [Pattern.INTEGERS])
        if dtype is op.dtypes[0] or not dtype.inexact:
            yield from in_each_layout(op, dtype, calls((5, 7, 3), (34, 34, 34), *_VECTORS[:2]))
            yield from in_patterns(op, dtype, self._broadcasts(*calls((2, 3, 4))), [Pattern.INTEGERS])
        if not dtype.inexact:
            yield from in_patterns(op, dtype, with_ties(calls((5, 7, 3), (9, 37, 18))), [Pattern.TIES])

    def _broadcasts(self, call: Geometry) -> Iterator[Geometry]:
        """Yields each way in which the operands may lack one or two batch axes, or have them at size 1."""
        names = [each.name for each in self.op.signature.operands if each.words[0].endswith("...")]
        for batches in product(_BATCHES, repeat=len(names)):
            yield call.with_shapes(
                {name: (*each, *call.shapes[name]) for name, each in zip(names, batches, strict=True)}
            )
