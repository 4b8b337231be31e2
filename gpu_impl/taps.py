"""The weights along one axis, as the table that filter.cu reads."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


class Weights(NamedTuple):
    """A sparse matrix: output `rows[k]` takes `values[k]` of input `columns[k]`. Repeated entries add up."""

    outputs: int
    inputs: int
    rows: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, inputs: int, positions: Array, values: Array) -> "Weights":
        """From a row of taps for each output. A tap outside the input stands for the nearest edge."""
        rows, taps = np.nonzero(values)
        columns = np.clip(positions[rows, taps], 0, inputs - 1).astype(np.int64)
        return cls(len(values), inputs, rows, columns, values[rows, taps])

    def transposed(self) -> "Weights":
        return Weights(self.inputs, self.outputs, self.columns, self.rows, self.values)


IDENTITY = Weights.of(1, np.zeros((1, 1)), np.ones((1, 1)))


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
    first = np.full(weights.outputs, weights.inputs)
    np.minimum.at(first, weights.rows, weights.columns)
    taps = int((weights.columns - first[weights.rows]).max(initial=0)) + 1
    unread = first == weights.inputs  # such a row stays where the one before it was, which costs no load
    first = np.minimum(np.where(unread, np.maximum.accumulate(first * ~unread), first), weights.inputs - taps)

    per_16_bytes = 16 // np.dtype(real).itemsize
    row_words = (taps // per_16_bytes + 1) * per_16_bytes
    places = weights.rows * row_words + 1 + weights.columns - first[weights.rows]
    rows = np.bincount(places, weights.values, weights.outputs * row_words).astype(real).reshape(-1, row_words)
    rows.view(np.int32)[:, 0] = first
    return Table(weights.outputs, weights.inputs, taps, row_words, rows.tobytes())
