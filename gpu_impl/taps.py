"""The weights along one axis, as the table that filter.cu reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from opconform.gpu_impl.job import Array
from opconform.gpu_impl.windows import Window


@dataclass(frozen=True, eq=False)
class Weights:
    """A sparse matrix: output `rows[k]` takes `values[k]` of input `columns[k]`. Repeated entries add up."""

    outputs: int
    inputs: int
    rows: Array
    columns: Array
    values: Array
    step: float  # how far the inputs move from one output to the next
    window: Window | None = None  # if each output gives one and the same weight to the inputs in its window

    @classmethod
    def of(cls, inputs: int, positions: Array, values: Array, step: float) -> "Weights":
        """From a row of taps for each output. A tap outside the input stands for the nearest edge."""
        rows, taps = np.nonzero(values)
        columns = np.clip(positions[rows, taps], 0, inputs - 1).astype(np.int64)
        return cls(len(values), inputs, rows, columns, values[rows, taps], step)

    def transposed(self) -> "Weights":
        window = self.window.transposed() if self.window else None
        step = self.step and 1 / self.step
        return Weights(self.inputs, self.outputs, self.columns, self.rows, self.values, step, window)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The first and the last input of each output. Without any, the first lies after the last."""
        first, last = np.full(self.outputs, self.inputs), np.full(self.outputs, -1)
        np.minimum.at(first, self.rows, self.columns)
        np.maximum.at(last, self.rows, self.columns)
        return first, last

    @cached_property
    def taps(self) -> int:
        first, last = self.bounds
        return int((last - first).max(initial=0)) + 1

    def at(self, outputs: Array, inputs: Array) -> Array:
        """The entries of the matrix, with 0 for any input outside it."""
        first, _ = self.bounds
        places = self.rows * self.taps + self.columns - first[self.rows]
        band = np.bincount(places, self.values, self.outputs * self.taps)
        tap = inputs - first[outputs]
        return np.where((tap >= 0) & (tap < self.taps), band.take(outputs * self.taps + tap, mode="clip"), 0)


IDENTITY = Weights.of(1, np.zeros((1, 1)), np.ones((1, 1)), 1)


class Table(NamedTuple):
    outputs: int
    inputs: int
    taps: int
    row_words: int
    data: bytes


def tabulated(weights: Weights, real: str) -> Table:
    """Every row gets the same number of adjacent taps, moved inward so that none lies outside the input."""
    if weights.inputs >= 2**31:
        raise NotImplementedError("a weighted axis must be shorter than 2**31")
    (first, _), taps = weights.bounds, weights.taps
    unread = first == weights.inputs  # such a row stays where the one before it was, which costs no load
    first = np.minimum(np.where(unread, np.maximum.accumulate(first * ~unread), first), weights.inputs - taps)

    per_16_bytes = 16 // np.dtype(real).itemsize
    row_words = (taps // per_16_bytes + 1) * per_16_bytes
    places = weights.rows * row_words + 1 + weights.columns - first[weights.rows]
    rows = np.bincount(places, weights.values, weights.outputs * row_words).astype(real).reshape(-1, row_words)
    rows.view(np.int32)[:, 0] = first
    return Table(weights.outputs, weights.inputs, taps, row_words, rows.tobytes())
