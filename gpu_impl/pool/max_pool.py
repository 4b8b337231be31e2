"""Max pooling. Chooses between the kernel for any window and those compiled for one."""

from collections.abc import Sequence
from math import prod

from opconform.gpu_impl.common.planes import Planes
from opconform.gpu_impl.common.windows import Window, adaptive_windows, pool_windows, pooled_shape
from opconform.gpu_impl.pool.geometry import Pooling, most_lanes, pool_launch, pooling_of
from opconform.gpu_impl.pool.max_pool_tiles import pool_in_tiles
from opconform.gpu_impl.runtime.checks import PerAxis, check
from opconform.gpu_impl.runtime.job import TUNED_FROM, Job, Launch, Operand, Steps, ceil_div

_HUGE_WINDOW = 144  # inputs for each output, from which a thread for each output leaves the GPU idle
_MANY_OUTPUTS = 2**17  # with a thread for each of so many, it is busy all the same


def forward(
    rank: int,
    input: Operand,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    *,
    return_indices: bool = True,
) -> Job:
    windows = pool_windows(input.shape, rank, kernel_size, stride, padding, dilation, ceil_mode)
    return _job(input, rank, windows, return_indices)


def adaptive(rank: int, input: Operand, output_size: PerAxis, *, return_indices: bool = True) -> Job:
    return _job(input, rank, adaptive_windows(input.shape, rank, output_size), return_indices)


def _job(input: Operand, rank: int, windows: Sequence[Window], indices: bool) -> Job:
    check(not input.dtype.startswith("complex"), "complex numbers have no maximum")
    shape = pooled_shape(input.shape, rank, windows)
    return Job(shape, input.order(rank), lambda: _choose_kernel(input, rank, windows, int(indices)), indices)


def _choose_kernel(input: Operand, rank: int, windows: Sequence[Window], indices: int) -> Launch | Steps:
    pooling, count = pooling_of([input], rank, windows, most_lanes(input)), prod(input.shape)
    (d, h, w), planes = pooling.windows, pooling.planes
    undilated = all(each.dilation == 1 for each in windows)
    tuned = count >= TUNED_FROM and undilated and all(0 < each.taps <= 16 and each.step <= 16 for each in windows)
    in_tiles = tuned and _suits_tiles(input, windows[-rank:], planes)
    if in_tiles and (launch := pool_in_tiles(input, windows[-rank:], indices)):
        return launch
    if tuned and _suits_strips(d, h, w, planes):
        lanes, rows = _strip_size(d, h, planes)
        constants = [lanes, indices, d.taps, h.taps, w.taps, h.step, rows]
        threads = [d.outputs, ceil_div(h.outputs, rows), w.outputs]
        registers = 96 if d.taps > d.step and planes.channels > 1 else 64
        return pool_launch("PoolStrip", constants, pooling_of([input], rank, windows, lanes), threads, registers)
    if tuned and d == Window():
        lanes, rows, columns = _block_size(h, w, planes)
        constants = [lanes, indices, h.taps, h.step, rows, w.taps, w.step, columns]
        threads = [1, ceil_div(h.outputs, rows), ceil_div(w.outputs, columns)]
        registers = 128 if columns <= 2 else 168
        return pool_launch("PoolBlock", constants, pooling_of([input], rank, windows, lanes), threads, registers)
    huge = rank == 2 and undilated and h.inputs * w.inputs >= _HUGE_WINDOW * h.outputs * w.outputs
    per_plane = planes.channels * d.outputs * h.outputs * w.outputs
    if huge and input.is_dense(input.order(2)) and (planes.channels < 8 or planes.outer * per_plane < _MANY_OUTPUTS):
        return _pool_columns_first(input, planes, h, w, indices)
    return _pool_any_window(pooling, indices, _planes_per_thread(planes, per_plane))


def _pool_any_window(pooling: Pooling, indices: int, together: int = 1) -> Launch:
    planes, threads = pooling.planes, [each.outputs for each in pooling.windows]
    grouped = pooling._replace(planes=planes._replace(outer=ceil_div(planes.outer, together)))
    more = [planes.outer - together, planes.inner * prod(threads)]
    reach = planes.outer * planes.middle * more[1]
    return pool_launch("Pool", [planes.lanes, indices, together], grouped, threads, more=more, reach=reach)


def _planes_per_thread(planes: Planes, per_plane: int) -> int:
    # Many outputs come from small windows, which cost less than finding them does. A warp should stay in its planes.
    has_many = planes.outer * per_plane >= 8 * _MANY_OUTPUTS and planes.outer >= 16 and per_plane >= 32
    return 4 if has_many and planes.lanes == planes.middle == 1 else 1


def _pool_columns_first(input: Operand, planes: Planes, h: Window, w: Window, indices: int) -> Steps:
    """Pools along the height, with a row of the input as the channels, and then along the width."""
    batch, channels = prod(input.shape[:-2]) // planes.channels, planes.channels
    rows = Operand.dense(input.dtype, (batch, w.inputs * channels, h.inputs), (0, 2, 1))
    rows = rows._replace(misalignment=input.misalignment)
    first = _pool_any_window(pooling_of([rows], 1, [Window(), Window(), h], most_lanes(rows)), 1)
    maxima = Operand.dense(input.dtype, (batch, channels, h.outputs, w.inputs), (0, 2, 3, 1))
    pooling = pooling_of([maxima], 2, [Window(), Window(h.outputs, h.outputs), w], 1)
    second = pool_launch("PoolColumns", [indices], pooling, [1, h.outputs, w.outputs], reach=h.inputs * w.inputs)
    # The scratch comes after the results: first the maxima of the columns, and then the row of each.
    values, rows_found, count = 2 + indices, 3 + indices, prod(maxima.shape)
    steps = [(first, (0, values, rows_found)), (second, (values, 1, 1 + indices, rows_found))]
    return Steps(steps, [count * input.itemsize, count * 8])


def _suits_tiles(input: Operand, windows: Sequence[Window], planes: Planes) -> bool:
    # Shared memory pays where threads would load narrow elements many times.
    taps, step = windows[-1].taps, windows[-1].step
    if len(windows) == 3 and step > 1:  # the strips of a small plane leave threads idle
        is_small = windows[1].inputs * windows[2].inputs * input.itemsize <= 1600
        return planes.channels == 1 and input.itemsize <= 4 and step < taps and is_small
    if len(windows) == 3:
        return planes.channels < 8 and input.itemsize <= 4 and taps > 1
    if planes.channels == 1:
        if len(windows) == 2 and taps == 5 and step == 1 and windows[0].outputs <= 7:  # one strip covers a column
            return False
        return taps >= 5 and (len(windows) == 1 or input.itemsize < 4 or taps > 5 or step > 1)
    if len(windows) == 1:
        return False
    if planes.channels < 24:
        return taps >= 5
    # Tiles of many channels overlap much, unless they hold whole planes.
    area = windows[0].inputs * windows[1].inputs
    if step > 1:
        return taps >= 5 and area <= 64
    return taps > 9 or (taps >= 7 and area <= 1600)


def _suits_strips(d: Window, h: Window, w: Window, planes: Planes) -> bool:
    most = 7 if d != Window() else 5 if planes.channels < 8 else 4
    return d.taps * h.taps * w.taps <= 49 and h.step <= h.taps <= most


def _strip_size(d: Window, h: Window, planes: Planes) -> tuple[int, int]:
    """Returns a thread's lanes and rows. Longer strips share more rows between windows, and cost registers."""
    if h.taps == h.step:
        lanes = min(planes.lanes, 4 if d.taps > 1 else 2)
        if h.taps == 1:
            return lanes, 4
        return lanes, 1 if d.taps > 1 or h.outputs < 8 else 2
    if planes.lanes > 1:
        return (2, 4) if h.step == 1 else (2 if d.taps == 1 else planes.lanes, 2)
    if h.step > 1:
        return 1, 4 if h.outputs > 7 or d.taps > 1 else 2
    return 1, min((7, 10), key=lambda rows: ceil_div(h.outputs, rows) * (rows + h.taps))


def _block_size(h: Window, w: Window, planes: Planes) -> tuple[int, int, int]:
    """Returns a thread's lanes, rows and columns. It takes as many windows as overlap, so that they share taps."""
    columns = min(w.overlap, 2 if planes.channels < 8 else 4)
    rows = min(h.overlap, 32 // columns)
    if planes.lanes > 1 and w.step >= 3 and w.outputs < 12:  # few such windows share too little to give up wide loads
        rows, columns = min(rows, 2), min(columns, 2)
    return planes.lanes if rows * columns <= 8 else 1, rows, columns
