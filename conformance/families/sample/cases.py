"""Draws the calls of grid sampling, and the coordinates in a grid."""

from collections.abc import Sequence
from math import prod

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.families.sample.dialects import ONNX_MODES
from opconform.conformance.generate.cases import Cases, Sweep
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.family import cases_named
from opconform.conformance.generate.patterns import Noise
from opconform.conformance.generate.sizes import ParamStyle, empty_only_in_batch
from opconform.oracle import DType, Op, Params, Shape, Tensor
from opconform.oracle.dtypes import INT64
from opconform.oracle.ops.onnx import grid_sample as onnx_grid_sample
from opconform.oracle.ops.torch import grid_sample
from opconform.oracle.parameters import Parameter

_POINTS = Parameter("grid", "per_axis", "size", 2, values=range(1, 7))


class GridCases(Cases):
    """The number of points along each axis is drawn as the output size of a resize is."""

    def __init__(self, op: Op) -> None:
        super().__init__(op)
        self.parameters = (*self.parameters, _POINTS)

    def call(self, shape: Sequence[int], params: Params) -> Geometry:
        modes, points = dict(params), params[_POINTS.name]
        del modes[_POINTS.name]
        return Geometry.of(self.op, tuple(shape), modes, grid=(shape[0], *points, len(points)))

    def sizes_for(self, parameter: Parameter, shape: Sequence[int]) -> list[int]:
        return [n if n < 7 else 3 + n % 4 for n in shape[2:]]  # a grid need not be as large as its input

    def later_operand(self, case: Case, name: str, seed: int) -> Tensor:
        if case.op.roles[name] != "coordinates":
            return super().later_operand(case, name, seed)
        grid = _coordinates(Seeded(f"{name}/{seed}"), case.inputs[name].shape, case.shape[:1:-1])
        return cast(from_numpy(grid), case.dtype)


class OnnxGridCases(GridCases):
    """Draws the calls of grid_sample2d, at times with an axis more or fewer."""

    RANKS = 4, 4, 4, 4, 4, 5, 3

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        empty_only_in_batch(shape)
        drawn = cases_named("grid_sample2d").draw_params(draw, dtype, [*shape[:2], *(1, *shape[2:])[-2:]], style)
        points = [draw.integer(1, 2), *drawn[_POINTS.name]][2 - len(shape) :]
        return _respelt(drawn) | {_POINTS.name: points}

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        calls = cases_named("grid_sample2d").usual_calls(shape)
        return [Geometry(self.op, each.shapes, _respelt(each.params)) for each in calls]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        call = cases_named("grid_sample2d").call_along(shape, axis) if len(shape) == 4 else None
        return Geometry(self.op, call.shapes, _respelt(call.params)) if call else None

    def sweep(self) -> Sweep:
        shape, options = cases_named("grid_sample2d").sweep()
        return Sweep(shape, {**options, "mode": self.parameters[0].values})


def _respelt(params: Params) -> Params:
    return params | {"mode": ONNX_MODES[params["mode"]]}


def _coordinates(draw: Seeded, shape: Shape, sizes: Sequence[int]) -> Array:
    """Returns values from about -1 to 1. `sizes` are those of the input's axes, in the order of a point's entries."""
    uniform = ((Noise(draw, INT64, prod(shape)).bits() >> np.uint64(11)) / 2.0**52 - 1).reshape(shape)
    way, reach = draw.integer(0, 9), draw.choice((1, 1, 1.25, 1.25, 2, 5))
    if way < 5:
        return np.asarray(uniform * reach)
    if way < 8:  # every usual form of the arithmetic is exact on these, so ties and edges are met exactly
        steps = draw.choice((2, 4, 8, 32))
        return np.asarray(np.rint(uniform * reach * steps) / steps)
    halves = np.maximum(np.array(sizes) - draw.integer(0, 1), 1)  # the centres and the edges of pixels
    return np.asarray(np.rint(uniform * reach * halves) / halves)


GENERATORS = {grid_sample: GridCases, onnx_grid_sample: OnnxGridCases}
