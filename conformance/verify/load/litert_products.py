"""Reads LiteRT's convolutions and its fully connected layer as calls of our ops."""

from collections.abc import Mapping, Sequence
from typing import Any

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import Inexpressible
from opconform.conformance.verify.load.calls import valid_call
from opconform.oracle import BUILT_IN_OPS

PRODUCTS = {
    "CONV_2D": "tf_conv2d",
    "DEPTHWISE_CONV_2D": "tf_depthwise_conv2d",
    "TRANSPOSE_CONV": "tf_transpose_conv",
    "FULLY_CONNECTED": "tf_fully_connected",
}


def product_call(
    operator: str, options: Mapping[str, Any], arrays: Sequence[Array], quantizations: Sequence[Any], clamp: Any
) -> Case:
    """`quantizations` has the file's table for each of the operator's inputs, and then that of its output."""
    op, params, tables = BUILT_IN_OPS[PRODUCTS[operator]], {"clamp": clamp}, list(quantizations)
    if operator == "TRANSPOSE_CONV":
        params["output_shape"], weight, input, *bias = arrays
        tables[0] = tables[2]
    else:
        input, weight, *bias = arrays
    if operator == "FULLY_CONNECTED":
        if options.get("weightsFormat"):
            raise Inexpressible("its weights are shuffled")
        params["keep_num_dims"] = options.get("keepNumDims", False)
        input = input if params["keep_num_dims"] else input.reshape(-1, weight.shape[-1])
    else:
        params["strides"] = [options["strideH"], options["strideW"]]
        params["padding"] = ("SAME", "VALID")[options["padding"]]
    if "dilationHFactor" in options:
        params["dilations"] = [options["dilationHFactor"], options["dilationWFactor"]]
    if input.dtype.kind == "f" and weight.dtype.kind != "f":
        raise Inexpressible("it quantizes its input as it runs")
    if input.dtype.name == "int8":
        params |= _scales_and_zero_points(tables[0], tables[1], tables[-1])
    return valid_call(op.name, [input, weight, *bias], params)


def _scales_and_zero_points(input: Any, weight: Any, output: Any) -> dict[str, Any]:
    if any(each is None or each.scale is None or each.zeroPoint is None for each in (input, weight, output)):
        raise Inexpressible("one of its tensors has no scale")
    if any(weight.zeroPoint):
        raise Inexpressible("its weights have a zero point")
    return {
        "input_scale": float(input.scale[0]),
        "input_zero_point": int(input.zeroPoint[0]),
        "weight_scale": list(map(float, weight.scale)),
        "output_scale": float(output.scale[0]),
        "output_zero_point": int(output.zeroPoint[0]),
    }
