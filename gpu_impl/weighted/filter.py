"""Launches filter.cu: all axes at once, or one by one where windows are huge."""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

from opconform.gpu_impl.common.planes import Planes, planes_of
from opconform.gpu_impl.runtime.dtypes import number_type
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import TILED_FROM, TUNED_FROM, Launch, Operand, Steps, ceil_div, even_share
from opconform.gpu_impl.weighted.taps import Table, identity_table, sum_dtype

SOURCE = "weighted/filter.cu"
_ENOUGH_THREADS = 2**17  # to keep a large GPU busy
_FEW_THREADS = 3 * 2**14  # that it runs at once, if each needs many registers


class Tuning(NamedTuple):
    """The work of one thread."""

    sums: int  # lanes times planes
    strip: int  # of rows; it slides if there are several
    groups: int  # of planes, if it does not
    registers: int
    ahead: int = 0  # how many rows ahead it prefetches, if it slides


def _tuning(d: Table, h: Table, itemsize: int, planes: Planes, results: int) -> Tuning:
    # Larger windows leave registers for fewer sums. Sliding pays where it saves loads, on rows that fill a warp.
    vectors = planes.lanes >= 4
    if vectors:
        slides = h.taps > 4 or h.outputs * h.taps > 1.75 * h.inputs
        sums = 8 if slides and h.taps <= 4 and itemsize < 4 else 4
    else:
        slides = h.taps > 1
        sums = 8 if h.taps * d.taps <= 3 else 4 if h.taps <= 5 else 2
    if not slides or h.outputs * h.taps * (2 if h.taps > 4 else 1) <= h.inputs:
        return Tuning(sums, 1, 1 if vectors else 4 if h.taps == 1 else 2, 128 if h.taps > 2 else 64)
    if not vectors and planes.channels > 1:
        sums = min(sums, 2 if h.taps > 2 and h.inputs >= h.outputs else 4)
    longest = min(_longest_strip(h, itemsize, vectors), max(results // sums // _ENOUGH_THREADS, 4))
    if h.taps > 10:  # short strips would sum most rows twice, so there are only as many as can run at once
        longest = ceil_div(h.outputs, max(_FEW_THREADS * sums * h.outputs // results, 1))
        longest = min(max(longest, 8), 64)
    registers = 96 if h.taps * sums <= 32 else 128 if h.taps <= 9 else 168
    return Tuning(sums, even_share(h.outputs, longest), 1, registers, 2 if vectors else 0)


def _longest_strip(h: Table, itemsize: int, vectors: bool) -> int:
    # A strip sums the rows that it shares with the one above again, but long strips read far apart.
    if h.taps <= 2:
        return 8 if itemsize < 4 else 4
    if not vectors and itemsize < 4:
        return 32
    if h.taps > 8 or h.outputs <= 20:
        return 24
    return 8 if h.taps == 3 or h.inputs >= 3 * h.outputs else 12


def filter_all_axes(input: Operand, tables: Sequence[Table]) -> Launch:
    rank = len(tables)
    d, h, w = [identity_table(sum_dtype(input.dtype))] * (3 - rank) + list(tables)
    most_lanes = 16 // input.itemsize
    planes = planes_of([input], rank, most_lanes)
    results = prod(input.shape[:-rank]) * d.outputs * h.outputs * w.outputs
    tuning = _tuning(d, h, input.itemsize, planes, results)
    if planes.lanes > tuning.sums:
        planes = planes_of([input], rank, tuning.sums)
    together = max(tuning.sums // planes.lanes, 1)
    if planes.outer < together:  # only a large tensor is worth a kernel for its batch size
        together = planes.outer if prod(input.shape) >= 16 * TILED_FROM else 1
    groups = tuning.groups if tuning.strip == 1 else 1
    strides, lengths = planes.strides[0], (w.outputs, ceil_div(h.outputs, tuning.strip), d.outputs, planes.middle)
    period = planes.inner * w.outputs * h.outputs * d.outputs * planes.middle
    fields: list[Field] = [planes.inner * prod(lengths) * ceil_div(planes.outer, together * groups)]
    fields += [*map(Divisor, (planes.inner, *lengths)), *strides[:3]]
    fields += [planes.outer, groups, h.outputs, tuning.strip, period, *strides.spatial]
    ahead = tuning.ahead * strides.spatial[1] + w.taps // 2 * strides.spatial[2]
    last_prefetching = h.inputs - h.taps - tuning.ahead if tuning.ahead else -h.taps
    fields += [ahead, last_prefetching, len(w.data), len(w.data + h.data)]
    taps, table = (d.taps if rank == 3 else 0, h.taps, w.taps), w.data + h.data + d.data
    slides, dense = tuning.strip > 1, strides.spatial[2] == 1
    constants = [number_type(input.dtype), planes.lanes, together, *taps, int(slides), int(dense)]
    reach = max(input.max_offset, period * planes.outer, len(table))
    return make_launch(SOURCE, "Filter", constants, fields, reach, tuning.registers)._replace(table=table)


def filter_axis_by_axis(input: Operand, tables: Sequence[Table]) -> Steps:
    # Outer axes shrink first and grow last, since neighbouring threads read them side by side.
    order, axes = input.order(len(tables)), dict(enumerate(tables, len(input.shape) - len(tables)))
    sequence = sorted(axes, key=lambda k: (1, -k) if axes[k].outputs > axes[k].inputs else (0, k))
    launches, scratch, source, dtype = [], list[int](), 0, input.dtype
    for k in sequence:
        last = k == sequence[-1]
        shape = (*input.shape[:k], axes[k].outputs, *input.shape[k + 1 :])
        result = Operand.dense(dtype if last else sum_dtype(dtype), shape, order)
        target = 1 if last else 2 + len(scratch)
        launches.append((_filter_one_axis(input, result, order, k, axes[k]), (source, target)))
        if not last:
            scratch.append(prod(shape) * result.itemsize)
        input, source = result, target
    return Steps(launches, scratch)


def _filter_one_axis(input: Operand, result: Operand, order: tuple[int, ...], filtered: int, table: Table) -> Launch:
    # Innermost first. Those inside the filtered one are merged where they are dense, so that wider loads fit.
    axes = [(result.shape[k], input.strides[k]) for k in reversed(order)]
    place = order[::-1].index(filtered)
    while place > 1 and axes[1][1] == axes[0][0] * axes[0][1]:
        axes[:2], place = [(axes[0][0] * axes[1][0], axes[0][1])], place - 1
    (inner, step), *outer = axes
    lanes = min(4, 16 // input.itemsize)
    # Wider loads make fewer threads, which a large window leaves too few of as it is.
    packs = place > 0 and step == 1 and prod(result.shape) >= 256 * TUNED_FROM
    if not packs or gcd(lanes, input.misalignment // input.itemsize, inner, *(stride for _, stride in outer)) < lanes:
        lanes = 1
    axes = [(inner // lanes, step), *((length, stride // lanes) for length, stride in outer)]
    fields: list[Field] = [prod(result.shape) // lanes, place, table.taps, table.row_words]
    for length, stride in axes + [(1, 0)] * (5 - len(axes)):
        fields += [Divisor(length), stride]
    constants = [number_type(input.dtype), number_type(result.dtype), lanes]
    return make_launch(SOURCE, "FilterAxis", constants, fields, input.max_offset)._replace(table=table.data)
