"""An ONNX model, any part of which can be run."""

import contextlib
import copy
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats.onnx_nodes import attributes_of, case_from_node, is_spatial, opset_of
from opconform.conformance.verify.load.engines import Session, engine_named
from opconform.conformance.verify.load.exported import Declared, Exported
from opconform.conformance.verify.load.graph import Graph, Grid, Step, Values
from opconform.conformance.verify.load.onnx_file import inner_nodes, names_read_by, read_model, subgraphs

_COMPUTED = "/computed"  # ends the name of a value that is computed, though its readers are given another
_OWN_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
_PLACE_OF_THE_SCALE = {"QuantizeLinear": 1, "DequantizeLinear": 1, "QLinearConv": 6, "QLinearConcat": 0}
_KEEP_THE_GRID = ("MaxPool", "Resize", "Pad", "Relu", "Clip", "Slice", "Split", "DepthToSpace", "SpaceToDepth")


class OnnxModel(Exported):
    dialect = "onnx"

    def __init__(self, file: Any, backend: str) -> None:
        """`file` is a path, or a model that is in the form that `read_model` gives."""
        self.file, self.backend = file, backend
        self.model = read_model(file) if isinstance(file, Path) else file
        self.opset, graph = opset_of(self.model), self.model.graph
        self.initializers = {each.name: each for each in graph.initializer}
        values = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        self.declared = [_declared(each) for each in graph.input if each.name not in values]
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
        inner, inputs, outputs = list(subgraphs(node)), list(names_read_by(node)), list(filter(None, node.output))
        closed = "control flow" if inner else "" if node.domain in _OWN_DOMAINS else f"a custom op of {node.domain}"
        call = partial(case_from_node, node, opset=self.opset) if is_spatial(node) else None
        attributes = _defaults(node, self.opset) | attributes_of(node)
        name, inner_ops = node.name or outputs[0], [each.op_type for each in inner_nodes(node)]
        return Step(name, node.op_type, inputs, outputs, attributes, call, "", closed, node, inner_ops)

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
            self.initializers[name] for name in read if name in self.initializers and name not in feeds
        )
        for name, array in feeds.items():
            graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            )
        graph.output.extend(helper.make_empty_tensor_value_info(name + _COMPUTED * (name in feeds)) for name in wanted)
        results = zip(wanted, self.engine(model, fused)(feeds), strict=True)
        return {name: np.asarray(each) for name, each in results if isinstance(each, np.ndarray | np.generic)}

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
        node = copy.deepcopy(step.native)
        kept = [each for each in step.native.attribute if each.name not in changes]
        explicit = changes.get("auto_pad", "NOTSET") == "NOTSET"
        stated = {name: value for name, value in changes.items() if name != "pads" or explicit}
        del node.attribute[:]
        node.attribute.extend([*kept, *(onnx.helper.make_attribute(*each) for each in stated.items())])
        return self.step_of(node)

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
        for step in (step for step in steps if step.op == "DequantizeLinear" and step.inputs[0] in values):
            found |= {values[step.inputs[0]].dtype.name} - {"int32"}
        return found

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
