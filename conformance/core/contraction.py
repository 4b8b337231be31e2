"""Follows the loops of a product in NumPy. Each factor is gathered along its loops, and BLAS adds up the products.

Every array here has a first axis of *layers*, which are summed side by side.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.oracle.product import Access, Index, Loops, Product

_MOST_GATHERED = 2**25  # numbers at once; a window's taps would make a large image many times its size


class Looped(NamedTuple):
    """Layers of numbers, with a further axis for each of some loops."""

    values: Array
    loops: Sequence[str]

    def in_order(self, loops: Sequence[str]) -> Array:
        """Returns the values with an axis for each of `loops`, which has a size of 1 if they do not follow it."""
        own = [self.loops.index(loop) + 1 for loop in loops if loop in self.loops]
        sizes = [self.values.shape[self.loops.index(loop) + 1] if loop in self.loops else 1 for loop in loops]
        return self.values.transpose(0, *own).reshape(len(self.values), *sizes)

    def summed_to(self, kept: Collection[str]) -> "Looped":
        gone = tuple(k + 1 for k, loop in enumerate(self.loops) if loop not in kept)
        return Looped(self.values.sum(gone), [loop for loop in self.loops if loop in kept]) if gone else self


def contract(plan: Product, factors: Sequence[Array]) -> Array:
    """Returns, for each layer of the factors, the unscaled sum of each output element's products."""
    taps = [tap for tap in plan.slides if plan.loops[tap] > 1]
    largest = max(prod(map(plan.loops.__getitem__, each.loops)) for each in (plan.result, *plan.factors))
    if taps and len(factors[0]) * largest > _MOST_GATHERED:
        first, second = _halves(plan, taps[0])
        return np.asarray(contract(first, factors) + contract(second, factors))
    needed = [
        {*plan.result.loops, *(loop for other in plan.factors if other is not own for loop in other.loops)}
        for own in plan.factors
    ]
    gathered = [gather(*each, plan.loops) for each in zip(plan.factors, factors, needed, strict=True)]
    return scatter(plan.result, multiplied(gathered, plan.result.loops), plan.loops)


def _halves(plan: Product, loop: str) -> Iterator[Product]:
    """Yields two plans that share out a loop's values, so that their results add up to the plan's."""
    middle = plan.loops[loop] // 2
    for start, extent in ((0, middle), (middle, plan.loops[loop] - middle)):
        result, *factors = (
            access._replace(
                indices=[x._replace(offset=x.offset + start * x.steps.get(loop, 0)) for x in access.indices]
            )
            for access in (plan.result, *plan.factors)
        )
        yield replace(plan, loops={**plan.loops, loop: extent}, result=result, factors=factors)


def gather(access: Access, layers: Array, kept: Collection[str], loops: Loops) -> Looped:
    """Returns a tensor's element at each point of its loops, or 0 in its padding. Loops not `kept` are added up."""
    values = layers.reshape(len(layers), *access.shape)
    done: list[str] = []  # the loops of the later axes
    for axis in range(len(access.shape), 0, -1):
        index, size = access.indices[axis - 1], access.shape[axis - 1]
        if _is_reshaping(index, size, loops):
            values = values.reshape(
                *values.shape[:axis], *map(loops.__getitem__, index.steps), *values.shape[axis + 1 :]
            )
        else:
            at = _coordinates(index, loops)
            outside = (at < 0) | (at >= size)
            if outside.any():
                zeros = np.zeros((*values.shape[:axis], 1, *values.shape[axis + 1 :]), values.dtype)
                values, at = np.concatenate([values, zeros], axis), np.where(outside, size, at)
            values = values.take(at, axis)
        if gone := tuple(axis + k for k, loop in enumerate(index.steps) if loop not in kept):
            values = values.sum(gone)
        done[:0] = [loop for loop in index.steps if loop in kept]
    return Looped(values, done)


def multiplied(factors: Sequence[Looped], kept: Collection[str]) -> Looped:
    """Multiplies one or two factors, and adds up along each loop that is not `kept`."""
    if len(factors) == 1:
        return factors[0].summed_to(kept)
    left, right = factors[0].summed_to({*kept, *factors[1].loops}), factors[1].summed_to({*kept, *factors[0].loops})
    extents = dict(zip([*left.loops, *right.loops], left.values.shape[1:] + right.values.shape[1:], strict=True))
    batch = [loop for loop in left.loops if loop in right.loops and loop in kept]
    summed = [loop for loop in left.loops if loop not in kept]
    rows = [loop for loop in left.loops if loop not in right.loops]
    columns = [loop for loop in right.loops if loop not in left.loops]

    def matrices(factor: Looped, *groups: Sequence[str]) -> Array:
        values = factor.in_order([loop for group in groups for loop in group])
        return values.reshape(len(values), *(prod(extents[loop] for loop in group) for group in groups))

    products = matrices(left, batch, rows, summed) @ matrices(right, batch, summed, columns)
    loops = [*batch, *rows, *columns]
    return Looped(products.reshape(len(products), *map(extents.__getitem__, loops)), loops)


def scatter(result: Access, sums: Looped, loops: Loops) -> Array:
    """Adds the sum at each point of the result's loops to its element. It returns a row for each layer."""
    values = np.broadcast_to(sums.in_order(result.loops), (len(sums.values), *map(loops.__getitem__, result.loops)))
    for axis, (index, size) in enumerate(zip(result.indices, result.shape, strict=True), 1):
        before, after = values.shape[:axis], values.shape[axis + len(index.steps) :]
        if _is_reshaping(index, size, loops):
            values = values.reshape(*before, size, *after)
            continue
        # Along one loop no two points meet, so the longest is done at once, and the others one by one.
        at = np.atleast_1d(_coordinates(index, loops))
        longest = int(np.argmax(at.shape))
        parts = np.moveaxis(values.reshape(prod(before), *at.shape, prod(after)), longest + 1, -2)
        at, totals = np.moveaxis(at, longest, -1), np.zeros((prod(before), size, prod(after)), values.dtype)
        for others in np.ndindex(at.shape[:-1]):
            inside = (at[others] >= 0) & (at[others] < size)
            totals[:, at[others][inside]] += parts[:, *others][:, inside]
        values = totals.reshape(*before, size, *after)
    return values.reshape(len(values), prod(result.shape))


def _is_reshaping(index: Index, size: int, loops: Loops) -> bool:
    """Whether its loops count through an axis from start to end, as the digits of a number do."""
    span = 1
    for loop, step in reversed(list(index.steps.items())):
        if step != span and loops[loop] > 1:
            return False
        span *= loops[loop]
    return span == size and not index.offset


def _coordinates(index: Index, loops: Loops) -> Array:
    """Returns the index at each point, with an axis for each of its loops."""
    at = np.array(index.offset)
    for loop, step in index.steps.items():
        at = np.add.outer(at, np.arange(loops[loop]) * (step if loops[loop] > 1 else 0))
    return at
