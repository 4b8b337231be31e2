"""The `onnx_` ops as models of one node, for any engine to run. Each function gives the model and its inputs."""

from typing import Any

import numpy as np
import onnx

from opconform.conformance.backends.adapters.fill import fill_array
from opconform.conformance.core.arrays import Array

Ints = list[int]
Call = dict[str, Any]  # the `model`, and its `feeds`

__all__ = [
    "onnx_average_pool",
    "onnx_col2im",
    "onnx_depth_to_space",
    "onnx_global_average_pool",
    "onnx_global_max_pool",
    "onnx_grid_sample",
    "onnx_max_pool",
    "onnx_max_unpool",
    "onnx_pad",
    "onnx_resize",
    "onnx_space_to_depth",
]


def one_node(
    kind: str, feeds: dict[str, Array], *constants: Array | None, indices: bool = False, opset: int = 22, **given: Any
) -> Call:
    """An attribute that is None, or at its default, is left out, as exporters leave it."""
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


def _constant(values: Any, dtype: str = "int64") -> Array | None:
    return None if values is None else np.array(values, dtype)


def onnx_pad(input: Array, pads: Ints, constant_value: complex, axes: Ints | None, mode: str) -> Call:
    fill = fill_array(constant_value, input.dtype) if mode == "constant" else None
    return one_node("Pad", {"input": input}, _constant(pads), fill, _constant(axes), mode=mode)


def onnx_resize(
    input: Array, roi: Any, scales: Any, sizes: Any, extrapolation_value: float, cubic_coeff_a: float, **modes: Any
) -> Call:
    extents = _constant(roi, "float32"), _constant(scales, "float32"), _constant(sizes)
    numbers = {"extrapolation_value": float(extrapolation_value), "cubic_coeff_a": float(cubic_coeff_a)}
    return one_node("Resize", {"input": input}, *extents, **numbers, **modes)  # type: ignore[arg-type]


def _pool_attributes(pads: Ints, dilations: Ints, **others: Any) -> dict[str, Any]:
    return {"pads": pads if any(pads) else None, "dilations": dilations if max(dilations) > 1 else None, **others}


def onnx_max_pool(input: Array, **window: Any) -> Call:
    return one_node("MaxPool", {"input": input}, indices=True, **_pool_attributes(**window))


def max_pool_without_indices(input: Array, **window: Any) -> Call:
    return one_node("MaxPool", {"input": input}, **_pool_attributes(**window))


def onnx_average_pool(input: Array, **window: Any) -> Call:
    return one_node("AveragePool", {"input": input}, **_pool_attributes(**window))


def onnx_global_max_pool(input: Array) -> Call:
    return one_node("GlobalMaxPool", {"input": input})


def onnx_global_average_pool(input: Array) -> Call:
    return one_node("GlobalAveragePool", {"input": input})


def onnx_depth_to_space(input: Array, blocksize: int, mode: str) -> Call:
    return one_node("DepthToSpace", {"input": input}, blocksize=blocksize, mode=mode)


def onnx_space_to_depth(input: Array, blocksize: int, mode: str) -> Call:
    if mode == "DCR":
        return one_node("SpaceToDepth", {"input": input}, blocksize=blocksize)
    return one_node("SpaceToDepth", {"input": input}, opset=28, blocksize=blocksize, mode=mode)


def onnx_col2im(input: Array, image_shape: Ints, block_shape: Ints, **window: Any) -> Call:
    return one_node("Col2Im", {"input": input}, _constant(image_shape), _constant(block_shape), **window)


def onnx_max_unpool(input: Array, indices: Array, output_shape: Ints | None, **window: Any) -> Call:
    return one_node("MaxUnpool", {"input": input, "index": indices}, _constant(output_shape), **window)


def onnx_grid_sample(input: Array, grid: Array, **modes: Any) -> Call:
    return one_node("GridSample", {"input": input, "grid": grid}, **modes)
