"""A plan: which input elements each output element reads, and how those reads combine.

Each method is the definition for one element, at a row-major position. That serves for tensors too big to hold, and
to say where a value came from.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import product
from math import prod
from typing import Any, Literal, NamedTuple, Self

from opconform.oracle.axes import Axis
from opconform.oracle.ball import ONE, Ball
from opconform.oracle.bounds import Scheme, Term
from opconform.oracle.precision import Roundoffs
from opconform.oracle.tensor import Shape, Tensor, row_major_strides

NOWHERE = -1
Weights = Sequence[tuple[int, Ball]]  # positions, each with its weight


class Operands(NamedTuple):
    """An op's tensors by their roles."""

    data: Tensor  # the one whose elements the plan reads: the input, or the gradient
    indices: Tensor | None = None
    coordinates: Tensor | None = None
    named: Mapping[str, Tensor] = {}  # all that are present, for a plan that multiplies several


class AxisStride(NamedTuple):
    """Where the positions along an axis lie in a row-major tensor.

    An op such as space-to-batch stores the quotient of a position by `block` along one tensor axis, and the remainder
    along another.
    """

    extent: int
    stride: int
    block: int = 1
    block_stride: int = 1

    def offset(self, position: Any) -> Any:
        """Returns how far into the tensor a position lies, or each of an array of them."""
        if self.block == 1:
            return position * self.stride
        return position // self.block * self.stride + position % self.block * self.block_stride

    def position(self, flat: int) -> int:
        return flat // self.stride % self.extent * self.block + flat // self.block_stride % self.block


class IndexMap(NamedTuple):
    """A tensor's shape, and the place in it of each of a plan's axes."""

    shape: Shape
    blocked: Sequence[AxisStride] | None = None  # unless those axes are simply the tensor's own

    @property
    def places(self) -> Sequence[AxisStride]:
        return self.blocked or _row_major_places(self.shape)


@lru_cache(maxsize=4096)
def _row_major_places(shape: Shape) -> Sequence[AxisStride]:
    return tuple(map(AxisStride, shape, row_major_strides(shape)))


class Inside(NamedTuple):
    """The outputs of an axis that sample within the input: in exact arithmetic, in any legal one, and in some."""

    exactly: range
    surely: range
    possibly: range


@dataclass(frozen=True, eq=False)
class Plan:
    axes: Sequence[Axis]
    input: IndexMap
    output: IndexMap
    fill: int = 0  # the bits of an output element that reads nothing
    plane: int = 0  # indices, where an op has them, count positions modulo this
    inside: Sequence[Inside] | None = None  # an output element that is outside along any axis is the fill
    clamp: tuple[float, float] | None = None  # values of the dtype, between which the result is held last of all
    readings: Sequence["Plan"] = ()  # other legal plans, where the specification can be read in several ways

    @classmethod
    def of(cls, axes: Sequence[Axis], **fields: Any) -> Self:
        """Returns the plan of an op whose axes are simply those of its input and its output."""
        source = IndexMap(tuple([axis.size for axis in axes]))
        target = IndexMap(tuple([axis.length for axis in axes]))
        return cls(axes, source, target, **fields)

    @property
    def outputs(self) -> int:
        return prod(self.output.shape)

    @property
    def inputs(self) -> int:
        return prod(self.input.shape)

    @property
    def base(self) -> "Plan":
        """The plan that gathers: this one, or the one that it is the transpose of."""
        return self

    def transposed(self) -> "Plan":
        """Returns the plan of the first operand's gradient."""
        return Transposed.of_base(self, "sum")

    def gradient_of(self, operand: str) -> "Plan":
        """Returns the plan of a later operand's gradient."""
        raise NotImplementedError

    def placed_axes(self) -> Iterator[tuple[Axis, AxisStride, AxisStride]]:
        """Yields each axis, with its place in the input and its place in the output."""
        return zip(self.axes, self.input.places, self.output.places, strict=True)

    def reads(self, position: int, operands: Operands) -> list[int]:
        """Returns the elements of the data that an output element depends on."""
        along = [map(src.offset, axis.reads(dst.position(position))) for axis, src, dst in self.placed_axes()]
        return [sum(offsets) for offsets in product(*along)]

    def readers(self, position: int, operands: Operands) -> list[int]:
        """Returns the output elements that read an input element."""
        placed = self.placed_axes()
        along = [map(dst.offset, _readers(axis).get(src.position(position), ())) for axis, src, dst in placed]
        return [sum(offsets) for offsets in product(*along)]


@dataclass(frozen=True, eq=False)
class Selection(Plan):
    """Each output element is one input element, or the fill, to the bit."""

    def source(self, position: int, operands: Operands) -> int:
        """Returns the input element that an output element is a copy of, or NOWHERE."""
        raise NotImplementedError

    def options(self, position: int, operands: Operands) -> list[int]:
        """Returns every input element that an output element may be a copy of."""
        return [self.source(position, operands)]


@dataclass(frozen=True, eq=False)
class Copy(Selection):
    """An output element reads at most one input element."""

    once: bool = False  # and no input element is read twice, so the transpose has nothing to add

    def source(self, position: int, operands: Operands) -> int:
        return only_read(self.reads(position, operands))

    def transposed(self) -> Plan:
        return Transposed.of_base(self, "move" if self.once else "sum")


def only_read(reads: Sequence[int]) -> int:
    if len(reads) > 1:
        raise TypeError(f"a Copy plan reads {len(reads)} elements for one output; it has to say how they combine")
    return reads[0] if reads else NOWHERE


@dataclass(frozen=True, eq=False)
class Either(Selection):
    """An output element is any one of those that it reads, of which exact arithmetic takes the first."""

    def source(self, position: int, operands: Operands) -> int:
        return self.reads(position, operands)[0]

    def options(self, position: int, operands: Operands) -> list[int]:
        return self.reads(position, operands)


@dataclass(frozen=True, eq=False)
class Max(Selection):
    """An output element is the greatest of those that it reads."""

    any_winner: bool = False  # any of equal values may win, and any element of a window that holds a NaN
    finite_floor: bool = False  # the lowest finite value may stand for -inf
    numbering: Shape | None = None  # the strides by which indices count, if they are not row-major

    def index(self, source: Any) -> Any:
        """Returns the index that the op gives for an input element, or for an array of them."""
        if self.numbering is None:
            return source % self.plane
        return sum(place.position(source) * n for place, n in zip(self.input.places, self.numbering, strict=True))

    def options(self, position: int, operands: Operands) -> list[int]:
        if not self.any_winner:
            return super().options(position, operands)
        best = operands.data.value(self.source(position, operands))
        return [tap for tap in self.reads(position, operands) if best != best or operands.data.value(tap) == best]

    def source(self, position: int, operands: Operands) -> int:
        window = self.reads(position, operands)
        return winner(window, {tap: operands.data.value(tap) for tap in window})

    def transposed(self) -> Plan:
        return Lookup(self.axes, self.input, self.output, plane=self.plane, windowed=True).transposed()


def winner(window: Sequence[int], values: Sequence[float] | Mapping[int, float]) -> int:
    """Returns the tap that holds a window's maximum: the last NaN, or else the first of the greatest values."""
    best = window[0]
    for tap in window:
        value = values[tap]
        if value > values[best] or value != value:
            best = tap
    return best


@dataclass(frozen=True, eq=False)
class Lookup(Selection):
    """An output element is the element of its plane that the index operand names."""

    windowed: bool = False  # the indices are those that a Max over the same axes returned

    def source(self, position: int, operands: Operands) -> int:
        assert operands.indices is not None
        per_plane = self.outputs // (self.inputs // self.plane)
        return position // per_plane * self.plane + operands.indices.at(position)

    def reads(self, position: int, operands: Operands) -> list[int]:
        return [self.source(position, operands)]

    def readers(self, position: int, operands: Operands) -> list[int]:
        return [each for each in super().readers(position, operands) if self.source(each, operands) == position]


@dataclass(frozen=True, eq=False)
class Linear(Plan):
    """An output element is a weighted sum. A read's weight is the product of its axes' weights."""

    may_truncate: bool = False  # the specification does not say how an integer result is rounded

    @cached_property
    def scheme(self) -> Scheme:
        passes = [axis.weighting.scheme for axis in self.axes if axis.weighting]
        interpolates, overshoots = any(each.interpolates for each in passes), any(each.overshoots for each in passes)
        return Scheme(len(passes), interpolates, overshoots, prod(each.gain for each in passes))

    def weights(self, position: int, operands: Operands, u: Roundoffs) -> Weights:
        """Returns the input elements that an output element reads, each with its weight."""
        return _crossed([(src, _taps(axis, dst.position(position), u)) for axis, src, dst in self.placed_axes()])

    def reader_weights(self, position: int, operands: Operands, u: Roundoffs) -> Weights:
        """Returns the output elements that read an input element, each with its weight."""
        along = [(dst, _reader_taps(axis, src.position(position), u)) for axis, src, dst in self.placed_axes()]
        return _crossed(along)

    def terms(self, position: int, operands: Operands, u: Roundoffs) -> list[Term]:
        return [Term(weight, operands.data.value(each)) for each, weight in self.weights(position, operands, u)]


@dataclass(frozen=True, eq=False)
class Transposed(Plan):
    """Each data element goes to the output element that `source_plan` would have read it from.

    Several that arrive at one are added, or for `any` one of them stays. With `move`, no two do.
    """

    source_plan: Plan = field(kw_only=True)
    combine: Literal["sum", "move", "any"] = field(kw_only=True)

    @classmethod
    def of_base(cls, base: Plan, combine: Literal["sum", "move", "any"]) -> "Transposed":
        return cls(base.axes, base.output, base.input, plane=base.plane, source_plan=base, combine=combine)

    @property
    def base(self) -> Plan:
        return self.source_plan

    def transposed(self) -> Plan:
        return replace(self.base, fill=0)

    def reads(self, position: int, operands: Operands) -> list[int]:
        return self.base.readers(position, operands)

    @property
    def scheme(self) -> Scheme:
        assert isinstance(self.base, Linear)
        return self.base.scheme

    def terms(self, position: int, operands: Operands, u: Roundoffs) -> list[Term]:
        assert isinstance(self.base, Linear)
        weights = self.base.reader_weights(position, operands, u)
        return [Term(weight, operands.data.value(each)) for each, weight in weights]


@lru_cache(maxsize=64)
def _readers(axis: Axis) -> dict[int, list[int]]:
    table: dict[int, list[int]] = {}
    for o in range(axis.length):
        for i in dict.fromkeys(axis.reads(o)):
            table.setdefault(i, []).append(o)
    return table


@lru_cache(maxsize=4096)
def _taps(axis: Axis, position: int, u: Roundoffs) -> Weights:
    return axis.weighting.taps(axis, position, u) if axis.weighting else [(i, ONE) for i in axis.reads(position)]


@lru_cache(maxsize=4096)
def _reader_taps(axis: Axis, position: int, u: Roundoffs) -> Weights:
    readers = _legal_readers(axis, u).get(position, ())
    return [(o, weight) for o in readers for weight in _taps_by_input(axis, o, u)[position]]


@lru_cache(maxsize=4096)
def _taps_by_input(axis: Axis, position: int, u: Roundoffs) -> dict[int, list[Ball]]:
    table: dict[int, list[Ball]] = {}
    for i, weight in _taps(axis, position, u):
        table.setdefault(i, []).append(weight)
    return table


@lru_cache(maxsize=64)
def _legal_readers(axis: Axis, u: Roundoffs) -> dict[int, list[int]]:
    """Lists who may read each input. It works out no weights, which on a long axis would take a minute."""
    return _readers(axis._replace(reads=partial(axis.weighting.legal_reads, axis, u=u)) if axis.weighting else axis)


def _crossed(along: Sequence[tuple[AxisStride, Weights]]) -> Weights:
    crossed = [(0, ONE)]
    for place, taps in along:
        crossed = [(at + place.offset(each), outer.times(weight)) for at, outer in crossed for each, weight in taps]
    return crossed
