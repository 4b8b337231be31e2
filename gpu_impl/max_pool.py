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
    (d, h, w), lanes, tuned = pooling.windows, pooling.planes.lanes, prod(input.shape) >= TUNED_FROM
    if tuned and _suits_strips(d, h, w):
        rows = _strip_rows(d, h, w, pooling.planes)
        constants = [lanes, indices, d.taps, h.taps, w.taps, h.step, rows]
        return _launch("PoolStrip", constants, pooling, [d.outputs, ceil_div(h.outputs, rows), w.outputs])
    if tuned and d == Window() and all(0 < each.taps <= 16 and each.dilation == 1 for each in (h, w)):
        lanes, rows, columns = _block(h, w, pooling.planes)
        constants = [lanes, indices, h.taps, h.step, rows, w.taps, w.step, columns]
        threads = [1, ceil_div(h.outputs, rows), ceil_div(w.outputs, columns)]
        return _launch("PoolBlock", constants, _pooling([input], rank, windows, lanes), threads)
    return _launch("Pool", [lanes, indices], pooling, [d.outputs, h.outputs, w.outputs])


def _backward(operands: Sequence[Operand], rank: int, windows: Sequence[Window], count: int) -> Launch:
    pooling = _pooling(operands, rank, windows, _most_lanes(operands[0]))
    (d, h, w), planes = pooling.windows, pooling.planes
    if count >= TUNED_FROM and _suits_tiles(d, h, w):
        steps = _tile_steps(h, planes, operands[0].itemsize)
        threads = [d.inputs, ceil_div(h.inputs, steps * h.step), ceil_div(w.inputs, w.step)]
        pairs = w.step == 2 and planes.lanes == planes.inner == 1
        tile_rows = f"Tile<{h.taps},{h.step},{h.padding},{steps},0>"
        tile_columns = f"Tile<{w.taps},{w.step},{w.padding},1,{int(pairs and w.inputs % 2)}>"
        constants = [planes.lanes, int(d != Window()), int(pairs), tile_rows, tile_columns]
        return _launch("UnpoolTile", constants, pooling, threads)
    if count >= TUNED_FROM and _suits_patches(d, h, w):
        rows, columns, together = _patch(h, w, planes)
        threads = [d.inputs, ceil_div(h.inputs, rows), ceil_div(w.inputs, columns)]
        return _launch("Unpool", [rows, columns, together], _pooling(operands, rank, windows, 1), threads)
    planes = planes_of(operands, rank, _most_lanes(operands[0]))
    together, groups = _point_planes(planes) if count >= TUNED_FROM else (1, 1)
    pooling = Pooling(operands, planes, windows, [windows[1].inputs * w.inputs, w.inputs, 1])
    threads = [each.inputs for each in windows]
    return _launch("UnpoolPoint", [planes.lanes, together], pooling, threads, together * groups, [planes.outer, groups])


def _suits_patches(d: Window, h: Window, w: Window) -> bool:
    return h.taps * w.taps > 4 * h.step * w.step


def _point_planes(planes: Planes) -> tuple[int, int]:
    together = 8 // planes.lanes
    return together if planes.outer >= together else 1, 2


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


def _is_small(d: Window, h: Window, w: Window) -> bool:
    plain = all(axis.taps and axis.dilation == 1 for axis in (d, h, w))
    return plain and d.taps * h.taps * w.taps <= 49 and max(h.taps, w.taps) <= 7


def _suits_strips(d: Window, h: Window, w: Window) -> bool:
    return _is_small(d, h, w) and h.step <= h.taps and (d != Window() or h.taps <= 5)


def _suits_tiles(d: Window, h: Window, w: Window) -> bool:
    over = ceil_div(h.taps, h.step) * ceil_div(w.taps, w.step)
    return _is_small(d, h, w) and all(axis.step <= min(axis.taps, 4) for axis in (h, w)) and over <= 16


def _strip_rows(d: Window, h: Window, w: Window, planes: Planes) -> int:
    """Longer strips share more rows between overlapping windows, and cost registers."""
    if h.taps == 1:
        return 4
    if h.taps == h.step or planes.lanes > 1:
        return 1 if d.taps > 1 else 2
    if h.taps <= 2 * h.step:
        return 4
    return min((7, 8, 10, 12), key=lambda rows: ceil_div(h.outputs, rows) * (rows * h.step + h.taps))


def _tile_steps(h: Window, planes: Planes, itemsize: int) -> int:
    return ceil_div(8 if planes.lanes == 1 else 4 if planes.lanes == 2 or itemsize < 4 else 2, h.step)


def _block(h: Window, w: Window, planes: Planes) -> tuple[int, int, int]:
    """The lanes, rows and columns of a thread's outputs that load the fewest taps."""
    widest = 2 if planes.inner * planes.lanes == 1 else 4
    blocks = product(range(1, ceil_div(h.taps, h.step) + 1), range(1, min(ceil_div(w.taps, w.step), widest) + 1))

    def loads(block: tuple[int, int]) -> int:
        along = zip((h, w), block, strict=True)
        return prod(ceil_div(axis.outputs, n) * ((n - 1) * axis.step + axis.taps) for axis, n in along)

    rows, columns = min((block for block in blocks if prod(block) <= 32), key=loads)
    return planes.lanes if rows * columns <= 8 else 1, rows, columns


def _patch(h: Window, w: Window, planes: Planes) -> tuple[int, int, int]:
    """The rows and columns of a thread's inputs. Neighbouring threads should still read neighbouring windows."""
    windows = (w.taps + 2) // w.step + 1
    return ceil_div(h.inputs, ceil_div(h.inputs, 8 if h.taps < 9 else 12)), 4, ceil_div(windows, ceil_div(windows, 8))


def _registers(template: str) -> int:
    return 128 if template == "PoolBlock" else 64


def _launch(
    template: str, constants: Sequence[object], pooling: Pooling, threads: Ints, planes_each: int = 1, more: Ints = ()
) -> Launch:
    operands, planes, windows, weights = pooling
    values, indices = planes.strides[0], planes.strides[-1]
    count = planes.outer * planes.middle * planes.inner
    channels = planes.channel_fields(operands[0].itemsize, any(each.taps > each.step for each in windows))
    fields: list[Field] = [
        count // planes.outer * ceil_div(planes.outer, planes_each) * prod(threads),
        *channels,
        Divisor(planes.middle),
    ]
    fields += [*values[:3], *indices[:3]]
    for k, window in enumerate(windows):
        fields += [Divisor(threads[k]), Divisor(window.step), window.inputs, window.outputs, window.taps]
        fields += [window.padding, window.dilation, values.spatial[k], indices.spatial[k], weights[k]]
    reach = max(
        count * prod(max(window.inputs, window.outputs) for window in windows),
        *(window.taps * window.dilation for window in windows),
        *(operand.reach for operand in operands),
    )
    source = "max_pool.cu" if len(operands) == 1 else "max_pool_backward.cu"
    fields += [Divisor(windows[2].inputs), *more]
    return launch(source, template, [number_type(operands[0].dtype), *constants], fields, reach, _registers(template))
