"""Runs models of one node in ONNX Runtime. The families translate PyTorch's ops to those, as an exporter would."""

from typing import Any

import onnxruntime

from opconform.conformance.backends.frameworks.onnx import Call, one_node
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import unknown

PROVIDER = "CPUExecutionProvider"


def use_provider(provider: str) -> None:
    global PROVIDER
    if provider not in onnxruntime.get_available_providers():
        raise unknown("execution provider", provider, onnxruntime.get_available_providers())
    PROVIDER = provider


def run_model(call: Call) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if PROVIDER != "CPUExecutionProvider":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    (opset,) = call["model"].opset_import
    if opset.version == 22 and onnxruntime.__version__.startswith("1.20."):  # it has the same operators up to 21
        opset.version = 21
    providers = [(PROVIDER, {"use_tf32": "0"} if PROVIDER == "CUDAExecutionProvider" else {})]
    session = onnxruntime.InferenceSession(call["model"].SerializeToString(), options, providers=providers)
    results = session.run(None, call["feeds"])
    return results if len(results) > 1 else results[0]


def run_node(kind: str, input: Array, *constants: Array | None, **attributes: Any) -> Any:
    """Returns the node's output, or with `indices=True` a list of both of its results."""
    return run_model(one_node(kind, {"input": input}, *constants, opset=19, **attributes))


def run_batched(kind: str, input: Array, rank: int, *constants: Array | None, **attributes: Any) -> Any:
    """Runs a node on an input that may lack its batch axis, which ONNX needs."""
    if input.ndim != rank + 1:
        return run_node(kind, input, *constants, **attributes)
    results = run_node(kind, input[None], *constants, **attributes)
    return [each[0] for each in results] if isinstance(results, list) else results[0]
