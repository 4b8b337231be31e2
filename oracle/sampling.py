"""Plans that sample an image at coordinates which an operand holds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, reduce
from itertools import product
from typing import Literal, NamedTuple

from opconform.oracle.axes import anywhere, kept
from opconform.oracle.ball import Ball, Number, clamp
from opconform.oracle.bounds import Scheme, Term
from opconform.oracle.filters import HALF, Kernel
from opconform.oracle.parameters import InvalidCase
from opconform.oracle.plan import IndexMap, Linear, Operands, Plan, Weights
from opconform.oracle.precision import DEFAULT_PRECISION, Roundoffs, roundoffs
from opconform.oracle.tensor import row_major_strides, unravel

Outside = Literal["zeros", "border", "reflection"]  # what a sample finds beyond the input
MOST_COORDINATE = 2**15
_FAR = Fraction(1001, 100)  # past this every tap is outside, and no arithmetic is exact on it


class Tap(NamedTuple):
    position: Number
    live: Number  # false where a legal kernel reads nothing
    weight: Ball
    slope: Ball  # of the weight, as the coordinate grows


@dataclass(frozen=True)
class Sampler:
    """Samples along one axis, across which coordinates run from -1 to 1."""

    size: int
    kernel: Kernel | None  # None takes the nearest element, and of two the even one
    outside: Outside
    corners: bool  # -1 and 1 are the centres of the outermost elements, and not their far edges
    rounds_first: bool = False  # `nearest` chooses its element, and then pads that

    @property
    def pads_each_tap(self) -> bool:
        """Whether the padding applies to each tap, and not to the sample."""
        return self.kernel.cubic is not None if self.kernel else self.rounds_first

    @property
    def extent(self) -> int:
        return self.size - self.corners

    def sample(self, g: Number, u: Roundoffs) -> tuple[Ball, Ball]:
        """Returns where a coordinate lies, with element `i` at `i`, and how fast that moves with the coordinate."""
        if self.outside != "reflection":
            g = clamp(g, -u.real(_FAR), u.real(_FAR))
        reach = (abs(g) + 1) * self.size
        inexact = (g * 32 % 1 != 0) | (reach * 512 * u.coordinates > 1)
        radius = inexact * u.coordinates * (reach * 3 / 2 + 1)
        x = Ball((g * self.extent + self.size - 1) / 2, radius)
        speed = Ball(u.real(Fraction(self.extent, 2)), u.coordinates * self.extent * (u.coordinates > 2.0**-24))
        if self.outside == "zeros" or self.pads_each_tap:
            return x, speed
        if self.outside == "reflection":
            x, direction = self.reflected(Ball(x.mid, radius + inexact * u.coordinates * (reach + 4 * self.size)), u)
            speed = speed.times(direction)
        last = self.size - 1
        near = (abs(x.mid) <= x.radius) | (abs(x.mid - last) <= x.radius)
        inside = (x.mid > 0) & (x.mid < last)
        moves = Ball((2 * inside * (1 - near) + near) * u.real(HALF), near * u.real(HALF))
        return x.clamped(0, last), speed.times(moves)

    def tap(self, x: Ball, speed: Ball, offset: Number, u: Roundoffs) -> Tap:
        """Returns the tap that lies `offset` from the element nearest to a sample.

        One in the padding has no weight, and lies on the edge: a kernel may read that, and multiply it by 0.
        """
        i = (x.mid + u.real(HALF)) // 1 + offset
        distance = Ball(x.mid - i, x.radius)
        d, position = abs(distance.mid), self._padded(i, u)
        inside, position = (position >= 0) & (position < self.size), clamp(position, 0, self.size - 1)
        if self.kernel is None:
            tied = (abs(2 * d - 1) <= 2 * x.radius) & (x.radius > 0)
            chosen = ((2 * d < 1) | ((2 * d == 1) & (i % 2 == 0))) * (1 - tied)
            weight = Ball((2 * chosen + tied) * u.real(HALF), tied * u.real(HALF))
            return Tap(position, weight.mid > 0, _only_if(inside, weight), Ball(0 * d, 0 * d))
        inexact = (x.radius > 0) | (u.coordinates > 2.0**-24)
        weight, slope = self.kernel.weight(distance, u, inexact), self.kernel.slope(distance, u, inexact)
        live = d <= self.kernel.support + x.radius
        return Tap(position, live, _only_if(inside, weight), _only_if(inside, slope.times(speed)))

    def offsets(self, radius: Number) -> range:
        """Returns the offset of every tap that may be live, if no sample has a larger radius."""
        most = (self.kernel.support if self.kernel else 1) + int(2 * radius + 1) // 2
        return range(-most, most + 1)

    def taps(self, g: float, u: Roundoffs) -> list[Tap]:
        x, speed = self.sample(u.real(Fraction(g)), u)
        return [tap for offset in self.offsets(x.radius) if (tap := self.tap(x, speed, offset, u)).live]

    def _padded(self, i: Number, u: Roundoffs) -> Number:
        if self.outside == "zeros" or not self.pads_each_tap:
            return i
        return clamp(self.reflected(Ball(i), u)[0].mid if self.outside == "reflection" else i, 0, self.size - 1)

    def reflected(self, x: Ball, u: Roundoffs) -> tuple[Ball, Ball]:
        """Returns a sample folded back into the axis, and its direction of travel, which at a fold is either."""
        if not self.extent:
            return Ball(0 * x.mid, 0 * x.radius), Ball(0)
        low = u.real(Fraction(self.corners - 1, 2))
        turn = (x.mid - low) % (2 * self.extent)
        folded = self.extent - abs(self.extent - turn)
        at_fold = (folded <= x.radius) | (self.extent - folded <= x.radius)
        return Ball(low + folded, x.radius), Ball(((turn < self.extent) * 2 - 1) * (1 - at_fold), 1 * at_fold)


def _only_if(holds: Number, weight: Ball) -> Ball:
    return Ball(weight.mid * holds, weight.radius * holds)


@dataclass(frozen=True, eq=False)
class Sampled(Linear):
    """Samples `[N, C, spatial...]` at the coordinates `[N, points..., rank]`, which have the last axis first."""

    samplers: tuple[Sampler, ...] = field(kw_only=True)  # along each spatial axis
    _readers: dict[object, dict[int, list[tuple[int, Ball]]]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def at(cls, batch: int, channels: int, points: tuple[int, ...], samplers: tuple[Sampler, ...]) -> "Sampled":
        spatial = [anywhere(each.size, length) for each, length in zip(samplers, points, strict=True)]
        return cls.of(kept((batch, channels)) + spatial, samplers=samplers)

    @cached_property
    def scheme(self) -> Scheme:
        kernel = self.samplers[0].kernel
        return Scheme(len(self.samplers), interpolates=True, overshoots=bool(kernel.cubic)) if kernel else Scheme(0)

    def gradient_of(self, operand: str) -> Plan:
        batch, _, *points = self.output.shape
        shape = (batch, *points, 2)
        axes = kept([batch]) + list(map(anywhere, self.output.shape[1:], shape[1:]))
        return Slopes(axes, self.output, IndexMap(shape), sampled=self)

    def check(self, largest: float) -> None:
        """Refuses coordinates of this size, if they have no meaning."""
        if not math.isfinite(largest) or (largest > MOST_COORDINATE and self.samplers[0].outside == "reflection"):
            message = f"coordinates must be finite, and for reflection no larger than {MOST_COORDINATE:,}"
            raise InvalidCase(message, "coordinates")

    def taps_at(self, point: int, operands: Operands, u: Roundoffs) -> Iterator[tuple[int, tuple[Tap, ...]]]:
        """Yields a point's taps, one for each axis, with their place in a plane. Points count through the batch."""
        assert operands.coordinates is not None
        last, strides = len(self.samplers) * (point + 1) - 1, row_major_strides(self.input.shape[2:])
        along = [each.taps(operands.coordinates.value(last - k), u) for k, each in enumerate(self.samplers)]
        for taps in product(*along):
            yield int(sum(tap.position * stride for tap, stride in zip(taps, strides, strict=True))), taps

    def weights(self, position: int, operands: Operands, u: Roundoffs) -> Weights:
        channels, points, area = self._extents
        plane, place = divmod(position, points)
        taps = self.taps_at(plane // channels * points + place, operands, u)
        return [(plane * area + at, _weight(along)) for at, along in taps]

    def reader_weights(self, position: int, operands: Operands, u: Roundoffs) -> Weights:
        channels, points, area = self._extents
        plane, place = divmod(position, area)
        key = plane // channels, operands.coordinates, u
        if key not in self._readers:  # the coordinates are in the key, since the plan may outlive them
            self._readers.clear()
            table = self._readers[key] = {}
            for point in range(points):
                for at, along in self.taps_at(plane // channels * points + point, operands, u):
                    table.setdefault(at, []).append((point, _weight(along)))
        return [(plane * points + point, weight) for point, weight in self._readers[key].get(place, ())]

    @property
    def _extents(self) -> tuple[int, int, int]:
        return self.input.shape[1], math.prod(self.output.shape[2:]), math.prod(self.input.shape[2:])

    def reads(self, position: int, operands: Operands) -> list[int]:
        u = roundoffs(DEFAULT_PRECISION, operands.data.dtype)
        return _nonzero_positions(self.weights(position, operands, u))

    def readers(self, position: int, operands: Operands) -> list[int]:
        u = roundoffs(DEFAULT_PRECISION, operands.data.dtype)
        return _nonzero_positions(self.reader_weights(position, operands, u))


@dataclass(frozen=True, eq=False)
class Slopes(Linear):
    """The gradient of 2d coordinates. Each term multiplies an element of the input by one of the gradient."""

    sampled: Sampled = field(kw_only=True)
    image: str = "input"  # the operand that was sampled

    @property
    def base(self) -> Plan:
        return self.sampled

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme(3, interpolates=True, overshoots=True, gain=max(self.sampled.input.shape[2:]), multiplies=True)

    def reads(self, position: int, operands: Operands) -> list[int]:
        (_, channels, h, w), (n, y, x, _) = self.input.shape, unravel(position, self.output.shape)
        return [((n * channels + c) * h + y) * w + x for c in range(channels)]

    def terms(self, position: int, operands: Operands, u: Roundoffs) -> list[Term]:
        image = operands.named[self.image]
        (h, w), (height, width) = self.input.shape[2:], self.sampled.input.shape[2:]
        slopes = [
            (at, row.slope.times(column.weight) if position % 2 else row.weight.times(column.slope))
            for at, (row, column) in self.sampled.taps_at(position // 2, operands, u)
        ]
        return [
            Term(slope, image.value(read // (h * w) * height * width + at), operands.data.value(read))
            for read in self.reads(position, operands)
            for at, slope in slopes
        ]


def _weight(taps: tuple[Tap, ...]) -> Ball:
    return reduce(Ball.times, (tap.weight for tap in taps))


def _nonzero_positions(weights: Weights) -> list[int]:
    return list(dict.fromkeys(position for position, weight in weights if weight.mid))
