"""Runs a Keras model, and records each op of its TensorFlow graph as a step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import Inexpressible
from opconform.conformance.verify.load.calls import TF_OPS, valid_call
from opconform.conformance.verify.load.exported import InputSpec
from opconform.conformance.verify.load.graph import Graph, Step, Values
from opconform.conformance.verify.load.sources import Source
from opconform.oracle import BUILT_IN_OPS

_OPS = {theirs: (ours, *inputs) for ours, theirs, _, *inputs in TF_OPS}


class KerasSource(Source):
    channels_last = takes_args = True

    def __init__(self, model: Any) -> None:
        self.model = model
        self._traces: dict[tuple[Any, ...], tuple[Any, Graph]] = {}  # Tracing takes far longer than a run.
        inputs = getattr(model, "inputs", None) or []
        self.declared = [InputSpec(each.name, np.dtype(each.dtype), each.shape) for each in inputs]

    def record(self, inputs: Sequence[Array], keys: Sequence[str]) -> Graph:
        specs = tuple(tf.TensorSpec(each.shape, each.dtype) for each in inputs)
        if specs not in self._traces:
            self._traces[specs] = self._trace(specs)
        function, graph = self._traces[specs]
        used_tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
        tf.config.experimental.enable_tensor_float_32_execution(False)
        try:
            results = function(*map(tf.constant, inputs))
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(used_tf32)
        return replace(graph, values={name: np.asarray(each) for name, each in results.items()})

    def _trace(self, specs: Sequence[Any]) -> tuple[Any, Graph]:
        """Returns a function that gives every tensor of the model, and its graph without values."""
        graph = Graph([], [], [], {})

        def every_tensor(*tensors: Any) -> dict[str, Any]:
            structure = self.model(self._packed(tensors), training=False)
            returned = tf.nest.flatten(structure)
            names = sorted(structure) if isinstance(structure, Mapping) else getattr(self.model, "output_names", None)
            graph.labels = names if names and len(names) == len(returned) else [""] * len(returned)
            operations = tensors[0].graph.get_operations()
            graph.steps = [_step(each) for each in operations if each.outputs and each.type != "Placeholder"]
            graph.inputs, graph.outputs = [each.name for each in tensors], [each.name for each in returned]
            return {x.name: x for each in operations for x in each.outputs if x.dtype not in (tf.resource, tf.variant)}

        function = tf.function(every_tensor, autograph=False)
        function.get_concrete_function(*specs)
        return function, graph.without_dead_steps()

    def _packed(self, tensors: Sequence[Any]) -> Any:
        structure = getattr(self.model, "_inputs_struct", None)
        if isinstance(structure, dict):
            return tf.nest.pack_sequence_as(structure, list(tensors))
        return list(tensors) if len(tensors) > 1 or isinstance(structure, list) else tensors[0]


def _step(operation: Any) -> Step:
    inputs, outputs = ([each.name for each in some] for some in (operation.inputs, operation.outputs))
    given = {name: operation.get_attr(name) for name in operation.node_def.attr if name != "value"}
    given |= {name: value.decode(errors="replace") for name, value in given.items() if isinstance(value, bytes)}
    # The batch and the channels have an entry too.
    given |= {name: given[name][1:-1] for name in ("ksize", "strides", "dilations") if name in given}
    attributes = {name: given[name] for name in ("strides", "dilations", "alpha", "epsilon") if name in given}
    if "padding" in given:
        attributes["auto_pad"] = {"SAME": "SAME_UPPER"}.get(given["padding"], given["padding"])
    call = partial(_case, operation.type, given, inputs) if operation.type in _OPS else None
    return Step(operation.name, operation.type, inputs, outputs, attributes, call)


def _case(op: str, given: dict[str, Any], inputs: Sequence[str], values: Values) -> Case:
    if given.get("data_format", "NHWC") != "NHWC":
        raise Inexpressible("it is not NHWC")
    name, *others = _OPS[op]
    params = {each.name: given.get(each.name) for each in BUILT_IN_OPS[name].parameters}
    params |= {key: values[each] for key, each in zip(others, inputs[1:], strict=True)}
    return valid_call(name, [values[inputs[0]]], params)
