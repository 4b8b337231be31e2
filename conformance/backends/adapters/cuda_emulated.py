"""Our kernels' source, compiled for the host."""

from collections.abc import Callable
from functools import partial
from typing import Any

import opconform
from opconform import gpu_impl
from opconform.conformance.core.errors import UsageError
from opconform.gpu_impl.emulation import HostArray
from opconform.gpu_impl.runtime.compiling import host_compiler
from opconform.gpu_impl.runtime.dtypes import ITEMSIZES

ARRAYS = "numpy"
DTYPES = list(ITEMSIZES)
VERSIONS = {"opconform": opconform.__version__}
NOTE = "Emulation: the CUDA source runs on the host, thread by thread. It says nothing of a real GPU."
DOMAIN = {"elements": {"max": 2**26}}
BUDGET = 0.23
TIMEOUT = 30  # a case may compile a kernel

try:
    host_compiler()
except RuntimeError as error:
    raise UsageError(str(error)) from None


def emulated(function: Callable[..., Any], *arrays: Any, out: Any = None, **params: Any) -> Any:
    if out is not None:
        out = tuple(map(HostArray, out)) if isinstance(out, tuple) else HostArray(out)
    result = function(*(None if each is None else HostArray(each) for each in arrays), out=out, **params)
    return tuple(each.array for each in result) if isinstance(result, tuple) else result.array


WRAPPER = emulated
globals().update({name: getattr(gpu_impl, name) for name in gpu_impl.__all__})
ROUTES = {
    name: {"values only": partial(getattr(gpu_impl, name), return_indices=False)}
    for name in gpu_impl.__all__
    if "max_pool" in name and not name.endswith("_backward")
}
