"""OpenVINO: the `onnx_` ops through its ONNX front end, and space-to-batch and edge pads through its own operations."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # or each worker would report its import

import openvino
import openvino.opset15 as opset

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.onnx import Call
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import unknown
from opconform.conformance.core.families import spellings

ARRAYS = "numpy"
DTYPES = ["float32", "int8", "uint8", "int32"]  # it converts the others to these
VERSIONS = {"openvino": openvino.__version__.partition("-")[0]}
TARGET = "CPU"
HAS_STRIDES = False  # so it has no memory format to keep
BUDGET = 0.2
TIMEOUT = 30
DOMAIN: dict[str, Any] = {"invalid": False, "elements": {"max": 2**26}, "*_nd": {"rank": {"min": 2}}}
DOMAIN["scaled_dot_*"] = {"L": {"min": 1}}  # With no queries, it damages the heap.
_FORMULAS = "*softmax", "cumsum", "reduce_*", "*_norm", "gelu", "silu", "scaled_dot_*"
PRECISION = {glob: {"subnormals": "flush"} for glob in ("onnx_conv*", "onnx_gemm", "onnx_matmul", *_FORMULAS)}
UNSUPPORTED_ERRORS = r"[Uu]nsupported|not supported|only support|must have size .2|Batch size is zero"
# By default, a processor with VNNI quantizes the activations that meet integer weights, in groups of 32.
_ON_THE_CPU = {"INFERENCE_NUM_THREADS": "1", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
_CORE = openvino.Core()


def configure(device: str) -> None:
    global TARGET
    if device not in _CORE.available_devices:
        raise unknown("OpenVINO device", device, _CORE.available_devices)
    TARGET = device


def results_of(model: Any, feeds: dict[str, Array]) -> list[Array]:
    """Runs a model of OpenVINO's, an ONNX model or the path of one."""
    try:
        model = model if isinstance(model, openvino.Model | str) else _CORE.read_model(model.SerializeToString())
        settings = {"INFERENCE_PRECISION_HINT": "f32"} | (_ON_THE_CPU if TARGET == "CPU" else {})
        return list(_CORE.compile_model(model, TARGET, settings)(list(feeds.values())).to_tuple())
    except Exception as error:  # its first lines say only where in its source the error was raised
        lines = [line.strip(" -") for line in str(error).splitlines() if line.strip(" -=") and " src/" not in line]
        lines = lines or [line for line in str(error).splitlines() if not line.startswith("Exception from")]
        raise RuntimeError(" ".join(lines) or str(error)) from None


def compiled(function: Callable[..., Call], *arrays: Array, **params: Any) -> Any:
    results = results_of(**function(*arrays, **params))
    return results if len(results) > 1 else results[0]


def _blocks(operation: Callable[..., Any], input: Array, block_shape: Ints, margins: list[Ints]) -> Call:
    """OpenVINO takes a block size and a pair for every axis."""
    rest = input.ndim - 1 - len(block_shape)
    sides = np.array([[0, 0], *margins, *[[0, 0]] * rest], np.int64).T.copy()
    parameter = opset.parameter(input.shape, input.dtype)
    node = operation(parameter, np.array([1, *block_shape, *[1] * rest], np.int64), *sides)
    return {"model": openvino.Model([node], [parameter]), "feeds": {"input": input.copy()}}


def space_to_batch_nd(input: Array, block_shape: Ints, paddings: list[Ints]) -> Call:
    return _blocks(opset.space_to_batch, input, block_shape, paddings)


def batch_to_space_nd(input: Array, block_shape: Ints, crops: list[Ints]) -> Call:
    return _blocks(opset.batch_to_space, input, block_shape, crops)


def replication_pad(input: Array, padding: Ints) -> Call:
    """Its Pad takes any negative amount, as PyTorch's does."""
    sides = np.array(padding + [0] * (2 * input.ndim - len(padding)), np.int64).reshape(-1, 2)[::-1].T.copy()
    parameter = opset.parameter(input.shape, input.dtype)
    node = opset.pad(parameter, *sides, "edge")
    return {"model": openvino.Model([node], [parameter]), "feeds": {"input": input.copy()}}


replication_pad1d = replication_pad2d = replication_pad3d = replication_pad
WRAPPER = compiled
globals().update(spellings("onnx"))
# Each model takes long to compile, so a product's weights are only ever constants.
ROUTES: dict[str, Any] = {op: each for op, each in globals()["ROUTES"].items() if "weights as inputs" not in each}
