"""Runs a Keras model, and records each op of its TensorFlow graph as a step."""

import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import Inexpressible
from opconform.conformance.verify.load.calls import valid_call
from opconform.conformance.verify.load.exported import Declared
from opconform.conformance.verify.load.graph import Graph, Step, Values
from opconform.oracle import BUILT_IN_OPS

# Each op's name here, and the parameters that its further inputs are.
_OPS = {
    "MaxPool": ("tf_max_pool",),
    "AvgPool": ("tf_avg_pool",),
    "ResizeNearestNeighbor": ("tf_resize_nearest", "size"),
    "ResizeBilinear": ("tf_resize_bilinear", "size"),
    "Pad": ("tf_pad", "paddings"),
    "PadV2": ("tf_pad", "paddings", "constant_values"),
    "MirrorPad": ("tf_mirror_pad", "paddings"),
    "DepthToSpace": ("tf_depth_to_space",),
    "SpaceToDepth": ("tf_space_to_depth",),
    "SpaceToBatchND": ("space_to_batch_nd", "block_shape", "paddings"),
    "BatchToSpaceND": ("batch_to_space_nd", "block_shape", "crops"),
}


class KerasSource:
    channels_last, variadic = True, inspect.Parameter.VAR_POSITIONAL
    parameters: Sequence[str] = ()

    def __init__(self, model: Any) -> None:
        self.model = model
        self._inputs = getattr(model, "inputs", None) or []
        self.declared = [Declared(each.name, np.dtype(each.dtype), each.shape) for each in self._inputs]

    def record(self, inputs: Sequence[Array], keys: Sequence[str]) -> Graph:
        steps: list[Step] = []
        ends: list[list[str]] = []
        labels: list[str] = []

        def everything(*tensors: Any) -> dict[str, Any]:
            structure = self.model(self._packed(tensors), training=False)
            returned = tf.nest.flatten(structure)
            names = sorted(structure) if isinstance(structure, Mapping) else getattr(self.model, "output_names", None)
            labels[:] = names if names and len(names) == len(returned) else [""] * len(returned)
            operations = tensors[0].graph.get_operations()
            steps[:] = [_step(each) for each in operations if each.outputs and each.type != "Placeholder"]
            ends[:] = [[each.name for each in some] for some in (tensors, returned)]
            return {x.name: x for each in operations for x in each.outputs if x.dtype not in (tf.resource, tf.variant)}

        used_tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
        tf.config.experimental.enable_tensor_float_32_execution(False)
        try:
            results = tf.function(everything, autograph=False)(*map(tf.constant, inputs))
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(used_tf32)
        values = {name: np.asarray(each) for name, each in results.items()}
        return Graph(steps, ends[0], ends[1], values, labels=labels).pruned()

    def _packed(self, tensors: Sequence[Any]) -> Any:
        structure = getattr(self.model, "_inputs_struct", None)
        if isinstance(structure, dict):
            return tf.nest.pack_sequence_as(structure, list(tensors))
        return list(tensors) if len(tensors) > 1 or isinstance(structure, list) else tensors[0]


def _step(operation: Any) -> Step:
    inputs, outputs = ([each.name for each in some] for some in (operation.inputs, operation.outputs))
    given = {name: operation.get_attr(name) for name in operation.node_def.attr if name != "value"}
    given = {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value for name, value in given.items()
    }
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
    return valid_call(
        name, [values[inputs[0]]], params | {k: values[x] for k, x in zip(others, inputs[1:], strict=True)}
    )
