"""Max pooling. Chooses between the kernels for any window and those compiled for one."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from opconform.gpu_impl.checks import Ints, check, check_gradient, check_planes, integers, per_axis
from opconform.gpu_impl.job import FLOATS, TUNED_FROM, Divisor, Field, Job, Launch, Operand, ceil_div, launch
from opconform.gpu_impl.planes import Planes, planes_of

PerAxis = int | Ints


class Window(NamedTuple):
    inputs: int = 1
    outputs: int = 1
    taps: int = 1
    step: int = 1
    padding: int = 0
    dilation: int = 1


def forward(input: Operand, rank: int, *pooling: PerAxis | None) -> Job:
    check(not input.dtype.startswith("complex"), "complex numbers have no maximum")
    d, h, w = windows = _windows(input.shape, rank, *pooling)

    def build() -> Launch:
        planes = planes_of([input], rank, _most_lanes(input))
        if not _suits_fixed_windows(input.shape, windows):
            return _launch("Pool", [], [input], planes, windows, [d.outputs, h.outputs, w.outputs])
        rows = _strip_rows(d, h, planes.lanes)
        threads = [d.outputs, ceil_div(h.outputs, rows), w.outputs]
        return _launch("PoolStrip", [d.taps, h.taps, w.taps, h.step, rows], [input], planes, windows, threads)

    return Job(_pooled(input.shape, rank, windows), input.order(rank), build, indices=True)


def backward(gradient: Operand, indices: Operand, rank: int, input_shape: Ints, *pooling: PerAxis | None) -> Job:
    shape = integers("input_shape", input_shape)
    d, h, w = windows = _windows(shape, rank, *pooling)
    check_gradient(gradient, shape, _pooled(shape, rank, windows))
    check(gradient.dtype in FLOATS, "complex numbers have no maximum")
    check(indices.dtype == "int64" and indices.shape == gradient.shape, "indices must be int64, shaped as grad_output")

    def build() -> Launch:
        operands = [gradient, indices]
        planes = planes_of(operands, rank, _most_lanes(gradient))
        if not _suits_fixed_windows(shape, windows):
            return _launch("Unpool", [], operands, planes, windows, [d.inputs, h.inputs, w.inputs])
        steps = ceil_div(8 if planes.lanes == 1 else 4 if planes.lanes == 2 or gradient.itemsize < 4 else 2, h.step)
        threads = [d.inputs, ceil_div(h.inputs, steps * h.step), ceil_div(w.inputs, w.step)]
        pairs = w.step == 2 and planes.lanes == planes.inner == 1
        rows = f"Tile<{h.taps},{h.step},{h.padding},{steps},0>"
        columns = f"Tile<{w.taps},{w.step},{w.padding},1,{int(pairs and w.inputs % 2)}>"
        return _launch(
            "UnpoolTile", [int(d != Window()), int(pairs), rows, columns], operands, planes, windows, threads
        )

    return Job(shape, gradient.order(rank), build)


def _windows(shape: Ints, rank: int, *pooling: PerAxis | None) -> list[Window]:
    """Depth, height and width, with trivial windows for the axes that a lower rank lacks."""
    kernel_size, stride, padding, dilation, ceil_mode = pooling
    check_planes(shape, rank)
    given = {
        "kernel_size": kernel_size,
        "stride": kernel_size if stride in (None, (), []) else stride,
        "padding": padding,
        "dilation": dilation,
    }
    windows = [Window()] * (3 - rank)
    for n, taps, step, pad, gap in zip(
        shape[-rank:], *(per_axis(name, value or 0, rank) for name, value in given.items()), strict=True
    ):
        check(taps > 0 and step > 0 and gap > 0, "kernel_size, stride and dilation must be positive")
        check(pad >= 0 and 2 * pad <= taps, "padding must be between 0 and half the kernel size")
        slack = n + 2 * pad - gap * (taps - 1) - 1
        last = min(ceil_div(slack, step), (n + pad - 1) // step) if ceil_mode else slack // step
        check(last >= 0, "the window is larger than the padded input")
        if gap > 1 and gap > n:
            overhanging = range(-pad, min(last * step - pad + 1, 0), step)
            check(all(start % gap < n for start in overhanging), "a dilated window misses the input")
        windows.append(Window(n, last + 1, taps, step, pad, gap))
    return windows


def _pooled(shape: Ints, rank: int, windows: Sequence[Window]) -> tuple[int, ...]:
    return (*shape[:-rank], *(window.outputs for window in windows[-rank:]))


def _most_lanes(operand: Operand) -> int:
    return min(4, 16 // operand.itemsize) if prod(operand.shape) >= TUNED_FROM // 8 else 1


def _strip_rows(d: Window, h: Window, lanes: int) -> int:
    """Longer strips share more rows between overlapping windows, and cost registers."""
    if h.taps == h.step or lanes > 1:
        return 1 if d.taps > 1 else 2
    if h.taps <= 2 * h.step:
        return 4
    return min((8, 10, 12), key=lambda rows: ceil_div(h.outputs, rows) * (rows * h.step + h.taps))


def _suits_fixed_windows(shape: Ints, windows: Sequence[Window]) -> bool:
    d, h, w = windows
    small = (
        d.taps * h.taps * w.taps <= 49
        and max(h.taps, w.taps) <= 7
        and all(axis.step <= min(axis.taps, 3) for axis in (h, w))
    )
    return small and d.dilation == h.dilation == w.dilation == 1 and h.outputs > 2 and prod(shape) >= TUNED_FROM


def _launch(
    template: str,
    constants: Sequence[object],
    operands: Sequence[Operand],
    planes: Planes,
    windows: Sequence[Window],
    threads: Ints,
) -> Launch:
    first = operands[0]
    values, indices = planes.strides[0], planes.strides[-1]
    count = planes.outer * planes.middle * planes.inner
    fields: list[Field] = [count * prod(threads), Divisor(planes.inner), Divisor(planes.middle)]
    for strides in (values, indices):
        fields += [strides.outer, strides.middle, strides.inner]
    for window, along, stride, index_stride in zip(windows, threads, values.spatial, indices.spatial, strict=True):
        fields += [Divisor(along), Divisor(window.step), window.inputs, window.outputs, window.taps]
        fields += [window.padding, window.dilation, stride, index_stride]
    reach = max(
        count * prod(max(window.inputs, window.outputs) for window in windows),
        *(window.taps * window.dilation for window in windows),
        *(operand.reach for operand in operands),
    )
    number = FLOATS.get(first.dtype) or f"{'i' if first.dtype.startswith('int') else 'u'}{8 * first.itemsize}"
    return launch(
        "max_pool.cu" if len(operands) == 1 else "max_unpool.cu",
        template,
        [number, planes.lanes, *constants],
        fields,
        reach,
    )
