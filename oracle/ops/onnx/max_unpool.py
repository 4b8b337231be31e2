"""MaxUnpool."""

from math import prod

from opconform.oracle.axes import anywhere
from opconform.oracle.dtypes import FLOATS
from opconform.oracle.op import NOT_EMPTY, constrained, forward_only, require
from opconform.oracle.ops.onnx.spelling import window_parameters, windows_of
from opconform.oracle.parameters import Ints, Parameter
from opconform.oracle.plan import Lookup, Plan, Transposed
from opconform.oracle.signature import ANY_IMAGE, Operand, Signature
from opconform.oracle.tensor import Tensor
from opconform.oracle.windows import NO_NEGATIVE_PADDING, require_window


@constrained(
    C1="The input is `[N, C, spatial...]`. Each list has an entry for each spatial axis, and `pads` has two.",
    C2=NOT_EMPTY,
    C3="Each kernel size and stride is at least 1.",
    C4=NO_NEGATIVE_PADDING,
    C5="`indices` has the shape of the input.",
    C6="The output has the input's rank, `N` and `C`, and no empty spatial axis.",
)
def onnx_max_unpool(
    input: Tensor, indices: Tensor, kernel_shape: Ints, strides: Ints, pads: Ints, output_shape: Ints | None
) -> Plan:
    """Puts each input element at its index, counted row-major across the whole output. The rest is zero.

    An axis becomes `(n - 1) * stride + kernel - before - after` long, unless `output_shape` is given. Where several
    elements have one index, any of them may stay. An index outside the output has no meaning. `[[[7, 9]]]` with the
    indices `[[[0, 3]]]`, a kernel of 2 and a stride of 2 is `[[[7, 0, 0, 9]]]`.
    """
    along = windows_of(len(input.shape) - 2, kernel_shape, strides, pads, [1] * len(kernel_shape))
    require(all(input.shape[1:]), "C2", input.shape)
    pairs = zip(input.shape[2:], map(require_window, along), strict=True)
    derived = (*input.shape[:2], *((n - 1) * each.stride + each.kernel - each.before - each.after for n, each in pairs))
    require(indices.shape == input.shape, "C5", indices.shape)
    shape = tuple(output_shape or derived)
    require((len(shape), shape[:2]) == (len(derived), derived[:2]) and min(shape[2:]) >= 1, "C6", shape)
    return Transposed.of_base(Lookup.of(list(map(anywhere, shape, input.shape)), plane=max(prod(shape), 1)), "any")


_WINDOW = [each for role, each in window_parameters("kernel_shape").items() if role != "dilation"]
_SHAPE = Parameter("output_shape", "integers", "size", default=None)
_SIGNATURE = Signature([ANY_IMAGE, Operand("indices", ANY_IMAGE.dimensions, "index")], FLOATS)
OPS = [forward_only(onnx_max_unpool, _SIGNATURE, (*_WINDOW, _SHAPE), "any")]
