"""Runs ONNX models on a user's engine: a module with ONNX's standard `prepare`, or with one function `run`."""

import re
import unittest
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx

from opconform.conformance.backends.frameworks.onnx import Call
from opconform.conformance.core.arrays import Array

_LACKS = (
    r"(?i)un(supported|implemented)|(not|n't)[ _]?(yet |currently )?(support|implement)|no implementation"
    r"|\bonly\b.{0,60}\bsupport|supports? only"
)
# Python words these mistakes in the same way, and they are the engine's faults.
_MISTAKES = r"unsupported (operand|format)|object (does not|doesn't) support|not supported between"


def on_engine(engine: Any, function: Callable[..., Call], *arrays: Array | None, **params: Any) -> Any:
    call = function(*arrays, **params)
    results = engine_results(engine, call["model"], call["feeds"])
    return results if len(results) != 1 else results[0]


def engine_results(engine: Any, model: Any, feeds: Mapping[str, Array]) -> list[Any]:
    """Returns the model's outputs in order. Raises NotImplementedError if the engine says that it lacks something."""
    constants = {each.name for each in model.graph.initializer}
    inputs = {each.name: feeds[each.name] for each in model.graph.input if each.name not in constants}
    model = _with_described_outputs(model)
    try:
        if not hasattr(engine, "prepare"):
            results = engine.run(model, inputs)
        else:
            results = engine.prepare(model, getattr(engine, "DEVICE", "CPU")).run(list(inputs.values()))
    except MemoryError:
        raise
    except Exception as error:
        raise _on_one_line(error) from error
    if isinstance(results, dict):
        results = [results.get(each.name) for each in model.graph.output]
    results = results if isinstance(results, list | tuple) else [results]
    return [np.asarray(each) if isinstance(each, np.generic) else each for each in results]


def _on_one_line(error: Exception) -> Exception:
    """Returns an error with all that the engine said, since many give the reason on a later line."""
    said = re.split(r"(?i)\n\s*(?:stack backtrace|stack trace|traceback)", str(error))[0]
    said = " ".join(line.strip("> \t") for line in said.splitlines() if line.strip("> \t"))
    says_it_lacks = re.search(_LACKS, said) and not re.search(_MISTAKES, said)
    if says_it_lacks or isinstance(error, NotImplementedError | unittest.SkipTest):  # ONNX's own error is a SkipTest
        return NotImplementedError(said)
    renamed: Exception = type(type(error).__name__, (RuntimeError,), {})(said)  # Its own type may take other arguments.
    return renamed


def _with_described_outputs(model: Any) -> Any:
    """Gives each output the type and the rank that ONNX's checker asks for. Its sizes are left to the engine."""
    undescribed = [each for each in model.graph.output if not each.type.tensor_type.HasField("shape")]
    inferred = (onnx.shape_inference.infer_shapes(model) if undescribed else model).graph
    values = (*inferred.input, *inferred.value_info, *inferred.output)
    types = {each.name: each.type for each in values if each.type.ListFields()}
    for node in model.graph.node:
        # These keep their input's rank, which ONNX's inference loses when they are given an output shape.
        if node.op_type in ("ConvTranspose", "MaxUnpool") and node.input[0] in types:
            types[node.output[0]] = types[node.input[0]]
    for output in (each for each in undescribed if each.name in types):
        output.type.CopyFrom(types[output.name])
        for dimension in output.type.tensor_type.shape.dim:
            dimension.Clear()
    return model
