"""ONNX nodes of any opset as cases of the `onnx_` ops."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from opconform.conformance.core.arrays import Array, from_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import Inexpressible
from opconform.conformance.core.sampling import expressed
from opconform.oracle import BUILT_IN_OPS, Op, Params

# Each operator's inputs, by the names that they have here.
_INPUTS = {
    "Pad": ("input", "pads", "constant_value", "axes"),
    "Resize": ("input", "roi", "scales", "sizes"),
    "Upsample": ("input", "scales"),
    "Col2Im": ("input", "image_shape", "block_shape"),
    "MaxUnpool": ("input", "indices", "output_shape"),
    "GridSample": ("input", "grid"),
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), ("input",)),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), ("input",)),
}
_OF_PRODUCTS = {
    **dict.fromkeys(("Conv", "ConvTranspose"), ("input", "weight", "bias")),
    "Gemm": ("input", "other", "bias"),
    "MatMul": ("input", "other"),
    "ConvInteger": ("input", "weight", "x_zero_point", "w_zero_point"),
    "MatMulInteger": ("input", "other", "a_zero_point", "b_zero_point"),
    "QLinearConv": (
        *("input", "x_scale", "x_zero_point", "weight", "w_scale", "w_zero_point"),
        *("y_scale", "y_zero_point", "bias"),
    ),
    "QLinearMatMul": (
        *("input", "a_scale", "a_zero_point", "other", "b_scale", "b_zero_point"),
        *("y_scale", "y_zero_point"),
    ),
}
_OPS = {name.removeprefix("onnx_").replace("_", ""): op for name, op in BUILT_IN_OPS.items() if op.dialect == "onnx"}
_OLD_NAMES = {"paddings": "pads", "value": "constant_value"}
OLD_MODES = {"bilinear": "linear", "bicubic": "cubic"}


def is_ours(node: Any) -> bool:
    return (node.op_type in _INPUTS or node.op_type in _OF_PRODUCTS) and node.domain in ("", "ai.onnx")


def is_spatial(node: Any) -> bool:
    return is_ours(node) and node.op_type in _INPUTS


def input_names(node: Any, opset: int) -> tuple[str, ...]:
    return (_INPUTS | _OF_PRODUCTS)["Upsample" if node.op_type == "Resize" and opset < 11 else node.op_type]


def opset_of(model: Any) -> int:
    return int(next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 1))


def attributes_of(node: Any) -> dict[str, Any]:
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in given.items()}


def case_from_node(node: Any, values: Mapping[str, Array], opset: int) -> Case:
    if not is_ours(node):
        raise Inexpressible(f"{node.op_type} is not one of our ops")
    kind = "Resize" if node.op_type == "Upsample" else node.op_type
    op = _OPS[kind.lower()]
    params = {_OLD_NAMES.get(name, name): value for name, value in attributes_of(node).items()}
    params |= {name: values[each] for name, each in zip(input_names(node, opset), node.input, strict=False) if each}
    if params.get("mode") in OLD_MODES:
        params["mode"] = OLD_MODES[params["mode"]]
    if np.size(params.get("constant_value", ())) == 1:
        params["constant_value"] = np.asarray(params["constant_value"]).item()
    if kind == "Resize":
        params = _modern_resize(params, opset)
    if op.multiplies:
        params |= _scales_and_zero_points(op, params)
    arrays = {name: params.pop(name) for name in op.tensors if name in params}
    return expressed(lambda: Case(op, op.normalize(params), {name: from_numpy(each) for name, each in arrays.items()}))


def _scales_and_zero_points(op: Op, given: Params) -> Params:
    """Returns them as parameters: one number each, or for the second operand a list with one for each channel."""
    if "y_zero_point" in given and given["y_zero_point"].dtype != given["input"].dtype:
        raise Inexpressible("its output has another dtype than its input")
    params = {}
    for each in (each for each in op.parameters if each.role in ("zero_point", "quantum") and each.name in given):
        array, is_list = np.atleast_1d(given[each.name]), each.kind in ("integers", "reals")
        rows = array.reshape(-1, array.shape[-1] if is_list and array.size else 1)
        if not array.size or (rows != rows[0]).any():
            raise Inexpressible(f"its {each.name} differs from row to row")
        params[each.name] = rows[0].tolist() if is_list else rows[0].item()
    return params


def _modern_resize(params: Params, opset: int) -> Params:
    """Returns the parameters of a Resize as the latest opset spells them."""
    is_nearest = params.get("mode", "nearest") == "nearest"
    if opset < 11:
        # These have no modes. ONNX Runtime rounds the position down where an axis grows, and up where it shrinks.
        shrinks, grows = min(params["scales"]) < 1, max(params["scales"]) > 1
        if shrinks and grows and is_nearest:
            raise Inexpressible("before opset 11, a nearest resize that both grows and shrinks rounds two ways")
        rounding = {"nearest_mode": "ceil" if shrinks else "floor"} if is_nearest else {}
        return params | {"coordinate_transformation_mode": "asymmetric", **rounding}
    if params.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":  # of opsets 11 and 12: (o + 0.5) / scale
        if not is_nearest or params.get("nearest_mode") != "floor":
            raise Inexpressible("no later opset can say tf_half_pixel_for_nn, except with nearest_mode=floor")
        params = params | {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"}
    crops = params.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    return params if crops else params | {"roi": None}
