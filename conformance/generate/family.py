"""What a family's generator provides, and the helpers that generators share."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from math import prod
from typing import Any, NamedTuple, Protocol, cast

from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.focus import GRID_LIMIT, Mood
from opconform.oracle import DType, Op, Params, Shape


class Sweep(NamedTuple):
    """Every combination of these sizes and parameter entries. Those that the oracle rejects are passed over."""

    shape: Sequence[Sequence[int]]  # the options for each axis
    params: Mapping[str, Any]  # like the parameters, with a range or a tuple of options for each entry


class Family(Protocol):
    def ranks(self, op: Op) -> Sequence[int]:
        """The input ranks to draw from, the commonest first."""

    def params(self, draw: Draw, op: Op, dtype: DType, shape: list[int], mood: Mood) -> Params:
        """Valid parameters for the forward op. It may adjust `shape` to suit them."""

    def usual(self, op: Op, shape: Shape) -> Sequence[tuple[Shape, Params]]:
        """The calls that models make, and that kernels have fast paths for, each on a shape near this one."""

    def along(self, op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
        """A plain call that changes this axis and no other, on a shape near this one; or None if there is none."""

    def sweep(self, op: Op) -> Sweep: ...


@cache
def family_of(op: Op) -> Family:
    return cast(Family, import_module(f"opconform.conformance.generate.families.{op.family}"))


def batched_ranks(op: Op) -> Sequence[int]:
    rank = op.rank or 0
    return rank + 2, rank + 2, rank + 2, rank + 1


def leaves_alone(draw: Draw, shape: Sequence[int], size: int) -> bool:
    """Whether to skip an axis. Growing the short axes of a big tensor multiplies its cost, and shows little."""
    return draw.chance(0.75 if size <= 2 and prod(shape) > 200 else 0.12)


def wide_amount(draw: Draw, mood: Mood) -> int:
    if mood == "vast":
        return GRID_LIMIT + draw.integer(2, 40)
    return draw.choice((9, 17, 33, 70, 128, 130, 256, 260, 300, 600, 2100))
