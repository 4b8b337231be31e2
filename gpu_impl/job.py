"""What a launcher is given, and what it returns. Launchers see sizes and strides, never memory."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

BLOCK = 128
TUNED_FROM = 2048  # elements; a smaller tensor is not worth compiling a kernel for its window or its layout
TILED_FROM = 2**14  # nor a smaller one worth cutting into tiles
# With every size, offset and parameter below this, a kernel's sums of a few of them fit in 32 bits.
NARROW_LIMIT = 2**29

ITEMSIZES = {
    **dict.fromkeys(["bool", "int8", "uint8", "float8_e4m3fn", "float8_e5m2"], 1),
    **dict.fromkeys(["int16", "uint16", "float16", "bfloat16"], 2),
    **dict.fromkeys(["int32", "uint32", "float32"], 4),
    **dict.fromkeys(["int64", "uint64", "float64", "complex64"], 8),
    "complex128": 16,
}
FLOATS = {
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "float",
    "float64": "double",
}
PARTS = {"complex64": "float", "complex128": "double"}
WORDS = {1: "u8", 2: "u16", 4: "u32", 8: "u64", 16: "Pack<u64,2>"}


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
        steps = zip(self.shape, self.strides, strides, strict=True)
        return self.strides == strides or all(got == dense or n == 1 for n, got, dense in steps)

    @property
    def reach(self) -> int:
        """The furthest that an element lies from the first."""
        return sum(max(n - 1, 0) * abs(stride) for n, stride in zip(self.shape, self.strides, strict=True))

    def order(self, spatial: int | None = None) -> tuple[int, ...]:
        """The axes of a result, outermost first: channels-last if this tensor is, and otherwise row-major."""
        rank = len(self.shape)
        if rank >= 3 and spatial in (None, rank - 2) and self.shape[1] > 1:
            steps = [stride for n, stride in zip(self.shape[2:], self.strides[2:], strict=True) if n > 1]
            if 0 < self.strides[1] < min(steps or self.strides[-1:]):
                return (0, *range(2, rank), 1)
        return tuple(range(rank))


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

    @property
    def blocks(self) -> int:
        return self.workers if self.kernel.tiled else ceil_div(self.workers, self.kernel.block)

    @property
    def cache_weight(self) -> int:
        """How many ordinary launches this counts as in a cache. The table of a long axis takes megabytes."""
        return 1 + len(self.table) // 2**16

    def in_tiles(self, block: int, shared: int, threads: int = 0) -> "Launch":
        kernel = self.kernel._replace(block=block, tiled=True)
        return self._replace(kernel=kernel, shared=shared, threads=threads or block)

    def specialised(self) -> "Launch":
        return self._replace(kernel=self.kernel._replace(block=self.threads, geometry=self.geometry))


class Steps(NamedTuple):
    """Launches in order, each with its buffers. Those are numbered through the inputs, the results and the scratch."""

    launches: Sequence[tuple[Launch, tuple[int, ...]]]
    scratch: Sequence[int] = ()  # bytes

    @property
    def cache_weight(self) -> int:
        return sum(each.cache_weight for each, _ in self.launches) or 1

    def specialised(self) -> "Steps":
        return self._replace(launches=[(each.specialised(), buffers) for each, buffers in self.launches])


class Job(NamedTuple):
    """The dense result of a valid call. `launch` is deferred, since tracing needs the shape alone."""

    shape: tuple[int, ...]
    order: tuple[int, ...]
    launch: Callable[[], Launch | Steps]
    indices: bool = False

    @property
    def strides(self) -> tuple[int, ...]:
        return _dense_strides(self.shape, self.order)


def _dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


class Divisor(NamedTuple):
    value: int


class Bits(NamedTuple):
    """An Index field that holds a bit pattern, and so says nothing of the index width needed."""

    value: int

    @classmethod
    def of(cls, number: float | np.floating) -> "Bits":
        return cls(int(np.float32(number).view(np.uint32)))


Field = int | Divisor | Bits | bytes


def launch(
    source: str, template: str, arguments: Iterable[object], fields: Sequence[Field], reach: int, registers: int = 64
) -> Launch:
    """Packs a kernel's Geometry, whose first field is its count of workers, with the narrowest Index that serves."""
    numbers = [abs(field) for field in fields if type(field) is int]
    largest = max(reach, *numbers, *[field.value for field in fields if type(field) is Divisor])
    if largest >= 2**61:
        raise ValueError(f"a size or parameter of {largest} is too large")
    width = 32 if largest < NARROW_LIMIT else 64
    geometry = _packed(fields, width)
    expression = f"{template}<{','.join(map(str, [f'i{width}', *arguments]))}>"
    assert isinstance(fields[0], int)
    return Launch(Kernel(source, expression, len(geometry), registers), fields[0], geometry)


def zeros(size: int) -> Launch:
    return launch("copy.cu", "Zero", [], [ceil_div(size, 16), size], size)


def number_type(dtype: str) -> str:
    return FLOATS.get(dtype) or f"{'i' if dtype.startswith('int') else 'u'}{8 * ITEMSIZES[dtype]}"


def _packed(fields: Sequence[Field], width: int) -> bytes:
    code, mask = "I" if width == 32 else "Q", 2**width - 1
    words: list[int] = []
    for field in fields:
        if isinstance(field, int):
            words.append(field & mask)
        elif isinstance(field, Divisor):
            shift = (field.value - 1).bit_length()
            words += field.value, ((((1 << shift) - field.value) << width) // field.value + 1) & mask, shift
        elif isinstance(field, Bits):
            words.append(field.value)
        else:
            words += array(code, field)
    return array(code, words).tobytes()


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_share(count: int, most: int) -> int:
    """The size of each part when `count` is cut, as evenly as can be, into the fewest parts of at most `most`."""
    return ceil_div(count, ceil_div(count, most))
