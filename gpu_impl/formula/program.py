"""The tensors of a call that takes several launches, and the list of those launches."""

from collections.abc import Callable, Sequence
from math import prod
from numbers import Real
from typing import NamedTuple

import numpy as np

from opconform.gpu_impl.runtime.checks import Ints, check, integers
from opconform.gpu_impl.runtime.job import Job, Launch, Operand, Steps

DTYPES = ("float16", "bfloat16", "float32", "float64")


class Tensor(NamedTuple):
    """A view of one buffer of a call. Its first element is `start` elements into the buffer."""

    buffer: int
    operand: Operand
    start: int = 0

    def viewed(self, shape: Ints, strides: Ints) -> "Tensor":
        return self._replace(operand=self.operand._replace(shape=tuple(shape), strides=tuple(strides)))

    def spread(self, shape: Ints, axes: Ints) -> "Tensor":
        """Returns a view of this shape, in which the tensor's own axes are `axes`. It is broadcast along the others."""
        own = zip(axes, self.operand.shape, self.operand.strides, strict=True)
        strides = {axis: stride for axis, size, stride in own if size != 1}
        return self.viewed(shape, [strides.get(axis, 0) for axis in range(len(shape))])


class Program:
    """Collects launches. Buffers are numbered as Steps has them: the inputs, the results, and then scratch."""

    def __init__(self, inputs: Sequence[Operand], results: Sequence[Operand]) -> None:
        tensors = [Tensor(buffer, operand) for buffer, operand in enumerate([*inputs, *results])]
        self.inputs, self.results = tensors[: len(inputs)], tensors[len(inputs) :]
        self._launches: list[tuple[Launch, tuple[int, ...]]] = []
        self._scratch: list[int] = []

    def scratch(self, dtype: str, shape: Ints) -> Tensor:
        operand = row_major(dtype, shape)
        self._scratch.append(prod(shape) * operand.itemsize)
        return Tensor(len(self.inputs) + len(self.results) + len(self._scratch) - 1, operand)

    def add(self, launch: Launch, *tensors: Tensor | None) -> None:
        """Adds a launch, unless it has no work. The kernel must not touch a tensor that is None."""
        if launch.workers:
            self._launches.append((launch, tuple(each.buffer if each else 0 for each in tensors)))

    def include(self, job: Job, *inputs: Tensor) -> Tensor:
        """Adds the launches of another family's job, and returns its result, which must be row-major."""
        result = self.scratch(inputs[0].operand.dtype, job.shape)
        if prod(job.shape):
            steps = job.launch()
            assert isinstance(steps, Steps)
            tensors = [*inputs, result, *(self.scratch("uint8", [size]) for size in steps.scratch)]
            for launch, buffers in steps.launches:
                self.add(launch, *(tensors[k] for k in buffers))
        return result

    def steps(self) -> Steps:
        return Steps(self._launches, self._scratch)


def job_of(
    build: Callable[[Program], object],
    inputs: Sequence[Operand | None],
    shape: Ints,
    order: Ints,
    *further: Ints,
) -> Job:
    """Returns the job whose launches `build` adds to a program. Absent inputs are left out of that."""
    present = [each for each in inputs if each is not None]

    def launch() -> Steps:
        dtype = present[0].dtype
        results = [Operand.dense(dtype, tuple(shape), order), *(row_major(dtype, each) for each in further)]
        program = Program(present, results)
        build(program)
        return program.steps()

    return Job(tuple(shape), tuple(order), launch, further=tuple(map(tuple, further)))


def row_major(dtype: str, shape: Ints) -> Operand:
    return Operand.dense(dtype, tuple(shape), range(len(shape)))


def memory_order(operand: Operand) -> tuple[int, ...]:
    """Returns the axes as they lie in memory, outermost first. A tensor that is broadcast counts as row-major."""
    long = [axis for axis, size in enumerate(operand.shape) if size != 1]
    if any(operand.strides[axis] == 0 for axis in long):
        return tuple(range(len(operand.shape)))
    by_stride = iter(sorted(long, key=lambda axis: -abs(operand.strides[axis])))
    return tuple(next(by_stride) if axis in long else axis for axis in range(len(operand.shape)))


def arithmetic_of(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


def number_field(dtype: str, value: float) -> bytes:
    """Returns a Number of functions.cuh, for arithmetic on tensors of this dtype."""
    with np.errstate(over="ignore"):
        return np.array([value], arithmetic_of(dtype)).tobytes().ljust(8, b"\0")


def check_floats(*given: Operand | None) -> None:
    dtypes = [each.dtype for each in given if each is not None]
    check(dtypes[0] in DTYPES, f"the dtype must be one of {', '.join(DTYPES)}")
    check(len(set(dtypes)) == 1, "the tensors must have the same dtype")


def checked_real(name: str, value: object) -> float:
    if not isinstance(value, Real):
        raise ValueError(f"{name} must be a number")
    return float(value)


def checked_axes(operand: Operand, dims: Ints) -> tuple[int, ...]:
    """Returns the axes in order, or all for no dims. A scalar takes the dims of a vector, but has no axis."""
    rank = max(len(operand.shape), 1)
    given = integers("dim", dims) or range(rank)
    check(all(-rank <= dim < rank for dim in given), f"dim must be from {-rank} to {rank - 1}")
    axes = sorted({dim % rank for dim in given})
    check(len(axes) == len(given), "dim must not name an axis twice")
    return tuple(axes) if operand.shape else ()
