"""Builds an ONNX model of one node, for any engine to run."""

from typing import Any

import numpy as np
import onnx

from opconform.conformance.core.arrays import Array

Call = dict[str, Any]  # the `model`, and its `feeds`


def one_node(
    kind: str, feeds: dict[str, Array], *constants: Array | None, indices: bool = False, opset: int = 22, **given: Any
) -> Call:
    """Builds the model. An attribute that is None, or at its default, is left out, as exporters leave it."""
    if opset > onnx.defs.onnx_opset_version():
        raise NotImplementedError(f"onnx {onnx.__version__} has no opset {opset}")
    helper, schema = onnx.helper, onnx.defs.get_schema(kind, opset).attributes
    defaults = {name: helper.get_attribute_value(each.default_value) for name, each in schema.items()}
    attributes = {
        name: int(value) if isinstance(value, bool) else value
        for name, value in given.items()
        if value is not None and defaults.get(name) != (value.encode() if isinstance(value, str) else value)
    }
    names = ["" if constant is None else f"constant_{k}" for k, constant in enumerate(constants)]
    while names and not names[-1]:
        names.pop()
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()}
    results = {"output": types["input"], **({"indices": onnx.TensorProto.INT64} if indices else {})}
    graph = helper.make_graph(
        [helper.make_node(kind, [*feeds, *names], list(results), **attributes)],
        kind,
        [helper.make_tensor_value_info(name, types[name], array.shape) for name, array in feeds.items()],
        [helper.make_tensor_value_info(name, element, None) for name, element in results.items()],
        [onnx.numpy_helper.from_array(value, name) for name, value in zip(names, constants, strict=False) if name],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return {"model": model, "feeds": {name: array.copy() for name, array in feeds.items()}}


def optional_input(values: Any, dtype: str = "int64") -> Array | None:
    return None if values is None else np.array(values, dtype)
