"""Max pooling. Chooses between the kernels for any window and those compiled for one."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from opconform.gpu_impl.checks import Ints, check, check_gradient, integers
from opconform.gpu_impl.job import (
    FLOATS,
    TUNED_FROM,
    Divisor,
    Field,
    Job,
    Launch,
    Operand,
    ceil_div,
    launch,
    number_type,
)
from opconform.gpu_impl.planes import Planes, Strides, planes_of
from opconform.gpu_impl.windows import Window, adaptive_windows, pool_windows, pooled_shape


class Pooling(NamedTuple):
    """A call as windows.cuh sees it."""

    operands: Sequence[Operand]
    planes: Planes
    windows: Sequence[Window]
    weights: Ints  # what a step along each axis adds to an index


def forward(input: Operand, rank: int, indices: bool, *params: Any) -> Job:
    check(not input.dtype.startswith("complex"), "complex numbers have no maximum")
    windows = _windows(input.shape, rank, params)
    shape = pooled_shape(input.shape, rank, windows)
    return Job(shape, input.order(rank), lambda: _forward(input, rank, windows, int(indices)), indices)


def backward(gradient: Operand, indices: Operand, rank: int, input_shape: Ints, *params: Any) -> Job:
    shape = integers("input_shape", input_shape)
    windows = _windows(shape, rank, params)
    check_gradient(gradient, shape, pooled_shape(shape, rank, windows))
    check(gradient.dtype in FLOATS, "complex numbers have no maximum")
    check(indices.dtype == "int64" and indices.shape == gradient.shape, "indices must be int64, shaped as grad_output")
    return Job(shape, gradient.order(rank), lambda: _backward([gradient, indices], rank, windows, prod(shape)))


def _windows(shape: Ints, rank: int, params: Sequence[Any]) -> list[Window]:
    """An adaptive pool has one parameter."""
    return adaptive_windows(shape, rank, *params) if len(params) == 1 else pool_windows(shape, rank, *params)


def _forward(input: Operand, rank: int, windows: Sequence[Window], indices: int) -> Launch:
    pooling = _pooling([input], rank, windows, _most_lanes(input))
    (d, h, w), planes = pooling.windows, pooling.planes
    tuned = prod(input.shape) >= TUNED_FROM and all(0 < each.taps <= 16 and each.dilation == 1 for each in (d, h, w))
    if tuned and _suits_strips(d, h, w, planes):
        lanes, rows = _strip(d, h, planes)
        pooling, threads = _pooling([input], rank, windows, lanes), [d.outputs, ceil_div(h.outputs, rows), w.outputs]
        return _launch("PoolStrip", [lanes, indices, d.taps, h.taps, w.taps, h.step, rows], pooling, threads)
    if tuned and d == Window():
        lanes, rows, columns = _block(h, w, planes)
        constants = [lanes, indices, h.taps, h.step, rows, w.taps, w.step, columns]
        threads = [1, ceil_div(h.outputs, rows), ceil_div(w.outputs, columns)]
        registers = 128 if columns <= 2 else 168
        return _launch("PoolBlock", constants, _pooling([input], rank, windows, lanes), threads, registers)
    return _launch("Pool", [planes.lanes, indices], pooling, [d.outputs, h.outputs, w.outputs])


def _backward(operands: Sequence[Operand], rank: int, windows: Sequence[Window], count: int) -> Launch:
    planes, tuned = planes_of(operands, rank, _most_lanes(operands[0])), count >= TUNED_FROM
    if tuned and _suits_tiles(windows, planes):
        return _in_tiles(operands, rank, windows, planes)
    if tuned and rank > 1 and prod(ceil_div(each.taps, each.step) for each in windows) > 9:
        return _in_patches(_pooling(operands, rank, windows, 1))
    together = 8 // planes.lanes if tuned and planes.outer >= 8 else 1
    pooling = Pooling(operands, planes, windows, [windows[1].inputs * windows[2].inputs, windows[2].inputs, 1])
    groups, threads = 4, [each.inputs for each in windows]
    pooling = pooling._replace(planes=planes._replace(outer=ceil_div(planes.outer, together * groups)))
    size = 2 * count
    return _launch("UnpoolPoint", [planes.lanes, together], pooling, threads, more=[planes.outer, groups], reach=size)


def _in_tiles(operands: Sequence[Operand], rank: int, windows: Sequence[Window], planes: Planes) -> Launch:
    lanes, steps = _tile(windows[2], planes)
    pooling = _pooling(operands, rank, windows, lanes)
    d, h, w = pooling.windows
    threads = [d.inputs, ceil_div(h.inputs, steps * h.step), ceil_div(w.inputs, w.step)]
    pairs = w.step == 2 and planes.channels == 1
    rows = f"Tile<{h.taps},{h.step},{h.padding},{steps},0>"
    columns = f"Tile<{w.taps},{w.step},{w.padding},1,{int(pairs and w.inputs % 2)}>"
    constants = [lanes, int(d != Window()), int(pairs), rows, columns]
    return _launch("UnpoolTile", constants, pooling, threads, 64 if w.step <= 2 and lanes == 1 else 96)


def _in_patches(pooling: Pooling) -> Launch:
    d, h, w = pooling.windows
    rows, columns = ceil_div(h.inputs, ceil_div(h.inputs, 16 if h.taps > 3 else 8)), 4
    across = (w.taps + columns - 2) // w.step + 1
    threads = [d.inputs, ceil_div(h.inputs, rows), ceil_div(w.inputs, columns)]
    return _launch("Unpool", [rows, columns, ceil_div(across, ceil_div(across, 8))], pooling, threads)


def _pooling(operands: Sequence[Operand], rank: int, windows: Sequence[Window], most_lanes: int) -> Pooling:
    planes, (d, h, w) = planes_of(operands, rank, most_lanes), windows
    if rank > 1 or planes.middle > 1:
        return Pooling(operands, planes, windows, [h.inputs * w.inputs, w.inputs, 1])
    # Signals are pooled as the rows of one plane, so that a thread can take several.
    strides = [Strides(0, 0, each.inner, [0, each.outer, each.spatial[2]]) for each in planes.strides]
    signals = Window(planes.outer, planes.outer)
    return Pooling(operands, planes._replace(outer=1, strides=strides), [d, signals, w], [0, 0, 1])


def _most_lanes(operand: Operand) -> int:
    return min(4, 16 // operand.itemsize) if prod(operand.shape) >= TUNED_FROM // 8 else 1


def _suits_strips(d: Window, h: Window, w: Window, planes: Planes) -> bool:
    most = 7 if d != Window() else 5 if planes.channels < 8 else 4
    return d.taps * h.taps * w.taps <= 49 and h.step <= h.taps <= most


def _strip(d: Window, h: Window, planes: Planes) -> tuple[int, int]:
    """A thread's lanes and rows. Longer strips share more rows between overlapping windows, and cost registers."""
    if h.taps == h.step:
        return planes.lanes, 4 if h.taps == 1 else 1 if d.taps > 1 or h.outputs < 8 else 2
    if planes.lanes > 1:
        return (planes.lanes, 2) if h.step > 1 and d.taps == 1 else (2, 4)
    if h.step > 1:
        return 1, 4 if h.outputs > 7 or d.taps > 1 else 2
    return 1, min((7, 8, 10, 12), key=lambda rows: ceil_div(h.outputs, rows) * (rows + h.taps))


def _suits_tiles(windows: Sequence[Window], planes: Planes) -> bool:
    d, h, w = windows
    plain = all(each.dilation == 1 and each.step <= each.taps <= 7 and each.step <= 4 for each in (d, h, w))
    over = prod(ceil_div(each.taps, each.step) for each in (d, h, w))
    if not plain or over > (9 if planes.channels > 1 else 27 if d.taps > 1 else 16):
        return False
    # Along a dense row, the stores of wide tiles, or of tiles on a small plane, fill a part of each sector.
    dense = planes.channels == 1 and planes.outer >= 8
    return not dense or (h.inputs * w.inputs > 100 and (w.taps == 2 or (h.inputs > 1 and (w.step <= 2 or over > 1))))


def _tile(w: Window, planes: Planes) -> tuple[int, int]:
    """A thread's lanes, and the steps that it takes down."""
    if planes.lanes == 1 or w.step == 1:
        return 1, ceil_div(8, w.step) if planes.channels == 1 else 4 if w.step < 3 else 2
    return (planes.lanes, 1) if w.taps == w.step else (2, 2)


def _block(h: Window, w: Window, planes: Planes) -> tuple[int, int, int]:
    """The lanes, rows and columns of a thread's outputs that load the fewest taps."""
    widest = 2 if planes.channels < 8 else 4
    blocks = product(range(1, ceil_div(h.taps, h.step) + 1), range(1, min(ceil_div(w.taps, w.step), widest) + 1))

    def loads(block: tuple[int, int]) -> int:
        along = zip((h, w), block, strict=True)
        return prod(ceil_div(axis.outputs, n) * ((n - 1) * axis.step + axis.taps) for axis, n in along)

    rows, columns = min((block for block in blocks if prod(block) <= 32), key=loads)
    return planes.lanes if rows * columns <= 8 else 1, rows, columns


def _launch(
    template: str,
    constants: Sequence[object],
    pooling: Pooling,
    threads: Ints,
    registers: int = 64,
    *,
    more: Ints = (),
    reach: int = 0,
) -> Launch:
    operands, planes, windows, weights = pooling
    values, indices = planes.strides[0], planes.strides[-1]
    count = planes.outer * planes.middle * planes.inner
    fields: list[Field] = [count * prod(threads), Divisor(planes.inner), Divisor(planes.middle)]
    fields += [*values[:3], *indices[:3]]
    for k, window in enumerate(windows):
        fields += [Divisor(threads[k]), Divisor(window.step), window.inputs, window.outputs, window.taps]
        fields += [window.padding, window.dilation, values.spatial[k], indices.spatial[k], weights[k]]
    reach = max(
        reach,
        count * prod(max(window.inputs, window.outputs) for window in windows),
        *(window.taps * window.dilation for window in windows),
        *(operand.reach for operand in operands),
    )
    source = "max_pool.cu" if len(operands) == 1 else "max_pool_backward.cu"
    fields += [Divisor(windows[2].inputs), *more]
    return launch(source, template, [number_type(operands[0].dtype), *constants], fields, reach, registers)
