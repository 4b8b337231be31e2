"""Max pooling. Chooses between the kernel for any window and those compiled for one."""

from collections.abc import Sequence
from math import prod
from typing import Any

from opconform.gpu_impl.checks import check
from opconform.gpu_impl.job import TUNED_FROM, Job, Launch, Operand, Steps, ceil_div
from opconform.gpu_impl.max_pool_tiles import pool_in_tiles
from opconform.gpu_impl.planes import Planes
from opconform.gpu_impl.pooling import most_lanes, pool_launch, pooling_of, windows_of
from opconform.gpu_impl.windows import Window, pooled_shape

_HUGE = 144  # inputs for each output, from which a thread for each output leaves the GPU idle


def forward(input: Operand, rank: int, indices: bool, *params: Any) -> Job:
    check(not input.dtype.startswith("complex"), "complex numbers have no maximum")
    windows = windows_of(input.shape, rank, params)
    shape = pooled_shape(input.shape, rank, windows)
    return Job(shape, input.order(rank), lambda: _forward(input, rank, windows, int(indices)), indices)


def _forward(input: Operand, rank: int, windows: Sequence[Window], indices: int) -> Launch | Steps:
    pooling, count = pooling_of([input], rank, windows, most_lanes(input)), prod(input.shape)
    (d, h, w), planes = pooling.windows, pooling.planes
    undilated = all(each.dilation == 1 for each in windows)
    tuned = count >= TUNED_FROM and undilated and all(0 < each.taps <= 16 and each.step <= 16 for each in windows)
    in_tiles = tuned and _suits_tiles(input, windows[-rank:], planes)
    if in_tiles and (made := pool_in_tiles(input, windows[-rank:], indices)):
        return made
    if tuned and _suits_strips(d, h, w, planes):
        lanes, rows = _strip(d, h, planes)
        constants = [lanes, indices, d.taps, h.taps, w.taps, h.step, rows]
        threads = [d.outputs, ceil_div(h.outputs, rows), w.outputs]
        registers = 96 if d.taps > d.step and planes.channels > 1 else 64
        return pool_launch("PoolStrip", constants, pooling_of([input], rank, windows, lanes), threads, registers)
    if tuned and d == Window():
        lanes, rows, columns = _block(h, w, planes)
        constants = [lanes, indices, h.taps, h.step, rows, w.taps, w.step, columns]
        threads = [1, ceil_div(h.outputs, rows), ceil_div(w.outputs, columns)]
        registers = 128 if columns <= 2 else 168
        return pool_launch("PoolBlock", constants, pooling_of([input], rank, windows, lanes), threads, registers)
    huge = rank == 2 and undilated and h.inputs * w.inputs >= _HUGE * h.outputs * w.outputs
    if huge and input.is_dense(input.order(2)):
        return _columns_first(input, planes, h, w, indices)
    return pool_launch("Pool", [planes.lanes, indices], pooling, [d.outputs, h.outputs, w.outputs])


def _columns_first(input: Operand, planes: Planes, h: Window, w: Window, indices: int) -> Steps:
    """A row of the input serves as the channels of a pool along its height."""
    batch, channels = prod(input.shape[:-2]) // planes.channels, planes.channels
    rows = Operand.dense(input.dtype, (batch, w.inputs * channels, h.inputs), (0, 2, 1))
    rows = rows._replace(misalignment=input.misalignment)
    pooling = pooling_of([rows], 1, [Window(), Window(), h], most_lanes(rows))
    first = pool_launch("Pool", [pooling.planes.lanes, 1], pooling, [each.outputs for each in pooling.windows])
    maxima = Operand.dense(input.dtype, (batch, channels, h.outputs, w.inputs), (0, 2, 3, 1))
    pooling = pooling_of([maxima], 2, [Window(), Window(h.outputs, h.outputs), w], 1)
    second = pool_launch("PoolColumns", [indices], pooling, [1, h.outputs, w.outputs], reach=h.inputs * w.inputs)
    values, count = 2 + indices, prod(maxima.shape)
    steps = [(first, (0, values, values + 1)), (second, (values, 1, 1 + indices, values + 1))]
    return Steps(steps, [count * input.itemsize, count * 8])


def _suits_tiles(input: Operand, windows: Sequence[Window], planes: Planes) -> bool:
    """Shared memory pays where threads would load narrow elements many times."""
    taps, step = windows[-1].taps, windows[-1].step
    if len(windows) == 3:
        return planes.channels == 1 and input.itemsize < 4 and step == 1 < taps
    if planes.channels == 1:
        return taps >= 5 and (len(windows) == 1 or input.itemsize < 4 or taps > 5)
    return taps >= (5 if planes.channels < 24 else 7) and step == 1 and len(windows) == 2


def _suits_strips(d: Window, h: Window, w: Window, planes: Planes) -> bool:
    most = 7 if d != Window() else 5 if planes.channels < 8 else 4
    return d.taps * h.taps * w.taps <= 49 and h.step <= h.taps <= most


def _strip(d: Window, h: Window, planes: Planes) -> tuple[int, int]:
    """A thread's lanes and rows. Longer strips share more rows between overlapping windows, and cost registers."""
    if h.taps == h.step:
        return min(planes.lanes, 4 if d.taps > 1 else 2), 4 if h.taps == 1 else 1 if d.taps > 1 or h.outputs < 8 else 2
    if planes.lanes > 1:
        return (2, 4) if h.step == 1 else (2 if d.taps == 1 else planes.lanes, 2)
    if h.step > 1:
        return 1, 4 if h.outputs > 7 or d.taps > 1 else 2
    return 1, min((7, 10), key=lambda rows: ceil_div(h.outputs, rows) * (rows + h.taps))


def _block(h: Window, w: Window, planes: Planes) -> tuple[int, int, int]:
    """A thread's lanes, rows and columns. It takes as many windows as overlap, so that they share their taps."""
    columns = min(w.over_an_input, 2 if planes.channels < 8 else 4)
    rows = min(h.over_an_input, 32 // columns)
    return planes.lanes if rows * columns <= 8 else 1, rows, columns
