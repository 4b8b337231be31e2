"""How a tensor lies in memory, in terms that survive a change of its shape."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from opconform.oracle import Shape

KINDS = ("contiguous", "channels_last", "permuted", "sliced", "broadcast", "misaligned")


class Layout(NamedTuple):
    """A tensor's order in memory. Everything counts elements, and `step` and `gap` have an entry for each axis."""

    order: tuple[int, ...]  # the axes, outermost first
    step: tuple[int, ...]  # 2 takes every other position, and 0 broadcasts
    gap: tuple[int, ...]  # unused elements after each run of the axis
    offset: int = 0

    @staticmethod
    @cache
    def of_kind(kind: str, rank: int) -> "Layout":
        """Returns the plainest layout of a kind."""
        plain = Layout(tuple(range(rank)), (1,) * rank, (0,) * rank)
        if kind == "misaligned":
            return plain._replace(offset=1)
        if kind == "channels_last" and rank >= 3:
            return plain._replace(order=(0, *range(2, rank), 1))
        if kind == "permuted" and rank >= 2:
            return plain._replace(order=(*range(rank - 2), rank - 1, rank - 2))
        if kind in ("sliced", "broadcast") and rank:
            return plain._replace(step=(1,) * (rank - 1) + (2 if kind == "sliced" else 0,))
        return plain

    @classmethod
    def from_strides(cls, shape: Shape, strides: Sequence[int], offset: int = 0) -> "Layout | None":
        """Returns the layout, or None for strides that are negative or overlap other than by broadcasting."""
        rank = len(shape)
        for kind in ("contiguous", "channels_last"):
            dense = cls.of_kind(kind, rank)._replace(offset=offset)
            if all(n <= 1 or a == b for n, a, b in zip(shape, dense.strides(shape), strides, strict=True)):
                return dense
        order = sorted(range(rank), key=lambda axis: -strides[axis])
        step, gap = [1] * rank, [0] * rank
        span, inner = 1, None  # what the axes so far cover, and the outermost of them
        for axis in reversed(order):
            if shape[axis] <= 1:
                continue
            if strides[axis] == 0:
                step[axis] = 0
                continue
            if strides[axis] < span:
                return None
            if inner is None or strides[axis] % span == 0:
                step[axis] = strides[axis] // span
            else:
                gap[inner], span = strides[axis] - span, strides[axis]
            span += strides[axis] * (shape[axis] - 1)
            inner = axis
        return cls(tuple(order), tuple(step), tuple(gap), offset)

    def strides(self, shape: Shape) -> Shape:
        strides, span = [0] * len(shape), 1
        for axis in reversed(self.order):
            strides[axis] = span * self.step[axis]
            span += strides[axis] * max(shape[axis] - 1, 0) + self.gap[axis]
        return tuple(strides)

    @property
    @lru_cache(maxsize=4096)  # noqa: B019 - layouts are values, and few
    def kinds(self) -> tuple[str, ...]:
        rank = len(self.order)
        channels_last = rank >= 3 and self.order == (0, *range(2, rank), 1)
        holds = {
            "channels_last": channels_last,
            "permuted": not channels_last and self.order != tuple(range(rank)),
            "sliced": any(self.gap) or max(self.step, default=1) > 1,
            "broadcast": 0 in self.step,
            "misaligned": self.offset > 0,
        }
        return tuple(kind for kind, held in holds.items() if held) or ("contiguous",)

    def without(self, axis: int) -> "Layout":
        order = tuple(other - (other > axis) for other in self.order if other != axis)
        step, gap = (each[:axis] + each[axis + 1 :] for each in (self.step, self.gap))
        return Layout(order, step, gap, self.offset)


@lru_cache(maxsize=4096)
def layout_kinds(*layouts: Layout) -> tuple[str, ...]:
    """Returns the kinds among some layouts. They count as contiguous only if every one is."""
    return tuple(sorted({kind for layout in layouts for kind in layout.kinds} - {"contiguous"})) or ("contiguous",)
