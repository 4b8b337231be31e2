"""Launches copy.cu, which copies a result into an `out` or clears one."""

from math import prod

from opconform.gpu_impl.runtime.dtypes import WORDS
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import Launch, Operand, ceil_div


def copy_into(out: Operand, order: tuple[int, ...]) -> Launch:
    """Returns a copy from a dense tensor whose axes lie in `order`."""
    axes = [(out.shape[k], out.strides[k]) for k in reversed(order) if out.shape[k] > 1]
    capacity = 5 if len(axes) <= 5 else 64
    fields: list[Field] = [prod(out.shape), len(axes)]
    for length, stride in axes + [(1, 0)] * (capacity - len(axes)):
        fields += [Divisor(length), stride]
    return make_launch("runtime/copy.cu", "Copy", [WORDS[out.itemsize], capacity], fields, out.max_offset)


def zero_fill(size: int) -> Launch:
    return make_launch("runtime/copy.cu", "Zero", [], [ceil_div(size, 16), size], size)
