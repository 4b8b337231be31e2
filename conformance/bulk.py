"""The oracle's `sources` in NumPy, for large tensors and rival rules. It knows no op: it follows a plan."""

from collections.abc import Mapping
from itertools import chain

import numpy as np

from opconform.conformance.arrays import Array, numbers, raw
from opconform.oracle import Plan, Tensor, evaluate
from opconform.oracle.plan import Axis, Place, itself

NOWHERE = evaluate.NOWHERE
_ABSENT = -(2**56)  # an offset that stays negative whatever the other axes add
_PURE_UP_TO = 400  # elements; below this the oracle itself is quicker


def sources(plan: Plan, inputs: Mapping[str, Tensor]) -> Array:
    if max(plan.inputs, plan.outputs) <= _PURE_UP_TO:
        return np.array(evaluate.sources(plan, inputs), np.int64)
    return vectorised_sources(plan, inputs)


def vectorised_sources(plan: Plan, inputs: Mapping[str, Tensor]) -> Array:
    if not plan.outputs:
        return np.zeros(0, np.int64)
    if "indices" in inputs:
        indices = raw(inputs["indices"]).view(np.int64).reshape(plan.inputs // plan.plane, -1)
        return (indices + np.arange(0, plan.inputs, plan.plane)[:, None]).ravel()
    reads = taps(plan)
    if not plan.plane:
        return reads[:, 0]
    values = numbers(raw(inputs["input"]), inputs["input"].dtype)
    return picked(reads, winners(values[reads], reads >= 0))


def taps(plan: Plan) -> Array:
    """A row per output element: the input positions that it reads, row-major, padded with NOWHERE."""
    if "taps" not in vars(plan):  # kept with the plan, which every rule and every refilling of a case shares
        vars(plan)["taps"] = table = _taps(plan)
        table.flags.writeable = False
    found: Array = vars(plan)["taps"]
    return found


def _taps(plan: Plan) -> Array:
    reads = np.zeros((1, 1), np.int64)
    for axis, place in zip(plan.axes, plan.input.places, strict=True):
        along = _offsets(axis, place)
        reads = (reads[:, None, :, None] + along[None, :, None, :]).reshape(len(reads) * len(along), -1)
        np.maximum(reads, _ABSENT, out=reads)
    np.maximum(reads, NOWHERE, out=reads)
    strides = [place.stride for place in plan.output.places]
    if all(place.block == 1 for place in plan.output.places) and strides == sorted(strides, reverse=True):
        return reads
    targets = np.zeros(1, np.int64)
    for axis, place in zip(plan.axes, plan.output.places, strict=True):
        targets = np.add.outer(targets, _placed(np.arange(axis.length), place)).ravel()
    shuffled = np.empty_like(reads)
    shuffled[targets] = reads
    return shuffled


def winners(values: Array, real: Array) -> Array:
    """For each row, the last NaN, or else the first maximum, among the real taps."""
    nans = real & (values != values)
    return np.where(nans.any(axis=1), last_true(nans), maximal(values, real).argmax(axis=1))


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


def _offsets(axis: Axis, place: Place) -> Array:
    if axis.reads is itself:
        return _placed(np.arange(axis.length), place)[:, None]
    reads = list(map(axis.reads, range(axis.length)))
    placed = _placed(np.fromiter(chain.from_iterable(reads), np.int64), place)
    if len(placed) == len(reads) and all(reads):
        return placed[:, None]
    counts = np.fromiter(map(len, reads), np.int64, len(reads))
    table = np.full((len(reads), max(counts.max(initial=0), 1)), _ABSENT, np.int64)
    table[np.arange(table.shape[1]) < counts[:, None]] = placed
    return table


def _placed(positions: Array, place: Place) -> Array:
    if place.block == 1:
        return positions * place.stride
    return np.asarray(positions // place.block * place.stride + positions % place.block * place.block_stride)
