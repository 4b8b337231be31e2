"""Roll. Its backward rolls the other way."""

from math import prod

from opconform.gpu_impl.common.gather import Axis, gather, identity_axes
from opconform.gpu_impl.runtime.checks import Ints, check, checked_input_shape, integers
from opconform.gpu_impl.runtime.job import Job, Launch, Operand, Steps

SOURCE = "rearrange/roll.cu"


def forward(input: Operand, shifts: Ints, dims: Ints = ()) -> Job:
    shifts, dims, rank = integers("shifts", shifts), integers("dims", dims), len(input.shape)
    check(len(shifts) == max(len(dims), 1), "there must be a shift for each of dims, or one if there are no dims")
    check(all(-rank <= dim < rank for dim in dims), "each of dims must be an axis of the input")
    if dims:
        return Job(input.shape, input.order(), lambda: _roll_axes(input, shifts, dims))
    return Job(input.shape, tuple(range(rank)), lambda: _roll_flat(input, shifts[0]))


def backward(grad_output: Operand, input_shape: Ints, shifts: Ints, dims: Ints = ()) -> Job:
    checked_input_shape(grad_output, input_shape, lambda input: forward(input, shifts, dims))
    return forward(grad_output, [-shift for shift in integers("shifts", shifts)], dims)


def _roll_axes(input: Operand, shifts: Ints, dims: Ints) -> Launch:
    axes = identity_axes(input)
    for shift, dim in zip(shifts, dims, strict=True):
        before = (axes[dim].before + shift) % axes[dim].size
        axes[dim] = axes[dim]._replace(before=before, mapped=before > 0)
    return gather(SOURCE, "Rotate", input, [axes[k] for k in input.order()])


def _roll_flat(input: Operand, shift: int) -> Launch | Steps:
    """Rolls the elements in row-major order, through a copy if they lie otherwise."""
    count = prod(input.shape)
    flat, axes = Operand(input.dtype, (count,), (1,)), [Axis(count, count, 1, True, shift % count)]
    if input.is_dense(range(len(input.shape))):
        return gather(SOURCE, "Rotate", flat._replace(misalignment=input.misalignment), axes)
    copy = gather(SOURCE, "Rotate", input, identity_axes(input))
    return Steps([(copy, (0, 2)), (gather(SOURCE, "Rotate", flat, axes), (2, 1))], [count * input.itemsize])
