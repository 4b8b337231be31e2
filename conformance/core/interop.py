"""Reads the arrays of any library as tensors, with their layouts."""

import importlib
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import zip_longest
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import from_numpy, needs_ml_dtypes, with_int64_indices
from opconform.conformance.core.case import Case
from opconform.conformance.core.layout import Layout
from opconform.conformance.core.names import dtype_named
from opconform.oracle import DType, Op, Quantization, Tensor


def case_of(op: Op, arrays: Sequence[Any], params: Mapping[str, Any]) -> Case:
    """Returns a call as its caller made it, valid or not."""
    given = zip_longest(op.signature.operands, arrays)
    read = {each.name: tensor_and_layout(array) for each, array in given if array is not None or not each.optional}
    inputs = {name: with_int64_indices(op, name, tensor) for name, (tensor, _) in read.items()}
    return Case(op, op.normalize(params), inputs, {name: layout for name, (_, layout) in read.items() if layout})


def tensor_and_layout(array: Any) -> tuple[Tensor, Layout | None]:
    """Reads an array. Its layout is None if it is plain, or one that a case cannot state."""
    library = {base.__module__.partition(".")[0] for base in type(array).__mro__}
    if "torch" in library:
        tensor = torch_tensor(array)
        strides, address = array.stride(), array.storage_offset() * array.element_size()
    else:
        array = array if "cupy" in library else np.asarray(array)
        tensor = from_numpy(array.get() if "cupy" in library else array)
        strides, address = [stride // array.itemsize for stride in array.strides], 0
    if min(strides, default=0) < 0:
        return tensor, None
    layout = Layout.from_strides(tensor.shape, strides, address % 16 // tensor.dtype.size)
    return tensor, layout if layout and layout.kinds != ("contiguous",) else None


def torch_tensor(array: Any) -> Tensor:
    dtype, word = torch_types(array.dtype)
    quantization = Quantization(array.q_scale(), array.q_zero_point()) if dtype.quantized else None
    stored = array.int_repr() if quantization else array
    if needs_ml_dtypes(dtype):
        stored = stored.resolve_neg().view(word)
    return Tensor(dtype, tuple(array.shape), stored.numpy(force=True).tobytes(), quantization)


@cache
def torch_types(torch_dtype: Any) -> tuple[DType, Any]:
    """Returns our dtype, and a torch dtype of its size that NumPy has too."""
    dtype = dtype_named(torch_dtype)
    word = {1: "uint8", 2: "int16", 4: "int32", 8: "int64", 16: "complex128"}[dtype.size]
    return dtype, getattr(importlib.import_module("torch"), word)
