"""Draws the calls of pads."""

from collections.abc import Sequence

from opconform.conformance.core.geometry import Geometry
from opconform.conformance.generate.cases import Cases, Sweep
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle, at_least, leaves_alone, wide_amount
from opconform.conformance.generate.values import fills
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.ops.onnx import pad as onnx_pad
from opconform.oracle.ops.tf import pad as tf_pad
from opconform.oracle.ops.torch import constant_pad, edge_pad


class EdgePadCases(Cases):
    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        wide = draw.integer(1, self.rank) if style in ("wide", "vast") else 0
        common = draw.choice((1, 1, 2, 3))
        padding = []
        for axis in range(1, self.rank + 1):
            n = shape[-axis]
            if axis == wide:
                pair = draw.shuffled([wide_amount(draw, style), draw.integer(0, 2)])
                if self.op.definition is not edge_pad.replication_pad:
                    n = shape[-axis] = max(pair) + draw.integer(1, 2)
            elif style == "usual":
                pair = [common, common if draw.chance(0.7) else 0]
            elif style == "trap":
                pair = draw.shuffled([draw.choice((-n - 2, -n, 1 - n, -1, n - 1, n)), draw.choice((0, 1, n - 1, n))])
            elif wide or leaves_alone(draw, shape, n):
                pair = [0, draw.integer(0, 1) if style == "wide" else 0]
            else:
                pair = [draw.integer(-2, -1) if crops else draw.integer(0, 3) for crops in _cropped_sides(draw, 0.2)]
            padding += self._legal(n, *pair)
        return {"padding": padding}

    def _legal(self, n: int, before: int, after: int) -> list[int]:
        if self.op.definition is edge_pad.circular_pad:
            before = max(before, -n)
            after = max(after, -n - min(before, 0))
            left = n + min(before, 0) + min(after, 0)
            return [min(before, left), min(after, left)]
        if self.op.definition is edge_pad.reflection_pad:
            before, after = min(before, n - 1), max(min(after, n - 1), 2 - 2 * n)
            return [max(before, 1 - n - after), after]
        missing = max(1 - (before + n + after), 0)
        return [before, after + missing] if before < after else [before + missing, after]

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        pairs = [1, 1], [2, 2], [3, 3], [0, 1], [2, 0]
        return [self.call(shape, {"padding": pair * self.rank}) for pair in pairs]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        place, rank = len(shape) - 1 - axis, self.rank
        padding = [0, 0] * place + _one_side(axis) + [0, 0] * (rank - 1 - place)
        least = 2 if self.op.definition is edge_pad.reflection_pad else 1
        return self.call(at_least(shape, axis, least), {"padding": padding}) if place < rank else None

    def sweep(self) -> Sweep:
        size, pad = {1: (8, 9), 2: (3, 2), 3: (2, 1)}[self.rank]
        sizes, pads = range(1, size + 1), range(-pad, pad + 1)
        return Sweep([(1,), (2,), *[sizes] * self.rank], {"padding": [pads] * 2 * self.rank})


class ConstantPadCases(Cases):
    RANKS = 4, 4, 4, 4, 4, 4, 3, 3, 3, 2, 2, 2, 1, 1, 5, 5, 6, 0

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        rank = len(shape)
        if style == "trap" and rank and draw.chance(0.4):  # the result is the fill alone, which may take a scalar path
            shape[:] = [1] * rank
            return {"pad": draw.shuffled([-1, 1]), "value": draw.choice(fills(dtype))}
        count = min(rank, 2) if style == "usual" else draw.integer(min(rank, 0 if draw.chance(0.05) else 1), rank)
        wide = draw.integer(1, count) if count and style in ("wide", "vast") else 0
        pad = []
        for axis in range(1, count + 1):
            n = shape[-axis]
            if axis == wide:
                pair = draw.shuffled([wide_amount(draw, style), draw.integer(0, 2)])
            elif wide or leaves_alone(draw, shape, n):
                pair = [0, 0]
            elif style == "usual":
                pair = [draw.integer(0, 1), draw.integer(1, 2)]
            else:
                sides = _cropped_sides(draw, 0.45 if style == "trap" else 0.2)
                pair = [-draw.choice((1, 1, 2, n if n < 9 else 3)) if crops else draw.integer(0, 3) for crops in sides]
            before = max(pair[0], -n)
            pad += [before, max(pair[1], -n - min(before, 0))]
        plain = draw.chance(0.6 if style == "usual" else 0.15)
        return {"pad": pad, "value": 0 if plain else draw.choice(fills(dtype))}

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        calls = [([1, 1, 1, 1], 0), ([0, 1, 0, 1], 0), ([2, 2, 2, 2], 1), ([3, 3, 3, 3], 0), ([2, 0], 0)]
        calls.append(([0, 0, 0, 0, 0, 4], 0))
        return [self.call(shape, {"pad": pad, "value": value}) for pad, value in calls]

    def call_along(self, shape: Shape, axis: int) -> Geometry:
        return self.call(shape, {"pad": [0, 0] * (len(shape) - 1 - axis) + _one_side(axis), "value": 1})

    def sweep(self) -> Sweep:
        return Sweep([(2,), range(4), range(4)], {"pad": [range(-2, 3)] * 4, "value": (9,)})


class OnnxPadCases(Cases):
    RANKS = 4, 4, 4, 4, 4, 3, 3, 2, 1, 5

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        mode = draw.choice(("constant", "constant", "reflect", "edge", "wrap"))
        pairs = _margins(draw, self.op, shape, style)
        crops = style == "trap" or (style == "small" and draw.chance(0.25))
        for axis, pair in enumerate(pairs):
            if crops and any(pair):
                pair[:] = [-draw.integer(1, 2) if draw.chance(0.4) else amount for amount in pair]
            if not shape[axis] and mode != "constant":
                pair[:] = [0, 0]
            left = 0 if mode == "constant" or max(pair) <= 0 else 1 + max(pair) if mode == "reflect" else 1
            shape[axis] = max(shape[axis], left - min(pair[0], 0) - min(pair[1], 0))
        value = _stored_fill(draw, dtype) if mode == "constant" and draw.chance(0.7) else 0
        if not draw.chance(0.2):
            return self._spelt(pairs, mode=mode, constant_value=value)
        axes = draw.shuffled([axis for axis, pair in enumerate(pairs) if any(pair)] or [0])
        named = [axis - draw.choice((0, len(shape))) for axis in axes]
        return self._spelt([pairs[axis] for axis in axes], mode=mode, constant_value=value, axes=named)

    def _spelt(self, pairs: Sequence[Sequence[int]], **others: object) -> Params:
        return self.op.normalize({"pads": [pair[side] for side in (0, 1) for pair in pairs], **others})

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        calls = [([1, 1], mode) for mode in ("constant", "reflect", "edge", "wrap")]
        calls += [([0, 1], "constant"), ([3, 3], "reflect")]
        spatial = len(shape) - 2
        return [self.call(shape, self._spelt([[0, 0]] * 2 + [pair] * spatial, mode=mode)) for pair, mode in calls]

    def call_along(self, shape: Shape, axis: int) -> Geometry:
        return self.call(shape, self._spelt(_after_only(shape, axis), mode="edge" if axis % 2 else "constant"))

    def sweep(self) -> Sweep:
        others = {"constant_value": (1,), "axes": (None,), "mode": self.op.parameters[-1].values}
        return Sweep([(1, 3), range(5)], {"pads": [range(-2, 4)] * 4, **others})


class TfPadCases(Cases):
    RANKS = 4, 4, 4, 4, 4, 3, 2, 1, 5

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        pairs = _margins(draw, self.op, shape, style)
        if self.op.parameter("fill"):
            return {"paddings": pairs, "constant_values": _stored_fill(draw, dtype) if draw.chance(0.7) else 0}
        mode = draw.choice(("REFLECT", "SYMMETRIC")) if all(shape) else "SYMMETRIC"
        pairs = [pair if n else [0, 0] for n, pair in zip(shape, pairs, strict=True)]
        shape[:] = [max(n, max(pair) + (mode == "REFLECT")) for n, pair in zip(shape, pairs, strict=True)]
        return {"paddings": pairs, "mode": mode}

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        other = self.op.parameters[1]
        return [
            self.call(shape, {"paddings": [[0, 0], list(pair), list(pair), [0, 0]], other.name: value})
            for pair in ((1, 1), (0, 1), (3, 3))
            for value in other.values or (0, 1)
        ]

    def call_along(self, shape: Shape, axis: int) -> Geometry:
        other = self.op.parameters[1]
        return self.call(shape, {"paddings": _after_only(shape, axis), other.name: (other.values or (1,))[-1]})

    def sweep(self) -> Sweep:
        other = self.op.parameters[1]
        return Sweep([range(1, 5)] * 2, {"paddings": [[range(5)] * 2] * 2, other.name: other.values or (1,)})


def _one_side(axis: int) -> list[int]:
    return [0, 1] if axis % 2 else [1, 0]


def _after_only(shape: Shape, axis: int) -> list[list[int]]:
    return [[0, int(k == axis)] for k in range(len(shape))]


def _cropped_sides(draw: Draw, chance: float) -> tuple[bool, bool]:
    """Returns which sides of an axis a pad crops. Both are cropped together more often than chance would have it."""
    before = draw.chance(chance)
    return before, draw.chance(0.6 if before else chance)


def _margins(draw: Draw, op: Op, shape: list[int], style: ParamStyle) -> list[list[int]]:
    """Returns a pair for each axis, none of them negative. Mostly only the spatial axes are padded."""
    rank = len(shape)
    spatial = (range(1, rank - 1) if op.channels_last else range(2, rank)) or range(rank)
    if style == "usual":
        pair = draw.choice(([1, 1], [0, 1], [2, 2], [1, 2]))
        return [list(pair) if axis in spatial else [0, 0] for axis in range(rank)]
    if style in ("wide", "vast"):
        wide = draw.choice(spatial)
        return [draw.shuffled([wide_amount(draw, style), 1]) if axis == wide else [0, 0] for axis in range(rank)]
    padded = range(rank) if draw.chance(0.3) else spatial
    return [
        [draw.integer(0, 3), draw.integer(0, 3)] if axis in padded and not leaves_alone(draw, shape, n) else [0, 0]
        for axis, n in enumerate(shape)
    ]


def _stored_fill(draw: Draw, dtype: DType) -> complex:
    """Draws a fill that is a value of the dtype, since ONNX and TensorFlow take it as a tensor."""
    value, part = draw.choice(fills(dtype)), dtype.part
    if dtype.kind == "complex":
        return complex(*(part.decode(part.encode(each)) for each in (value.real, value.imag)))
    return bool(value) if dtype.kind == "bool" else dtype.decode(dtype.encode(value.real))


GENERATORS = {edge_pad: EdgePadCases, constant_pad: ConstantPadCases, onnx_pad: OnnxPadCases, tf_pad: TfPadCases}
