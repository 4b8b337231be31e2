"""Nearest and nearest-exact resizing."""

from collections.abc import Sequence

import numpy as np

from opconform.gpu_impl.checks import Ints, check, check_gradient, check_planes, integers, per_axis
from opconform.gpu_impl.gather import Axis, gather, kept_axes
from opconform.gpu_impl.job import Bits, Job, Launch, Operand
from opconform.gpu_impl.sum import sum_readers

SOURCE = "upsample.cu"
Scales = Sequence[float] | None


def forward(input: Operand, map: str, output_size: int | Ints, scales: Scales) -> Job:
    sizes = _checked(input.shape, output_size, scales)
    order = input.order(2)

    def launch() -> Launch:
        axes = kept_axes(input)
        for k, step in enumerate(_steps(input.shape, sizes, scales), 2):
            axes[k] = Axis(sizes[k - 2], input.shape[k], input.strides[k], True, detail=_bits(step))
        return gather(SOURCE, map, input, [axes[k] for k in order])

    return Job((*input.shape[:2], *sizes), order, launch)


def backward(gradient: Operand, map: str, input_shape: Ints, output_size: int | Ints, scales: Scales) -> Job:
    shape = integers("input_shape", input_shape)
    sizes = _checked(shape, output_size, scales)
    check_gradient(gradient, shape, (*shape[:2], *sizes))

    def launch() -> Launch:
        axes = [
            Axis(n, size, 0, True, detail=_bits(step), block=_bits(1 / step))
            for n, size, step in zip(shape[2:], sizes, _steps(shape, sizes, scales), strict=True)
        ]
        return sum_readers(SOURCE, map, gradient, axes)

    return Job(shape, gradient.order(2), launch)


def _checked(shape: Ints, output_size: int | Ints, scales: Scales) -> tuple[int, ...]:
    sizes = per_axis("output_size", output_size, 2)
    check(len(shape) == 4, "the input must have 4 axes")
    check_planes(shape, 2)
    check(all(size > 0 for size in sizes), "output_size must be positive")
    if scales is not None:
        two = isinstance(scales, list | tuple) and len(scales) == 2
        check(two and all(1e-30 < scale < 1e30 for scale in scales), "scales must be a list of 2 positive numbers")
    return sizes


def _steps(shape: Ints, sizes: Ints, scales: Scales) -> list[np.float32]:
    if scales is not None:
        return [np.float32(1 / float(scale)) for scale in scales]
    return [np.float32(n) / np.float32(size) for n, size in zip(shape[2:], sizes, strict=True)]


def _bits(number: np.floating) -> Bits:
    return Bits(int(np.float32(number).view(np.uint32)))
