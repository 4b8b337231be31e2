"""im2col and col2im. Each is the other's backward. Columns of a channels-last image lie window by window."""

from math import prod

from opconform.gpu_impl.common.gather import Axis, gather, identity_axes
from opconform.gpu_impl.common.planes import planes_of
from opconform.gpu_impl.common.windows import Window
from opconform.gpu_impl.runtime.checks import Ints, PerAxis, check, check_planes, checked_input_shape, per_axis
from opconform.gpu_impl.runtime.dtypes import COMPLEX_PARTS, FLOATS, WORDS
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import TUNED_FROM, Job, Launch, Operand, ceil_div

_BLOCK = 128
_TURN_BYTES = 128
_MOST_BYTES = 256  # of the columns that one thread stages


def im2col(
    input: Operand, kernel_size: PerAxis, dilation: PerAxis = 1, padding: PerAxis = 0, stride: PerAxis = 1
) -> Job:
    h, w = _windows(input.shape, kernel_size, dilation, padding, stride)
    shape = _columns_shape(input.shape, h, w)
    if input.order(2)[-1] != 1:
        return Job(shape, tuple(range(len(shape))), lambda: _gather_columns(input, h, w, channels_last=False))
    if prod(shape) >= TUNED_FROM and h.taps * w.taps * input.itemsize <= _MOST_BYTES:
        return Job(shape, (0, 2, 1), lambda: _columns_in_tiles(input, h, w))
    return Job(shape, (0, 2, 1), lambda: _gather_columns(input, h, w, channels_last=True))


def im2col_backward(
    grad_output: Operand,
    input_shape: Ints,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Job:
    window = kernel_size, dilation, padding, stride
    shape = checked_input_shape(grad_output, input_shape, lambda input: im2col(input, *window))
    return col2im(grad_output, shape[-2:], *window)


def col2im(
    input: Operand,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Job:
    check(input.dtype in FLOATS or input.dtype in COMPLEX_PARTS, "col2im adds floating or complex numbers")
    check_planes(input.shape, 1)
    sizes = per_axis("output_size", output_size, 2)
    h, w = _windows((1, *sizes), kernel_size, dilation, padding, stride)
    shape = (*input.shape[:-2], input.shape[-2] // (h.taps * w.taps), *sizes)
    fits = _columns_shape(shape, h, w) == input.shape
    check(fits, "the input must have a row for each tap and a column for each window")
    return Job(shape, tuple(range(len(shape))), lambda: _sum_columns(input, shape, h, w))


def col2im_backward(
    grad_output: Operand,
    input_shape: Ints,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Job:
    window = kernel_size, dilation, padding, stride
    checked_input_shape(grad_output, input_shape, lambda input: col2im(input, output_size, *window))
    return im2col(grad_output, *window)


def _gather_columns(input: Operand, h: Window, w: Window, *, channels_last: bool) -> Launch:
    *planes, rows, columns = identity_axes(input)
    sides = (h, rows.stride, 2), (w, columns.stride, 1)  # Unfold knows a row as 2, and a column as 1
    taps = [Axis(each.taps, each.inputs, stride, side, 0, each.dilation) for each, stride, side in sides]
    places = [Axis(each.outputs, each.inputs, stride, side, each.padding, each.step) for each, stride, side in sides]
    axes = [planes[0], *places, planes[1], *taps] if channels_last else [*planes, *taps, *places]
    return gather("rearrange/im2col.cu", "Unfold", input, axes, reach=_padded_reach(input, h, w))


def _columns_in_tiles(input: Operand, h: Window, w: Window) -> Launch:
    column_bytes = h.taps * w.taps * input.itemsize
    most_lanes = next(n for n in (4, 2, 1) if n * input.itemsize <= 16 and n * column_bytes <= _MOST_BYTES)
    planes = planes_of([input], 2, most_lanes)
    turns = max(_TURN_BYTES // (planes.lanes * column_bytes), 1)
    items, strides = planes.outer * h.outputs * w.outputs * planes.inner, planes.strides[0]
    fields: list[Field] = [ceil_div(items, _BLOCK * turns), items, Divisor(planes.inner), strides.outer, strides.inner]
    for side, stride in zip((h, w), strides.spatial[1:], strict=True):
        fields += [Divisor(side.outputs), side.inputs, side.step, side.padding, side.dilation, stride]
    constants = [WORDS[input.itemsize], planes.lanes, h.taps, w.taps, turns]
    reach = max(input.max_offset, _padded_reach(input, h, w), items * planes.lanes * h.taps * w.taps)
    launch = make_launch("rearrange/im2col.cu", "UnfoldTiles", constants, fields, reach, 128)
    return launch.in_tiles(_BLOCK, _BLOCK * turns * planes.lanes * column_bytes)


def _padded_reach(input: Operand, h: Window, w: Window) -> int:
    """Returns a bound on the offset of any tap within its plane, those in the padding included."""
    longest = max(each.taps * each.dilation + each.outputs * each.step + each.padding for each in (h, w))
    return 2 * longest * max(map(abs, input.strides[-2:]))


def _sum_columns(input: Operand, shape: Ints, h: Window, w: Window) -> Launch:
    batch_stride, row_stride, column_stride = (0, *input.strides)[-3:]
    planes, taps, together = prod(shape[:-2]), 1, 1
    if planes >= 8 and prod(shape) >= TUNED_FROM and input.itemsize <= 4:
        taps = min(w.overlap, 8)
        together = 4 if taps > 2 else 8
    fields: list[Field] = [ceil_div(planes, together) * h.inputs * w.inputs, Divisor(shape[-3])]
    fields += [planes, batch_stride, row_stride * h.taps * w.taps]
    for side, inner in ((h, w), (w, Window())):
        fields += [*map(Divisor, (side.inputs, side.step, side.dilation)), side.outputs, side.taps, side.padding]
        fields += [column_stride * inner.outputs, row_stride * inner.taps]
    number = [COMPLEX_PARTS[input.dtype], 2] if input.dtype in COMPLEX_PARTS else [FLOATS[input.dtype], 1]
    reach = max(input.max_offset, prod(shape), h.taps * h.dilation, w.taps * w.dilation)
    return make_launch("rearrange/col2im.cu", "Fold", [*number, together, taps], fields, reach)


def _windows(shape: Ints, kernel_size: PerAxis, dilation: PerAxis, padding: PerAxis, stride: PerAxis) -> list[Window]:
    check_planes(shape, 2)
    given = {"kernel_size": kernel_size, "dilation": dilation, "padding": padding, "stride": stride}
    columns, windows = [per_axis(name, value, 2) for name, value in given.items()], []
    for n, taps, gap, pad, step in zip(shape[-2:], *columns, strict=True):
        check(taps > 0 and step > 0 and gap > 0, "kernel_size, stride and dilation must be positive")
        check(pad >= 0, "padding must not be negative")
        slack = n + 2 * pad - gap * (taps - 1) - 1
        check(slack >= 0, "the window is larger than the padded input")
        windows.append(Window(n, slack // step + 1, taps, step, pad, gap))
    return windows


def _columns_shape(image: Ints, h: Window, w: Window) -> tuple[int, ...]:
    return (*image[:-3], image[-3] * h.taps * w.taps, h.outputs * w.outputs)
