"""A product in NumPy: the oracle's sums over the terms of an element, for every element at once."""

from collections.abc import Sequence
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.conformance.core.weights import NonFinite, values_of
from opconform.oracle.bounds import Totals
from opconform.oracle.plan import NOWHERE, Operands
from opconform.oracle.precision import Roundoffs
from opconform.oracle.product import Access, Product

_LEAST_FOR_BLAS = 2**17  # terms, below which choosing a contraction costs more than it saves


def totals(plan: Product, operands: Operands, u: Roundoffs) -> tuple[Totals, NonFinite]:
    """Returns the sums over the finite terms and over the others."""
    sums = reduce(np.add, (_totals_over_loops(plan, factors, operands, u) for factors in plan.addends(operands)))
    mid, size, count, reach, fractional, signed, nans, others = _scattered(plan, sums)
    return Totals(mid, size, size, count, reach, fractional), NonFinite(signed, others, others, nans, others)


def largest_sum(plan: Product, operands: Operands) -> float:
    """Returns the largest sum of the sizes of an element's terms, which have to be finite."""
    sums = []
    for factors in plan.addends(operands):
        tensors = [operands.named[each.tensor] for each in factors]
        sizes = [abs(numbers(raw(each), each.dtype).astype(float)) for each in tensors]
        sums.append(_contracted(plan, [_gathered(plan, *each)[0] for each in zip(factors, sizes, strict=True)]))
    return float(_scattered(plan, reduce(np.add, sums)[None]).max(initial=0))


def _totals_over_loops(plan: Product, factors: Sequence[Access], operands: Operands, u: Roundoffs) -> Array:
    """Returns a row for each sum that `totals` needs. Every loop has an axis, of size 1 unless the result has it."""
    gathered = [_gathered(plan, each, values_of(operands.named[each.tensor], u)) for each in factors]
    present = [inside * 1.0 for _, inside in gathered]
    finite = [np.isfinite(values) * inside * 1.0 for values, inside in gathered]
    tame = [np.where(np.isfinite(values), values, 0) for values, _ in gathered]
    sizes, summed = list(map(abs, tame)), partial(_contracted, plan)

    size = reach = summed(sizes)
    if len(factors) == 2:
        reach = size + summed([sizes[0], finite[1]]) + summed([finite[0], sizes[1]])
    whole = [counted * (values == np.rint(values)) for values, counted in zip(tame, finite, strict=True)]
    sums = [summed(tame), size, summed([(each != 0) * 1.0 for each in tame]), reach, summed(finite) - summed(whole)]
    if all(map(np.array_equal, present, finite)):
        return np.stack([*sums, *np.zeros((3, *size.shape))])

    # A sum over all terms, less that over the finite ones, leaves the others. A NaN has no sign.
    signs, finite_signs = [(values > 0) * 1.0 - (values < 0) for values, _ in gathered], list(map(np.sign, tame))
    infinite = summed(list(map(abs, signs))) - summed(list(map(abs, finite_signs)))
    non_finite = summed(present) - summed(finite)
    return np.stack([*sums, summed(signs) - summed(finite_signs), non_finite - infinite, non_finite])


def _contracted(plan: Product, factors: Sequence[Array]) -> Array:
    """Multiplies the factors, and adds up along each loop that the result lacks."""
    every = list(range(len(plan.loops)))
    kept = [k for k, loop in enumerate(plan.loops) if loop in plan.result.loops]
    labelled: list[Any] = [each for factor in factors for each in (factor, every)]
    total = np.einsum(*labelled, kept, optimize=prod(plan.loops.values()) >= _LEAST_FOR_BLAS)
    return np.expand_dims(total, tuple(k for k in every if k not in kept))


def _scattered(plan: Product, sums: Array) -> Array:
    """Takes rows of sums at each point of the result's loops, and adds them up for each element of the result."""
    positions, sums = np.broadcast_arrays(_positions(plan, plan.result), sums)
    inside = positions[0] != NOWHERE
    rows = np.zeros((len(sums), plan.outputs), sums.dtype)
    for row, each in zip(rows, sums, strict=True):
        np.add.at(row, positions[0][inside], each[inside])
    return rows


def _gathered(plan: Product, access: Access, values: Array) -> tuple[Array, Array]:
    """Returns a tensor's element at each point of the loops, and whether the point lies inside the tensor."""
    positions = _positions(plan, access)
    return np.append(values, 0)[positions], positions != NOWHERE


def _positions(plan: Product, access: Access) -> Array:
    """Returns an array with an axis for each loop, which has a size of 1 if the tensor does not follow that loop."""
    extents = [n if loop in access.loops else 1 for loop, n in plan.loops.items()]
    points = dict(zip(plan.loops, np.indices(extents, sparse=True), strict=True))
    return np.broadcast_to(access.position(points), extents)
