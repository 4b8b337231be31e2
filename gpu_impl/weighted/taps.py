"""The weights along one axis, as the table that filter.cu reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from opconform.gpu_impl.runtime.job import Array, ceil_div

_ADAPTIVE_TAPS = (2, 4, 6, 10, 16)


@dataclass(frozen=True, eq=False)
class Weights:
    """A sparse matrix: output `rows[k]` takes `values[k]` of input `columns[k]`. Repeated entries add up."""

    outputs: int
    inputs: int
    rows: Array
    columns: Array
    values: Array
    step: float  # how far the inputs move from one output to the next
    adaptive: bool = False  # whether the number of taps keeps changing with the input's size

    @classmethod
    def of(cls, inputs: int, positions: Array, values: Array, step: float) -> "Weights":
        """Takes a row of taps for each output. A tap outside the input stands for the nearest edge."""
        rows, taps = values.nonzero()
        columns = np.minimum(np.maximum(positions[rows, taps], 0), inputs - 1).astype(np.int64)
        return cls(len(values), inputs, rows, columns, values[rows, taps], step)

    def transposed(self) -> "Weights":
        step = self.step and 1 / self.step
        return Weights(self.inputs, self.outputs, self.columns, self.rows, self.values, step, self.adaptive)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """Returns the first and the last input of each output. The first is lowered so that it never decreases.

        An output without inputs stays where the next one starts, which costs no load.
        """
        first, last = np.full(self.outputs, self.inputs - 1), np.full(self.outputs, -1)
        np.minimum.at(first, self.rows, self.columns)
        np.maximum.at(last, self.rows, self.columns)
        return np.minimum.accumulate(first[::-1])[::-1], last

    @cached_property
    def taps(self) -> int:
        first, last = self.bounds
        return int((last - first).max(initial=0)) + 1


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
    if weights.inputs >= 2**31:
        raise NotImplementedError("a weighted axis must be shorter than 2**31")
    (first, last), taps = weights.bounds, taps or weights.taps
    if abreast > 1:
        first = first // abreast * abreast
        taps = ceil_div(max(taps, int((last - first).max()) + 1), abreast) * abreast
    first = np.minimum(first, weights.inputs - taps)

    # A kernel loads the row after its last one too, so there is a spare.
    per_16_bytes = 16 // np.dtype(real).itemsize
    row_words = (taps // per_16_bytes + 1) * per_16_bytes
    places = weights.rows * row_words + 1 + weights.columns - first[weights.rows]
    rows = np.bincount(places, weights.values, (weights.outputs + 1) * row_words).astype(real).reshape(-1, row_words)
    rows.view(np.int32)[:-1, 0] = first
    return Table(weights.outputs, weights.inputs, taps, first, row_words, rows.tobytes())
