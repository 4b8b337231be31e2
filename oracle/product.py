"""The plan of a product: named loops, and for each tensor a map from the loops to its indices.

A matrix product is `output[m, n] += input[m, k] * other[k, n]` for every `m`, `n` and `k`. Each gradient has the same
loops, with another tensor as the result.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import product
from math import ceil, inf, isfinite, prod
from typing import Any, NamedTuple, Self

from opconform.oracle.ball import ONE, Ball
from opconform.oracle.bounds import Scheme, Term
from opconform.oracle.dtypes import DType
from opconform.oracle.plan import NOWHERE, IndexMap, Linear, Operands, Plan
from opconform.oracle.precision import Roundoffs
from opconform.oracle.tensor import Shape, Tensor, unravel

Loops = Mapping[str, int]  # with their extents
Point = Mapping[str, Any]  # a value for each loop, or an array of them


class Index(NamedTuple):
    """A position along one axis, as an offset plus a multiple of each of some loops."""

    steps: Mapping[str, int]
    offset: int = 0

    def at(self, point: Point) -> Any:
        return self.offset + sum(point[loop] * step for loop, step in self.steps.items())

    def points_at(self, coordinate: int, loops: Loops) -> Iterator[Point]:
        """Yields the values of its loops that give a coordinate. The longest loop is solved for, and not searched."""
        if not self.steps:
            yield from [{}] if coordinate == self.offset else []
            return
        *others, longest = sorted(self.steps, key=loops.__getitem__)
        for point in _points(others, loops):
            value, left = divmod(coordinate - self.at({**point, longest: 0}), self.steps[longest])
            if not left and 0 <= value < loops[longest]:
                yield {**point, longest: value}


BROADCAST = Index(steps={})  # an axis of one element, which every point reads


class Access(NamedTuple):
    """The element of a tensor that each point of the loops stands for. No loop moves more than one of its axes."""

    tensor: str
    shape: Shape
    indices: Sequence[Index]

    @classmethod
    def of(cls, tensor: str, shape: Shape, indices: Sequence[str | Index]) -> "Access":
        """Returns an access in which the name of a loop stands for an index that simply follows it."""
        return cls(tensor, shape, [Index({each: 1}) if isinstance(each, str) else each for each in indices])

    @property
    def loops(self) -> list[str]:
        return [loop for index in self.indices for loop in index.steps]

    def position(self, point: Point) -> int:
        """Returns the element's row-major position. It is NOWHERE in the padding around the tensor."""
        position = 0
        for index, size in zip(self.indices, self.shape, strict=True):
            if not 0 <= (at := index.at(point)) < size:
                return NOWHERE
            position = position * size + at
        return position


class Bias(NamedTuple):
    """An operand that is broadcast to the output, and added to it."""

    shape: Shape
    last_axis: int = -1  # the axis of the output that its own last one goes with, counted from the end
    scale: float = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(Linear):
    """An output element is its bias, plus the scaled product of the factors at each point that stands for it."""

    loops: Loops
    result: Access
    factors: Sequence[Access]  # the first is the data
    scale: float = 1
    bias: Bias | None = None  # it counts where the call has that operand
    slides: Mapping[str, str] = field(default_factory=dict)  # for each loop over a window's taps, that over windows
    forward: "Product | None" = None  # set on a gradient

    @classmethod
    def over(cls, loops: Loops, result: Access, *factors: Access, **fields: Any) -> Self:
        sides = IndexMap(factors[0].shape), IndexMap(result.shape)
        return cls((), *sides, loops=loops, result=result, factors=factors, **fields)

    @cached_property
    def scheme(self) -> Scheme:
        scales = [abs(each) for each in (self.scale, self.bias.scale if self.bias else 1) if each]
        gain = max((ceil(max(each, 1 / each)) for each in scales), default=1)
        return Scheme(passes=1 if gain == 1 else 2, gain=gain, unweighted=True, truncates=True)

    @property
    def base(self) -> Plan:
        return self.forward or self

    @cached_property
    def summed_loops(self) -> list[str]:
        """The loops along which one element has several terms."""
        own = {loop for each in self.factors for loop in each.loops}
        slid = [tap for tap in self.slides if self.is_windowed(self.result) and tap in own]
        return [loop for loop in self.loops if loop in slid or (loop in own and loop not in self.result.loops)]

    @cached_property
    def terms_per_element(self) -> int:
        """The most products that one element may add up."""
        return prod(self.loops[loop] for loop in self.summed_loops)

    @cached_property
    def of_bias(self) -> "Product":
        """The plan that broadcasts the bias to the output."""
        assert self.bias is not None
        shape = self.result.shape
        loops = {f"axis {k - len(shape)}": size for k, size in enumerate(shape)}
        names = [f"axis {self.bias.last_axis - k}" for k in reversed(range(len(self.bias.shape)))]
        indices = [
            name if size == loops[name] else BROADCAST for name, size in zip(names, self.bias.shape, strict=True)
        ]
        output = Access.of(self.result.tensor, shape, list(loops))
        return Product.over(loops, output, Access.of("bias", self.bias.shape, indices), scale=self.bias.scale)

    def addends(self, operands: Operands) -> list["Product"]:
        """Returns the plans whose terms are added: this one, and that of the bias if the call has one."""
        return [self, self.of_bias] if self.bias and "bias" in operands.named else [self]

    def transposed(self) -> Plan:
        return self.gradient_of(self.factors[0].tensor)

    def gradient_of(self, operand: str) -> Plan:
        plan = self.of_bias if operand == "bias" else self
        (result,) = (each for each in plan.factors if each.tensor == operand)
        others = [each for each in plan.factors if each is not result]
        gradient = plan.result._replace(tensor="grad_output")
        return Product.over(plan.loops, result, gradient, *others, slides=plan.slides, forward=self)

    def is_windowed(self, access: Access) -> bool:
        """Whether windows slide over this tensor."""
        return any({*pair} <= {*access.loops} for pair in self.slides.items())

    def is_kernel(self, access: Access) -> bool:
        return any(tap in access.loops for tap in self.slides) and not self.is_windowed(access)

    def reach_of(self, factor: Access) -> "Product":
        """Returns a plan of one factor, whose terms are all its elements that a legal kernel may multiply by anything.

        Besides the true terms, those are the ones that meet a zero: of the padding, between the inputs of a transposed
        convolution, or between the taps of a dilated window.
        """
        loops, result = dict(self.loops), self.result
        if self.is_kernel(factor) and self.is_windowed(result):
            indices = list(result.indices)
            for axis, index in enumerate(indices):
                for position in (self.slides[tap] for tap in index.steps if tap in self.slides):
                    loops[position], indices[axis] = result.shape[axis], Index({position: 1})
            result = result._replace(indices=indices)
        elif not self.is_kernel(factor) and not self.is_kernel(result):
            factor, result = (self._undilated(each, loops) for each in (factor, result))
        return Product.over(loops, result, factor)

    def reads(self, position: int, operands: Operands) -> list[int]:
        return list(dict.fromkeys(places[0] for places in self.places(position)))

    def terms(self, position: int, operands: Operands, u: Roundoffs) -> list[Term]:
        terms = []
        for plan in self.addends(operands):
            tensors = [operands.named[each.tensor] for each in plan.factors]
            weight = ONE if plan.scale == 1 else Ball(Fraction(plan.scale), Fraction(0))
            for places in plan.places(position):
                terms += _terms_of(weight, list(map(Tensor.value, tensors, places)), u.operands)
        return terms + list(self._terms_with_a_zero(position, operands, u.operands))

    def places(self, position: int) -> Iterator[list[int]]:
        """Yields, for each product of an output element, the position of each factor."""
        pairs = zip(self.result.indices, unravel(position, self.result.shape), strict=True)
        reaching = [list(index.points_at(coordinate, self.loops)) for index, coordinate in pairs]
        summed = [loop for loop in self.summed_loops if loop not in self.result.loops]
        for parts in product(*reaching, _points(summed, self.loops)):
            point = {loop: value for part in parts for loop, value in part.items()}
            places = [each.position(point) for each in self.factors]
            if NOWHERE not in places:
                yield places

    def _terms_with_a_zero(self, position: int, operands: Operands, narrow: DType | None) -> Iterator[Term]:
        """Yields the infinities and NaNs that a legal kernel may multiply by a zero, or may leave out.

        A factor that overflows the `narrow` format counts as an infinity.
        """
        for k, factor in enumerate(self.factors if self.slides else ()):
            tensor = operands.named[factor.tensor]
            largest = min(each.largest for each in (tensor.dtype, narrow) if each)
            if not _is_within(tensor, largest):
                spare = Counter(places[0] for places in self.reach_of(factor).places(position))
                spare -= Counter(places[k] for places in self.places(position))
                yield from (
                    Term(Ball(0), value * inf) for value in map(tensor.value, spare) if not abs(value) <= largest
                )

    def _undilated(self, access: Access, loops: dict[str, int]) -> Access:
        """Returns an access whose windows have no gaps, and lengthens the `loops` over their taps to match."""
        indices = []
        for index in access.indices:
            taps = [loop for loop in index.steps if loop in self.slides]
            loops |= {tap: (self.loops[tap] - 1) * index.steps[tap] + 1 for tap in taps}
            indices.append(index._replace(steps={**index.steps, **dict.fromkeys(taps, 1)}))
        return access._replace(indices=indices)

    def with_accesses(self, result: Access, *factors: Access) -> Self:
        return replace(self, result=result, factors=factors, output=IndexMap(result.shape))


def _points(names: Collection[str], loops: Loops) -> Iterator[Point]:
    for values in product(*(range(loops[name]) for name in names)):
        yield dict(zip(names, values, strict=True))


@lru_cache(maxsize=8)
def _is_within(tensor: Tensor, largest: float) -> bool:
    return all(abs(value) <= largest for value in tensor.values())


def _terms_of(weight: Ball, values: Sequence[float], narrow: DType | None) -> list[Term]:
    """Returns one product. Where its factors are first rounded to a `narrow` format, its weight takes up that error."""
    if narrow is None or not all(map(isfinite, values)):
        return [Term(weight, *values)]
    sizes = [abs(Fraction(value)) for value in values]
    growth = prod(1 + _rounding_step(size, narrow) / size for size in sizes) if all(sizes) else 1
    term = Term(Ball(weight.mid, abs(weight.mid) * (growth - 1)), *values)
    return [term, Term(Ball(0, 1), inf)] if max(sizes) > narrow.largest else [term]


def _rounding_step(size: Fraction, narrow: DType) -> Fraction:
    """Returns the most that a number changes when it is rounded or truncated to a format."""
    binade = size.numerator.bit_length() - size.denominator.bit_length() + 1  # the denominator is a power of two
    step = Fraction(2) ** max(binade - narrow.precision, narrow.least_exponent)
    return step if size % step else Fraction(0)
