"""Nearest and nearest-exact resizing."""

import numpy as np

from opconform.gpu_impl.common.gather import Axis, gather, identity_axes
from opconform.gpu_impl.common.sum import sum_readers
from opconform.gpu_impl.runtime.checks import Ints, PerAxis, Scales, checked_input_shape, resized_shape
from opconform.gpu_impl.runtime.fields import Bits
from opconform.gpu_impl.runtime.job import Job, Launch, Operand

SOURCE = "resize/nearest.cu"
_MAPS = {"floor": "Nearest<false>", "exact": "Nearest<true>"}


def forward(rank: int, mode: str, input: Operand, output_size: PerAxis, scales: Scales = None) -> Job:
    shape, order = resized_shape(input.shape, rank, output_size, scales), input.order(rank)

    def build() -> Launch:
        axes = identity_axes(input)
        for k, step in enumerate(_steps(input.shape, shape, scales), 2):
            axes[k] = Axis(shape[k], input.shape[k], input.strides[k], True, detail=Bits.of(step))
        return gather(SOURCE, _MAPS[mode], input, [axes[k] for k in order])

    return Job(shape, order, build)


def backward(
    rank: int, mode: str, grad_output: Operand, input_shape: Ints, output_size: PerAxis, scales: Scales = None
) -> Job:
    shape = checked_input_shape(grad_output, input_shape, lambda input: forward(rank, mode, input, output_size, scales))

    def build() -> Launch:
        axes = [
            Axis(shape[k], grad_output.shape[k], 0, True, detail=Bits.of(step), block=Bits.of(1 / step))
            for k, step in enumerate(_steps(shape, grad_output.shape, scales), 2)
        ]
        return sum_readers(SOURCE, _MAPS[mode], grad_output, axes)

    return Job(shape, grad_output.order(rank), build)


def _steps(input_shape: Ints, output_shape: Ints, scales: Scales) -> list[np.float32]:
    if scales is not None:
        return [np.float32(1 / float(scale)) for scale in scales]
    return [np.float32(n) / np.float32(size) for n, size in zip(input_shape[2:], output_shape[2:], strict=True)]
