"""Calls of the norms."""

from collections.abc import Sequence
from math import gcd, prod

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.families.formula.cases.rows import RowCases, longest_axis
from opconform.conformance.generate.cases import Cases, Sweep
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle
from opconform.oracle import DType, Op, Params, Shape

_EPSILONS = (1e-5, 1e-5, 1e-6, 1e-3, 1e-12, 0.1)


class NormCases(RowCases):
    def affine(self, shape: Shape, draw: Draw | None = None) -> dict[str, Shape]:
        """Returns the shapes of the weight and the bias. With a `draw`, either may be absent."""
        return {name: shape for name in self.op.tensors[1:] if draw is None or draw.chance(0.75)}

    def drawn_eps(self, draw: Draw) -> Params:
        return {} if draw.chance(0.25) else {"eps": draw.choice(_EPSILONS)}

    def geometry(self, shape: Shape, affine: dict[str, Shape], params: Params) -> Geometry:
        return Geometry(self.op, {"input": shape, **affine}, self.op.normalize(params))


class LastAxesCases(NormCases):
    def rows_of(self, case: Case) -> tuple[Shape, Sequence[int]]:
        return case.shape, range(len(case.shape))[-len(case.params["normalized_shape"]) :]

    def call(self, shape: Sequence[int], params: Params) -> Geometry:
        row = tuple(shape[-len(params.get("normalized_shape", [1])) :])
        return self.geometry(tuple(shape), self.affine(row), params | {"normalized_shape": list(row)})

    def with_rows(self, count: int, length: int, way: int) -> Geometry:
        if way % 2:
            return self.geometry((count, 1, length), {}, {"normalized_shape": [1, length], "eps": 1e-3})
        return self.call((count, length), {})

    def on_shape(self, draw: Draw, shape: Shape) -> Geometry:
        shape = shape or (1,)
        first = draw.choice((len(shape) - 1, len(shape) - 1, longest_axis(shape), draw.integer(0, len(shape) - 1)))
        params = {"normalized_shape": list(shape[first:]), **self.drawn_eps(draw)}
        return self.geometry(shape, self.affine(shape[first:], draw), params)

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        return self.call(shape, {}) if axis == len(shape) - 1 else None

    def consistent(self, old: Geometry, new: Geometry) -> Geometry:
        row = new.shape[-max(len(new.params["normalized_shape"]), 1) :]
        affine = {name: row for name in new.shapes if name != "input"}
        return new.with_shapes(affine).with_params({"normalized_shape": list(row)})

    def sweep(self) -> Sweep:
        return Sweep([range(5), range(4), range(70)], {"eps": (1e-5, 0.1)})


class GroupCases(NormCases):
    RANKS = 4, 4, 4, 3, 3, 5, 2

    def rows_of(self, case: Case) -> tuple[Shape, Sequence[int]]:
        groups = case.params["num_groups"] if case.shape[1] else 1
        return (case.shape[0] * groups, prod(case.shape[1:]) // groups), [1]

    def call(self, shape: Sequence[int], params: Params) -> Geometry:
        return self.geometry(tuple(shape), self.affine((shape[1],)), params)

    def with_rows(self, count: int, length: int, way: int) -> Geometry:
        groups = 3 if count % 3 == 0 else 1
        channels = next(each for each in ((5, 4, 3, 1) if way % 2 else (2, 1)) if length % each == 0)
        return self.call((count // groups, groups * channels, length // channels, 1), {"num_groups": groups})

    def on_shape(self, draw: Draw, shape: Shape) -> Geometry:
        channels = shape[1]
        divisors = [each for each in range(1, min(channels, 64) + 1) if channels % each == 0] or [1]
        params = {"num_groups": draw.choice([*divisors, max(channels, 1)]), **self.drawn_eps(draw)}
        return self.geometry(shape, self.affine((channels,), draw), params)

    def drawn(self, draw: Draw, dtype: DType, shape: Sequence[int], style: ParamStyle) -> Geometry:
        """A small call gets channels that make several groups of several."""
        sizes = list(shape)
        if style == "usual" and prod(sizes) < 300:
            sizes[1] *= draw.choice((2, 3, 4, 8))
        return super().drawn(draw, dtype, sizes, style)

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        return self.call(shape, {"num_groups": 1}) if axis == len(shape) - 1 else None

    def consistent(self, old: Geometry, new: Geometry) -> Geometry:
        """More groups take more channels, and fewer channels make fewer groups."""
        groups = new.params["num_groups"]
        if len(new.shape) < 2 or groups < 1 or new.shape[1] % groups == 0:
            return new
        if new.shape[1] < old.shape[1]:
            return new.with_params({"num_groups": gcd(groups, new.shape[1])})
        return new.resized(new.dimensions[1], -(-new.shape[1] // groups) * groups)

    def sweep(self) -> Sweep:
        return Sweep([range(3), range(13), range(20)], {"num_groups": range(1, 7)})


def norm_cases(op: Op) -> Cases:
    return GroupCases(op) if op.is_on_images else LastAxesCases(op)
