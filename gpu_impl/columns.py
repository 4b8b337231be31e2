"""im2col and col2im. Each is the other's backward. Columns of a channels-last image lie window by window."""

from math import prod

from opconform.gpu_impl.checks import Ints, PerAxis, check, check_gradient, check_planes, integers, per_axis
from opconform.gpu_impl.gather import Axis, gather, kept_axes
from opconform.gpu_impl.job import FLOATS, PARTS, TUNED_FROM, Divisor, Field, Job, Launch, Operand, ceil_div, launch
from opconform.gpu_impl.windows import Window


def unfold(input: Operand, *params: PerAxis) -> Job:
    h, w = _windows(input.shape, *params)

    shape, last = _columns_shape(input.shape, h, w), input.order(2)[-1] == 1

    def build() -> Launch:
        *planes, rows, columns = kept_axes(input)
        sides = (h, rows.stride, 2), (w, columns.stride, 1)
        taps = [Axis(each.taps, each.inputs, stride, side, 0, each.dilation) for each, stride, side in sides]
        places = [
            Axis(each.outputs, each.inputs, stride, side, each.padding, each.step) for each, stride, side in sides
        ]
        axes = [planes[0], *places, planes[1], *taps] if last else [*planes, *taps, *places]
        reach = max(each.taps * each.dilation + each.outputs * each.step + each.padding for each in (h, w))
        return gather(
            "rearrange.cu", "Unfold", input, axes, reach=2 * reach * max(abs(rows.stride), abs(columns.stride))
        )

    return Job(shape, (0, 2, 1) if last else tuple(range(len(shape))), build)


def fold(input: Operand, output_size: PerAxis, *params: PerAxis) -> Job:
    check(input.dtype in FLOATS or input.dtype in PARTS, "col2im adds floating or complex numbers")
    shape = _image_shape(input.shape, output_size, *params)
    h, w = _windows(shape, *params)

    def build() -> Launch:
        batch_stride, row_stride, column_stride = (0, *input.strides)[-3:]
        planes = prod(shape[:-2])
        tuned = planes >= 8 and prod(shape) >= TUNED_FROM and input.itemsize <= 4
        taps = min(w.over_an_input, 8) if tuned else 1
        together = 1 if not tuned else 4 if taps > 2 else 8
        fields: list[Field] = [ceil_div(planes, together) * h.inputs * w.inputs, Divisor(shape[-3])]
        fields += [planes, batch_stride, row_stride * h.taps * w.taps]
        for side, inner in ((h, w), (w, Window())):
            fields += [*map(Divisor, (side.inputs, side.step, side.dilation)), side.outputs, side.taps, side.padding]
            fields += [column_stride * inner.outputs, row_stride * inner.taps]
        constants = [PARTS.get(input.dtype) or FLOATS[input.dtype], 1 + (input.dtype in PARTS), together, taps]
        reach = max(input.reach, prod(shape), h.taps * h.dilation, w.taps * w.dilation)
        return launch("col2im.cu", "Fold", constants, fields, reach)

    return Job(shape, tuple(range(len(shape))), build)


def unfold_backward(gradient: Operand, input_shape: Ints, *params: PerAxis) -> Job:
    shape = integers("input_shape", input_shape)
    check_gradient(gradient, shape, _columns_shape(shape, *_windows(shape, *params)))
    return fold(gradient, shape[-2:], *params)


def fold_backward(gradient: Operand, input_shape: Ints, output_size: PerAxis, *params: PerAxis) -> Job:
    shape = integers("input_shape", input_shape)
    check_gradient(gradient, shape, _image_shape(shape, output_size, *params))
    return unfold(gradient, *params)


def _windows(shape: Ints, *params: PerAxis) -> list[Window]:
    check_planes(shape, 2)
    names, windows = ("kernel_size", "dilation", "padding", "stride"), []
    for n, taps, gap, pad, step in zip(shape[-2:], *map(per_axis, names, params, [2] * 4), strict=True):
        check(taps > 0 and step > 0 and gap > 0, "kernel_size, stride and dilation must be positive")
        check(pad >= 0, "padding must not be negative")
        slack = n + 2 * pad - gap * (taps - 1) - 1
        check(slack >= 0, "the window is larger than the padded input")
        windows.append(Window(n, slack // step + 1, taps, step, pad, gap))
    return windows


def _columns_shape(image: Ints, h: Window, w: Window) -> tuple[int, ...]:
    return (*image[:-3], image[-3] * h.taps * w.taps, h.outputs * w.outputs)


def _image_shape(columns: tuple[int, ...], output_size: PerAxis, *params: PerAxis) -> tuple[int, ...]:
    check_planes(columns, 1)
    sizes = per_axis("output_size", output_size, 2)
    h, w = _windows((1, *sizes), *params)
    shape = (*columns[:-2], columns[-2] // (h.taps * w.taps), *sizes)
    check(_columns_shape(shape, h, w) == columns, "the input must have a row for each tap and a column for each window")
    return shape
