"""An ONNX file, and the engines that can run one."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import UsageError, unknown
from opconform.conformance.formats.onnx_nodes import attributes_of, case_from_node, is_spatial, opset_of
from opconform.conformance.verify.load.exported import Declared, Exported
from opconform.conformance.verify.load.graph import Graph, Grid, Step, Values

_MOST_BYTES = 2**31 - 2**24  # of a protocol buffer
_COMPUTED = "/computed"  # ends the name of a value that is computed, though its readers are given another
_OWN_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
_PLACE_OF_THE_SCALE = {"QuantizeLinear": 1, "DequantizeLinear": 1, "QLinearConv": 6, "QLinearConcat": 0}
_KEEP_THE_GRID = ("MaxPool", "Resize", "Pad", "Relu", "Clip", "Slice", "Split", "DepthToSpace", "SpaceToDepth")


class OnnxModel(Exported):
    dialect = "onnx"

    def __init__(self, path: Path, backend: str) -> None:
        self.path, self.backend, self.model = path, backend, read_model(path)
        self.opset, graph = opset_of(self.model), self.model.graph
        self._initializers = {each.name: each for each in graph.initializer}
        values = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        self.declared = [_declared(each) for each in graph.input if each.name not in values]
        steps = list(map(self.step_of, graph.node))
        for step in (step for step in steps if step.op == "Constant" and "value" in step.attributes):
            values[step.outputs[0]] = onnx.numpy_helper.to_array(step.attributes["value"])
        self.graph = Graph(steps, [each.name for each in self.declared], [each.name for each in graph.output], values)
        self._check_order()
        for step in steps:
            self._note_grid(step)
        self._engine = _engine(backend)

    def step_of(self, node: Any) -> Step:
        inner, outputs = list(_subgraphs(node)), [name for name in node.output if name]
        inputs = [name for name in (*node.input, *(name for each in inner for name in _outer_names(each))) if name]
        closed = "control flow" if inner else "" if node.domain in _OWN_DOMAINS else f"a custom op of {node.domain}"
        call = partial(case_from_node, node, opset=self.opset) if is_spatial(node) else None
        attributes = _defaults(node, self.opset) | attributes_of(node)
        return Step(
            node.name or outputs[0], node.op_type, inputs, outputs, attributes, call, closed=closed, native=node
        )

    def run(self, steps: Sequence[Step], given: Values, wanted: Sequence[str], fused: bool = False) -> dict[str, Array]:
        read = dict.fromkeys(name for step in steps for name in step.inputs)
        feeds = {name: np.asarray(given[name], order="C") for name in read if name in given}
        model = onnx.ModelProto(ir_version=max(self.model.ir_version, 4), opset_import=self.model.opset_import)
        graph, helper = model.graph, onnx.helper
        graph.name = "part"
        graph.node.extend(step.native for step in steps)
        for number, node in enumerate(graph.node):
            node.name, node.output[:] = f"node {number}", [name + _COMPUTED * (name in feeds) for name in node.output]
        graph.initializer.extend(
            self._initializers[name] for name in read if name in self._initializers and name not in feeds
        )
        for name, array in feeds.items():
            graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            )
        graph.output.extend(helper.make_empty_tensor_value_info(name + _COMPUTED * (name in feeds)) for name in wanted)
        results = zip(wanted, self._engine(model, feeds, fused), strict=True)
        return {name: np.asarray(each) for name, each in results if isinstance(each, np.ndarray | np.generic)}

    def run_untouched(self, inputs: Values) -> dict[str, Array]:
        return dict(zip(self.graph.outputs, self._engine(str(self.path), dict(inputs), True), strict=True))

    def _check_order(self) -> None:
        known = {*self.graph.inputs, *self._initializers}
        for step in self.graph.steps:
            if missing := [name for name in step.inputs if name not in known]:
                raise UsageError(f"the node {step.name} reads {missing[0]}, which no earlier node gives")
            known.update(step.outputs)

    def _note_grid(self, step: Step) -> None:
        grids, values = self.graph.grids, self.graph.values
        if step.op in ("QuantizeLinear", "DequantizeLinear") or step.op.startswith(("QLinear", "QGemm")):
            names = step.inputs[_PLACE_OF_THE_SCALE.get(step.op, -2) :]
            scale, zero = (values.get(name) for name in [*names, ""][:2])
            zero = np.zeros((), np.uint8) if len(names) < 2 and step.op == "QuantizeLinear" else zero
            if scale is not None and zero is not None and scale.size == 1 and zero.dtype.kind in "iu":
                grids[step.outputs[0]] = Grid(float(scale.item()), int(zero.item()), zero.dtype)
        elif (step.kind == "copy" or step.op in _KEEP_THE_GRID) and step.inputs[0] in grids:
            origin = self.graph.producers[step.inputs[0]]
            if origin.op != "DequantizeLinear":
                grids[step.outputs[0]] = grids[step.inputs[0]]


def read_model(path: Path) -> Any:
    """With its external data, and with its local functions written out."""
    model = onnx.load(path, format="protobuf")
    if not model.graph.node or not model.graph.output:
        raise UsageError("it holds no graph")
    if sum(each.ByteSize() for each in model.graph.initializer) > _MOST_BYTES:
        raise UsageError("its weights are past the limit of 2 GiB")
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _declared(input: Any) -> Declared:
    tensor = input.type.tensor_type
    if not tensor.elem_type:
        raise UsageError(f"its input {input.name} is no tensor")
    shape = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
    return Declared(input.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape)


def _defaults(node: Any, opset: int) -> dict[str, Any]:
    with contextlib.suppress(onnx.defs.SchemaError):
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
        given = [each.default_value for each in schema.attributes.values() if each.default_value.type]
        return attributes_of(onnx.NodeProto(attribute=given))
    return {}


def _subgraphs(node: Any) -> Iterator[Any]:
    for each in node.attribute:
        yield from [each.g] if each.type == onnx.AttributeProto.GRAPH else each.graphs


def _outer_names(graph: Any) -> Iterator[str]:
    """What a subgraph reads from around it."""
    own = {each.name for each in (*graph.input, *graph.initializer)} | {
        name for node in graph.node for name in node.output
    }
    for node in graph.node:
        inner = (name for each in _subgraphs(node) for name in _outer_names(each))
        yield from (name for name in (*node.input, *inner) if name not in own)


def _engine(backend: str) -> Any:
    """A function of a model or its path, the inputs, and whether to optimize."""
    name, _, option = backend.partition(":")
    if name == "onnx-reference":
        from onnx.reference import ReferenceEvaluator

        return lambda model, feeds, fused: ReferenceEvaluator(model).run(None, feeds)
    if name == "openvino":
        from opconform.conformance.backends.adapters import openvino

        openvino.configure(option or openvino.TARGET)
        return lambda model, feeds, fused: openvino.results_of(model, feeds)
    import onnxruntime

    if option and option not in onnxruntime.get_available_providers():
        raise unknown("execution provider", option, onnxruntime.get_available_providers())
    return partial(_in_onnxruntime, onnxruntime, option or "CPUExecutionProvider")


def _in_onnxruntime(onnxruntime: Any, provider: str, model: Any, feeds: Values, fused: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.enable_cpu_mem_arena = 4, False
    if not fused:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model if isinstance(model, str) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, providers=[provider], enable_fallback=0).run(None, feeds)
