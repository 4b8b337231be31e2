"""The runtimes that can run an ONNX model."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from opconform.conformance.core.errors import unknown
from opconform.conformance.verify.load.graph import Values

Session = Callable[[Values], Sequence[Any]]
Engine = Callable[[Any, bool], Session]  # from a model or its path, and whether to optimize it


def engine_named(backend: str) -> Engine:
    name, _, option = backend.partition(":")
    if name == "onnx-reference":
        from onnx.reference import ReferenceEvaluator

        return lambda model, fused: partial(ReferenceEvaluator(model).run, None)
    if name == "openvino":
        from opconform.conformance.backends.adapters import openvino

        openvino.configure(option or openvino.TARGET)
        return lambda model, fused: lambda feeds: openvino.results_of(model, dict(feeds))
    import onnxruntime

    if option and option not in onnxruntime.get_available_providers():
        raise unknown("execution provider", option, onnxruntime.get_available_providers())
    return partial(_onnxruntime_session, option or "CPUExecutionProvider")


def _onnxruntime_session(provider: str, model: Any, fused: bool) -> Session:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.enable_cpu_mem_arena = 4, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not fused:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model if isinstance(model, str) else model.SerializeToString()
    # TF32 is the runtime's choice, and says nothing about the file.
    settings = {"use_tf32": "0"} if provider == "CUDAExecutionProvider" else {}
    session = onnxruntime.InferenceSession(source, options, providers=[(provider, settings)], enable_fallback=0)
    return partial(session.run, None)
