"""What a planner is given, and what it returns. Planners see sizes and strides, never memory."""

from collections.abc import Callable, Sequence
from operator import mul
from typing import Any, NamedTuple

import numpy.typing as npt

from opconform.gpu_impl.runtime.dtypes import ITEMSIZES

Array = npt.NDArray[Any]

BLOCK = 128
BUFFERS = 7  # that one launch can have, as in kernel.cuh
TUNED_FROM = 2048  # elements; a smaller tensor is not worth compiling a kernel for its window or its layout
TILED_FROM = 2**14  # nor a smaller one worth cutting into tiles


class Operand(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    misalignment: int = 0  # the address, modulo 16

    @classmethod
    def dense(cls, dtype: str, shape: tuple[int, ...], order: Sequence[int]) -> "Operand":
        return cls(dtype, shape, _dense_strides(shape, order))

    @property
    def itemsize(self) -> int:
        return ITEMSIZES[self.dtype]

    def is_dense(self, order: Sequence[int]) -> bool:
        strides = _dense_strides(self.shape, order)
        if self.strides == strides:
            return True
        return all(got == dense or n == 1 for n, got, dense in zip(self.shape, self.strides, strides, strict=True))

    @property
    def max_offset(self) -> int:
        if 0 in self.shape:
            return sum(max(n - 1, 0) * abs(stride) for n, stride in zip(self.shape, self.strides, strict=True))
        steps = list(map(abs, self.strides))
        return sum(map(mul, self.shape, steps)) - sum(steps)

    def order(self, spatial: int | None = None) -> tuple[int, ...]:
        """Returns a result's axes, outermost first: channels-last if this tensor is, and otherwise row-major."""
        rank = len(self.shape)
        return order_of(rank, rank >= 3 and spatial in (None, rank - 2) and self._has_channels_innermost())

    def _has_channels_innermost(self) -> bool:
        _, shape, strides, _ = self
        if not (shape[1] > 1 and strides[1] > 0):
            return False
        is_one_pixel = True
        for axis in range(2, len(shape)):
            if shape[axis] > 1:
                if strides[axis] <= strides[1]:
                    return False
                is_one_pixel = False
        return not is_one_pixel or bool(strides[1] < strides[-1])


class Kernel(NamedTuple):
    """One instantiation of a template."""

    source: str
    expression: str
    geometry_bytes: int
    registers: int = 64  # the most for one thread; with 64, half of a multiprocessor's threads fit
    block: int = BLOCK
    tiled: bool = False  # whether a block works on one tile together, and not each thread on its own
    geometry: bytes = b""  # if it is compiled in

    @property
    def name(self) -> str:
        return self.expression.partition("<")[0]

    @property
    def entry(self) -> str:
        return f"opconform_{self.name}"


class Launch(NamedTuple):
    kernel: Kernel
    workers: int  # threads, or tiles
    geometry: bytes
    table: bytes = b""
    shared: int = 0  # bytes
    threads: int = BLOCK  # of a block; tiles may have fewer than their kernel allows
    read_ahead: bytes = bytes(16)  # the fields of read_ahead.cuh; by default, no block reads ahead

    @property
    def blocks(self) -> int:
        return self.workers if self.kernel.tiled else ceil_div(self.workers, self.kernel.block)

    @property
    def cache_weight(self) -> int:
        """Returns how many ordinary launches this counts as in a cache. A long axis has megabytes of weights."""
        return 1 + len(self.table) // 2**16

    def in_tiles(self, block: int, shared: int, threads: int = 0) -> "Launch":
        kernel = self.kernel._replace(block=block, tiled=True)
        return self._replace(kernel=kernel, shared=shared, threads=threads or block)

    def specialised(self) -> "Launch":
        return self._replace(kernel=self.kernel._replace(block=self.threads, geometry=self.geometry))


class Steps(NamedTuple):
    """Launches that run in order, each with the numbers of its buffers: first inputs, then results, then scratch."""

    launches: Sequence[tuple[Launch, tuple[int, ...]]]
    scratch: Sequence[int] = ()  # bytes

    @property
    def cache_weight(self) -> int:
        return sum(each.cache_weight for each, _ in self.launches) or 1

    def specialised(self) -> "Steps":
        return self._replace(launches=[(each.specialised(), buffers) for each, buffers in self.launches])


class Job(NamedTuple):
    """A valid call and its dense result. `launch` is deferred, since tracing needs the shape alone."""

    shape: tuple[int, ...]
    order: tuple[int, ...]
    launch: Callable[[], Launch | Steps]
    indices: bool = False  # whether a second result holds the indices of max pooling
    further: tuple[tuple[int, ...], ...] = ()  # the shapes of more results of the same launches, which are row-major

    @property
    def results(self) -> int:
        return 1 + self.indices + len(self.further)

    def each_result(self) -> list["Job"]:
        """Returns a Job with the shape and the order of each result."""
        further = [Job(shape, tuple(range(len(shape))), self.launch) for shape in self.further]
        return [self, self] if self.indices else [self, *further]

    @property
    def strides(self) -> tuple[int, ...]:
        return _dense_strides(self.shape, self.order)


def order_of(rank: int, channels_last: bool) -> tuple[int, ...]:
    return (0, *range(2, rank), 1) if channels_last and rank > 2 else tuple(range(rank))


def _dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_share(count: int, most: int) -> int:
    """Returns the size of each part when `count` is cut evenly into the fewest parts of at most `most`."""
    return ceil_div(count, ceil_div(count, most))
