"""Draws convolutions, in no dialect's spelling. Each is aimed at one of the paths that kernels have."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Literal, NamedTuple

from opconform.conformance.core.case import Case, valid_case_without_values
from opconform.conformance.core.geometry import Geometry, channel_axis, spatial_axes
from opconform.conformance.families.product.cases.finishing import finished, for_channels, with_ties
from opconform.conformance.families.product.cases.paths import in_each_layout, in_patterns
from opconform.conformance.generate.cases import MOST_DRAWS, Sweep
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.operands import NEAR_LARGE_TILES, NEAR_TILES, OperandCases
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.sizes import ParamStyle, leaves_alone, wide_amount
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.axes import Window

Grouping = Literal["dense", "grouped", "depthwise"]
_POINT = Window(1, 1, 0, 0)


class Channels(NamedTuple):
    groups: int
    inputs: int  # in each group, as are the outputs
    outputs: int


class Convolution(NamedTuple):
    batch: Shape  # with no entry if the call is unbatched
    channels: Channels
    sizes: Sequence[int]  # of the input's spatial axes
    windows: Sequence[Window]
    extras: Sequence[int]  # of a transposed one: outputs that are added at the end of each axis
    has_bias: bool = True


class Layer(NamedTuple):
    """A convolution that models have, and that libraries have a path for."""

    window: Window
    grouping: Grouping = "dense"
    outputs: int = 16


_LAYERS = (
    Layer(Window(3, 1, 1, 1)),
    Layer(Window(3, 2, 1, 1), outputs=19),
    Layer(_POINT, outputs=35),
    Layer(Window(1, 2, 0, 0), outputs=8),
    Layer(Window(3, 1, 1, 1), "depthwise", 1),
    Layer(Window(3, 2, 1, 1), "depthwise", 1),
    Layer(Window(3, 1, 1, 1), "depthwise", 2),
    Layer(Window(3, 1, 1, 1), "grouped", 5),
    Layer(Window(3, 1, 2, 2, 2), outputs=8),
    Layer(Window(2, 2, 0, 0), outputs=9),
)
_RARER_LAYERS = (
    Layer(_POINT, "grouped", 4),
    Layer(_POINT, "depthwise", 3),
    Layer(Window(1, 1, 1, 1), outputs=5),
    Layer(Window(3, 1, 0, 0), outputs=33),
    Layer(Window(3, 2, 2, 2, 2), outputs=4),
    Layer(Window(3, 2, 2, 2, 2), "depthwise", 2),
    Layer(Window(3, 1, 2, 2, 2), "depthwise", 1),
    Layer(Window(4, 2, 1, 1), "grouped", 8),
    Layer(Window(5, 1, 2, 2), "depthwise", 1),
    Layer(Window(7, 2, 3, 3), outputs=3),
)


class ConvolutionCases(OperandCases, ABC):
    RANKS = 4, 4, 4, 4, 3, 3, 5
    GROUPINGS: Sequence[Grouping] = "dense", "dense", "dense", "grouped", "depthwise"

    @abstractmethod
    def spelled(self, convolution: Convolution, draw: Draw | None = None) -> Geometry:
        """Returns the nearest call that the op has. Given a `draw`, it is one of the ways to spell that."""

    @abstractmethod
    def groups_of(self, geometry: Geometry) -> int: ...

    def restated(self, geometry: Geometry) -> Geometry:
        """Returns the call with those parameters renewed that say again what its shapes say."""
        return geometry

    @cached_property
    def transposed(self) -> bool:
        return "C" in self.op.signature.operands[1].words

    def drawn(self, draw: Draw, dtype: DType, shape: Sequence[int], style: ParamStyle) -> Geometry:
        for _ in range(MOST_DRAWS):
            if style == "usual":
                layer = draw.choice(_LAYERS + _RARER_LAYERS)
                outputs = draw.choice(NEAR_TILES) if layer.grouping == "dense" and prod(shape) < 20_000 else 2
                convolution = self._layer(
                    shape, layer._replace(outputs=min(layer.outputs, outputs) if draw.chance(0.5) else outputs)
                )
            else:
                convolution = self._any(draw, shape, style)
            extras = [draw.integer(0, max(each.stride, each.dilation) - 1) for each in convolution.windows]
            extras = [min(each, 3) * draw.chance(0.5) for each in extras]
            convolution = convolution._replace(extras=extras, has_bias=draw.chance(0.7))
            geometry = self.completed(draw, self.spelled(convolution, draw), dtype)
            if valid_case_without_values(self.op, dtype, geometry):
                return geometry
        raise self.none_valid(shape)

    def completed(self, draw: Draw, geometry: Geometry, dtype: DType) -> Geometry:
        channels = self._channels_of(geometry)
        outputs = channels.groups * channels.outputs
        return finished(draw, geometry, dtype, outputs, prod(geometry.shapes["weight"]) // outputs)

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        return [self.spelled(self._layer(shape, each)) for each in _LAYERS if each.grouping in self.GROUPINGS]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        batch, channels, sizes = self._parts_of(shape)
        if axis not in (axes := spatial_axes(self.op, len(shape))):
            return None
        windows = [Window(3, 1, 1, 1) if each == axis else _POINT for each in axes]
        grouped = Channels(1, channels, 1) if "dense" in self.GROUPINGS else Channels(channels, 1, 1)
        return self.spelled(Convolution(batch, grouped, sizes, windows, [0] * len(sizes)))

    def sweep(self) -> Sweep:
        rank = self.ranks()[0]
        shape: list[Sequence[int]] = [(1,) if axis not in spatial_axes(self.op, rank) else (2,) for axis in range(rank)]
        shape[spatial_axes(self.op, rank)[-1]] = range(1, 8)
        windows = {"kernel": range(1, 5), "stride": range(1, 4), "padding": range(3), "dilation": range(1, 4)}
        return Sweep(shape, {**windows, "groups": range(1, 3), "multiplier": range(1, 3)})

    def call(self, shape: Sequence[int], params: Params) -> Geometry:
        """Takes the parameters of `sweep`, which are for the last axis."""
        batch, _, sizes = self._parts_of(shape)
        last = Window(params["kernel"], params["stride"], params["padding"], params["padding"], params["dilation"])
        channels = Channels(params["groups"], 2, params["multiplier"])
        return self.spelled(Convolution(batch, channels, sizes, [*[_POINT] * (len(sizes) - 1), last], [0] * len(sizes)))

    def consistent(self, old: Geometry, new: Geometry) -> Geometry:
        """The groups and the channels of the input, the weight and the bias all follow from three numbers."""
        if any(len(shape) != len(old.shapes[name]) for name, shape in new.shapes.items()):
            return new
        before, after = (dict(each.dimensions) for each in (old, new))
        changed = {name: size for name, size in after.items() if size != before.get(name)}
        groups, inputs, outputs = self._channels_of(old)
        parameter = self.op.parameter("groups")
        groups = new.params[parameter.name] if parameter else groups
        if min(groups, *(changed.get(name, 1) for name in ("C", "Cg", "Co", "Cog"))) < 1:
            return new
        if "C" in changed and inputs == 1 and (groups > 1 or "dense" not in self.GROUPINGS):
            groups = changed["C"]
        elif "C" in changed:
            groups = groups if changed["C"] % groups == 0 else 1
            inputs = changed["C"] // groups
        inputs = changed.get("Cg", inputs)
        outputs = max(changed["Co"] // groups, 1) if "Co" in changed else changed.get("Cog", outputs)
        sizes = {"C": groups * inputs, "Cg": inputs, "Co": groups * outputs, "Cog": outputs}
        new = new.with_sizes({each: sizes[each.name] for each in new.dimensions if each.name in sizes})
        new = new.with_params({parameter.name: groups}) if parameter else new
        return self.restated(for_channels(new, groups * outputs))

    def edges(self, op: Op, dtype: DType) -> Iterator[tuple[Case, Pattern]]:
        draw, rank = Seeded(f"edges/{op}/{dtype}"), self.ranks()[0]

        def calls(layers: Sequence[Layer], batch: Shape, channels: int, side: int, bias: bool = True) -> list[Geometry]:
            sizes = [*[3 if rank > 4 else side - 1] * (rank - 3), side]
            shape = (*batch, *sizes, channels) if op.channels_last else (*batch, channels, *sizes)
            convolutions = [self._layer(shape, each) for each in layers if each.grouping in self.GROUPINGS]
            return [self.completed(draw, self.spelled(each._replace(has_bias=bias)), dtype) for each in convolutions]

        paths = [_LAYERS[k] for k in (0, 2, 6, 7)]
        wide = [each._replace(outputs=n) for each, n in zip(paths, (65, 129, 2, 33), strict=True)]
        yield from in_patterns(op, dtype, calls(_RARER_LAYERS, (2,), 6, 9), [Pattern.INTEGERS])
        yield from in_patterns(
            op, dtype, calls(paths, (2,), 4, 6), [Pattern.SPECIALS if dtype.inexact else Pattern.EXTREMES] * 2
        )
        yield from in_patterns(op, dtype, calls(wide, (1,), 66, 5), [Pattern.INTEGERS, Pattern.IMPULSES])
        long = calls([Layer(_POINT, outputs=3)], (1,), 2051, 2) + calls(
            [Layer(Window(3, 1, 1, 1), outputs=2)], (1,), 515, 3
        )
        yield from in_patterns(
            op, dtype, long + calls(paths[::2], (3,), 2, {3: 700, 4: 27}.get(rank, 80)), [Pattern.WIDE_INTEGERS]
        )
        if dtype is op.dtypes[0] or not dtype.inexact:
            yield from in_each_layout(op, dtype, calls(paths, (2,), 4, 5))
            others = calls(_LAYERS, (2,), 8, 7, bias=False) + calls(paths, (0,), 4, 5)
            others += calls(_LAYERS, (), 4, 6) if op.dimensions[0] == "N?" else []
            yield from in_patterns(op, dtype, others, [Pattern.INTEGERS])
        if not dtype.inexact:
            yield from in_patterns(op, dtype, with_ties(calls(paths, (2,), 4, 5, bias=False)), [Pattern.TIES])

    def _parts_of(self, shape: Sequence[int]) -> tuple[Shape, int, list[int]]:
        """Returns an input's batch, its channels and its spatial sizes. Only the batch may be empty."""
        axes, channel = spatial_axes(self.op, len(shape)), channel_axis(self.op, len(shape)) or 0
        batch = tuple(0 if 0 in shape else n for k, n in enumerate(shape) if k not in axes and k != channel)
        return batch, max(shape[channel], 1), [max(shape[k], 1) for k in axes]

    def _channels_of(self, geometry: Geometry) -> Channels:
        sizes, groups = dict(geometry.dimensions), self.groups_of(geometry)
        return Channels(groups, sizes["C"] // groups, sizes.get("Cog") or sizes["Co"] // groups)

    def _layer(self, shape: Sequence[int], layer: Layer) -> Convolution:
        batch, channels, sizes = self._parts_of(shape)
        grouping = layer.grouping if layer.grouping in self.GROUPINGS else self.GROUPINGS[0]
        if grouping == "depthwise":
            grouped = Channels(channels, 1, min(layer.outputs, 3))
        else:
            groups = (
                1 if grouping == "dense" else next((n for n in (4, 2, 5, 3) if channels % n == 0 and channels > n), 2)
            )
            grouped = Channels(groups, max(channels // groups, 1), layer.outputs)
        # A 3d layer with a large window is rare, and slow.
        windows = [layer.window if k < 2 or layer.window.kernel < 4 else _POINT for k in reversed(range(len(sizes)))]
        return Convolution(
            batch, grouped, self._fitting(sizes, windows), windows, [each.stride - 1 for each in windows]
        )

    def _any(self, draw: Draw, shape: Sequence[int], style: ParamStyle) -> Convolution:
        batch, count, sizes = self._parts_of(shape)
        channels, windows = (
            self._any_channels(draw, count, prod(shape), style),
            self._any_windows(draw, shape, sizes, style),
        )
        if style in ("wide", "vast"):
            amount, axis = wide_amount(draw, style), draw.integer(0, len(sizes) - 1)
            part = draw.choice(("kernel", "kernel", "stride", "dilation", "before", "channels"))
            if part == "channels":
                channels = channels._replace(**{draw.choice(("inputs", "outputs")): amount})
            else:
                windows[axis] = Window(2, 1, 0, 0)._replace(**{part: amount})
                windows[axis] = windows[axis]._replace(after=windows[axis].before)
                sizes[axis] += amount if part != "before" and not self.transposed else 0
        return Convolution(batch, channels, self._fitting(sizes, windows), windows, [0] * len(sizes))

    def _any_channels(self, draw: Draw, count: int, elements: int, style: ParamStyle) -> Channels:
        grouping, few = draw.choice(self.GROUPINGS), draw.integer(1, 4 if elements < 2000 else 2)
        if style == "trap" and elements < 200 and draw.chance(0.5):  # both sides are near a multiple of the usual tiles
            count, few = (draw.choice(NEAR_TILES + NEAR_LARGE_TILES[1:4]) for _ in range(2))
        elif count <= 3 and elements < 200 and grouping != "dense":
            count = draw.choice((2, 3, 4, 6, 8, 9, 12))
        if grouping == "depthwise":
            return Channels(count, 1, draw.choice((1, 1, 2, 3) if count < 2000 else (1, 2)))
        groups = draw.choice([n for n in (2, 3, 4, 5, 8) if count % n == 0] or [1]) if grouping == "grouped" else 1
        sides = count // groups, few
        return Channels(groups, *(sides[::-1] if count > 3 and draw.chance(0.3) else sides))

    def _any_windows(self, draw: Draw, shape: Sequence[int], sizes: Sequence[int], style: ParamStyle) -> list[Window]:
        # Many kernels take only some of the parameters, so each is often at its default on every axis.
        strided, padded, dilated = [draw.chance(0.8 if style == "trap" else share) for share in (0.55, 0.65, 0.3)]
        is_pointwise, windows = style in ("wide", "vast") or draw.chance(0.12), []
        for n in sizes:
            kernel = draw.choice((1, 2, 2, 3, 3, 3, 4, 5) if len(sizes) < 3 and prod(shape) < 2000 else (1, 2, 2, 3))
            stride, dilation = (draw.integer(1, 3) if wanted else 1 for wanted in (strided, dilated))
            pads = [draw.integer(0, kernel) if padded else 0 for _ in range(2)]
            if style != "trap" and leaves_alone(draw, shape, n):
                windows.append(_POINT)
            else:
                windows.append(Window(1 if is_pointwise else kernel, stride, pads[0], draw.choice(pads), dilation))
        return windows

    def _fitting(self, sizes: Sequence[int], windows: Sequence[Window]) -> list[int]:
        """Grows each axis until it has an output."""
        pads = [2 * min(each.before, each.after) for each in windows]
        if self.transposed:
            least = [-((each.span - 1 - 2 * max(each[2:4])) // each.stride) + 1 for each in windows]
        else:
            least = [each.span - pad for each, pad in zip(windows, pads, strict=True)]
        return list(map(max, sizes, least))
