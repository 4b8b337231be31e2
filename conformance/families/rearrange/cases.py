"""Draws the calls of the rearranging ops whose sizes have to fit their parameters exactly."""

from collections.abc import Sequence
from math import prod

from opconform.conformance.core.case import case_without_values
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.families.pool.windows import USUAL_WINDOWS, drawn_windows, onnx_params
from opconform.conformance.generate.cases import Cases, Sweep
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.family import cases_named
from opconform.conformance.generate.sizes import ParamStyle, at_least, empty_only_in_batch, leaves_alone, wide_amount
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.axes import Window
from opconform.oracle.ops.onnx import col2im
from opconform.oracle.ops.tf import space_batch
from opconform.oracle.ops.torch import im2col, roll


class Col2ImCases(Cases):
    """Draws the calls of im2col, and turns them round."""

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        height = draw.integer(1, 5) if shape[-1] < 40 else 1
        # Half of the time the columns keep about the shape that was drawn for them.
        channels = shape[-2] if draw.chance(0.5) else max(shape[-2] // 4, 1)
        image = [*shape[:-2], channels, *draw.shuffled([height, shape[-1]])]
        folding = self._folding(cases_named("im2col").drawn(draw, dtype, image, style))
        shape[:] = folding.shape
        return folding.params

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        return list(map(self._folding, cases_named("im2col").usual_calls((shape[0], min(shape[1], 4), 5, shape[2]))))

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        if axis != len(shape) - 1:
            return None
        call = cases_named("im2col").call_along((*shape[:-1], 1, shape[-1]), len(shape))
        return self._folding(call) if call else None

    def sweep(self) -> Sweep:
        window = {"kernel_size": (1, 2), "dilation": (1,), "padding": (0, 1), "stride": (1, 2)}
        entries = {"output_size": (1, 2, 3), **window}
        return Sweep([(1,), (4,), range(1, 26)], {name: [options] * 2 for name, options in entries.items()})

    def _folding(self, unfolding: Geometry) -> Geometry:
        columns = case_without_values(unfolding.op, unfolding.op.dtypes[0], unfolding).result_shape
        return self.call(columns, {"output_size": list(unfolding.shape[-2:]), **unfolding.params})


class OnnxCol2ImCases(Cases):
    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        empty_only_in_batch(shape)
        short = [draw.integer(1, 5) if shape[2] < 40 else 1 for _ in range(draw.choice((1, 1, 1, 1, 0, 2)))]
        image = [shape[0], shape[1], *draw.shuffled([*short, shape[2]])]
        windows = drawn_windows(draw, image, range(2, len(image)), style, pads=draw.chance(0.6), dilates=True)
        folding = self._folding(tuple(image), windows, keeps_rows=draw.chance(0.6))
        shape[:] = folding.shape
        return folding.params

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        image = (shape[0], min(shape[1], 4), 5, shape[2])
        return [self._folding(image, [Window(k, s, (k - 1) // 2, (k - 1) // 2)] * 2) for k, s in USUAL_WINDOWS[:4]]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        windows = [Window(1, 1, 0, 0), Window(2, 1, 0, 1)]
        return self._folding((*shape[:2], 1, shape[2]), windows, keeps_rows=True) if axis == 2 else None

    def sweep(self) -> Sweep:
        lists = {"image_shape": [range(1, 7)], "block_shape": [range(1, 4)], "strides": [range(1, 4)]}
        return Sweep([(1,), (6,), range(1, 11)], lists | {"pads": [range(3)] * 2, "dilations": [(1, 2)]})

    def _folding(self, image: Shape, windows: Sequence[Window], keeps_rows: bool = False) -> Geometry:
        taps = prod(window.kernel for window in windows)
        rows = (max(image[1] // taps, 1) if keeps_rows else image[1]) * taps
        count = prod(window.count(n) for n, window in zip(image[2:], windows, strict=True))
        return self.call((image[0], rows, count), onnx_params(self.op, windows, image_shape=image[2:]))


class RollCases(Cases):
    RANKS = 4, 4, 1, 2, 3, 5

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        if style == "usual" and len(shape) == 4:
            return draw.choice(self.usual_calls(tuple(shape))).params
        dims = [draw.integer(-len(shape), len(shape) - 1) for _ in range(draw.choice((0, 1, 1, 1, 2, 2, 3)))]
        shifts = []
        for n in [shape[dim] for dim in dims] or [max(shape)]:
            if style in ("wide", "vast"):
                shifts.append(wide_amount(draw, style) * draw.choice((1, -1)))
            else:
                traps = (n, -n, n + 1, -n - 1, 2 * n + 1, -3 * n + 1, 0, 2**31 + 1, -(2**32) - 1)
                shifts.append(draw.choice(traps) if style == "trap" else draw.integer(-n, n))
        return {"shifts": shifts, "dims": dims}

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        calls = ([-3, -3], [1, 2]), ([3, 3], [1, 2]), ([-2, -2], [2, 3]), ([1], [-1]), ([1], [1])
        return [self.call(shape, {"shifts": shifts, "dims": dims}) for shifts, dims in calls]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        return self.call(at_least(shape, axis, 2), {"shifts": [1], "dims": [axis]})

    def sweep(self) -> Sweep:
        return Sweep([range(1, 5)] * 2, {"shifts": [range(-5, 6)] * 2, "dims": [range(-2, 2)] * 2})


class SpaceBatchCases(Cases):
    def __init__(self, op: Op) -> None:
        super().__init__(op)
        self._block, self._margins = (each.name for each in self.parameters)
        self._any_rank = self.parameters[0].kind == "integers"
        self._inward = self.op.definition in (space_batch.space_to_batch_nd, space_batch.space_to_batch)

    def ranks(self) -> Sequence[int]:
        return (4, 4, 4, 4, 4, 4, 3, 3, 2, 2, 5, 5, 1) if self._any_rank else (4,)

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        blocks = self._blocks(draw, shape, style)
        wide = draw.integer(1, len(blocks)) if blocks and style in ("wide", "vast") else 0
        margins = []
        for axis, block in enumerate(blocks, 1):
            bare = wide or leaves_alone(draw, shape, shape[axis]) or (style == "usual" and draw.chance(0.5))
            pair = [0, 0] if bare else [draw.integer(0, 3 if style != "trap" else 2 * block) for _ in range(2)]
            if axis == wide:
                pair = draw.shuffled([wide_amount(draw, style), draw.integer(0, 2)])
                shape[axis] += 0 if self._inward else -(-sum(pair) // block)
            if self._inward and not (bare and shape[axis] > block):
                pair[draw.integer(0, 1)] += -(shape[axis] + sum(pair)) % block
            elif self._inward:
                shape[axis] += -(shape[axis] + sum(pair)) % block
            else:
                room = max(shape[axis] * block - (0 if style == "trap" else 1), 0)  # a trap may crop everything
                pair = [min(pair[0], room), min(pair[1], room - min(pair[0], room))]
            margins.append(pair)
        if not self._inward:
            shape[0] = shape[0] * prod(blocks) if shape[0] < 4 else shape[0] + -shape[0] % prod(blocks)
        return self._spelt(blocks, margins)

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        return [self._evenly(shape, [block, block], margin) for block, margin in ((2, 0), (2, 2), (3, 0), (4, 0))]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        if self._any_rank:
            return self._evenly(shape, [1] * (axis - 1) + [2], 0) if axis else None
        return self._evenly(shape, [2, 2], 0) if axis == 2 else None

    def sweep(self) -> Sweep:
        blocks = [range(1, 4)] * 2 if self._any_rank else range(2, 4)
        batch, sizes = (2, range(1, 5)) if self._inward else (36, range(1, 3))
        return Sweep([(batch,), sizes, sizes, (2,)], {self._block: blocks, self._margins: [[range(3)] * 2] * 2})

    def _spelt(self, blocks: list[int], margins: list[list[int]]) -> Params:
        return {self._block: blocks if self._any_rank else blocks[0], self._margins: margins}

    def _evenly(self, shape: Shape, blocks: list[int], margin: int) -> Geometry:
        """Returns a call as a dilated convolution makes it: the margins make up what the blocks do not divide."""
        sizes = zip(shape[1:], blocks, strict=False)
        if self._inward:
            paddings = [[margin, margin + -(n + 2 * margin) % block] for n, block in sizes]
            return self.call(shape, self._spelt(blocks, paddings))
        crops = [[margin, margin + (n % 2 if block > 1 else 0)] for n, block in sizes]
        return self.call((shape[0] + -shape[0] % prod(blocks), *shape[1:]), self._spelt(blocks, crops))

    def _blocks(self, draw: Draw, shape: list[int], style: ParamStyle) -> list[int]:
        big = prod(shape) > 2000
        if not self._any_rank:
            return [2 if big else draw.choice((2, 2, 2, 3, 3, 4, 5 if style == "wide" else 2))] * 2
        most = min(len(shape) - 1, 3 if draw.chance(0.9) else 4)
        count = min(most, 2) if style == "usual" else draw.integer(min(most, 0 if draw.chance(0.08) else 1), most)
        small = (2, 2, 4) if style == "usual" else (1, 2, 2, 3, 3, 4 if count < 3 else 2)
        options = (1, 2) if big or count > 3 else small
        return [draw.choice(options) for _ in range(count)]


def _of_columns(op: Op) -> Cases:
    return Col2ImCases(op) if op.definition is im2col.col2im else Cases(op)


GENERATORS = {im2col: _of_columns, col2im: OnnxCol2ImCases, roll: RollCases, space_batch: SpaceBatchCases}
