"""Runs models of one node in ONNX Runtime. The families translate PyTorch's ops to those, as an exporter would."""

from typing import Any

import numpy as np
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
    session = onnxruntime.InferenceSession(call["model"].SerializeToString(), options, providers=[PROVIDER])
    results = session.run(None, call["feeds"])
    return results if len(results) > 1 else results[0]


def run_node(
    kind: str, input: Array, constants: list[Array | None], outputs: int = 1, **attributes: Any
) -> list[Array]:
    results = run_model(one_node(kind, {"input": input}, *constants, indices=outputs > 1, opset=19, **attributes))
    return results if outputs > 1 else [results]


def run_batched(kind: str, input: Array, rank: int, constants: list[Array | None], **attributes: Any) -> Array:
    unbatched = input.ndim == rank + 1
    output = run_node(kind, input[None] if unbatched else input, constants, **attributes)[0]
    return np.asarray(output[0]) if unbatched else output
