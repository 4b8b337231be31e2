"""The array libraries that a backend can speak. Data goes in and out as bytes, so no library converts a value."""

import importlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array, from_numpy, needs_ml_dtypes, numpy_type, raw_type
from opconform.conformance.core.buffers import GUARD, UNWRITTEN, Placement, address_of, aligned
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.interop import torch_tensor, torch_types
from opconform.conformance.core.layout import Layout
from opconform.conformance.core.names import dtype_named
from opconform.oracle import DTYPES, DType, Quantization, Shape, Tensor


class Library:
    """NumPy, and the base of the others. A *storage* is the library's byte array of a whole buffer."""

    name = "numpy"
    mutable = True

    def __init__(self, device: str) -> None:
        self.device = device
        self.module: Any = importlib.import_module(self.name)

    def versions(self) -> dict[str, str]:
        return {self.name: self.module.__version__}

    def hardware(self) -> str:
        return ""

    def has(self, dtype: DType, *, by_default: bool) -> bool:
        """Whether it has a dtype. NumPy has bfloat16 and float8 only through ml_dtypes, so a backend has to ask."""
        return not dtype.quantized and not (needs_ml_dtypes(dtype) and by_default)

    def upload(self, buffer: bytes | bytearray) -> Any:
        return aligned(buffer)

    def download(self, storage: Any) -> bytes:
        return bytes(storage.data)

    def view(self, storage: Any, place: Placement, quantization: Quantization | None = None) -> Any:
        start = place.offset * place.dtype.size
        return np.ndarray(place.shape, numpy_type(place.dtype), storage[GUARD:], start, place.byte_strides)

    def read(self, array: Any) -> Tensor:
        if not hasattr(array, "__array__"):
            raise TypeError(f"expected a {self.name} array, got {type(array).__name__}")
        return from_numpy(np.asarray(array))

    def locate(self, array: Any) -> tuple[int, Shape] | None:
        """Returns an array's address and strides, in any one unit."""
        return (array.__array_interface__["data"][0], array.strides) if isinstance(array, np.ndarray) else None

    def address(self, storage: Any) -> int:
        return address_of(storage.data) if isinstance(storage, np.ndarray) else (self.locate(storage) or (0,))[0]

    def dirty(self, size: int) -> None:
        """Frees marked blocks, so that an output that is left unwritten does not look right by luck."""
        blocks = [np.empty(size, np.uint8) for _ in range(4 if size <= 1024 else 1)]
        for block in blocks:
            block.fill(UNWRITTEN)

    def synchronize(self) -> None:
        """Raises if the device has failed."""

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError)

    def free_memory(self) -> int:
        """Returns the free bytes, within any container's limit. It does without psutil, which a worker may lack."""
        info, limit = Path("/proc/meminfo"), Path("/sys/fs/cgroup/memory.max")
        if not info.exists():
            return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        available = 1024 * int(info.read_text().partition("MemAvailable:")[2].split()[0])
        allowed = limit.read_text().strip() if limit.exists() else ""
        return min(available, int(allowed)) if allowed.isdigit() else available

    def tiled(self, tensor: Tensor, layout: Layout | None = None) -> Any:
        """Makes a large tensor where it is used, by repeating its data."""
        period = self.upload(tensor.data)
        storage = self._empty(GUARD + -(-tensor.count * tensor.dtype.size // len(period)) * len(period))
        storage[GUARD:].reshape(-1, len(period))[:] = period
        dense = self.view(storage, Placement.of(tensor.dtype, tensor.shape, None))
        if layout is None or not self.mutable:
            return dense
        place = Placement.of(tensor.dtype, tensor.shape, layout)
        strided = self.view(self._empty(GUARD + place.span * tensor.dtype.size), place)
        self._as_bits(strided)[...] = self._as_bits(dense)
        return strided

    def sample(self, array: Any, positions: list[int]) -> Tensor:
        """Returns a tensor with the array's shape, whose data is the elements at `positions`."""
        inside = np.minimum(positions, np.prod(array.shape, dtype=np.int64) - 1)
        picked = self.read(self._pick(array, np.unravel_index(inside, tuple(array.shape))))
        return Tensor(picked.dtype, tuple(array.shape), picked.data)

    def _empty(self, size: int) -> Any:
        return np.empty(size, np.uint8)

    def _as_bits(self, array: Any) -> Any:
        return array

    def _pick(self, array: Any, coordinates: tuple[Array, ...]) -> Any:
        return array[coordinates]


class Cupy(Library):
    name = "cupy"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        try:
            self.module.cuda.Device(int(device.partition(":")[2] or 0)).use()
            self.synchronize()
        except RuntimeError:
            raise UsageError("no CUDA device is available") from None

    def hardware(self) -> str:
        runtime = self.module.cuda.runtime
        return str(runtime.getDeviceProperties(runtime.getDevice())["name"].decode())

    def upload(self, buffer: bytes | bytearray) -> Any:
        return self.module.asarray(aligned(buffer))

    def download(self, storage: Any) -> bytes:
        return bytes(storage.get().data)

    def view(self, storage: Any, place: Placement, quantization: Quantization | None = None) -> Any:
        start = storage.data + GUARD + place.offset * place.dtype.size
        return self.module.ndarray(place.shape, numpy_type(place.dtype), start, place.byte_strides)

    def read(self, array: Any) -> Tensor:
        if not isinstance(array, self.module.ndarray):
            return super().read(array)
        dtype = dtype_named(array.dtype.name)
        return Tensor(dtype, array.shape, self._as_bits(array).get().tobytes())

    def locate(self, array: Any) -> tuple[int, Shape] | None:
        return (array.data.ptr, array.strides) if isinstance(array, self.module.ndarray) else None

    def dirty(self, size: int) -> None:
        self.module.cuda.alloc(size).memset_async(UNWRITTEN, size)

    def synchronize(self) -> None:
        self.module.cuda.runtime.deviceSynchronize()

    def free_memory(self) -> int:
        self.module.get_default_memory_pool().free_all_blocks()
        return int(self.module.cuda.runtime.memGetInfo()[0])

    def _empty(self, size: int) -> Any:
        return self.module.empty(size, np.uint8)

    def _pick(self, array: Any, coordinates: tuple[Array, ...]) -> Any:
        return self._as_bits(array)[tuple(map(self.module.asarray, coordinates))].get().view(array.dtype)

    def _as_bits(self, array: Any) -> Any:
        """CuPy cannot copy float8, so narrow elements travel as unsigned integers."""
        if array.itemsize > 2:
            return array
        return self.module.ndarray(array.shape, raw_type(dtype_named(array.dtype.name)), array.data, array.strides)


class Torch(Library):
    name = "torch"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        torch, self.kind = self.module, device.partition(":")[0]
        self.accelerator: Any = getattr(torch, self.kind, None) if self.kind != "cpu" else None
        if self.accelerator is not None and not self.accelerator.is_available():
            raise UsageError(f"torch {torch.__version__} has no {self.kind} device here")
        self._synchronize = getattr(self.accelerator, "synchronize", None)
        self._element_types = {dtype: getattr(torch, dtype.name.removeprefix("q"), None) for dtype in DTYPES.values()}
        torch.set_num_threads(1)  # workers are the parallelism
        torch.empty(1, device=device)

    def hardware(self) -> str:
        return str(self.accelerator.get_device_name()) if hasattr(self.accelerator, "get_device_name") else ""

    def has(self, dtype: DType, *, by_default: bool) -> bool:
        return hasattr(self.module, dtype.name)

    def upload(self, buffer: bytes | bytearray) -> Any:
        return aligned(buffer) if self.kind == "cpu" else self.module.from_numpy(aligned(buffer)).to(self.device)

    def download(self, storage: Any) -> bytes:
        return bytes((storage if self.kind == "cpu" else storage.cpu().numpy()).data)

    def view(self, storage: Any, place: Placement, quantization: Quantization | None = None) -> Any:
        torch, element = self.module, self._element_types[place.dtype]
        # A storage of its own, so that storage_offset() is the case's offset and not the guard band's.
        if self.kind == "cpu":
            flat = torch.frombuffer(storage, dtype=element, offset=GUARD)
        elif self.kind == "cuda":
            flat = torch.utils.dlpack.from_dlpack(torch.utils.dlpack.to_dlpack(storage[GUARD:])).view(element)
        else:
            flat = storage[GUARD:].view(element)
        if quantization:
            flat = torch._make_per_tensor_quantized_tensor(flat, *quantization)
        return flat.as_strided(place.shape, place.strides, flat.storage_offset() + place.offset)

    def read(self, array: Any) -> Tensor:
        return torch_tensor(array) if isinstance(array, self.module.Tensor) else super().read(array)

    def locate(self, array: Any) -> tuple[int, Shape] | None:
        return (array.data_ptr(), array.stride()) if isinstance(array, self.module.Tensor) else super().locate(array)

    def dirty(self, size: int) -> None:
        if self.kind != "cpu":  # on the CPU, the worker has malloc do this
            self._empty(size).fill_(UNWRITTEN)

    def synchronize(self) -> None:
        if self._synchronize:
            self._synchronize()

    def is_out_of_memory(self, error: Exception) -> bool:
        """PyTorch's CPU allocator has no error type of its own."""
        on_cpu = type(error) is RuntimeError and "DefaultCPUAllocator: " in str(error)
        return on_cpu or isinstance(error, MemoryError | self.module.cuda.OutOfMemoryError)

    def free_memory(self) -> int:
        if not hasattr(self.accelerator, "mem_get_info"):
            return super().free_memory()
        self.accelerator.empty_cache()
        return int(self.accelerator.mem_get_info()[0])

    def tiled(self, tensor: Tensor, layout: Layout | None = None) -> Any:
        self.module.set_num_threads(os.cpu_count() or 1)  # giants run one at a time
        return super().tiled(tensor, layout)

    def _empty(self, size: int) -> Any:
        if self.kind == "cpu":
            return np.empty(size, np.uint8)
        return self.module.empty(size, dtype=self.module.uint8, device=self.device)

    def _pick(self, array: Any, coordinates: tuple[Array, ...]) -> Any:
        index = tuple(self.module.as_tensor(each, device=array.device) for each in coordinates)
        return array.detach().view(torch_types(array.dtype)[1])[index].view(array.dtype)


class Jax(Library):
    """Its arrays have no strides and cannot change, so layouts and side effects do not arise."""

    name = "jax"
    mutable = False

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.module.config.update("jax_enable_x64", True)  # or 64-bit inputs are narrowed on the way in
        self.place = self.module.devices(device.partition(":")[0])[int(device.partition(":")[2] or 0)]

    def hardware(self) -> str:
        return "" if self.place.platform == "cpu" else str(self.place.device_kind)

    def has(self, dtype: DType, *, by_default: bool) -> bool:
        return not dtype.quantized

    def is_out_of_memory(self, error: Exception) -> bool:
        exhausted = isinstance(error, self.module.errors.JaxRuntimeError) and "RESOURCE_EXHAUSTED" in str(error)
        return exhausted or isinstance(error, MemoryError)

    def view(self, storage: Any, place: Placement, quantization: Quantization | None = None) -> Any:
        return self.module.device_put(super().view(storage, place).copy(), self.place)


LIBRARIES = {"torch": Torch, "numpy": Library, "cupy": Cupy, "jax": Jax}
