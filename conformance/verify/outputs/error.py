"""The error of one output: `norm(export - source) / norm(source)`, the worst over the whole and its parts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.load.masks import masked_elements, with_masks_restored

_FEW_ELEMENTS = 16  # A part with fewer may be near zero by chance.
_LEAST_CHANNEL = 64  # A channel is set against at least this many typical elements.
_SCALE_GAP = 8  # Channels are of another kind if they are this many times smaller than all the larger ones.
_LONE_GAP = 64  # The same, for a part of very few elements.
_FEWEST_NONZERO = 4


class OutputError(NamedTuple):
    error: float
    where: str = ""  # the part that has it, unless that is the whole


class Expected(NamedTuple):
    """One of the source's outputs, on one sample."""

    array: Array
    parts: Array | None = None  # for each element, the number of the concatenated tensor that it came from
    channel_axes: Sequence[int] = (1, -1)
    floor: float = 0.0  # the least norm that the error of the whole is set against


def output_error(got: Array, expected: Expected) -> OutputError:
    right = expected.array
    if got.shape != right.shape:
        return OutputError(np.inf, f"its shape, {list(got.shape)} for {list(right.shape)}")
    if right.dtype.kind == "b" or (right.dtype.kind in "iu" and right.itemsize > 2):
        return OutputError(float(np.count_nonzero(got != right) / (np.count_nonzero((got != 0) | (right != 0)) or 1)))
    if "c" in (got.dtype.kind, right.dtype.kind):
        got, right = (np.stack([each.real, each.imag], -1) for each in (got, right))
        expected = expected._replace(parts=None)
    got, right = (np.atleast_1d(each).astype(float) for each in (got, right))
    masked = masked_elements(right)
    got = with_masks_restored(got, right, masked)
    finite = np.isfinite(right) & np.isfinite(got)
    if not np.array_equal(got[~finite], right[~finite], equal_nan=True):
        return OutputError(np.inf, "its infinities or NaN")
    counted = finite if masked is None else finite & ~masked
    with np.errstate(all="ignore"):
        squares = _Squares(np.where(counted, got - right, 0) ** 2, np.where(counted, right, 0) ** 2, counted)
        floor = expected.floor if masked is None else 0
        whole = _ratio(squares.difference.sum(), max(squares.source.sum(), floor**2))
        errors = [OutputError(whole), *_channel_errors(squares, expected.channel_axes)]
    if expected.parts is not None:
        errors += _part_errors(squares, expected.parts)
    if masked is not None:
        off = np.linalg.norm((got - right)[masked]) / np.linalg.norm(right[masked])
        errors.append(OutputError(float(off), "its masked elements"))
    # A part is named only if it is clearly worse than the whole.
    worst = max(errors, key=lambda each: each.error)
    return worst if worst.error > 1.2 * errors[0].error else OutputError(worst.error)


class _Squares(NamedTuple):
    """The squared difference and squared source of each element, with zeros for those that are left out."""

    difference: Array
    source: Array
    counted: Array

    @property
    def tiny(self) -> float:
        """The squared norm below which a part holds nothing to speak of: half of 1, or of the peak if that is less."""
        return min(1.0, float(self.source.max(initial=0))) / 4


def _ratio(difference: float, size: float) -> float:
    """Returns the ratio of two norms, given their squares. Against zeros, the error is the difference itself."""
    return float(np.sqrt(difference / (size or 1)))


def _part_errors(squares: _Squares, parts: Array) -> Iterator[OutputError]:
    differences, sizes, counts = (np.bincount(parts.ravel(), each.ravel()) for each in squares)
    typical = sizes.sum() / max(counts.sum(), 1)
    for number in np.flatnonzero(counts):
        floor = squares.tiny
        if counts[number] < _FEW_ELEMENTS and sizes[number] / counts[number] * _LONE_GAP**2 > typical:
            floor = typical * min(_FEW_ELEMENTS, counts.sum())
        error = _ratio(differences[number], max(sizes[number], floor))
        yield OutputError(error, f"part {number + 1} of the {len(counts)} that are concatenated")


def _channel_errors(squares: _Squares, channel_axes: Sequence[int]) -> Iterator[OutputError]:
    """Judges each channel, and along any axis each group of slices of one scale."""
    rank = squares.source.ndim
    if squares.source.size < _FEW_ELEMENTS and np.count_nonzero(squares.source) < 2 * _FEWEST_NONZERO:
        return
    for axis in (k for k in range(rank) if squares.source.shape[k] > 1):
        others = tuple(k for k in range(rank) if k != axis)
        differences, sizes, counts = (each.sum(others) for each in squares)
        nonzero = np.count_nonzero(squares.source, others) if others else squares.source > 0
        for group in _groups_of_one_scale(sizes, counts, np.asarray(nonzero), squares.tiny):
            total, count = sizes[group].sum(), counts[group].sum()
            if len(group) < len(sizes):
                yield OutputError(_ratio(differences[group].sum(), total), _slices_text(group, axis))
            if (axis in channel_axes or axis - rank in channel_axes) and total:
                floors = total / count * np.minimum(np.maximum(counts[group], _LEAST_CHANNEL), count)
                errors = differences[group] / np.maximum(sizes[group], floors)
                yield OutputError(float(np.sqrt(errors.max())), _slices_text(group[[errors.argmax()]], axis))


def _groups_of_one_scale(sizes: Array, counts: Array, nonzero: Array, tiny: float) -> list[Array]:
    """Splits the slices at each wide gap in their sizes. A group that holds next to nothing joins the one above."""
    means = sizes / np.maximum(counts, 1)
    order = np.argsort(-means, kind="stable")
    gaps = np.flatnonzero(means[order[:-1]] > _SCALE_GAP**2 * means[order[1:]]) + 1
    groups: list[Array] = []
    for group in np.split(order, gaps):
        if not groups or (sizes[group].sum() >= tiny and nonzero[group].sum() >= _FEWEST_NONZERO):
            groups.append(group)
        else:
            groups[-1] = np.concatenate([groups[-1], group])
    return groups


def _slices_text(indices: Array, axis: int) -> str:
    first, last = indices.min(), indices.max()
    if first == last:
        return f"index {first} of axis {axis}"
    if last - first + 1 == len(indices):
        return f"indices {first} to {last} of axis {axis}"
    return f"{len(indices):,} slices of one scale along axis {axis}"
