"""ONNX nodes that mean one of our ops, as cases; and cases as ONNX nodes."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np
import onnx

from opconform.conformance.core.arrays import Array, from_numpy, numpy_type, raw_element, to_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.oracle import OPS, InvalidCase
from opconform.oracle.ops.torch.spelling import pairs

NODE_TYPES = ("Pad", "MaxPool", "Resize", "Upsample")
_MODES = {"edge": "replication", "reflect": "reflection", "wrap": "circular"}
_RESIZES = {
    "upsample_nearest2d": ("asymmetric", "floor"),
    "upsample_nearest_exact2d": ("half_pixel", "round_prefer_ceil"),
}


class Inexpressible(Exception):
    """One side has no way to say what the other means."""


def case_from_node(node: Any, values: Mapping[str, Array]) -> Case:
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in given.items()}
    if node.op_type not in NODE_TYPES:
        raise Inexpressible(f"{node.op_type} is not one of our ops")
    x, *rest = (values.get(name) for name in [*node.input, "", "", ""][:4])
    assert x is not None
    if node.op_type == "Upsample" or (node.op_type == "Resize" and len(node.input) == 2):  # before opset 11
        attributes |= dict(
            zip(("coordinate_transformation_mode", "nearest_mode"), _RESIZES["upsample_nearest2d"], strict=True)
        )
        rest = [None, np.asarray(attributes.get("scales", rest[0])), None]
    readers: dict[str, Callable[..., tuple[str, dict[str, Any]]]] = {
        "Pad": _pad,
        "MaxPool": _pool,
        "Resize": _resize,
        "Upsample": _resize,
    }
    name, params = readers[node.op_type](x, attributes, *rest)
    try:
        case = Case(OPS[name], OPS[name].normalize(params), {"input": from_numpy(x)})
    except (KeyError, InvalidCase):
        raise Inexpressible(f"there is no {name}") from None
    if case.violation:
        raise Inexpressible(str(case.violation))
    return case


def _pad(x: Array, attributes: dict[str, Any], pads: Any, value: Any, axes: Any) -> tuple[str, dict[str, Any]]:
    amounts = np.zeros((2, x.ndim), int)
    amounts[:, slice(None) if axes is None else axes] = np.reshape(attributes.get("pads", pads), (2, -1))
    flat, mode = amounts.T[::-1].ravel().tolist(), attributes.get("mode", "constant")
    if mode == "constant":
        return "constant_pad_nd", {"pad": flat, "value": attributes.get("value", 0) if value is None else value.item()}
    rank = max(x.ndim - int(np.argmax(np.append(amounts.any(axis=0), True))), x.ndim - 2, 1)
    return f"{_MODES[mode]}_pad{rank}d", {"padding": flat[: 2 * rank]}


def _pool(x: Array, attributes: dict[str, Any], *_: Any) -> tuple[str, dict[str, Any]]:
    kernel = attributes["kernel_shape"]
    rank, ones = len(kernel), [1] * len(kernel)
    stride, dilation, pads = (
        attributes.get("strides", ones),
        attributes.get("dilations", ones),
        attributes.get("pads", [0] * 2 * rank),
    )
    if attributes.get("auto_pad", "").startswith("SAME"):
        totals = [
            max((-(-n // s) - 1) * s + (k - 1) * d + 1 - n, 0)
            for n, k, s, d in zip(x.shape[2:], kernel, stride, dilation, strict=True)
        ]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    if pads[:rank] != pads[rank:] or attributes.get("storage_order"):
        raise Inexpressible("it pads the two sides differently, or numbers column-major")
    return f"max_pool{rank}d", {
        "kernel_size": kernel,
        "stride": stride,
        "padding": pads[:rank],
        "dilation": dilation,
        "ceil_mode": attributes.get("ceil_mode", 0),
    }


def _resize(x: Array, attributes: dict[str, Any], _: Any, scales: Any, sizes: Any) -> tuple[str, dict[str, Any]]:
    if (
        attributes.get("mode", "nearest") != "nearest"
        or x.ndim != 4
        or attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        raise Inexpressible("it is not a plain nearest resize of NCHW")
    axes, shape, factors = list(attributes.get("axes", range(4))), np.array(x.shape), np.ones(4)
    by_scale = scales is not None and scales.size > 0
    factors[axes] = scales if by_scale else sizes / shape[axes]
    target = np.floor(shape * factors + (0 if by_scale else 0.5)).astype(int).tolist()
    mode = (
        attributes.get("coordinate_transformation_mode", "half_pixel"),
        attributes.get("nearest_mode", "round_prefer_floor"),
    )
    centres = np.concatenate([(np.arange(n) + 0.5) / factor for n, factor in zip(target, factors, strict=True)])
    if mode == ("half_pixel", "round_prefer_floor") and (np.abs(centres - np.rint(centres)) > 1e-4).all():
        mode = _RESIZES["upsample_nearest_exact2d"]  # with no tie, the two are the same
    name = next((name for name, own in _RESIZES.items() if own == mode), None)
    if name is None or target[:2] != list(x.shape[:2]):
        raise Inexpressible(f"it samples by {mode[0]} and {mode[1]}, which here is neither nearest nor nearest-exact")
    return name, {"output_size": target[2:], "scales": factors[2:].tolist() if by_scale else None}


def model_for(case: Case) -> tuple[Any, list[Array]]:
    """A one-node model, and the oracle's answers in ONNX's terms."""
    op, params, x = case.op, case.params, to_numpy(case.primary)
    if (
        op.is_backward
        or case.dtype.quantized
        or case.dtype.kind == "complex"
        or case.dtype.name.startswith(("float8", "bfloat"))
    ):
        raise Inexpressible("ONNX has no such op for this dtype")
    results = [to_numpy(as_tensor(answer)) for answer in expected(case).values()]
    constants: list[Array | None] = []
    attributes: dict[str, Any]
    if (
        op.selects
        and x.ndim == (op.rank or 0) + 2
        and case.dtype.name in ("float16", "float32", "float64", "int8", "uint8")
    ):
        kind = "MaxPool"
        attributes = {"kernel_shape": params["kernel_size"], "strides": params["stride"], "pads": params["padding"] * 2}
        attributes |= {"dilations": params["dilation"], "ceil_mode": int(params["ceil_mode"])}
        results[1] = results[1] + case.plan.plane * np.arange(prod(x.shape[:2])).reshape(
            *x.shape[:2], *[1] * (x.ndim - 2)
        )
    elif op.name in _RESIZES and not params["scales"]:
        kind, constants = "Resize", [None, None, np.array(results[0].shape)]
        attributes = dict(zip(("coordinate_transformation_mode", "nearest_mode"), _RESIZES[op.name], strict=True))
    elif "pad" in params or (op.family == "edge_pad" and min(params["padding"]) >= 0):
        sides = pairs(params["pad"] if "pad" in params else params["padding"])
        amounts = np.array([(0, 0)] * (x.ndim - len(sides)) + sides, np.int64).T.ravel()
        kind, constants = (
            "Pad",
            [amounts, raw_element(case.plan.fill, case.dtype).view(numpy_type(case.dtype)).reshape(())],
        )
        attributes = {"mode": next((mode for mode, name in _MODES.items() if op.name.startswith(name)), "constant")}
    else:
        raise Inexpressible("ONNX has no node for this call")

    def described(name: str, array: Array) -> Any:
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)

    names = ["" if constant is None else f"constant_{k}" for k, constant in enumerate(constants)]
    node = onnx.helper.make_node(kind, ["input", *names], list(op.results), **attributes)
    initializers = [
        onnx.numpy_helper.from_array(value, name) for name, value in zip(names, constants, strict=True) if name
    ]
    graph = onnx.helper.make_graph(
        [node], op.name, [described("input", x)], list(map(described, op.results, results)), initializers
    )
    return onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 22)], ir_version=10, producer_name="opconform"
    ), results
