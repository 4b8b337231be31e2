"""Max unpooling."""

from math import prod

from opconform.gpu_impl.checks import Ints, PerAxis, check, check_gradient, check_planes, integers, per_axis
from opconform.gpu_impl.job import WORDS, Divisor, Field, Job, Launch, Operand, Steps, launch, zeros


def forward(input: Operand, indices: Operand, rank: int, output_size: PerAxis) -> Job:
    check(not input.dtype.startswith("complex"), "complex numbers have no maximum")
    shape, order = _unpooled(input.shape, indices, rank, output_size), input.order(rank)

    def build() -> Steps:
        scatter = _launch(input, indices, Operand.dense(input.dtype, shape, order), rank, order, scatters=True)
        return Steps([(zeros(prod(shape) * input.itemsize), (2,)), (scatter, (0, 1, 2))])

    return Job(shape, order, build)


def backward(gradient: Operand, indices: Operand, rank: int, input_shape: Ints, output_size: PerAxis) -> Job:
    shape, order = integers("input_shape", input_shape), gradient.order(rank)
    check_gradient(gradient, shape, _unpooled(shape, indices, rank, output_size))
    check(not gradient.dtype.startswith("complex"), "complex numbers have no maximum")
    return Job(
        shape,
        order,
        lambda: _launch(Operand.dense(gradient.dtype, shape, order), indices, gradient, rank, order, scatters=False),
    )


def _unpooled(shape: tuple[int, ...], indices: Operand, rank: int, output_size: PerAxis) -> tuple[int, ...]:
    sizes = per_axis("output_size", output_size, rank)
    check_planes(shape, rank)
    check(indices.dtype == "int64" and indices.shape == shape, "indices must be int64, shaped as the input")
    check(all(size > 0 for size in sizes), "output_size must be positive")
    return (*shape[:-rank], *sizes)


def _launch(small: Operand, indices: Operand, large: Operand, rank: int, order: Ints, *, scatters: bool) -> Launch:
    fields: list[Field] = [prod(small.shape), prod(large.shape[-rank:])]
    for k in reversed(order):
        plane_stride = large.strides[k] if k < len(order) - rank else 0
        fields += [Divisor(small.shape[k]), small.strides[k], indices.strides[k], plane_stride]
    fields += [Divisor(1), 0, 0, 0] * (5 - len(order))
    for k in (-1, -2, -3):
        fields += [Divisor(large.shape[k]), large.strides[k]] if -k <= rank else [Divisor(1), 0]
    reach = max(small.reach, indices.reach, large.reach)
    return launch("max_unpool.cu", "ByIndex", [WORDS[small.itemsize], int(scatters)], fields, reach)
