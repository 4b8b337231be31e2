"""An ONNX model, any part of which can be run on one of several runtimes."""

import contextlib
import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import UsageError, unknown
from opconform.conformance.formats.onnx_nodes import attributes_of, case_from_node, is_ours, opset_of
from opconform.conformance.verify.load.exported import Export, InputSpec
from opconform.conformance.verify.load.graph import Graph, QuantGrid, Step, Values, first_names
from opconform.conformance.verify.load.onnx_file import (
    copied_node,
    inner_nodes,
    names_read_by,
    node_with_attributes,
    read_model,
    subgraphs,
    value_infos,
)
from opconform.conformance.verify.load.users_engine import UsersEngine

_COMPUTED = "/computed"  # ends the name of a value that is computed, though its readers are given another
_OWN_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
_PLACE_OF_THE_SCALE = {"QuantizeLinear": 1, "DequantizeLinear": 1, "QLinearConv": 6, "QLinearConcat": 0}
_KEEP_THE_GRID = ("MaxPool", "Resize", "Pad", "Relu", "Clip", "Slice", "Split", "DepthToSpace", "SpaceToDepth")
Session = Callable[[Values], Sequence[Any]]
Engine = Callable[[Any, bool], Session]  # It takes a model or its path, and whether to optimize it.


class OnnxModel(Export):
    dialect = "onnx"

    def __init__(self, file: Any, backend: str) -> None:
        """`file` is a path, or a model that is in the form that `read_model` gives."""
        self.file, self.backend = file, backend
        self.model = read_model(file) if isinstance(file, Path) else file
        self.opset, graph = opset_of(self.model), self.model.graph
        self.initializers = {each.name: each for each in graph.initializer}
        values = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        self.declared = [_input_spec(each) for each in graph.input if each.name not in values]
        self.axis_names = {
            (each.name, k): dim.dim_param
            for each in graph.input
            for k, dim in enumerate(each.type.tensor_type.shape.dim)
        }
        steps = list(map(self.step_of, graph.node))
        for step in (step for step in steps if step.op == "Constant" and "value" in step.attributes):
            values[step.outputs[0]] = onnx.numpy_helper.to_array(step.attributes["value"])
        self.constant_names = set(values)
        self.graph = Graph(steps, [each.name for each in self.declared], [each.name for each in graph.output], values)
        self.output_labels = {name: name for name in self.graph.outputs}
        for step in steps:
            self._note_grid(step)
        self.engine = engine_named(backend)

    def step_of(self, node: Any) -> Step:
        inputs, outputs = list(names_read_by(node)), list(filter(None, node.output))
        custom = "" if node.domain in _OWN_DOMAINS else f"a custom op of {node.domain}"
        opaque = "control flow" if list(subgraphs(node)) else custom
        call = partial(case_from_node, node, opset=self.opset) if is_ours(node) else None
        attributes = _default_attributes(node, self.opset) | attributes_of(node)
        name, inner_ops = node.name or outputs[0], [each.op_type for each in inner_nodes(node)]
        return Step(name, node.op_type, inputs, outputs, attributes, call, "", opaque, node, inner_ops)

    def run(self, steps: Sequence[Step], given: Values, wanted: Sequence[str], fused: bool = False) -> dict[str, Array]:
        read = dict.fromkeys(name for step in steps for name in step.inputs)
        feeds = {name: np.asarray(given[name], order="C") for name in read if name in given}
        renamed = {name: name + _COMPUTED for name in feeds}
        nodes = [copied_node(each.native, outputs=(renamed.get(x, x) for x in each.native.output)) for each in steps]
        for number, node in enumerate(nodes):
            node.name = f"node {number}"
        constants = [self.initializers[name] for name in read if name in self.initializers and name not in feeds]
        model = self.model_of(nodes, value_infos(feeds), constants, [renamed.get(name, name) for name in wanted])
        results = zip(wanted, self.engine(model, fused)(feeds), strict=True)
        return {name: np.asarray(each) for name, each in results if isinstance(each, np.ndarray | np.generic)}

    def model_of(self, nodes: list[Any], inputs: list[Any], constants: list[Any], outputs: Sequence[str]) -> Any:
        """Returns a new ModelProto in this model's opsets."""
        model = onnx.ModelProto(ir_version=max(self.model.ir_version, 4), opset_import=self.model.opset_import)
        model.graph.name = "part"
        model.graph.node.extend(nodes)
        model.graph.input.extend(inputs)
        model.graph.initializer.extend(constants)
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
        return model

    def run_untouched(self, inputs: Values) -> dict[str, Array]:
        results = self._untouched(dict(inputs))
        return dict(zip((each.name for each in self.model.graph.output), results, strict=True))

    @cached_property
    def _untouched(self) -> Session:
        return self.engine(str(self.file) if isinstance(self.file, Path) else self.model, True)

    def on_a_second_runtime(self) -> "OnnxModel":
        other = copy.copy(self)
        other.backend = "onnx-reference" if self.backend == "onnxruntime" else "onnxruntime"
        other.engine = engine_named(other.backend)
        return other

    def with_attributes(self, step: Step, changes: Mapping[str, Any]) -> Step:
        return self.step_of(node_with_attributes(step.native, changes))

    def narrow_types(self, steps: Sequence[Step]) -> set[str]:
        values, declared = self.graph.values, {each.name: each.dtype for each in self.declared}
        read = {name for step in steps for name in step.inputs}
        dtypes = [declared[name] for name in read & declared.keys()]
        dtypes += [values[name].dtype for name in read & values.keys()]
        nodes = [each for step in steps for each in (step.native, *inner_nodes(step.native))]
        casts = {attributes_of(node)["to"] for node in nodes if node.op_type == "Cast"}
        dtypes += map(onnx.helper.tensor_dtype_to_np_dtype, casts)
        found = {each.name for each in dtypes if "float" in each.name and each.itemsize < 4}
        found |= {self.graph.grids[name].dtype.name for name in read & self.graph.grids.keys()} - {"int32"}
        dequantized = {step.inputs[0] for step in steps if step.op == "DequantizeLinear"}
        return found | ({values[name].dtype.name for name in dequantized & values.keys()} - {"int32"})

    def _note_grid(self, step: Step) -> None:
        grids, values = self.graph.grids, self.graph.values
        if step.op in ("QuantizeLinear", "DequantizeLinear") or step.op.startswith(("QLinear", "QGemm")):
            names = step.inputs[_PLACE_OF_THE_SCALE.get(step.op, -2) :]
            scale, zero = (values.get(name) for name in first_names(names, 2))
            zero = np.zeros((), np.uint8) if len(names) < 2 and step.op == "QuantizeLinear" else zero
            if scale is not None and zero is not None and scale.size == 1 and zero.dtype.kind in "iu":
                grids[step.outputs[0]] = QuantGrid(float(scale.item()), int(zero.item()), zero.dtype)
        elif (step.kind == "copy" or step.op in _KEEP_THE_GRID) and step.inputs[0] in grids:
            origin = self.graph.producers[step.inputs[0]]
            if origin.op != "DequantizeLinear":
                grids[step.outputs[0]] = grids[step.inputs[0]]


def _input_spec(input: Any) -> InputSpec:
    tensor = input.type.tensor_type
    if not tensor.elem_type:
        raise UsageError(f"its input {input.name} is no tensor")
    shape = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
    return InputSpec(input.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape)


def _default_attributes(node: Any, opset: int) -> dict[str, Any]:
    with contextlib.suppress(onnx.defs.SchemaError):
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
        given = [each.default_value for each in schema.attributes.values() if each.default_value.type]
        return attributes_of(onnx.NodeProto(attribute=given))
    return {}


def engine_named(backend: str) -> Engine:
    name, _, option = backend.partition(":")
    if name == "onnx":
        return partial(_users_session, UsersEngine(backend))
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


def _users_session(engine: UsersEngine, model: Any, fused: bool) -> Session:
    """Whether such an engine optimizes is its own affair."""
    return partial(engine.run, onnx.load(model) if isinstance(model, str) else model)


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
