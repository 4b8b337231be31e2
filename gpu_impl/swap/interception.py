"""Builds interception.cpp against the installed PyTorch, and puts its kernels into the dispatcher."""

import ctypes
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from opconform.gpu_impl.runtime.compiling import cached_file, host_compiler
from opconform.gpu_impl.swap.aten import OPS
from opconform.gpu_impl.swap.routing import route_of

_HERE = Path(__file__).resolve().parent
_NUMBER = ctypes.c_int64
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "set_driver": (None, ctypes.c_void_p),
    "intercept": (None, ctypes.c_char_p, ctypes.c_char_p),
    "stop_intercepting": (None,),
    "forget_routes": (None,),
    "new_owner": (_NUMBER,),
    "drop_owner": (None, _NUMBER),
    "count": (_NUMBER, _NUMBER, _NUMBER),
    "enter": (None, _NUMBER, ctypes.py_object),
    "leave": (None, _NUMBER),
}

_lock = threading.Lock()
_pytorch_kernels: dict[str, Callable[..., Any]] = {}
_ops = {f"aten::{op.name}": op for op in OPS}


def _route(name: str, arguments: list[Any], specialised: bool) -> list[Sequence[int]]:
    with torch._C.DisableTorchFunction():
        return route_of(_ops[name], tuple(arguments), _pytorch_kernels[name], specialised).rows()


_library = torch.library.Library("opconform", "FRAGMENT")
_library.define("route(str op, Any[] arguments, bool specialised) -> int[][]")
_library.impl("route", _route, "CPU")


@cache
def native() -> Any:
    """Returns the compiled library. Its functions keep the GIL."""
    root = Path(torch.__file__).parent
    standard = "-std=c++20" if torch.__version__ >= "2.12" else "-std=c++17"
    command = [*host_compiler(), standard, "-O1", "-shared", "-fPIC"]
    command += ["-w", f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}", f"-I{root / 'include'}"]
    linking = [f"-L{root / 'lib'}", "-ltorch_cpu", "-lc10"]
    if sys.platform == "darwin":
        linking += ["-undefined", "dynamic_lookup"]

    def build(path: Path) -> None:
        arguments = [*command, str(_HERE / "interception.cpp"), "-o", str(path), *linking]
        done = subprocess.run(arguments, text=True, capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(f"interception.cpp does not compile:\n{done.stderr[:2000]}")

    sources = [path.read_bytes() for path in sorted(_HERE.iterdir()) if path.suffix in (".cpp", ".h")]
    inputs = sources, command, torch.__version__, torch.version.git_version
    library = ctypes.PyDLL(str(cached_file(inputs, ".so", build)))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, f"opconform_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def intercept(backend: str, driver: Sequence[Any]) -> None:
    """Puts our kernels at a dispatch key. `driver` has the functions of the Driver in route.h."""
    addresses = [ctypes.cast(function, ctypes.c_void_p) for function in driver]
    native().opconform_set_driver((ctypes.c_void_p * len(addresses))(*addresses))
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, backend))
    for name, op in _ops.items():
        kernel = torch.library.get_kernel(getattr(torch.ops.aten, op.name).default, backend)
        _pytorch_kernels[name] = partial(kernel.call_boxed, keys)
        native().opconform_intercept(name.encode(), backend.encode())


def intercept_cuda() -> bool:
    """Returns whether calls are intercepted. Without a GPU there are none."""
    with _lock:
        return _intercept_cuda_once()


@cache
def _intercept_cuda_once() -> bool:
    if not torch.version.cuda or not torch.cuda.device_count():
        return False
    try:
        from opconform.gpu_impl.runtime.cuda import driver_library

        native()
        shim, cuda = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cuda.so")), driver_library()
    except (ImportError, RuntimeError, OSError) as error:
        warnings.warn(f"swap_kernels leaves every call to PyTorch: {error}", RuntimeWarning, stacklevel=5)
        return False
    calls = [cuda.cuStreamIsCapturing, cuda.cuCtxGetCurrent, cuda.cuCtxSetCurrent, cuda.cuLaunchKernel]
    intercept("CUDA", [shim.aoti_torch_get_current_cuda_stream, *calls])
    return True
