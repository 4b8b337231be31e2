"""What a case is aimed at, and the input shape that follows from that."""

from collections.abc import Sequence
from math import prod
from typing import Literal, NamedTuple

from opconform.conformance.core.geometry import channel_axis, with_size
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.oracle import Op, Shape

THRESHOLDS = (4, 8, 16, 32, 64, 128, 256, 1024)
GRID_LIMIT = 65_535

# How a family draws parameters: anything small, what models use, one wide window or pad, its arithmetic
# traps, or one parameter past 16 bits.
ParamStyle = Literal["small", "usual", "wide", "trap", "vast"]


class SizeClass(NamedTuple):
    """What one case is aimed at."""

    sizes: Literal["small", "axis", "model", "empty", "pair", "planes"]
    style: ParamStyle = "small"
    axis: int = 0  # counted from the last
    length: int = 0
    any_rank: bool = True  # false keeps to the commonest rank, so that each axis of it meets each size


_AXES = [SizeClass("axis", "small", axis, t + d) for axis in range(5) for t in THRESHOLDS for d in (-1, 0, 1)]
# A prime number of them, so that cycling through them and through the dtypes meets every pair.
REGULAR = Seeded("focus").shuffled(
    _AXES
    + [SizeClass("small")] * 85
    + [SizeClass("small", "usual")] * 24
    + [SizeClass("small", "trap")] * 40
    + [SizeClass("small", "wide")] * 20
    + [SizeClass("model", "usual")] * 16
    + [SizeClass("model")] * 8
    + [SizeClass("empty")] * 4
)
LARGE = [
    SizeClass("axis", "small", 0, GRID_LIMIT + 2),
    SizeClass("planes"),
    SizeClass("axis", "small", 1, GRID_LIMIT + 2),
    SizeClass("pair", "usual"),
    SizeClass("axis", "small", -1, GRID_LIMIT + 2),
    SizeClass("small", "vast"),
    SizeClass("axis", "small", 2, GRID_LIMIT + 2),
    SizeClass("axis", "small", -2, GRID_LIMIT + 2),
    SizeClass("pair", "small"),
]


def shape_for(draw: Draw, op: Op, rank: int, focus: SizeClass) -> list[int]:
    if not rank:
        return []
    leading = rank - (op.rank or max(rank - 2, 1))
    channels = channel_axis(op, rank) or 0
    if focus.sizes == "model":
        spatial = rank - leading if not op.channels_last else rank - 2
        side = draw.integer(*{1: (24, 130), 2: (7, 26), 3: (3, 9)}.get(spatial, (2, 4)))
        shape = [side if draw.chance(0.6) else side + draw.integer(-1, 3) for _ in range(rank)]
        shape[0] = draw.choice((1, 2, 2, 3, 8) if rank < 5 else (1, 2))
        shape[channels] = draw.choice((3, 4, 6, 8, 8, 16, 16, 24, 32, 33) if shape[0] < 8 else (2, 4, 8))
        return shape

    long = focus.length > 40 or focus.style in ("wide", "vast") or focus.sizes in ("pair", "planes")
    most = 2 if long else 3 if focus.length or rank - leading > 2 else 6 if rank - leading == 2 else 12
    short = (0, rank - 1) if op.rank and op.channels_last else range(leading)
    shape = [draw.integer(1, min(most, 3) if axis in short else most) for axis in range(rank)]
    if focus.length > GRID_LIMIT or focus.sizes in ("pair", "planes") or focus.style == "vast":
        shape = [1] * rank
        shape[draw.integer(0, rank - 1)] = draw.integer(1, 2)
    if focus.sizes == "axis":
        shape[(-1 - focus.axis) % rank] = focus.length + (draw.integer(0, 40) if focus.length > GRID_LIMIT else 0)
    elif focus.sizes in ("pair", "planes"):
        # Two adjacent axes whose product is past the limit, though each is far below it.
        first = 0 if focus.sizes == "planes" else max(rank - (3 if op.channels_last else 2), 0)
        shape[first] = draw.integer(258, 290)
        shape[min(first + 1, rank - 1)] = draw.integer(256, 270)
    elif focus.sizes == "empty":
        shape[0 if op.rank else draw.integer(0, rank - 1)] = 0
    return shape


def leaves_alone(draw: Draw, shape: Sequence[int], size: int) -> bool:
    """Whether to skip an axis. Growing the short axes of a big tensor multiplies its cost, and shows little."""
    return draw.chance(0.75 if size <= 2 and prod(shape) > 200 else 0.12)


def wide_amount(draw: Draw, style: ParamStyle) -> int:
    if style == "vast":
        return GRID_LIMIT + draw.integer(2, 40)
    return draw.choice((9, 17, 33, 70, 128, 130, 256, 260, 300, 600, 2100))


def at_least(shape: Shape, axis: int, size: int) -> Shape:
    return with_size(shape, axis, max(shape[axis], size))


def empty_only_in_batch(shape: list[int]) -> None:
    """Moves an empty axis to the batch, for the ops that allow no other to be empty."""
    if 0 in shape:
        shape[:] = [0, *(max(n, 1) for n in shape[1:])]
