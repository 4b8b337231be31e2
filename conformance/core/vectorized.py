"""The oracle's `sources` in NumPy, which is quicker. It knows no op: it follows a plan."""

from functools import cache
from itertools import chain, zip_longest
from math import prod
from weakref import WeakKeyDictionary

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.oracle import Plan
from opconform.oracle.axes import Axis, Window, itself
from opconform.oracle.plan import NOWHERE, AxisStride, Copy, Either, Max, Operands, Selection, only_read
from opconform.oracle.product import Product

_ABSENT = -(2**31)  # stays negative whatever the other axes add
# These depend on the plan alone, so every fault model and every refilling of a case shares them.
_TAPS: WeakKeyDictionary[Plan, Array] = WeakKeyDictionary()
_COPIED: WeakKeyDictionary[Plan, Array] = WeakKeyDictionary()


def sources(plan: Plan, operands: Operands) -> Array:
    if not isinstance(plan, Selection):
        raise ValueError("its elements are no copies")
    if 0 in plan.output.shape:
        return np.zeros(0, np.int64)
    if isinstance(plan, Copy):
        if plan not in _COPIED:
            _COPIED[plan] = _single_reads(plan)
        return _COPIED[plan]
    if isinstance(plan, Either):
        return taps(plan)[:, 0]
    if isinstance(plan, Max):
        return maxima(taps(plan), numbers(raw(operands.data), operands.data.dtype))
    assert operands.indices is not None
    planes = np.arange(0, plan.inputs, plan.plane)
    return (np.frombuffer(operands.indices.data, np.int64).reshape(len(planes), -1) + planes[:, None]).ravel()


def taps(plan: Plan) -> Array:
    """Returns a row for each output element: the input positions in its window, row-major, padded with NOWHERE."""
    reads = _TAPS.get(plan)
    if reads is None:
        reads, *outer = map(_windows_along, plan.axes[::-1], plan.input.places[::-1])
        for along in outer:
            if along.size != 1 or along[0, 0]:
                shape = len(along) * len(reads), along.shape[1] * reads.shape[1]
                reads = (along[:, None, :, None] + reads[:, None]).reshape(shape)
        reads = _TAPS[plan] = np.maximum(reads, NOWHERE)
        reads.flags.writeable = False
    return reads


def with_taps(plan: Plan, table: Array) -> Plan:
    """Returns a new plan, for which `taps` is to give this table in place of what its axes say."""
    _TAPS[plan] = table
    return plan


def window_taps(plan: Plan) -> int:
    """Estimates the taps of all a pool's windows. With automatic padding, a small case may have billions.

    The products of a convolution or of matrices count for less, since BLAS adds them up.
    """
    if isinstance(plan, Product):
        return prod(plan.loops.values()) // 8
    windows = [min(axis.form.kernel, axis.size) for axis in plan.axes if isinstance(axis.form, Window)]
    return plan.outputs * prod(windows) if windows and not isinstance(plan, Copy) else 0


def maxima(taps: Array, values: Array) -> Array:
    """Returns, for each row of taps, the one with the last NaN, or else with the first maximum."""
    # NOWHERE reads the floor, which never wins, since it comes after a real tap.
    windows = np.concatenate([values, _floor(values.dtype)]).take(taps)
    columns = windows.argmax(axis=1)
    if np.count_nonzero(values != values):
        nans = windows != windows
        columns = np.where(pick_per_row(nans, columns), last_true(nans), columns)  # argmax has found the first NaN
    return pick_per_row(taps, columns)


def last_true(marks: Array) -> Array:
    return np.asarray(marks.shape[1] - 1 - marks[:, ::-1].argmax(axis=1))


def pick_per_row(rows: Array, columns: Array) -> Array:
    return rows.take(np.arange(0, rows.size, rows.shape[1]) + columns)


def crossed(tables: list[Array]) -> Array:
    """Returns each sum of one entry from every table, row-major. NumPy is quickest with the long operand last."""
    total = tables.pop() if tables else np.zeros(1, np.int64)
    for table in reversed(tables):
        total = (table[:, None] + total).ravel()
    return total


@cache
def _floor(dtype: np.dtype[np.generic]) -> Array:
    return np.array([-np.inf if dtype.kind == "f" else np.iinfo(dtype.name).min], dtype)


def _single_reads(plan: Plan) -> Array:
    moving = [each for each in plan.placed_axes() if each[0].length > 1 or each[0].reads is not itself]
    reads = crossed([_reads_along(axis, source) for axis, source, _ in moving])
    np.maximum(reads, NOWHERE, out=reads)
    if not plan.output.blocked:
        return reads
    shuffled = np.empty_like(reads)
    shuffled[crossed([_offsets(axis.length, target) for axis, _, target in moving if axis.length > 1])] = reads
    return shuffled


def _reads_along(axis: Axis, place: AxisStride) -> Array:
    if axis.reads is itself:
        return _offsets(axis.length, place)
    reads = list(map(axis.reads, range(axis.length)))
    only_read(max(reads, key=len))
    if place.block == 1:
        stride = place.stride
        return np.array([read[0] * stride if read else _ABSENT for read in reads], np.int64)
    return np.array([place.offset(read[0]) if read else _ABSENT for read in reads], np.int64)


def _windows_along(axis: Axis, place: AxisStride) -> Array:
    if axis.reads is itself:
        return _offsets(axis.length, place)[:, None]
    # The leading entry gives every axis a tap, if only an absent one.
    by_tap = zip_longest((0,), *map(axis.reads, range(axis.length)), fillvalue=_ABSENT)
    table = np.fromiter(chain.from_iterable(by_tap), np.int64).reshape(-1, 1 + axis.length)
    return np.asarray(place.offset(table.T[1:]))


def _offsets(length: int, place: AxisStride) -> Array:
    if place.block == 1 and place.stride:
        return np.arange(0, length * place.stride, place.stride)
    return np.asarray(place.offset(np.arange(length)))
