"""A weighted plan in NumPy: the oracle's sums over the terms of an element, for every element at once."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.oracle import DType, Plan, Tensor
from opconform.oracle.axes import Axis, Mean, Weighting, itself
from opconform.oracle.ball import Ball, Number
from opconform.oracle.bounds import Scheme
from opconform.oracle.filters import Filter
from opconform.oracle.integers import TwoTaps
from opconform.oracle.plan import Operands
from opconform.oracle.precision import Roundoffs

_MOST_DENSE = 8192  # entries of an axis's matrix, past which only its taps are held
_MOST_PRODUCTS = 2**20  # that are held at once
_MOST_CACHED = 2048  # positions

# Stacks up to five layers of some values. As in `Totals`, they are weighed by w, |w|, |w| + radius, 1 and 1.
Layers = Callable[..., Array]


class NonFinite(NamedTuple):
    """For each element of a result, sums over its terms that are not finite."""

    signed: Array  # each infinity's sign times its weight
    size: Array  # |w|
    magnitude: Array  # |w| + radius
    nans: Array  # the number of NaNs
    terms: Array

    def infinities(self) -> tuple[Array, Array]:
        """Marks the elements with a term of +inf, and those with one of -inf, among those that have no NaN."""
        least = self.size * 1e-9
        return self.size + self.signed > least, self.size - self.signed > least


def real_for(dtype: DType) -> Callable[[Fraction], Number]:
    """Returns the type in which to work out an interval, which is far more precise than a kernel has to be."""
    return _long if dtype.size == 8 else float


def _long(value: Fraction) -> Number:
    return np.longdouble(value.numerator) / np.longdouble(value.denominator)


def values_of(tensor: Tensor, u: Roundoffs) -> Array:
    return numbers(raw(tensor), tensor.dtype).astype(type(u.arithmetic))


def summed(plan: Plan, operands: Operands, u: Roundoffs, layers: Layers) -> Array:
    """Returns a row for each layer, with a column for each element of the plan's output."""
    transposed = plan is not plan.base
    totals = layers(values_of(operands.data, u))
    shape = [axis.length if transposed else axis.size for axis in plan.axes]
    # The axis that shrinks most goes first, which leaves the least to do.
    weighted = [(k, axis) for k, axis in enumerate(plan.axes) if axis.reads is not itself]
    for k, axis in sorted(weighted, key=lambda each: (each[1].length > each[1].size) != transposed):
        matrix = (_cached_matrix if axis.size + axis.length < _MOST_CACHED else _matrix)(axis, u, transposed)
        totals = matrix.times(totals.reshape(len(totals), prod(shape[:k]), shape[k], prod(shape[k + 1 :])))
        shape[k] = totals.shape[2]
    return totals.reshape(len(totals), -1)


def weight_layers(weight: Ball) -> Array:
    layers = np.ones((5, *np.shape(weight.mid)), np.result_type(weight.mid))
    layers[0], layers[1] = weight.mid, abs(weight.mid)
    layers[2] = layers[1] + weight.radius
    return layers


class Taps(NamedTuple):
    """Every tap of an axis, in the order of the outputs."""

    outputs: Array
    inputs: Array
    weight: Ball

    def where(self, kept: Array) -> "Taps":
        radius = np.broadcast_to(self.weight.radius, kept.shape)
        return Taps(self.outputs[kept], self.inputs[kept], Ball(self.weight.mid[kept], radius[kept]))


class Tabulated(Weighting):
    """Weights that come from a table, and from no formula."""

    @abstractmethod
    def table_for(self, u: Roundoffs) -> Taps: ...

    def taps(self, axis: Axis, position: int, u: Roundoffs) -> list[tuple[int, Ball]]:
        arithmetic, coordinates, weights, step = map(float, u[1:5])
        table = self.table_for(Roundoffs(float, arithmetic, coordinates, weights, step))
        _, inputs, (mids, radii) = table.where(table.outputs == position)
        exact = [[u.real(Fraction(*x.as_integer_ratio())) for x in each.astype(mids.dtype)] for each in (mids, radii)]
        return list(zip(inputs.tolist(), map(Ball, *exact), strict=True))


@dataclass(frozen=True, eq=False)
class FixedTaps(Tabulated):
    table: Taps
    replaces: Weighting | None = None

    @property
    def scheme(self) -> Scheme:
        return Scheme(passes=1, interpolates=self.replaces is not None and self.replaces.scheme.interpolates)

    def table_for(self, u: Roundoffs) -> Taps:
        return self.table


class _Dense(NamedTuple):
    entries: Array  # [layer, row, column]

    def times(self, values: Array) -> Array:
        if values.shape[3] == 1:
            return np.asarray(np.matmul(values[..., 0], self.entries[: len(values)].swapaxes(1, 2))[..., None])
        return np.asarray(np.matmul(self.entries[: len(values), None], values))


class _Sparse(NamedTuple):
    starts: Array  # of each row's taps, of which it has at least one
    columns: Array
    entries: Array  # [layer, tap]

    def times(self, values: Array) -> Array:
        """Works on a few rows at a time, since there are several products for each element of the result."""
        layers, rows, _, columns = values.shape
        sums = np.empty((layers, rows, len(self.starts), columns), values.dtype)
        step = max(_MOST_PRODUCTS // max(layers * len(self.columns) * columns, 1), 1)
        for first in range(0, rows, step):
            products = values[:, first : first + step].take(self.columns, axis=2)
            products *= self.entries[:layers, None, :, None]
            np.add.reduceat(products, self.starts, axis=2, out=sums[:, first : first + step])
        return sums


@lru_cache(maxsize=2)
def _matrix(axis: Axis, u: Roundoffs, transposed: bool) -> _Dense | _Sparse:
    rows, columns, weight = taps_of(axis, u)
    entries, height, width = weight_layers(weight), axis.length, axis.size
    if transposed:
        rows, columns, height, width = columns, rows, width, height
    # NumPy multiplies long doubles without BLAS, so there the zeros cost much sooner.
    if height * width * (1 if entries.itemsize == 8 else 32) <= _MOST_DENSE:
        dense = np.zeros(5 * height * width, entries.dtype)
        np.add.at(dense, (np.arange(5)[:, None] * (height * width) + rows * width + columns).ravel(), entries.ravel())
        return _Dense(dense.reshape(5, height, width))
    empty = np.flatnonzero(np.bincount(rows, minlength=height) == 0)
    rows, columns = np.concatenate([rows, empty]), np.concatenate([columns, 0 * empty])
    entries = np.concatenate([entries, np.zeros((5, len(empty)), entries.dtype)], axis=1)
    order = np.argsort(rows, kind="stable")
    return _Sparse(np.searchsorted(rows[order], np.arange(height)), columns[order], entries[:, order])


_cached_matrix = lru_cache(maxsize=512)(_matrix.__wrapped__)


def taps_of(axis: Axis, u: Roundoffs) -> Taps:
    real, positions, weighting = type(u.arithmetic), range(axis.length), axis.weighting
    if isinstance(weighting, Tabulated):
        return weighting.table_for(u)
    if isinstance(weighting, Filter):
        taps = filter_taps(weighting, axis, weighting.sample(axis, np.arange(axis.length, dtype=real), u), u)
        return taps._replace(inputs=np.clip(taps.inputs, 0, axis.size - 1))
    if isinstance(weighting, TwoTaps):
        pairs = np.array(list(map(weighting.pair, positions)), real).reshape(-1, 2)
        return Taps(np.repeat(np.arange(axis.length), 2), pairs[:, 0].astype(np.int64), Ball(pairs[:, 1]))
    reads = list(map(axis.reads, positions))
    rows = np.repeat(np.arange(axis.length), list(map(len, reads)))
    columns = np.fromiter(chain.from_iterable(reads), np.int64, len(rows))
    if not isinstance(weighting, Mean):
        return Taps(rows, columns, Ball(np.ones(len(rows), real)))
    return Taps(rows, columns, Mean.weight(np.array(list(map(weighting.divisor, positions)), real)[rows], u))


def filter_taps(filter: Filter, axis: Axis, x: Ball, u: Roundoffs, normalize: bool = True) -> Taps:
    """Returns the taps around the samples `x`, some of which may lie outside the input."""
    first, last = (each.astype(np.int64) for each in filter.span(axis, x, u))
    counts = np.maximum(last - first + 1, 0)
    outputs = np.repeat(np.arange(axis.length), counts)
    inputs = np.arange(len(outputs)) + (first - np.cumsum(counts) + counts)[outputs]
    weight = filter.weight(Ball(x.mid[outputs], x.radius[outputs]), inputs, u)
    if filter.normalizes and normalize:
        sums = np.zeros((axis.length, 4), x.mid.dtype)
        np.add.at(sums, outputs, np.stack(filter.summands(weight), axis=1))
        weight = filter.normalized(weight, sums[outputs].T, u)
    return Taps(outputs, inputs, weight)
