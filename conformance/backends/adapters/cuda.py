"""Our kernels, on a real GPU."""

import cupy

import opconform
from opconform import gpu_impl
from opconform.gpu_impl.job import ITEMSIZES

ARRAYS = "cupy"
DTYPES = list(ITEMSIZES)
VERSIONS = {"opconform": opconform.__version__, "cupy": cupy.__version__}
TIMEOUT = 30  # a case may compile a kernel

globals().update({name: getattr(gpu_impl, name) for name in gpu_impl.__all__})
