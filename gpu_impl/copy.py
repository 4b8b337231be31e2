"""Launches copy.cu."""

from math import prod

from opconform.gpu_impl.job import WORDS, Divisor, Field, Launch, Operand, launch


def copy_into(out: Operand, order: tuple[int, ...]) -> Launch:
    """From a dense tensor whose axes lie in `order`."""
    axes = [(out.shape[k], out.strides[k]) for k in reversed(order) if out.shape[k] > 1]
    capacity = 5 if len(axes) <= 5 else 64
    fields: list[Field] = [prod(out.shape), len(axes)]
    for length, stride in axes + [(1, 0)] * (capacity - len(axes)):
        fields += [Divisor(length), stride]
    return launch("copy.cu", "Copy", [WORDS[out.itemsize], capacity], fields, out.reach)
