"""LiteRT: a model of one operator for each case. Its routes are its optimized kernels and XNNPACK."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.litert import Call
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.families import spellings

ARRAYS = "numpy"
DTYPES = ["float32", "int8", "uint8", "int16"]
VERSIONS = {"ai-edge-litert": version("ai-edge-litert")}
HAS_STRIDES = False  # so it has no memory format to keep
BUDGET = 0.5
DOMAIN: dict[str, Any] = {"invalid": False, "elements": {"max": 2**26}}  # it trusts its converter
# With more output channels than that, the optimized floating kernel never returns.
DOMAIN["tf_depthwise_conv2d"] = {"either": [{"Co": {"max": 4832}}, {"dtype": "int8"}, {"route": {"not": "optimized"}}]}
DOMAIN |= {glob: {"rank": {"min": 1}} for glob in ("*softmax", "cumsum", "reduce_*")}  # A scalar has no axis.
PRECISION = {"softmax": {"subnormals": "flush"}}  # as XNNPACK does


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


def _model(call: Call, output_shape: Ints) -> bytes:
    arrays, model, graph = call["tensors"], schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
    graph.tensors, numbers = [], {}
    for k, array in enumerate([*arrays, np.broadcast_to(np.zeros((), arrays[0].dtype), output_shape)]):
        if array is None:
            continue
        tensor, buffer, numbers[k] = schema.TensorT(), schema.BufferT(), len(graph.tensors)
        tensor.name, tensor.shape, tensor.buffer = f"tensor_{k}", list(array.shape), len(model.buffers)
        tensor.type = getattr(schema.TensorType, array.dtype.name.upper())
        tensor.quantization = _quantization(call, k, array)
        buffer.data = np.frombuffer(array.tobytes(), np.uint8) if 0 < k < len(arrays) else None
        graph.tensors.append(tensor)
        model.buffers.append(buffer)
    code, operator = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = getattr(schema.BuiltinOperator, call["operator"])
    code.deprecatedBuiltinCode = min(code.builtinCode, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    operator.inputs = [numbers.get(k, -1) for k in call.get("order", range(len(arrays)))]  # -1 is an absent tensor
    operator.outputs = [numbers[len(arrays)]]
    operator.builtinOptionsType = getattr(schema.BuiltinOptions, call["table"])
    operator.builtinOptions = getattr(schema, call["table"] + "T")()
    vars(operator.builtinOptions).update(call["options"])
    model.operatorCodes, graph.operators = [code], [operator]
    graph.inputs, graph.outputs = [0], operator.outputs
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _quantization(call: Call, place: int, array: Array) -> Any:
    (scale, zero_point), own = call["quantization"], call.get("quantizations", {})
    if place not in own and array.dtype.itemsize >= 4:
        return None
    table = schema.QuantizationParametersT()
    table.scale, table.zeroPoint, table.quantizedDimension = own.get(place, ([scale], [zero_point], 0))
    return table


def optimized(function: Callable[..., Call], *arrays: Array | None, **params: Any) -> Call:
    return function(*arrays, **params) | {"kernels": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}


def xnnpack(function: Callable[..., Call], *arrays: Array | None, **params: Any) -> Call:
    return function(*arrays, **params) | {"kernels": "AUTO"}


WRAPPER = interpreted
UNSUPPORTED_ERRORS = r"not currently supported|is not supported|data_type == kTfLiteFloat32"
_SPELLINGS, _NOT_IN_XNNPACK = spellings("litert"), ("tf_resize_nearest", "tf_mirror_pad", "cumsum", "log_softmax")
for _name in _SPELLINGS.keys() - {"ROUTES"}:
    _routes = [optimized] if _name in _NOT_IN_XNNPACK else [optimized, xnnpack]
    _SPELLINGS["ROUTES"][_name] = {route.__name__: partial(route, _SPELLINGS[_name]) for route in _routes}
globals().update(_SPELLINGS)
