"""Max unpooling."""

from math import prod

from opconform.gpu_impl.runtime.checks import Ints, PerAxis, check, check_planes, checked_input_shape, per_axis
from opconform.gpu_impl.runtime.copy import zero_fill
from opconform.gpu_impl.runtime.dtypes import WORDS
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import Job, Launch, Operand, Steps


def forward(rank: int, input: Operand, indices: Operand, output_size: PerAxis) -> Job:
    check(not input.dtype.startswith("complex"), "complex numbers have no maximum")
    sizes = per_axis("output_size", output_size, rank)
    check_planes(input.shape, rank)
    check(indices.dtype == "int64" and indices.shape == input.shape, "indices must be int64, shaped as the input")
    check(all(size > 0 for size in sizes), "output_size must be positive")
    shape, order = (*input.shape[:-rank], *sizes), input.order(rank)

    def build() -> Steps:
        scatter = _launch(input, indices, Operand.dense(input.dtype, shape, order), rank, order, scatters=True)
        return Steps([(zero_fill(prod(shape) * input.itemsize), (2,)), (scatter, (0, 1, 2))])

    return Job(shape, order, build)


def backward(rank: int, grad_output: Operand, indices: Operand, input_shape: Ints, output_size: PerAxis) -> Job:
    shape = checked_input_shape(grad_output, input_shape, lambda input: forward(rank, input, indices, output_size))
    order = grad_output.order(rank)
    result = Operand.dense(grad_output.dtype, shape, order)
    return Job(shape, order, lambda: _launch(result, indices, grad_output, rank, order, scatters=False))


def _launch(small: Operand, indices: Operand, large: Operand, rank: int, order: Ints, *, scatters: bool) -> Launch:
    fields: list[Field] = [prod(small.shape), prod(large.shape[-rank:])]
    for k in reversed(order):
        plane_stride = large.strides[k] if k < len(order) - rank else 0
        fields += [Divisor(small.shape[k]), small.strides[k], indices.strides[k], plane_stride]
    fields += [Divisor(1), 0, 0, 0] * (5 - len(order))
    for k in (-1, -2, -3):
        fields += [Divisor(large.shape[k]), large.strides[k]] if -k <= rank else [Divisor(1), 0]
    reach = max(small.max_offset, indices.max_offset, large.max_offset)
    return make_launch("pool/max_unpool.cu", "Unpool", [WORDS[small.itemsize], int(scatters)], fields, reach)
