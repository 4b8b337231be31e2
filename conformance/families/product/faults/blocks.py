"""Faults of a loop that runs in blocks: its tail, its ends, or all but one of its blocks are mishandled.

Each model is one way to go wrong, in one of the loops that kernels have.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.diagnose.fault_models.model import Moved, filled_with
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.families.product.faults.computation import Computation, editing
from opconform.conformance.judge.answers import Expected
from opconform.oracle import Op
from opconform.oracle.product import Product

_BLOCKS = (2, 4, 8, 16, 32, 64, 128, 256)
_LIMITS = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
Counts = Callable[[Array, int], Array]  # how often each step counts, given its number and how many there are


class Run(NamedTuple):
    """A loop of a kernel, which may count through several loops of the plan."""

    id: str
    things: str  # what it counts
    size: str  # the name of their number
    orders: Sequence[Callable[[Product], Sequence[str]]]  # the plan's loops that it may count through
    applies: Callable[[Op], bool] = lambda op: op.multiplies


def _convolves(op: Op) -> bool:
    return op.multiplies and op.is_on_images


def _summed(*names: str) -> Callable[[Product], Sequence[str]]:
    return lambda plan: [loop for loop in plan.summed_loops if loop.startswith(names)]


def taps_outermost(plan: Product) -> Sequence[str]:
    order = sorted(plan.summed_loops, key=lambda loop: loop not in plan.slides)
    return order if order != plan.summed_loops else ()


def _samples(plan: Product) -> Sequence[str]:
    """The gradient of a bias has a loop for each axis of the output, of which the batch's is the first."""
    has_batch = len(plan.factors) == 1 and len(plan.summed_loops) > 1
    return plan.summed_loops[:1] if has_batch else _summed("sample", "batch")(plan)


_TERMS = Run("terms", "terms of each sum", "K", [lambda plan: plan.summed_loops, taps_outermost])
_CHANNELS = Run("channels", "channels of each sum", "C", [_summed("channel", "filter")], _convolves)
_SAMPLES = Run("samples", "samples of each sum", "N", [_samples], lambda op: op.multiplies and op.is_backward)
_COLUMNS_OF_TAPS = Run("tap-columns", "taps along W", "KW", [_summed("tap[-1]")], _convolves)
_ROWS_OF_TAPS = Run("tap-rows", "taps along H", "KH", [_summed("tap[-2]")], _convolves)


def _counting(counts: Counts, order: Callable[[Product], Sequence[str]], of: Computation) -> Computation | None:
    loops = order(of.plan)
    extent, k = prod(of.plan.loops[loop] for loop in loops), of.holder_of(loops)
    if not loops or k is None or ((times := counts(np.arange(extent), extent)) == 1).all():
        return None
    times = times[of.numbered(of.plan.factors[k], loops)]
    return of.with_factor(k, np.where(times, of.factors[k] * times, 0))


def _ways_to_miscount(run: Run) -> Iterator[tuple[str, str, Counts]]:
    things, size = run.things, run.size
    yield "last-lost", f"the last of the {things} is left out", lambda k, n: k < n - 1
    yield "first-lost", f"the first of the {things} is left out", lambda k, n: k > 0
    yield "only-first", f"only the first of the {things} counts", lambda k, n: k == 0
    yield "only-last", f"only the last of the {things} counts, as when a total is overwritten", lambda k, n: k == n - 1
    if run not in (_TERMS, _CHANNELS):
        return
    for block in _BLOCKS:
        for id, said, counts in _BY_BLOCK:
            yield f"{id}-{block}", said.format(things=things, size=size, block=block), partial(counts, block)
    if run is _TERMS:
        yield from _ways_to_missplit()
    for most in _LIMITS:
        yield f"capped-{most}", f"only the first {most:,} {things} count", partial(lambda most, k, n: k < most, most)


def _ways_to_missplit() -> Iterator[tuple[str, str, Counts]]:
    for size in (64, 128, 256, 512, 1024):
        said = f"a sum is split into `ceil(K / {size})` equal parts, and the remainder is left out"
        yield f"split-remainder-{size}", said, partial(lambda size, k, n: k < n - n % max(-(-n // size), 1), size)
    for size in _LIMITS[:8]:
        said = f"a sum is split into parts of {size:,} terms that overlap, so the first of each later part counts twice"
        yield f"parts-overlap-{size}", said, partial(lambda size, k, n: 1 + ((k > 0) & (k % size == 0)), size)


_BY_BLOCK: Sequence[tuple[str, str, Callable[..., Array]]] = (
    ("tail-lost", "the last {size} % {block} {things} are left out", lambda block, k, n: k < n - n % block),
    ("tail-twice", "the last {size} % {block} {things} count twice", lambda block, k, n: 1 + (k >= n - n % block)),
    (
        "last-block-only",
        "only the last block of {block} {things} counts, as when each block overwrites the total",
        lambda block, k, n: k // block == (n - 1) // block,
    ),
    (
        "last-repeated",
        "the last of the {things} is repeated until it fills a block of {block}",
        lambda block, k, n: 1 + (k == n - 1) * (-n % block),
    ),
)


def _along_the_result(
    axes: Callable[[Product], Sequence[int]], block: int, keeps_bias: bool, of: Computation
) -> Expected | Computation | None:
    """Leaves out the outputs after the last whole block, along some axes of the result that count as one."""
    shape, along = of.plan.result.shape, axes(of.plan)
    extent = prod(shape[axis] for axis in along)
    if not along or not extent % block:
        return None
    numbers = np.arange(extent).reshape([n if axis in along else 1 for axis, n in enumerate(shape)])
    kept = np.broadcast_to(numbers < extent - extent % block, shape)
    if keeps_bias:
        return replace(of, bias=np.where(kept.ravel(), of.bias, 2 * of.bias - of.sums())) if of.bias.any() else None
    return Moved(of.right, np.where(kept, np.arange(kept.size).reshape(shape), -1), filled_with(0, of.right.dtype, 1))


def _axes_with(*names: str) -> Callable[[Product], Sequence[int]]:
    """Selects the axes of a result that follow some loops."""
    return lambda plan: [
        k for k, index in enumerate(plan.result.indices) if any(loop.startswith(names) for loop in index.steps)
    ]


def _channels_of_the_result(plan: Product) -> Sequence[int]:
    return _axes_with("filter")(plan) or _axes_with("channel")(plan)


def _multiplies_matrices(op: Op) -> bool:
    return op.multiplies and not op.is_on_images


_OF_RESULTS = (
    ("rows", "M % {} rows", lambda plan: range(len(plan.result.shape))[-2:-1], _multiplies_matrices),
    ("columns", "N % {} columns", lambda plan: range(len(plan.result.shape))[-1:], _multiplies_matrices),
    ("output-channels", "Co % {} channels", _channels_of_the_result, _convolves),
    ("output-columns", "OW % {} columns", _axes_with("position[-1]"), _convolves),
    ("output-rows", "OH % {} rows", _axes_with("position[-2]"), _convolves),
    ("output-pixels", "(OH * OW) % {} pixels", _axes_with("position"), _convolves),
)

FAULT_MODELS = Table()
for _run in (_TERMS, _CHANNELS, _SAMPLES, _COLUMNS_OF_TAPS, _ROWS_OF_TAPS):
    for _id, _said, _counts in _ways_to_miscount(_run):
        _edits = (partial(_counting, _counts, order) for order in _run.orders)
        FAULT_MODELS.add(f"{_run.id}-{_id}", _said, *editing(*_edits), applies=_run.applies)
for _id, _things, _axes, _applies in _OF_RESULTS:
    for _block in _BLOCKS[:7]:
        FAULT_MODELS.add(
            f"{_id}-tail-{_block}",
            f"the last {_things.format(_block)} of the result are not computed",
            *editing(*(partial(_along_the_result, _axes, _block, keeps_bias) for keeps_bias in (False, True))),
            applies=_applies,
            entire=True,
        )
