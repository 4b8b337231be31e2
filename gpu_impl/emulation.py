"""Runs the CUDA source on the host, one worker after the other. That checks its logic, and not the hardware."""

import ctypes
import subprocess
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the names of bfloat16 and float8)
import numpy as np
import numpy.typing as npt

from opconform.gpu_impl.runtime.compiling import (
    SOURCE_ROOT,
    cached_kernel,
    host_compiler,
    macro_definitions,
    translation_unit,
)
from opconform.gpu_impl.runtime.dispatch import RUNTIMES
from opconform.gpu_impl.runtime.job import BUFFERS, Job, Kernel, Launch, Operand
from opconform.gpu_impl.runtime.protocol import Launcher, Loaded, strided_operand

# Cases are small, so compiling costs more than running. A misaligned access or a signed overflow, which x86
# would let pass, traps.
_OPTIONS = ["-std=c++17", "-O0", "-shared", "-fPIC", "-pipe", "-w", "-ffp-contract=off", "-fno-strict-aliasing"]
_LEAN = ["-fno-exceptions", "-fno-asynchronous-unwind-tables", "-fvisibility-inlines-hidden"]
if sys.platform == "linux":  # Apple's linker refuses a library that is not linked with the system's.
    _LEAN.append("-nostdlib")
_TRAPS = ["-fsanitize=alignment,signed-integer-overflow,bounds", "-fsanitize-undefined-trap-on-error"]
_OPTIMISED = {"Product": ["-O2"]}  # it has few variants, and much arithmetic
_GUARD = 1024  # bytes

Entry = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)  # takes the buffers, the geometry and the shared memory


class HostArray:
    """Marks a NumPy array as an operand for emulation, so that nothing is emulated by accident."""

    def __init__(self, array: npt.NDArray[Any]) -> None:
        self.array = array


class HostRuntime:
    def identify(self, array: HostArray) -> tuple[int, Hashable]:
        address = array.array.ctypes.data
        return address, (array.array.shape, array.array.strides, array.array.dtype, address & 15)

    def describe(self, array: HostArray) -> tuple[Operand, int]:
        return strided_operand(array.array, array.array.ctypes.data), 0

    def allocator(self, job: Job, dtype: str, device: int) -> Callable[[], tuple[Any, int]]:
        def allocate() -> tuple[Any, int]:
            result = np.empty([job.shape[axis] for axis in job.order], dtype)
            return HostArray(result.transpose(np.argsort(job.order))), result.ctypes.data

        return allocate

    def load(self, launch: Launch, device: int) -> Loaded:
        function = _load_kernel(launch.kernel._replace(geometry=b""))  # sizes are compiled in for speed alone
        geometry, table = (np.frombuffer(each, np.uint8).copy() for each in (launch.geometry, launch.table))
        address = ctypes.cast(function, ctypes.c_void_p).value or 0
        return Loaded(address, 0, geometry.ctypes.data, table.ctypes.data, (geometry, table))

    def launcher(self, launch: Launch, device: int) -> Launcher:
        loaded = self.load(launch, device)

        def run(addresses: Sequence[int]) -> None:
            buffers = (ctypes.c_void_p * (BUFFERS + 1))(*addresses)
            buffers[BUFFERS] = loaded.table
            # Shared memory starts as NaN, and its end is watched.
            shared = np.full(launch.shared + _GUARD, 0xFF, np.uint8)
            Entry(loaded.function)(buffers, loaded.geometry, shared.ctypes.data)
            if (shared[launch.shared :] != 0xFF).any():
                raise RuntimeError(f"{launch.kernel.expression} wrote past its shared memory")

        return run


RUNTIMES[HostArray] = HostRuntime()


@cache
def _load_kernel(kernel: Kernel) -> Any:
    options = [*macro_definitions(kernel), *_OPTIMISED.get(kernel.name, ())]
    return getattr(compile_library(translation_unit(kernel), options), kernel.entry)


def compile_library(source: str, options: Sequence[str] = ()) -> ctypes.CDLL:
    command = [*host_compiler(), *_OPTIONS, *_LEAN, *_TRAPS, *options]

    def build(path: Path) -> None:
        arguments = [*command, f"-I{SOURCE_ROOT}", "-x", "c++", "-", "-lm", "-o", str(path)]
        done = subprocess.run(arguments, input=source, text=True, capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(f"a kernel does not compile with {' '.join(options)}:\n{done.stderr}")

    return ctypes.CDLL(str(cached_kernel((source, command), ".so", build)))
