"""The ops that make, move or pick elements."""

from collections.abc import Sequence
from itertools import accumulate
from math import inf, prod
from typing import Any

from opconform.conformance.tracing.rules.table import Call, along, axis_of, rule, total, unknown, with_an_axis
from opconform.oracle.formulas import extras
from opconform.oracle.formulas.nodes import Node, broadcast_shapes, constant, either, less, positions, where
from opconform.oracle.tensor import row_major_strides

_RESHAPES = ("view", "_reshape_alias", "squeeze", "unsqueeze", "expand", "alias", "detach", "lift_fresh")


@rule(*_RESHAPES, kind="view")
@rule("clone", "_unsafe_view", "lift_fresh_copy", kind="exact")
def same_elements(x: Node, dtype: Any = None) -> Any:
    return x if dtype is None else NotImplemented  # a view as another dtype reads the bits


@rule(kind="view")
def permute(x: Node, dims: Sequence[int]) -> Node:
    return x.permute([axis_of(x, each) for each in dims])


@rule("transpose", "t", kind="view")
def transpose(x: Node, dim0: int = 0, dim1: int = -1) -> Node:
    swapped = {axis_of(x, dim0): axis_of(x, dim1), axis_of(x, dim1): axis_of(x, dim0)}
    return x.permute([swapped.get(axis, axis) for axis in range(len(x.shape))])


@rule("slice", kind="view")
def sliced(x: Node, dim: int, start: int | None, end: int | None, step: int) -> Node:
    return x.take(axis_of(x, dim), range(x.shape[dim])[start:end:step])


@rule(kind="view")
def select(x: Node, dim: int, index: int) -> Node:
    return x.take(axis_of(x, dim), range(x.shape[dim])[index:][:1])


@rule("split", "split_with_sizes", kind="view")
@rule("unsafe_split", "unsafe_split_with_sizes", kind="exact")
def split(x: Node, dim: int, call: Call) -> list[Node]:
    ends = list(accumulate(shape[dim] for shape in call.shapes))
    return [sliced(x, dim, start, end, 1) for start, end in zip([0, *ends], ends, strict=False)]


@rule(kind="view")
def unbind(x: Node, dim: int) -> list[Node]:
    return [select(x, dim, k) for k in range(x.shape[dim])]


@rule(kind="view")
def diagonal(x: Node, offset: int, dim1: int, dim2: int, call: Call) -> Node:
    last = [axis_of(x, dim1), axis_of(x, dim2)]
    matrices = x.permute([*(axis for axis in range(len(x.shape)) if axis not in last), *last])
    *batch, rows, columns = matrices.shape
    first = offset if offset >= 0 else -offset * columns
    picked = range(first, rows * columns, columns + 1)[: call.shape[-1]]
    return matrices.reshape((*batch, rows * columns)).take(len(batch), picked)


@rule(kind="view")
def unfold(x: Node, dimension: int, size: int, step: int, call: Call) -> Node:
    axis, count = axis_of(x, dimension), call.shape[axis_of(x, dimension)]
    windows = with_an_axis(x).take(axis, [k * step + tap for k in range(count) for tap in range(size)])
    apart = windows.reshape((*x.shape[:axis], count, size, *x.shape[axis + 1 :]))
    return apart.permute([*(each for each in range(len(apart.shape)) if each != axis + 1), axis + 1])


@rule(kind="view")
def broadcast_in_dim(x: Node, shape: Sequence[int], broadcast_dimensions: Sequence[int]) -> Node:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]).broadcast_to(shape)


@rule(kind="exact")
def flip(x: Node, dims: Sequence[int]) -> Node:
    for dim in dims if x.shape else ():
        x = x.flip(axis_of(x, dim))
    return x


@rule(kind="exact")
def roll(x: Node, shifts: Sequence[int], dims: Sequence[int]) -> Node:
    x = x if dims else x.reshape((prod(x.shape),))
    for shift, dim in zip(shifts, dims or [0], strict=True):
        x = x.take(axis_of(x, dim), [(k - shift) % x.shape[dim] for k in range(x.shape[dim])])
    return x


@rule(kind="exact")
def repeat(x: Node, repeats: Sequence[int]) -> Node:
    shape = (1,) * (len(repeats) - len(x.shape)) + x.shape
    spaced = x.reshape([n for size in shape for n in (1, size)])
    return spaced.broadcast_to([n for pair in zip(repeats, shape, strict=True) for n in pair])


@rule(kind="exact")
def cat(tensors: Sequence[Node], dim: int, call: Call) -> Node:
    parts = [each for each in tensors if len(each.shape) == len(call.shape)]  # an empty vector joins anything
    return extras.concatenate(parts, dim % len(call.shape))


@rule(kind="exact")
def stack(tensors: Sequence[Node], dim: int, call: Call) -> Node:
    axis = dim % len(call.shape)
    return extras.concatenate([x.reshape((*x.shape[:axis], 1, *x.shape[axis:])) for x in tensors], axis)


@rule(kind="exact")
def pixel_shuffle(x: Node, upscale_factor: int) -> Node:
    channels, height, width = x.shape[-3:]
    factor = upscale_factor
    return x.reshape((prod(x.shape[:-3]), channels // factor**2, factor, factor, height, width)).permute(
        (0, 1, 4, 2, 5, 3)
    )


@rule(kind="exact")
def pixel_unshuffle(x: Node, downscale_factor: int) -> Node:
    channels, height, width = x.shape[-3:]
    factor = downscale_factor
    blocks = x.reshape((prod(x.shape[:-3]), channels, height // factor, factor, width // factor, factor))
    return blocks.permute((0, 1, 3, 5, 2, 4))


def _above(x: Node, diagonal: int) -> Node:
    """Marks the elements of a matrix that lie above a diagonal."""
    rows, columns = x.shape[-2:]
    return less(extras.literal(range(diagonal, rows + diagonal), (rows, 1)), positions(columns))


@rule(kind="exact")
def tril(x: Node, diagonal: int) -> Node:
    return where(_above(x, diagonal), 0, x)


@rule(kind="exact")
def triu(x: Node, diagonal: int) -> Node:
    return where(_above(x, diagonal - 1), x, 0)


@rule(kind="exact")
def diag_embed(x: Node, offset: int, dim1: int, dim2: int) -> Any:
    rank, size = len(x.shape) + 1, x.shape[-1]
    if offset or {dim1 % rank, dim2 % rank} != {rank - 2, rank - 1}:
        return NotImplemented
    return where(eye(size), x.reshape((*x.shape, 1)), 0)


@rule(kind="exact")
def eye(n: int, m: int | None = None) -> Node:
    return extras.equal(along(positions(n), 0, 2), positions(n if m is None else m))


@rule("zeros", "zeros_like", "new_zeros", "zero", kind="exact")
def zeros(_: Any) -> Node:
    return constant(0)


@rule("ones", "ones_like", "new_ones", kind="exact")
def ones(_: Any) -> Node:
    return constant(1)


@rule("empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided", "empty_permuted", kind="exact")
def empty(_: Any) -> Node:
    return constant(float("nan"))


@rule("full", "full_like", "new_full", "fill", "scalar_tensor", kind="exact")
def full(first: Any, call: Call, fill_value: float | None = None, value: Node | float | None = None) -> Node:
    return call.scalar(next(each for each in (fill_value, value, first) if each is not None))


@rule()
def arange(first: float, call: Call, start: float = 0, step: float = 1) -> Node:
    (count,) = call.shape
    return positions(count) if (start, step) == (0, 1) else positions(count) * float(step) + float(start)


@rule()
def iota(length: int, start: int, step: int, call: Call) -> Node:
    return arange(start, call, start, step)


@rule()
def linspace(start: Node | float, end: Node | float, steps: int, call: Call) -> Node:
    first, last = call.scalar(start), call.scalar(end)
    return first + (last - first) * (positions(steps) / max(steps - 1, 1))


@rule("copy")
def copied(x: Node, src: Node | float, call: Call) -> Node:
    return call.scalar(src).broadcast_to(x.shape)


@rule(kind="exact")
def gather(x: Node, dim: int, index: Node) -> Node:
    x, index, axis = with_an_axis(x), with_an_axis(index), axis_of(x, dim)
    for other, size in enumerate(index.shape):
        if other != axis and size != x.shape[other]:
            x = x.take(other, range(size))
    return extras.gather(x, axis, index)


def spread(values: Node, axis: int, index: Node, size: int) -> tuple[Node, Node]:
    """Gives each value a new axis of `size` places after `axis`. Returns them, and marks the place that it goes to."""
    values, index = (each.reshape((*each.shape[: axis + 1], 1, *each.shape[axis + 1 :])) for each in (values, index))
    return values, extras.equal(index, along(positions(size), axis + 1, len(index.shape)))


def placed(x: Node, axis: int, index: Node, values: Node) -> Node:
    """Writes values along an axis. Where several go to one place, any of them may stay."""
    values, arrives = spread(values.broadcast_to(index.shape), axis, index, x.shape[axis])
    most, least = (where(arrives, each, -inf).max((axis,)).reshape(x.shape) for each in (values, -values))
    return where(arrives.max((axis,)).reshape(x.shape), either(most, -least), x)


@rule("scatter", "scatter_add")
def scatter(
    x: Node, dim: int, index: Node, call: Call, src: Node | None = None, value: float = 0, reduce: str = ""
) -> Any:
    axis, values = axis_of(x, dim), src or call.scalar(value)
    if reduce or not x.shape or any(index.shape[k] != size for k, size in enumerate(x.shape) if k != axis):
        return NotImplemented
    for k, size in enumerate(index.shape if src else ()):
        values = values.take(k, range(size))
    if "add" not in call.function.__name__:
        return placed(x, axis, index, values)
    values, arrives = spread(values, axis, index, x.shape[axis])
    terms = [x.reshape((*x.shape[:axis], 1, *x.shape[axis:])), where(arrives, values, 0)]
    return total(extras.concatenate(terms, axis), (axis,))


@rule(kind="exact")
def index_select(x: Node, dim: int, index: Node) -> Node:
    x, axis = with_an_axis(x), axis_of(x, dim)
    shape = [prod(index.shape) if each == axis else 1 for each in range(len(x.shape))]
    return extras.gather(x, axis, index.reshape(shape))


@rule(kind="exact")
def embedding(weight: Node, indices: Node) -> Node:
    return index_select(weight, 0, indices)


@rule(kind="exact")
def one_hot(x: Node, call: Call) -> Node:
    return extras.equal(x.reshape((*x.shape, 1)), positions(call.shape[-1]))


@rule("index", "_unsafe_index", kind="exact")
def indexed(x: Node, indices: Sequence[Node | None], call: Call) -> Node:
    """Indexes by tensors of integers, as NumPy does."""
    if any(each is not None and each.element_size() == 1 for each in call.given["indices"]):
        return unknown("indexing by a mask", call.shape)
    picks = {axis: each for axis, each in enumerate(indices) if each}
    others = [axis for axis in range(len(x.shape)) if axis not in picks]
    place = min(picks) if max(picks) - min(picks) < len(picks) else 0
    flat = constant(0).broadcast_to(broadcast_shapes(*(each.shape for each in picks.values())))
    sizes = tuple(x.shape[axis] for axis in picks)
    for index, size, stride in zip(picks.values(), sizes, row_major_strides(sizes), strict=True):
        from_start = where(less(index, 0), extras.whole(index + size), index)
        flat = from_start if len(picks) == 1 else extras.whole(flat + from_start * stride)
    before, after = ([x.shape[axis] for axis in each] for each in (others[:place], others[place:]))
    joined = x.permute([*others[:place], *picks, *others[place:]]).reshape((*before, prod(sizes), *after))
    return index_select(joined, place, flat)
