"""Changes to which elements of a row count, as a kernel that works in blocks may make them."""

from collections.abc import Callable
from math import inf
from math import log as logarithm
from typing import NamedTuple

import numpy as np

from opconform.conformance.judge.balls.arithmetic import Arithmetic, Balls
from opconform.oracle.formulas.nodes import Axes, Node, constant, exp, less, log, positions, sigmoid, square, where

BLOCKS = tuple(2**k for k in range(1, 15))
SOFTMAXES = ("softmax", "masked_softmax", "log_softmax")
_SUMS = ("sum", "mean", "squared_deviations", "matmul", *SOFTMAXES)


class Miscount(NamedTuple):
    sentence: str  # with a place for the steps that it concerns, and one for the block's length
    primitives: tuple[str, ...]
    change: Callable[[Node, int], Node | None]
    blocks: tuple[int, ...] = BLOCKS


def row_axes(node: Node) -> Axes:
    return (len(node.args[0].shape) - 1,) if node.primitive == "matmul" else node.setting


def row_length(node: Node) -> int:
    return node.args[0].count(row_axes(node))


def _places(node: Node) -> Node:
    """Returns the place of each element in its row."""
    x = node.args[0]
    return positions(row_length(node)).reshape([n if axis in row_axes(node) else 1 for axis, n in enumerate(x.shape)])


def _between(node: Node, start: int, stop: int) -> Node:
    return where(less(_places(node), start), 0, less(_places(node), stop))


def with_share(node: Node, share: Node) -> Node:
    """Returns a softmax whose sum of exponentials is the right one divided by `share`."""
    return node + log(share) if node.primitive == "log_softmax" else node * share


def _counting(span: Callable[[int, int], tuple[int, int]], hides: bool = False) -> Callable[[Node, int], Node | None]:
    """Only a span of each row is added up, though any divisor stays. With `hides`, a softmax gives the rest 0."""

    def change(node: Node, block: int) -> Node | None:
        x, axes, n = node.args[0], row_axes(node), row_length(node)
        start, stop = span(n, block)
        if start <= 0 and stop >= n:
            return None
        kept = _between(node, start, stop)
        if hides:
            return node.with_args(where(kept, x, -inf))
        if node.primitive == "squared_deviations":
            return where(kept, square(x - x.mean(axes)), 0).sum(axes)
        if node.primitive in SOFTMAXES:
            return with_share(node, 1 / where(kept, x.masked_softmax(axes), 0).sum(axes))
        return node.with_args(where(kept, x, 0), *node.args[1:])

    return change


def _statistics_of(span: Callable[[int, int], tuple[int, int]]) -> Callable[[Node, int], Node | None]:
    """Is `_counting`, except that the deviations are from the mean that has lost the same elements."""

    def change(node: Node, block: int) -> Node | None:
        x, axes = node.args[0], row_axes(node)
        if node.primitive != "squared_deviations":
            return _counting(span)(node, block)
        kept = _between(node, *span(row_length(node), block))
        return where(kept, square(x - where(kept, x, 0).mean(axes)), 0).sum(axes)

    return change


def _padding_counted(node: Node, block: int) -> Node | None:
    x, axes, spare = node.args[0], row_axes(node), -row_length(node) % block
    if not spare:
        return None
    if node.primitive == "squared_deviations":
        return node + spare * square(x.mean(axes))
    log_of_sum = x.max(axes) - x.log_softmax(axes).max(axes)
    return with_share(node, sigmoid(log_of_sum - logarithm(spare)))


def _divided_by(divisor: Callable[[int, int], int]) -> Callable[[Node, int], Node | None]:
    def change(node: Node, block: int) -> Node | None:
        x, axes, n = node.args[0], row_axes(node), row_length(node)
        if divisor(n, block) == n:
            return None
        share = constant(n) / divisor(n, block)
        return node * share if node.primitive == "mean" else square(x - x.mean(axes) * share).sum(axes) * share

    return change


def _divided_by_last_axis(node: Node, block: int) -> Node | None:
    return _divided_by(lambda n, _: node.args[0].count(row_axes(node)[-1:]))(node, block)


def _running_maximum(node: Node, block: int) -> Node:
    """Returns, for each element, the greatest in its own block and those before it."""
    (axis,), n = row_axes(node), row_length(node)
    ends = np.minimum(np.arange(n) // block * block + block, n) - 1

    def rule(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
        return x.moved(lambda values: np.maximum.accumulate(values, axis).take(ends, axis))

    return Node("modelled", node.args[:1], node.args[0].shape, rule)


def _not_rescaled(terms: bool, total: bool) -> Callable[[Node, int], Node | None]:
    def change(node: Node, block: int) -> Node | None:
        x, axes = node.args[0], row_axes(node)
        if row_length(node) <= block:
            return None
        stale, fresh = (where(less(-inf, x), exp(x - top), 0) for top in (_running_maximum(node, block), x.max(axes)))
        divisor = (stale if total else fresh).sum(axes)
        if node.primitive == "log_softmax":
            return x - x.max(axes) - log(divisor)
        return where(less(0, divisor), (stale if terms else fresh) / divisor, node)

    return change


def _carry_lost(blocks_kept: int) -> Callable[[Node, int], Node | None]:
    def change(node: Node, block: int) -> Node | None:
        starts = [(k // block - blocks_kept) * block for k in range(row_length(node))]
        if max(starts, default=0) <= 0:
            return None
        earlier = node.take(node.setting[0], [max(start - 1, 0) for start in starts])
        return node - where(less(_places(node), (blocks_kept + 1) * block), 0, earlier)

    return change


def _power_of_two(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


def _whole_blocks(n: int, block: int) -> tuple[int, int]:
    return 0, n - n % block


def _first_block(n: int, block: int) -> tuple[int, int]:
    return 0, block


_TAIL, _FIRST = "the last n % {block} elements of a row", "only the first {block} elements of a row count in {steps}"
_STATISTICS, _ONLINE = ("mean", "squared_deviations"), "when a later block of {block} raises the maximum of {steps}"
MISCOUNTS = {
    "last-left-out": Miscount(
        "the last element of a row is left out of {steps}", _SUMS, _counting(lambda n, _: (0, n - 1)), (1,)
    ),
    "first-left-out": Miscount(
        "the first element of a row is left out of {steps}", _SUMS, _counting(lambda n, _: (1, n)), (1,)
    ),
    "last-hidden": Miscount(
        "the last element of a row is hidden from {steps}", SOFTMAXES, _counting(lambda n, _: (0, n - 1), True), (1,)
    ),
    "tail-left-out": Miscount(_TAIL + " are left out of {steps}", _SUMS, _counting(_whole_blocks)),
    "tail-left-out-of-both": Miscount(_TAIL + " are left out of {steps}", _STATISTICS, _statistics_of(_whole_blocks)),
    "tail-hidden": Miscount(_TAIL + " are hidden from {steps}", SOFTMAXES, _counting(_whole_blocks, hides=True)),
    "first-block-only": Miscount(_FIRST, _SUMS, _counting(_first_block), (1, *BLOCKS)),
    "first-block-only-of-both": Miscount(_FIRST, _STATISTICS, _statistics_of(_first_block)),
    "later-blocks-hidden": Miscount(_FIRST, SOFTMAXES, _counting(_first_block, hides=True)),
    "last-block-only": Miscount(
        "only a row's last block of {block} counts in {steps}, as when each block overwrites the sum",
        _SUMS,
        _counting(lambda n, block: ((n - 1) // block * block, n)),
        (1, *BLOCKS),
    ),
    "padding-counted": Miscount(
        "a row is padded with zeros to a multiple of {block}, and those count in {steps}",
        ("squared_deviations", *SOFTMAXES),
        _padding_counted,
    ),
    "padding-to-a-power-counted": Miscount(
        "a row is padded with zeros to a power of two, and those count in {steps}",
        ("squared_deviations", *SOFTMAXES),
        lambda node, _: _padding_counted(node, _power_of_two(row_length(node))),
        (1,),
    ),
    "padded-divisor": Miscount(
        "{steps} is divided by the row's length rounded up to a multiple of {block}",
        _STATISTICS,
        _divided_by(lambda n, block: n + -n % block),
    ),
    "divisor-a-power": Miscount(
        "{steps} is divided by the row's length rounded up to a power of two",
        _STATISTICS,
        _divided_by(lambda n, _: _power_of_two(n)),
        (1,),
    ),
    "divisor-of-last-axis": Miscount(
        "{steps} is divided by the size of only the last of its axes", _STATISTICS, _divided_by_last_axis, (1,)
    ),
    "sum-not-rescaled": Miscount("the sum is not rescaled " + _ONLINE, SOFTMAXES, _not_rescaled(False, True)),
    "terms-not-rescaled": Miscount(
        "earlier terms are not rescaled " + _ONLINE, SOFTMAXES[:2], _not_rescaled(True, False)
    ),
    "nothing-rescaled": Miscount("nothing is rescaled " + _ONLINE, SOFTMAXES[:2], _not_rescaled(True, True)),
    "carry-lost": Miscount("{steps} starts again from 0 every {block} elements", ("cumsum",), _carry_lost(0)),
    "carry-of-one-block": Miscount(
        "{steps} carries over only the previous block of {block}, and not all before it", ("cumsum",), _carry_lost(1)
    ),
}
