"""Nearest and nearest-exact resizing."""

import numpy as np

from opconform.gpu_impl.checks import Ints, Scales, check_gradient, integers, resized_sizes
from opconform.gpu_impl.gather import Axis, gather, kept_axes
from opconform.gpu_impl.job import Bits, Job, Launch, Operand
from opconform.gpu_impl.sum import sum_readers

SOURCE = "upsample.cu"


def forward(input: Operand, map: str, rank: int, output_size: int | Ints, scales: Scales) -> Job:
    sizes = resized_sizes(input.shape, rank, output_size, scales)
    order = input.order(rank)

    def launch() -> Launch:
        axes = kept_axes(input)
        for k, step in enumerate(_steps(input.shape, sizes, scales), 2):
            axes[k] = Axis(sizes[k - 2], input.shape[k], input.strides[k], True, detail=Bits.of(step))
        return gather(SOURCE, map, input, [axes[k] for k in order])

    return Job((*input.shape[:2], *sizes), order, launch)


def backward(gradient: Operand, map: str, rank: int, input_shape: Ints, output_size: int | Ints, scales: Scales) -> Job:
    shape = integers("input_shape", input_shape)
    sizes = resized_sizes(shape, rank, output_size, scales)
    check_gradient(gradient, shape, (*shape[:2], *sizes))

    def launch() -> Launch:
        axes = [
            Axis(n, size, 0, True, detail=Bits.of(step), block=Bits.of(1 / step))
            for n, size, step in zip(shape[2:], sizes, _steps(shape, sizes, scales), strict=True)
        ]
        return sum_readers(SOURCE, map, gradient, axes)

    return Job(shape, gradient.order(rank), launch)


def _steps(shape: Ints, sizes: Ints, scales: Scales) -> list[np.float32]:
    if scales is not None:
        return [np.float32(1 / float(scale)) for scale in scales]
    return [np.float32(n) / np.float32(size) for n, size in zip(shape[2:], sizes, strict=True)]
