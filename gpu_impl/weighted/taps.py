"""The weights along one axis, as the table that filter.cu reads."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, wraps
from typing import NamedTuple, ParamSpec

import numpy as np

from opconform.gpu_impl.runtime.bounded_cache import BoundedCache
from opconform.gpu_impl.runtime.job import Array, ceil_div

Parameters = ParamSpec("Parameters")

_ADAPTIVE_TAPS = (2, 4, 6, 10, 16)
_KEPT_ENTRIES = 2**18  # of all the matrices that are kept; each takes about 50 bytes, with its tables


class Weights:
    """A sparse matrix: output `rows[k]` takes `values[k]` of input `columns[k]`. Repeated entries add up."""

    def __init__(
        self, outputs: int, inputs: int, rows: Array, columns: Array, values: Array, step: float, adaptive: bool
    ) -> None:
        self.outputs, self.inputs, self.rows, self.columns, self.values = outputs, inputs, rows, columns, values
        self.step = step  # how far the inputs move from one output to the next
        self.adaptive = adaptive  # whether the number of taps keeps changing with the input's size
        # The first and the last input of each output. The first is lowered so that it never decreases, and an output
        # without inputs stays where the next one starts, which costs no load.
        first, self.last = np.full(outputs, inputs - 1), np.full(outputs, -1)
        np.minimum.at(first, rows, columns)
        np.maximum.at(self.last, rows, columns)
        self.first = np.minimum.accumulate(first[::-1])[::-1]
        self.taps = int(np.maximum.reduce(self.last - self.first, initial=0)) + 1
        self.tables: dict[tuple[str, int, int], Table] = {}
        self._transposed: Weights | None = None

    @classmethod
    def of(cls, inputs: int, positions: Array, values: Array, step: float, adaptive: bool = False) -> "Weights":
        """Takes a row of taps for each output. A tap outside the input stands for the nearest edge."""
        rows, taps = values.nonzero()
        columns = np.minimum(np.maximum(positions[rows, taps], 0), inputs - 1).astype(np.int64)
        return cls(len(values), inputs, rows, columns, values[rows, taps], step, adaptive)

    def transposed(self) -> "Weights":
        if self._transposed is None:
            step = self.step and 1 / self.step
            matrix = self.columns, self.rows, self.values
            self._transposed = Weights(self.inputs, self.outputs, *matrix, step, self.adaptive)
        return self._transposed


_kept: BoundedCache[Hashable, Weights] = BoundedCache(_KEPT_ENTRIES)


def kept_for_reuse(function: Callable[Parameters, Weights]) -> Callable[Parameters, Weights]:
    """Keeps the weights of short axes. A backward needs its forward's, and an axis recurs far sooner than a shape."""

    @wraps(function)
    def lookup(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Weights:
        key = function, arguments, *keywords.items()
        if (weights := _kept.get(key)) is None:
            weights = function(*arguments, **keywords)
            entries = 64 + max(len(weights.values), weights.inputs, weights.outputs)
            if entries <= _KEPT_ENTRIES // 16:
                _kept.add(key, weights, entries)
        return weights

    return lookup


class Table(NamedTuple):
    outputs: int
    inputs: int
    taps: int
    first: Array
    row_words: int
    data: bytes


def sum_dtype(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


@cache
def identity_table(real: str) -> Table:
    return tabulate(Weights.of(1, np.zeros((1, 1)), np.ones((1, 1)), 1), real)


def most_taps(weights: Sequence[Weights]) -> int:
    most = max(each.taps for each in weights)
    return next((count for count in _ADAPTIVE_TAPS if count >= most), most) if weights[0].adaptive else most


def tabulate_alike(weights: Sequence[Weights], real: str, abreast: int = 1) -> list[Table]:
    """Rounds the numbers of taps up where that lets more shapes share a kernel.

    Along the last axis, the taps come in aligned groups of `abreast`.
    """
    most = most_taps(weights)
    taps = [min(most, each.inputs) if each.adaptive or 1 < each.taps == most - 1 else each.taps for each in weights]
    return list(map(tabulate, weights, [real] * len(taps), taps, [1] * (len(taps) - 1) + [abreast]))


def tabulate(weights: Weights, real: str, taps: int = 0, abreast: int = 1) -> Table:
    """Returns a table whose rows have the same number of adjacent taps, moved inward to lie within the input."""
    key = real, taps or weights.taps, abreast
    if key not in weights.tables:
        weights.tables[key] = _table(weights, *key)
    return weights.tables[key]


def _table(weights: Weights, real: str, taps: int, abreast: int) -> Table:
    if weights.inputs >= 2**31:
        raise NotImplementedError("a weighted axis must be shorter than 2**31")
    first = weights.first
    if abreast > 1:
        first = first // abreast * abreast
        taps = ceil_div(max(taps, int((weights.last - first).max()) + 1), abreast) * abreast
    first = np.minimum(first, weights.inputs - taps)

    # A kernel loads the row after its last one too, so there is a spare.
    per_16_bytes = 16 // np.dtype(real).itemsize
    row_words = (taps // per_16_bytes + 1) * per_16_bytes
    places = (np.arange(1, weights.outputs * row_words, row_words) - first)[weights.rows] + weights.columns
    rows = np.bincount(places, weights.values, (weights.outputs + 1) * row_words).astype(real).reshape(-1, row_words)
    rows.view(np.int32)[:-1, 0] = first
    return Table(weights.outputs, weights.inputs, taps, first, row_words, rows.tobytes())
