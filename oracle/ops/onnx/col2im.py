"""Col2Im."""

from math import prod

from opconform.oracle.axes import Window
from opconform.oracle.dtypes import INEXACT
from opconform.oracle.op import constrained, forward_only, require
from opconform.oracle.ops.onnx.spelling import window_parameters, windows_of
from opconform.oracle.parameters import Ints, Parameter, Params
from opconform.oracle.plan import Plan
from opconform.oracle.signature import Operand, Signature
from opconform.oracle.tensor import Shape, Tensor
from opconform.oracle.windows import WINDOWED, columns


@constrained(
    C1="The input is `[N, C * prod(block_shape), L]`. Each list has an entry for each image axis, and `pads` has two.",
    C2="No input axis but `N` is empty, and each size of the image is at least 1.",
    **WINDOWED,
    C6="The rows divide by `prod(block_shape)`, and `L` is the number of windows.",
)
def onnx_col2im(
    input: Tensor, image_shape: Ints, block_shape: Ints, strides: Ints, pads: Ints, dilations: Ints
) -> Plan:
    """As `col2im`, for an image of any rank, whose `pads` may differ at the two ends of an axis.

    `[[[1, 2], [2, 3]]]` with an image of `[1, 3]` and a block of `[1, 2]` is `[[[[1, 4, 3]]]]`.
    """
    require(len(input.shape) == 3, "C1", input.shape)
    along = windows_of(len(image_shape), block_shape, strides, pads, dilations)
    require(min(*input.shape[1:], *image_shape) >= 1, "C2", f"{input.shape} and {image_shape}")
    require(min(block_shape) >= 1, "C3", block_shape)
    plan = columns((input.shape[0], max(input.shape[1] // prod(block_shape), 1), *image_shape), along)
    require(plan.output.shape == input.shape, "C6", f"{input.shape}, not {plan.output.shape}")
    return plan.transposed()


def _nearest_valid_shape(shape: Shape, params: Params) -> Shape:
    image, block, pads = params["image_shape"], params["block_shape"], params["pads"]
    along = list(map(Window, block, params["strides"], pads, pads[len(image) :], params["dilations"]))
    if len(shape) != 3 or len(along) != len(image) or min([*block, *params["strides"], 1]) < 1:
        return shape
    count = prod(max(window.count(n), 0) for n, window in zip(image, along, strict=True))
    return shape[0], max(shape[1] // prod(block), 1) * prod(block), count


_PARAMETERS = (Parameter("image_shape", "integers", "size"), *window_parameters("block_shape").values())
_SIGNATURE = Signature([Operand("input", "N C L")], INEXACT)
OPS = [forward_only(onnx_col2im, _SIGNATURE, _PARAMETERS, "sum", _nearest_valid_shape)]
