"""What the dispatcher needs from a kind of array."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from opconform.gpu_impl.runtime.job import Job, Launch, Operand

Launcher = Callable[[Sequence[int]], None]  # takes the addresses of the inputs, then of the results


class Loaded(NamedTuple):
    """The addresses that a launch needs besides its buffers. They are valid for as long as this lives."""

    function: int
    context: int
    geometry: int
    table: int
    kept: tuple[Any, ...]


class Runtime(Protocol):
    def identify(self, array: Any) -> tuple[int, Hashable]:
        """Returns the array's address, and a cheap key for everything else that a launch depends on."""

    def describe(self, array: Any) -> tuple[Operand, int]:
        """Returns the array's layout, and the number of its device."""

    def allocator(self, job: Job, dtype: str, device: int) -> Callable[[], tuple[Any, int]]:
        """Returns a function that makes an uninitialised result, and gives it with its address."""

    def load(self, launch: Launch, device: int) -> Loaded: ...

    def launcher(self, launch: Launch, device: int) -> Launcher: ...


def strided_operand(array: Any, address: int) -> Operand:
    """Describes an array with NumPy's attributes, whose strides count bytes."""
    size = array.dtype.itemsize
    if address % size or any(stride % size for stride in array.strides) or not array.dtype.isnative:
        raise ValueError("elements must be aligned to their size, and in native byte order")
    return Operand(array.dtype.name, array.shape, tuple(stride // size for stride in array.strides), address % 16)
