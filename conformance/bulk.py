"""The oracle's `sources` in NumPy, which is quicker. It knows no op: it follows a plan."""

from collections.abc import Mapping
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np

from opconform.conformance.arrays import Array, numbers, raw
from opconform.oracle import Plan, Tensor, evaluate
from opconform.oracle.plan import Axis, Place, itself

NOWHERE = evaluate.NOWHERE
_ABSENT = -(2**56)  # an offset that stays negative whatever the other axes add
_TAPS: WeakKeyDictionary[Plan, Array] = WeakKeyDictionary()  # every rule, and every refilling of a case, shares them


def sources(plan: Plan, inputs: Mapping[str, Tensor]) -> Array:
    if not plan.outputs:
        return np.zeros(0, np.int64)
    if "indices" in inputs:
        indices = raw(inputs["indices"]).view(np.int64).reshape(plan.inputs // plan.plane, -1)
        return (indices + np.arange(0, plan.inputs, plan.plane)[:, None]).ravel()
    if not plan.plane:
        return _single_reads(plan)
    reads = taps(plan)
    values = numbers(raw(inputs["input"]), inputs["input"].dtype)
    return picked(reads, winners(values[reads], reads >= 0))


def taps(plan: Plan) -> Array:
    """A row per output element: the input positions in its window, row-major, padded with NOWHERE."""
    if plan not in _TAPS:
        reads = np.zeros((1, 1), np.int64)
        for axis, place in zip(plan.axes, plan.input.places, strict=True):
            if axis.reads is not itself or axis.length > 1:
                along = _windows_along(axis, place)
                reads = (reads[:, None, :, None] + along[:, None]).reshape(len(reads) * len(along), -1)
        _TAPS[plan] = np.maximum(reads, NOWHERE, out=reads)
        reads.flags.writeable = False
    return _TAPS[plan]


def winners(values: Array, real: Array) -> Array:
    """For each row, the last NaN, or else the first maximum, among the real taps."""
    nans, first_maximum = real & (values != values), maximal(values, real).argmax(axis=1)
    return np.where(nans.any(axis=1), last_true(nans), first_maximum) if nans.any() else first_maximum


def maximal(values: Array, real: Array) -> Array:
    """Marks the real taps that equal the maximum of their row, NaNs aside."""
    floor = -np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).min
    best = values.max(axis=1, where=real & (values == values), initial=floor, keepdims=True)
    result: Array = real & (values == best)
    return result


def last_true(marks: Array) -> Array:
    result: Array = marks.shape[1] - 1 - marks[:, ::-1].argmax(axis=1)
    return result


def picked(rows: Array, columns: Array) -> Array:
    result: Array = rows[np.arange(len(rows)), columns]
    return result


def _single_reads(plan: Plan) -> Array:
    reads = _crossed(list(map(_reads_along, plan.axes, plan.input.places)))
    np.maximum(reads, NOWHERE, out=reads)
    strides = [place.stride for place in plan.output.places if place.block == 1]
    if len(strides) == len(plan.axes) and strides == sorted(strides, reverse=True):
        return reads
    shuffled = np.empty_like(reads)
    shuffled[_crossed(list(map(_every, plan.axes, plan.output.places)))] = reads
    return shuffled


def _crossed(tables: list[Array]) -> Array:
    """Each sum of one entry from every table, row-major. NumPy is quickest with the long operand last."""
    total = tables.pop() if tables else np.zeros(1, np.int64)
    for table in reversed(tables):
        if len(table) > 1 or table[0]:
            total = (table[:, None] + total).ravel()
    return total


def _reads_along(axis: Axis, place: Place) -> Array:
    if axis.reads is itself:
        return _every(axis, place)
    reads, stride = map(axis.reads, range(axis.length)), place.stride
    if place.block == 1:
        return np.array([read[0] * stride if read else _ABSENT for read in reads], np.int64)
    return np.array([place.offset(read[0]) if read else _ABSENT for read in reads], np.int64)


def _windows_along(axis: Axis, place: Place) -> Array:
    if axis.reads is itself:
        return _every(axis, place)[:, None]
    windows = list(map(axis.reads, range(axis.length)))
    placed = _placed(np.fromiter(chain.from_iterable(windows), np.int64), place)
    counts = list(map(len, windows))
    if min(counts) == max(counts) > 0:
        return placed.reshape(len(windows), -1)
    table = np.full((len(windows), max(counts) or 1), _ABSENT, np.int64)
    table[np.arange(table.shape[1]) < np.array(counts)[:, None]] = placed
    return table


def _every(axis: Axis, place: Place) -> Array:
    if place.block == 1 and place.stride:
        return np.arange(0, axis.length * place.stride, place.stride)
    return _placed(np.arange(axis.length), place)


def _placed(positions: Array, place: Place) -> Array:
    if place.block == 1:
        return positions * place.stride
    return np.asarray(positions // place.block * place.stride + positions % place.block * place.block_stride)
