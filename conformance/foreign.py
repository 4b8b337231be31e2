"""Arrays of any library, as tensors with their layouts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opconform.conformance.arrays import from_numpy
from opconform.conformance.backends.libraries import torch_tensor
from opconform.conformance.case import Case
from opconform.conformance.layout import Layout
from opconform.conformance.verdict import comparable
from opconform.oracle import Op, Tensor


def case_of(op: Op, arrays: Sequence[Any], params: Mapping[str, Any]) -> Case:
    """A call as its caller made it, valid or not."""
    read = dict(zip(op.tensors, map(tensor_and_layout, arrays), strict=True))
    inputs = {name: comparable(name, tensor) for name, (tensor, _) in read.items()}
    return Case(op, op.spell_out(params), inputs, {name: layout for name, (_, layout) in read.items() if layout})


def tensor_and_layout(array: Any) -> tuple[Tensor, Layout | None]:
    """The layout is None for a plain one, and for one that a case cannot state."""
    library = {base.__module__.partition(".")[0] for base in type(array).__mro__}
    if "torch" in library:
        tensor, strides, address = (torch_tensor(array), array.stride(), array.storage_offset() * array.element_size())
    else:
        array = array if "cupy" in library else np.asarray(array)
        tensor = from_numpy(array.get() if "cupy" in library else array)
        strides, address = [stride // array.itemsize for stride in array.strides], 0
    if min(strides, default=0) < 0:
        return tensor, None
    layout = Layout.from_strides(tensor.shape, strides, address % 16 // tensor.dtype.size)
    return tensor, layout if layout and layout.kinds != ("contiguous",) else None
