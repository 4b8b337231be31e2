"""Finds, by its elements alone, which of the source's values an export's value is."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.load.graph import Graph, is_real
from opconform.conformance.verify.load.masks import SHALLOWEST_MASK, masked_elements
from opconform.oracle import Shape

LEAST_ELEMENTS = 4  # Fewer may agree by chance.
_SAMPLES, _FINALISTS = 192, 3


class View(NamedTuple):
    """A value of the source as the export lays it out: transposed, and then reshaped."""

    name: str
    order: tuple[int, ...]
    shape: Shape

    def of(self, source: Graph) -> Array:
        return source.real(self.name).transpose(self.order).reshape(self.shape)


@cache
def layouts(rank: int) -> Sequence[tuple[int, ...]]:
    """Returns the orders of axes to try: unchanged, then axis 1 moved last, then the last axis moved to 1."""
    same = tuple(range(rank))
    if rank < 3:
        return [same, (1, 0)] if rank == 2 else [same]
    return [same, (0, *same[2:], 1), (0, rank - 1, *same[1:-1])]


def axis_orders(rank: int) -> Iterable[tuple[int, ...]]:
    """Returns every order of the axes, or none if there are too many to try."""
    return permutations(range(rank)) if rank <= 5 else ()


def along_axis(vector: Array, axis: int, rank: int) -> Array:
    return vector.reshape([-1 if k == axis else 1 for k in range(rank)])


def unmasked_rms(array: Array) -> float:
    size = finite_rms(array)
    masked = _masked(array) if size**2 * array.size >= 0.99 * SHALLOWEST_MASK**2 else None
    return size if masked is None else finite_rms(np.where(masked, 0, array))


def finite_rms(array: Array) -> float:
    flat = array.reshape(-1)
    with np.errstate(all="ignore"):
        total = float(np.dot(flat, flat))
    if not np.isfinite(total) or total < 1e-20:
        finite = flat[np.isfinite(flat)].astype(float)
        total = float(np.dot(finite, finite))
    return float(np.sqrt(total / max(flat.size, 1)))


def distance(got: Array, right: Array) -> float:
    """Returns the root mean square of the differences, or infinity unless shapes, infinities and NaNs agree."""
    if got.shape != right.shape:
        return np.inf
    if (masked := _masked(right)) is not None:
        if not (got[masked] <= SHALLOWEST_MASK).all():
            return np.inf
        got, right = np.where(masked, 0, got), np.where(masked, 0, right)
    with np.errstate(all="ignore"):
        difference = np.asarray(got - right)
    odd = ~np.isfinite(difference)
    if odd.any() and not np.array_equal(got[odd], right[odd], equal_nan=True):
        return np.inf
    return finite_rms(difference)


def _masked(array: Array) -> Array | None:
    """Marks the elements that are minus infinity, or a mask such as -1e9. None if there are none."""
    if not array.size or not np.fmin.reduce(array, None) <= SHALLOWEST_MASK:
        return None
    finite = masked_elements(np.atleast_1d(array))
    masked = np.isneginf(array) if finite is None else (finite | np.isneginf(array)) & (array <= SHALLOWEST_MASK)
    return masked.reshape(array.shape) if masked.any() else None


class Matcher:
    """A few elements of each value sift the candidates, and only the nearest are compared in full."""

    def __init__(self, source: Graph) -> None:
        self.source = source
        self._by_size: dict[int, list[str]] = {}
        self._tables: dict[int, tuple[list[tuple[str, tuple[int, ...]]], Array, Array]] = {}
        self._origins: dict[str, str] = {}
        for step in source.steps:
            for name in step.outputs:
                self._note_origin(name, step.inputs, step.kind == "copy")
        for name in (*source.inputs, *source.producers):
            if name in source.activations and is_real(array := source.values.get(name)) and array is not None:
                self._by_size.setdefault(array.size, []).append(name)

    def origin(self, name: str) -> str:
        """Returns the first value of the source that has the same elements, in whatever arrangement."""
        return self._origins.get(name, name)

    def nearest(self, array: Array, among: Iterable[str] | None = None) -> tuple[View, float] | None:
        """Returns the source's nearest value, and its distance. Of equal values the earliest is taken."""
        if among is not None:
            sized = [name for name in among if self.source.values[name].size == array.size]
            finalists = [(name, order) for name in sized for order in layouts(self.source.values[name].ndim)]
        elif array.size in self._by_size:
            views, samples, norms = self._table(array.size)
            own = _zero_unless_finite(array.reshape(-1)[_sampled_places(array.size)])
            gaps = abs(norms - 2 * samples @ own + own @ own)  # the squares of the distances
            nearest = np.argpartition(gaps, min(_FINALISTS, len(gaps) - 1))[:_FINALISTS]
            finalists = [views[k] for k in sorted(nearest) if gaps[k] <= 4 * gaps.min() + 1e-13 * norms[k]]
        else:
            finalists = []
        found = [View(name, order, array.shape) for name, order in finalists]
        distances = [(view, distance(array, view.of(self.source))) for view in found]
        return min(distances, key=lambda each: each[1], default=None)

    def _table(self, size: int) -> tuple[list[tuple[str, tuple[int, ...]]], Array, Array]:
        if size not in self._tables:
            values = self.source.values
            views = [(name, order) for name in self._by_size[size] for order in layouts(values[name].ndim)]
            samples = np.array(
                [
                    _zero_unless_finite(values[name].transpose(order).flat[_sampled_places(size)])
                    for name, order in views
                ]
            )
            self._tables[size] = views, samples, np.square(samples).sum(axis=1)
        return self._tables[size]

    def _note_origin(self, name: str, inputs: Sequence[str], copies: bool) -> None:
        values = self.source.values
        first = next((each for each in inputs if each in self.source.activations and each in values), None)
        if first and name in values and values[name].size == values[first].size:
            ours, theirs = values[name], values[first]
            if copies or (ours.shape == theirs.shape and np.array_equal(ours, theirs)):
                self._origins[name] = self.origin(first)


@lru_cache(maxsize=256)
def _sampled_places(size: int) -> Array:
    return np.arange(size) if size <= _SAMPLES else np.random.default_rng(size).integers(0, size, _SAMPLES)


def _zero_unless_finite(samples: Array) -> Array:
    return np.asarray(np.nan_to_num(np.where(samples <= SHALLOWEST_MASK, 0, samples).astype(float), nan=0, posinf=0))
