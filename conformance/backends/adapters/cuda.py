"""Our kernels, on a real GPU."""

from functools import partial

import cupy

import opconform
from opconform import gpu_impl
from opconform.gpu_impl.runtime.dtypes import ITEMSIZES

ARRAYS = "cupy"
DTYPES = list(ITEMSIZES)
VERSIONS = {"opconform": opconform.__version__, "cupy": cupy.__version__}
TIMEOUT = 30  # a case may compile a kernel

globals().update({name: getattr(gpu_impl, name) for name in gpu_impl.__all__})
ROUTES = {
    name: {"values only": partial(getattr(gpu_impl, name), return_indices=False)}
    for name in gpu_impl.__all__
    if "max_pool" in name and not name.endswith("_backward")
}
