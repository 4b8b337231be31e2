"""Argument checks that the launchers share. Whatever is invalid is refused before a launch."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from opconform.gpu_impl.runtime.dtypes import FLOATS
from opconform.gpu_impl.runtime.job import Job, Operand

Ints = Sequence[int]
PerAxis = int | Ints
Scales = Sequence[float] | None


def check(holds: object, message: str) -> None:
    if not holds:
        raise ValueError(message)


def integers(name: str, values: Ints, count: int | None = None) -> tuple[int, ...]:
    if not hasattr(values, "__len__"):
        raise ValueError(f"{name} must be a sequence of integers")
    if count is not None and len(values) != count:
        raise ValueError(f"{name} must have {count} entries")
    return tuple([value if type(value) is int else _integer(value) for value in values])


def _integer(value: Any) -> Any:
    symbolic = hasattr(value, "node")  # under torch.compile; converting it would fix its value
    return value if symbolic else operator.index(value)


def per_axis(name: str, value: int | Ints, rank: int) -> tuple[int, ...]:
    """Returns a value for each axis. A single one, in a sequence or not, serves them all."""
    if type(value) is list and list(map(type, value)) == [int] * rank:  # as PyTorch's dispatcher gives them
        return tuple(value)
    values = value if isinstance(value, Sequence) else [value]
    return integers(name, [*values] * rank if len(values) == 1 else values, rank)


def check_planes(shape: Ints, rank: int, *, allow_empty: bool = False) -> None:
    if len(shape) not in (rank + 1, rank + 2):
        raise ValueError(f"the input must have {rank + 1} or {rank + 2} axes")
    check(allow_empty or all(n > 0 for n in shape[-rank - 1 :]), "only the batch axis may be empty")


def check_gradient(gradient: Operand, output_shape: Ints) -> None:
    check(gradient.dtype in FLOATS or "complex" in gradient.dtype, "a gradient must be floating or complex")
    if gradient.shape != tuple(output_shape):
        raise ValueError(f"grad_output has shape {gradient.shape}, but the output has {tuple(output_shape)}")


def checked_input_shape(gradient: Operand, input_shape: Ints, forward: Callable[[Operand], Job]) -> tuple[int, ...]:
    """Returns the shape, once the forward has accepted an input of it and the gradient has matched the result."""
    shape = integers("input_shape", input_shape)
    check(all(n >= 0 for n in shape), "input_shape must not be negative")
    check_gradient(gradient, forward(Operand(gradient.dtype, shape, (0,) * len(shape))).shape)
    return shape


def resized_shape(shape: Ints, rank: int, output_size: PerAxis, scales: Scales) -> tuple[int, ...]:
    sizes = per_axis("output_size", output_size, rank)
    check(len(shape) == rank + 2, f"the input must have {rank + 2} axes")
    check_planes(shape, rank)
    check(all(size > 0 for size in sizes), "output_size must be positive")
    if scales is not None:
        listed = isinstance(scales, list | tuple) and len(scales) == rank
        check(listed and all(1e-30 < s < 1e30 for s in scales), f"scales must be a list of {rank} positive numbers")
    return (*shape[:2], *sizes)
