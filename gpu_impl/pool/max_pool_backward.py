"""The backward of max pooling. Chooses between the kernel for any window and those compiled for one."""

from collections.abc import Sequence
from math import prod

from opconform.gpu_impl.common.planes import Planes, planes_of
from opconform.gpu_impl.common.tiles import SECTOR
from opconform.gpu_impl.common.windows import Window, adaptive_windows, pool_windows, pooled_shape
from opconform.gpu_impl.pool.geometry import Pooling, most_lanes, pool_launch, pooling_of
from opconform.gpu_impl.pool.max_pool_backward_tiles import backward_in_tiles
from opconform.gpu_impl.runtime.checks import Ints, PerAxis, check, check_gradient, integers
from opconform.gpu_impl.runtime.dtypes import FLOATS
from opconform.gpu_impl.runtime.job import TILED_FROM, TUNED_FROM, Job, Launch, Operand, ceil_div, even_share


def backward(
    rank: int,
    grad_output: Operand,
    indices: Operand,
    input_shape: Ints,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> Job:
    shape = integers("input_shape", input_shape)
    windows = pool_windows(shape, rank, kernel_size, stride, padding, dilation, ceil_mode)
    return _job(grad_output, indices, shape, rank, windows)


def adaptive(rank: int, grad_output: Operand, indices: Operand, input_shape: Ints, output_size: PerAxis) -> Job:
    shape = integers("input_shape", input_shape)
    return _job(grad_output, indices, shape, rank, adaptive_windows(shape, rank, output_size))


def _job(gradient: Operand, indices: Operand, shape: tuple[int, ...], rank: int, windows: Sequence[Window]) -> Job:
    check_gradient(gradient, pooled_shape(shape, rank, windows))
    check(gradient.dtype in FLOATS, "complex numbers have no maximum")
    check(indices.dtype == "int64" and indices.shape == gradient.shape, "indices must be int64, shaped as grad_output")
    return Job(shape, gradient.order(rank), lambda: _choose_kernel([gradient, indices], rank, windows, prod(shape)))


def _choose_kernel(operands: Sequence[Operand], rank: int, windows: Sequence[Window], count: int) -> Launch:
    planes, tuned = planes_of(operands, rank, most_lanes(operands[0])), count >= TUNED_FROM
    gradient, indices = operands
    in_tiles = count >= TILED_FROM and 0 not in gradient.shape and _suits_tiles(windows, planes, gradient.itemsize)
    if in_tiles and (launch := backward_in_tiles(gradient, indices, windows[-rank:])):
        return launch
    if tuned and _suits_patches(windows, planes):
        return _in_patches(operands, rank, windows, planes)
    if tuned and rank > 1 and windows[1].span <= 16 and _overlap(windows) > 9:
        return _in_strips(pooling_of(operands, rank, windows, 1))
    together = 8 // planes.lanes if tuned and planes.outer >= 8 else 1
    groups, threads = 4, [each.inputs for each in windows]
    grouped = planes._replace(outer=ceil_div(planes.outer, together * groups))
    pooling = Pooling(operands, grouped, windows, [windows[1].inputs * windows[2].inputs, windows[2].inputs, 1])
    more = [planes.outer, groups]
    return pool_launch("PoolGradientPoint", [planes.lanes, together], pooling, threads, more=more, reach=2 * count)


def _overlap(windows: Sequence[Window]) -> int:
    """Returns the most windows that can choose one input. Adaptive ones do not count."""
    return prod(ceil_div(each.taps, each.step) for each in windows)


def _suits_tiles(windows: Sequence[Window], planes: Planes, itemsize: int) -> bool:
    # Many channels are stored in whole sectors without shared memory.
    narrow, adaptive = planes.channels * itemsize < SECTOR or planes.lanes == 1, not windows[-1].taps
    return planes.channels < 8 or (windows[0].inputs == 1 and (adaptive or (narrow and _overlap(windows) == 1)))


def _suits_patches(windows: Sequence[Window], planes: Planes) -> bool:
    (d, h, w), over = windows, _overlap(windows)
    plain = all(each.dilation == 1 and each.step <= each.taps <= 7 and each.step <= 4 for each in windows)
    if not plain or over > (9 if planes.channels > 1 else 27 if d.taps > 1 else 16):
        return False
    # Along a dense row, the stores of wide patches, or of patches on a small plane, fill a part of each sector.
    dense = planes.channels == 1 and planes.outer >= 8
    return not dense or (h.inputs * w.inputs > 100 and (w.taps == 2 or (h.inputs > 1 and (w.step <= 2 or over > 1))))


def _in_patches(operands: Sequence[Operand], rank: int, windows: Sequence[Window], planes: Planes) -> Launch:
    lanes, steps = _patch_size(windows[2], planes)
    pooling = pooling_of(operands, rank, windows, lanes)
    d, h, w = pooling.windows
    threads = [d.inputs, ceil_div(h.inputs, steps * h.step), ceil_div(w.inputs, w.step)]
    pairs = w.step == 2 and planes.channels == 1
    rows = f"Patch<{h.taps},{h.step},{h.padding},{steps},0>"
    columns = f"Patch<{w.taps},{w.step},{w.padding},1,{int(pairs and w.inputs % 2)}>"
    constants = [lanes, int(d != Window()), int(pairs), rows, columns]
    return pool_launch("PoolGradientPatch", constants, pooling, threads, 64 if w.step <= 2 and lanes == 1 else 96)


def _patch_size(w: Window, planes: Planes) -> tuple[int, int]:
    """Returns a thread's lanes, and the steps that it takes down."""
    if planes.lanes == 1 or w.step == 1:
        return 1, ceil_div(8, w.step) if planes.channels == 1 else 4 if w.step < 3 else 2
    return (2, 1) if w.taps == w.step else (2, 2)


def _in_strips(pooling: Pooling) -> Launch:
    d, h, w = pooling.windows
    strip = even_share(h.inputs, 96)
    columns = min(w.inputs, 4 if pooling.operands[0].itemsize <= 4 else 2)  # a block has 48 KiB for its rings
    across = min((w.span + columns - 2) // w.step + 1, w.outputs)
    pixel = pooling.planes.channels
    constant = 1 < pixel <= 2**16 and all(each.spatial[2] == pixel for each in pooling.planes.strides)
    constants = [h.span, columns, even_share(across, 32), pixel if constant else 0]
    threads = [d.inputs, ceil_div(h.inputs, strip), ceil_div(w.inputs, columns)]
    return pool_launch("PoolGradientStrip", constants, pooling, threads, 128, more=[strip])
