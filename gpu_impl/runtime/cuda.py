"""CuPy arrays and torch tensors on a real GPU. Work goes on the owner's current stream, with no copy."""

import contextlib
import ctypes
import sys
import threading
from array import array as word_array
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any

import cupy
from cupy.cuda import driver

from opconform.gpu_impl.runtime import nvrtc
from opconform.gpu_impl.runtime.job import BUFFERS, Job, Kernel, Launch, Operand, ceil_div
from opconform.gpu_impl.runtime.protocol import Launcher, Loaded, strided_operand

_PAGE = 2**16  # bytes, as many as a launch counts for in a cache
_CACHE_LINE = 256
_in_graphs: dict[int, Loaded] = {}  # kernels and tables that a CUDA graph may use at any time, and so are never freed


class _OnGpu:
    def load(self, launch: Launch, device: int) -> Loaded:
        function, context = _load_kernel(launch.kernel, device)
        memory, table = _tables(device).upload(launch.table) if launch.table else (None, 0)
        geometry = word_array("B", launch.geometry + launch.read_ahead)
        kept = function, memory, geometry
        return Loaded(function.ptr, context, geometry.buffer_info()[0], table, kept)


class CupyRuntime(_OnGpu):
    def identify(self, array: Any) -> tuple[int, Hashable]:
        memory = array.data
        return memory.ptr, (array.shape, array.strides, array.dtype, memory.ptr & 15, memory.device_id)

    def describe(self, array: Any) -> tuple[Operand, int]:
        return strided_operand(array, array.data.ptr), array.data.device_id

    def allocator(self, job: Job, dtype: str, device: int) -> Callable[[], tuple[Any, int]]:
        element = cupy.dtype(dtype)
        shape, row_major = job.shape, job.order == tuple(sorted(job.order))
        strides = None if row_major else tuple(stride * element.itemsize for stride in job.strides)
        size = prod(shape) * element.itemsize
        current, alloc, wrap = cupy.cuda.runtime.getDevice, cupy.cuda.alloc, cupy.ndarray

        def allocate() -> tuple[Any, int]:
            if current() == device:
                memory = alloc(size)
            else:
                with cupy.cuda.Device(device):
                    memory = alloc(size)
            return wrap(shape, element, memory, strides), memory.ptr  # CuPy can wrap float8, though not allocate it

        return allocate

    def launcher(self, launch: Launch, device: int) -> Launcher:
        return _launcher(launch, self.load(launch, device), lambda: cupy.cuda.get_current_stream(device).ptr)


class TorchRuntime(_OnGpu):
    """Reads pointers and strides off the tensor, which is quicker than a DLPack capsule and takes float8."""

    def __init__(self) -> None:
        self.torch: Any = sys.modules["torch"]

    def identify(self, array: Any) -> tuple[int, Hashable]:
        address, lazy = array.data_ptr(), array.is_conj() or array.is_neg()
        return address, (array.shape, array.stride(), array.dtype, address & 15, array.get_device(), lazy)

    def describe(self, array: Any) -> tuple[Operand, int]:
        if not array.is_cuda:
            raise TypeError(f"expected a CUDA tensor, got one on {array.device}")
        if array.is_conj() or array.is_neg():
            raise ValueError("call resolve_conj() or resolve_neg() on a lazily conjugated or negated tensor")
        dtype = str(array.dtype).removeprefix("torch.")
        return Operand(dtype, tuple(array.shape), array.stride(), array.data_ptr() % 16), array.get_device()

    def allocator(self, job: Job, dtype: str, device: int) -> Callable[[], tuple[Any, int]]:
        torch, shape, strides, element = self.torch, job.shape, job.strides, getattr(self.torch, dtype)
        # Inductor's allocator skips the dispatcher, but is in newer versions only, and serves the current device.
        quick, current = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None), torch._C._cuda_getDevice

        def allocate() -> tuple[Any, int]:
            if quick and current() == device:
                result = quick(shape, strides, element)
            else:
                result = torch.empty_strided(shape, strides, dtype=element, device=device)
            return result, result.data_ptr()

        return allocate

    def launcher(self, launch: Launch, device: int) -> Launcher:
        # The public route, torch.cuda.current_stream, builds a Stream object: microseconds on every call.
        current = self.torch._C._cuda_getCurrentRawStream
        return _launcher(launch, self.load(launch, device), lambda: current(device))


def _launcher(launch: Launch, loaded: Loaded, current_stream: Callable[[], int]) -> Launcher:
    handle, context, is_capturing = loaded.function, loaded.context, cupy.cuda.runtime.streamIsCapturing
    blocks, block, shared = launch.blocks, launch.threads, launch.shared

    spare: list[tuple[Any, int]] = []  # a launch releases the GIL, so each thread that is launching needs its own

    def arguments() -> tuple[Any, int]:
        """Returns words that hold Buffers and then the kernel's two parameters, and the address of those two."""
        buffers = (*[0] * BUFFERS, loaded.table)
        words = word_array("Q", (*buffers, 0, loaded.geometry))
        words[-2] = words.buffer_info()[0]
        return words, words[-2] + len(buffers) * words.itemsize

    def run(addresses: Sequence[int]) -> None:
        try:
            words, pointers = spare.pop()
        except IndexError:
            words, pointers = arguments()
        for k, address in enumerate(addresses):
            words[k] = address
        previous, stream = driver.ctxGetCurrent(), current_stream()
        if previous != context:
            driver.ctxSetCurrent(context)
        try:
            if stream and is_capturing(stream):
                _in_graphs[id(loaded)] = loaded
            driver.launchKernel(handle, blocks, 1, 1, block, 1, 1, shared, stream, pointers, 0)
        finally:
            spare.append((words, pointers))
            if previous and previous != context:
                driver.ctxSetCurrent(previous)

    return run


@contextlib.contextmanager
def _allocation_allowed_in_capture() -> Iterator[None]:
    # While a CUDA graph is captured, a thread may allocate only if it says that this is no part of the graph.
    mode = ctypes.c_int(cupy.cuda.runtime.streamCaptureModeRelaxed)
    driver_library().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    try:
        yield
    finally:
        driver_library().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


@cache
def driver_library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


class _Tables:
    """Puts tables on one device. Small ones share a page, since allocating takes longer than copying one does."""

    def __init__(self, device: int) -> None:
        self._device, self._lock = device, threading.Lock()
        self._page: Any = None
        self._used = _PAGE
        with cupy.cuda.Device(device), _allocation_allowed_in_capture():
            self._stream = cupy.cuda.Stream(non_blocking=True)

    def upload(self, table: bytes) -> tuple[Any, int]:
        """Returns memory whose release waits for the kernels that read it, and the table's address in it.

        The copy waits for none of the caller's kernels.
        """
        source, runtime = word_array("B", table), cupy.cuda.runtime
        with cupy.cuda.Device(self._device), _allocation_allowed_in_capture():
            memory, address = self._room(len(table))
            start = source.buffer_info()[0]
            runtime.memcpyAsync(address, start, len(table), runtime.memcpyHostToDevice, self._stream.ptr)
            self._stream.synchronize()
        return memory, address

    def _room(self, size: int) -> tuple[Any, int]:
        if size > _PAGE // 2:
            memory = cupy.cuda.Memory(size)
            return memory, memory.ptr
        with self._lock:
            if self._used + size > _PAGE:
                self._page, self._used = cupy.cuda.Memory(_PAGE), 0
            address = self._page.ptr + self._used
            self._used += ceil_div(size, _CACHE_LINE) * _CACHE_LINE  # a running kernel may have cached the line before
            return self._page, address


@cache
def _tables(device: int) -> _Tables:
    return _Tables(device)


@lru_cache(1024)
def _load_kernel(kernel: Kernel, device: int) -> tuple[Any, int]:
    # A kernel is unloaded once neither this cache, a prepared call nor a CUDA graph holds it.
    with cupy.cuda.Device(device), _allocation_allowed_in_capture():
        module = cupy.cuda.function.Module()
        module.load_file(str(nvrtc.cubin(kernel, cupy.cuda.Device(device).compute_capability)))
        return module.get_function(kernel.entry), driver.ctxGetCurrent()
