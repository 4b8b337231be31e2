"""The plan of a product: named loops, and for each tensor a map from the loops to its indices.

A matrix product is `output[m, n] += input[m, k] * other[k, n]` for every `m`, `n` and `k`. Each gradient has the same
loops, with another tensor as the result.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from opconform.oracle.ball import ONE
from opconform.oracle.bounds import Scheme, Term
from opconform.oracle.plan import NOWHERE, IndexMap, Linear, Operands, Plan
from opconform.oracle.precision import Roundoffs
from opconform.oracle.tensor import Shape, Tensor, unravel

Point = Mapping[str, Any]  # a value for each loop, or an array of them


class Index(NamedTuple):
    """A position along one axis, as an offset plus a multiple of each of some loops."""

    steps: Mapping[str, int]
    offset: int = 0

    def at(self, point: Point) -> Any:
        return self.offset + sum(point[loop] * step for loop, step in self.steps.items())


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

    def position(self, point: Point) -> Any:
        """Returns the element's row-major position. It is NOWHERE in the padding around the tensor."""
        position, inside = 0, True
        for index, size in zip(self.indices, self.shape, strict=True):
            at = index.at(point)
            position = position * size + at
            inside = inside & (at >= 0) & (at < size)
        return inside * (position - NOWHERE) + NOWHERE  # with no `if`, since the point may hold arrays


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(Linear):
    """An output element is its bias, plus the product of the factors at each point that stands for it."""

    loops: Mapping[str, int]  # with their extents
    result: Access
    factors: Sequence[Access]  # the first is the data
    bias: Access | None = None  # it counts where the call has that operand
    forward: "Product | None" = None  # set on a gradient

    @classmethod
    def over(cls, loops: Mapping[str, int], result: Access, *factors: Access, **fields: Any) -> "Product":
        sides = IndexMap(factors[0].shape), IndexMap(result.shape)
        return cls((), *sides, loops=loops, result=result, factors=factors, **fields)

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme(passes=1, unweighted=True, truncates=True)

    @property
    def base(self) -> Plan:
        return self.forward or self

    def transposed(self) -> Plan:
        return self.gradient_of(self.factors[0].tensor)

    def gradient_of(self, operand: str) -> Plan:
        gradient = self.result._replace(tensor="grad_output")
        if self.bias and operand == self.bias.tensor:
            return Product.over(self.loops, self.bias, gradient, forward=self)
        (result,) = (each for each in self.factors if each.tensor == operand)
        others = [each for each in self.factors if each is not result]
        return Product.over(self.loops, result, gradient, *others, forward=self)

    def addends(self, operands: Operands) -> list[Sequence[Access]]:
        """Returns the factors of each kind of term: those of the products, and the bias if the call has one."""
        return [self.factors, [self.bias]] if self.bias and self.bias.tensor in operands.named else [self.factors]

    def reads(self, position: int, operands: Operands) -> list[int]:
        return list(dict.fromkeys(places[0] for places in self._places(position, self.factors)))

    def terms(self, position: int, operands: Operands, u: Roundoffs) -> list[Term]:
        terms = []
        for factors in self.addends(operands):
            tensors = [operands.named[each.tensor] for each in factors]
            terms += [Term(ONE, *map(Tensor.value, tensors, places)) for places in self._places(position, factors)]
        return terms

    def _places(self, position: int, factors: Sequence[Access]) -> Iterator[list[int]]:
        """Yields, for each term of an output element, the position of each factor."""
        coordinates = unravel(position, self.result.shape)
        reaching = [
            [point for point in self._points(index.steps) if index.at(point) == coordinate]
            for index, coordinate in zip(self.result.indices, coordinates, strict=True)
        ]
        summed = dict.fromkeys(loop for each in factors for loop in each.loops if loop not in self.result.loops)
        for parts in product(*reaching, self._points(summed)):
            point = {loop: value for part in parts for loop, value in part.items()}
            places = [each.position(point) for each in factors]
            if NOWHERE not in places:
                yield places

    def _points(self, loops: Collection[str]) -> Iterator[Point]:
        for values in product(*(range(self.loops[loop]) for loop in loops)):
            yield dict(zip(loops, values, strict=True))
