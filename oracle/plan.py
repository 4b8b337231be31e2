"""What an op declares: its output shape, and which input positions each output position reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from opconform.oracle.tensor import Shape, row_major_strides


class Axis(NamedTuple):
    """One axis of a separable map. An output element reads the product of its axes' reads."""

    size: int  # input positions
    length: int  # output positions
    reads: Callable[[int], Sequence[int]]  # the input positions that one output position reads


def itself(position: int) -> Sequence[int]:
    return (position,)


def kept(sizes: Sequence[int]) -> list[Axis]:
    """Axes that an op leaves alone."""
    return [shifted(size, 0, 0) for size in sizes]


@lru_cache(maxsize=4096)
def shifted(size: int, before: int, after: int) -> Axis:
    """An axis that is padded (or, by a negative amount, cropped), and whose padding reads nothing."""
    if before == after == 0:
        return Axis(size, size, itself)
    return Axis(size, before + size + after, lambda o: (o - before,) if 0 <= o - before < size else ())


def pairs(flat: Sequence[int]) -> list[tuple[int, int]]:
    """PyTorch's flat pad list, which has the last axis first, as (before, after) with the first axis first."""
    return [(flat[k - 2], flat[k - 1]) for k in range(len(flat), 0, -2)]


class Place(NamedTuple):
    """Where the positions along an axis lie in a row-major tensor.

    Space-to-batch stores the quotient of a position by `block` along one tensor axis, and the remainder
    along another.
    """

    extent: int
    stride: int
    block: int = 1
    block_stride: int = 1

    def offset(self, position: int) -> int:
        return position // self.block * self.stride + position % self.block * self.block_stride

    def position(self, flat: int) -> int:
        return flat // self.stride % self.extent * self.block + flat // self.block_stride % self.block


class Side(NamedTuple):
    """A tensor's shape, and the place in it of each of a plan's axes."""

    shape: Shape
    dealt: Sequence[Place] | None = None  # unless those axes are simply the tensor's own

    @property
    def places(self) -> Sequence[Place]:
        return self.dealt or _row_major_places(self.shape)


@lru_cache(maxsize=4096)
def _row_major_places(shape: Shape) -> Sequence[Place]:
    return tuple(map(Place, shape, row_major_strides(shape)))


@dataclass(frozen=True, eq=False)
class Plan:
    """An output element that reads nothing is `fill`; one that reads several takes their maximum."""

    axes: Sequence[Axis]
    input: Side
    output: Side
    fill: int = 0
    plane: int = 0  # set by ops that return indices, which count positions modulo this

    @classmethod
    def of(cls, axes: Sequence[Axis], *, fill: int = 0, plane: int = 0) -> "Plan":
        """The plan of an op whose axes are simply those of its input and its output."""
        source = Side(tuple([axis.size for axis in axes]))
        target = Side(tuple([axis.length for axis in axes]))
        return cls(axes, source, target, fill, plane)

    @property
    def outputs(self) -> int:
        return prod(self.output.shape)

    @property
    def inputs(self) -> int:
        return prod(self.input.shape)
