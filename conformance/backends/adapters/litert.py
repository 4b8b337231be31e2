"""LiteRT: a model of one operator for each case. Its routes are its optimized kernels and XNNPACK."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from opconform.conformance.backends.adapters.fill import fill_array
from opconform.conformance.core.arrays import Array

Ints = list[int]
Call = dict[str, Any]  # an `operator`, its `tensors` and `options`, the `quantization`, and which `kernels` run it

ARRAYS = "numpy"
DTYPES = ["float32", "int8", "uint8", "int16"]
VERSIONS = {"ai-edge-litert": version("ai-edge-litert")}
HAS_STRIDES = False  # so it has no memory format to keep
BUDGET = 0.5
DOMAIN = {"invalid": False, "elements": {"max": 2**26}}  # it trusts its converter


def interpreted(function: Callable[..., Call], *arguments: Any, **params: Any) -> Array:
    call = function(*arguments, **params)
    kernels, input = call.get("kernels", "BUILTIN_REF"), call["tensors"][0]
    resolver = getattr(OpResolverType, "BUILTIN_WITHOUT_DEFAULT_DELEGATES" if kernels == "AUTO" else kernels)
    interpreter = Interpreter(model_content=_model(call, [1] * input.ndim), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    if kernels == "AUTO":  # XNNPACK goes by the output's shape in the file, where a converter would have put it
        shape = interpreter.get_output_details()[0]["shape"].tolist()
        interpreter = Interpreter(model_content=_model(call, shape), num_threads=1)
        interpreter.allocate_tensors()
        if not any(each["op_name"] == "DELEGATE" for each in interpreter._get_ops_details()):
            raise NotImplementedError("XNNPACK leaves it to the optimized kernels")
    interpreter.set_tensor(0, input.copy())
    interpreter.invoke()
    (output,) = interpreter.get_output_details()
    if not output["shape"].all():  # the interpreter hands out no empty tensor
        return np.zeros(output["shape"], input.dtype)
    return np.asarray(interpreter.get_tensor(output["index"]))


WRAPPER = interpreted


def _model(call: Call, output_shape: Ints) -> bytes:
    arrays, model, graph = call["tensors"], schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers, graph.tensors = 3, [graph], [schema.BufferT()], []
    for k, array in enumerate([*arrays, np.broadcast_to(np.zeros((), arrays[0].dtype), output_shape)]):
        tensor, buffer = schema.TensorT(), schema.BufferT()
        tensor.name, tensor.shape, tensor.buffer = f"tensor_{k}", list(array.shape), k + 1
        tensor.type = getattr(schema.TensorType, array.dtype.name.upper())
        if array.dtype.itemsize < 4:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = ([each] for each in call["quantization"])
        buffer.data = np.frombuffer(array.tobytes(), np.uint8) if 0 < k < len(arrays) else None
        graph.tensors.append(tensor)
        model.buffers.append(buffer)
    code, operator = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, call["operator"])
    operator.inputs, operator.outputs = list(range(len(arrays))), [len(arrays)]
    operator.builtinOptionsType = getattr(schema.BuiltinOptions, call["table"])
    operator.builtinOptions = getattr(schema, call["table"] + "T")()
    vars(operator.builtinOptions).update(call["options"])
    model.operatorCodes, graph.operators, graph.inputs, graph.outputs = [code], [operator], [0], operator.outputs
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _call(operator: str, table: str, *tensors: Array, **options: Any) -> Call:
    return {"operator": operator, "table": table, "tensors": tensors, "options": options, "quantization": (1.0, 0)}


def _pool(operator: str, input: Array, ksize: Ints, strides: Ints, padding: str, clamp: list[float] | None) -> Call:
    """An integer clamp is a RELU6, with the zero point and the scale that put 0 and 6 at its ends."""
    activations: dict[tuple[float, float], str] = {(0, 6): "RELU6", (0, np.inf): "RELU", (-1, 1): "RELU_N1_TO_1"}
    activation, quantization = "NONE", (1.0, 0)
    if clamp and input.dtype.kind != "f":
        low, high = np.clip(clamp, np.iinfo(input.dtype).min, np.iinfo(input.dtype).max).astype(int).tolist()
        activation, quantization = "RELU6", (6 / max(high - low, 0.1), low)
    elif clamp and not (activation := activations.get((clamp[0], clamp[1]), "")):
        raise NotImplementedError("no fused activation has these ends")
    window = dict(zip(("filterHeight", "filterWidth", "strideH", "strideW"), ksize + strides, strict=True))
    window["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, activation)
    call = _call(operator, "Pool2DOptions", input, padding=getattr(schema.Padding, padding), **window)
    return call | {"quantization": quantization}


def tf_max_pool(input: Array, **window: Any) -> Call:
    return _pool("MAX_POOL_2D", input, **window)


def tf_avg_pool(input: Array, **window: Any) -> Call:
    return _pool("AVERAGE_POOL_2D", input, **window)


def tf_resize_nearest(input: Array, size: Ints, align_corners: bool, half_pixel_centers: bool) -> Call:
    modes = {"alignCorners": align_corners, "halfPixelCenters": half_pixel_centers}
    return _call("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions", input, np.array(size, np.int32), **modes)


def tf_resize_bilinear(input: Array, size: Ints, align_corners: bool, half_pixel_centers: bool) -> Call:
    modes = {"alignCorners": align_corners, "halfPixelCenters": half_pixel_centers}
    return _call("RESIZE_BILINEAR", "ResizeBilinearOptions", input, np.array(size, np.int32), **modes)


def tf_pad(input: Array, paddings: list[Ints], constant_values: float) -> Call:
    if repr(constant_values) == "0":
        return _call("PAD", "PadOptions", input, np.array(paddings, np.int32))
    fill = fill_array(constant_values, input.dtype).reshape(1)
    return _call("PADV2", "PadV2Options", input, np.array(paddings, np.int32), fill)


def tf_mirror_pad(input: Array, paddings: list[Ints], mode: str) -> Call:
    amounts = np.array(paddings, np.int32)
    return _call("MIRROR_PAD", "MirrorPadOptions", input, amounts, mode=getattr(schema.MirrorPadMode, mode))


def tf_depth_to_space(input: Array, block_size: int) -> Call:
    return _call("DEPTH_TO_SPACE", "DepthToSpaceOptions", input, blockSize=block_size)


def tf_space_to_depth(input: Array, block_size: int) -> Call:
    return _call("SPACE_TO_DEPTH", "SpaceToDepthOptions", input, blockSize=block_size)


def optimized(function: Callable[..., Call], input: Array, **params: Any) -> Call:
    return function(input, **params) | {"kernels": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}


def xnnpack(function: Callable[..., Call], input: Array, **params: Any) -> Call:
    return function(input, **params) | {"kernels": "AUTO"}


UNSUPPORTED_ERRORS = r"not currently supported|is not supported|data_type == kTfLiteFloat32"
_DELEGATED = (tf_max_pool, tf_avg_pool, tf_resize_bilinear, tf_pad, tf_depth_to_space, tf_space_to_depth)
ROUTES = {
    op.__name__: {route.__name__: partial(route, op) for route in (optimized, xnnpack)[: 1 + (op in _DELEGATED)]}
    for op in (*_DELEGATED, tf_resize_nearest, tf_mirror_pad)
}
