"""Makes the twin of an export in float16 or bfloat16, and finds the values in it that overflow."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.originals import SourceConstants
from opconform.conformance.verify.load.graph import Graph, Step
from opconform.conformance.verify.load.onnx_file import copied_node, subgraphs
from opconform.conformance.verify.load.onnx_model import OnnxModel
from opconform.conformance.verify.precision.twin import ROUNDED, Site, Twin, Unit, Weight

_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_WIDE = "/wide"
_SMALLEST = 1.2e-7  # Converters raise anything smaller to about half of this, or to this.
_CLAMPS = (65504.0, 1e4)
_ROUNDS_TO_INFINITY = 65520
_AT_THE_LIMIT = 6e4


def half_twin(export: OnnxModel, originals: SourceConstants) -> Twin:
    """Returns the twin. The export's graph has to hold every value of a run, which gives their dtypes."""
    graph = export.graph
    halves = {name: each.dtype for name, each in graph.values.items() if each.dtype.name in ("float16", "bfloat16")}
    stored = {name: each for name, each in graph.values.items() if name in export.constant_names}
    twin = Twin(export, False, [], {}, {}, {name: each for name, each in stored.items() if name not in halves})
    for name in (name for name in stored if name in halves):
        maker = graph.producers[name].name if name in graph.producers else ""
        twin.constants[name + "/stored"] = stored[name]
        rounded = stored[name].astype(np.float32)
        nodes = [_cast(name + "/stored", name, TensorProto.FLOAT)]
        twin.weights[name] = Weight(rounded, _original(originals, rounded, halves[name]), nodes, maker=maker)
    # The twin's inputs and outputs keep their dtypes, so inside it those values go by another name.
    inside = {name: name + _WIDE for name in (*graph.inputs, *graph.outputs) if name in halves and name not in stored}
    for name, dtype in halves.items():
        if name not in stored and name not in graph.inputs:
            own, kind = inside.get(name, name), helper.np_dtype_to_tensor_dtype(dtype)
            nodes = [_cast(own, own + "/half", kind), _cast(own + "/half", own + ROUNDED, TensorProto.FLOAT)]
            twin.sites[own] = Site(nodes, is_float16=kind == TensorProto.FLOAT16)
    for name in (name for name in inside if name in graph.inputs):
        twin.units.append(Unit("", "", "Cast", [_cast(name, inside[name], TensorProto.FLOAT)]))
    for step in (step for step in graph.steps if step.outputs and step.outputs[0] not in stored):
        names = [[inside.get(name, name) for name in some] for some in (step.native.input, step.native.output)]
        node = _widened(copied_node(step.native, *names), inside)
        narrow = [node] if any(name in halves for name in (*step.inputs, *step.outputs)) else None
        reads = [name for name in node.input if name in twin.sites]
        weights = [name for name in node.input if name in twin.weights]
        switched = None if _only_changes_the_dtype(graph, step, halves) else narrow
        twin.units.append(Unit(step.native.name, step.name, step.op, [node], switched, reads, weights))
    for name in (name for name in inside if name not in graph.inputs):
        node = _cast(inside[name], name, helper.np_dtype_to_tensor_dtype(halves[name]))
        twin.units.append(Unit("", "", "Cast", [node]))
    return twin


def _only_changes_the_dtype(graph: Graph, step: Step, halves: dict[str, Any]) -> bool:
    """A converter's own Cast rounds on behalf of the narrow nodes beside it, and is a unit only if it has none."""
    source = graph.values.get(step.inputs[0]) if step.op == "Cast" else None
    if source is None:
        return False
    if step.outputs[0] not in halves:
        return True
    readers = graph.consumers.get(step.outputs[0], ())
    return source.dtype == np.float32 and any(each.op != "Cast" or each.outputs[0] in halves for each in readers)


def _original(originals: SourceConstants, rounded: Array, dtype: Any) -> Array | None:
    relative = np.nan_to_num(np.abs(rounded), posinf=0) * float(ml_dtypes.finfo(dtype).eps)
    peak = float(np.abs(rounded).max(initial=0))
    return originals.original_of(rounded, relative + _SMALLEST, peak if peak in _CLAMPS else np.inf)


def _cast(name: str, result: str, to: int) -> Any:
    return helper.make_node("Cast", [name], [result], to=to)


def _widened(node: Any, inside: dict[str, str]) -> Any:
    """Changes every dtype of 16 bits that the node states to float32, in its subgraphs too."""
    for attribute in node.attribute:
        if attribute.name in ("to", "dtype", "output_dtype") and attribute.i in _HALVES:
            attribute.i = TensorProto.FLOAT
        if attribute.HasField("t"):
            _widen_tensor(attribute.t)
    for graph in subgraphs(node):
        for each in (*graph.input, *graph.output, *graph.value_info):
            if each.type.tensor_type.elem_type in _HALVES:
                each.type.tensor_type.elem_type = TensorProto.FLOAT
        for tensor in graph.initializer:
            _widen_tensor(tensor)
        for inner in graph.node:
            inner.input[:] = [inside.get(name, name) for name in inner.input]
            _widened(inner, inside)
    return node


def _widen_tensor(tensor: Any) -> None:
    if tensor.data_type in _HALVES:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype("f"), tensor.name))


class Overflow(NamedTuple):
    unit: Unit
    site: str
    peak: float

    @property
    def cause(self) -> str:
        return f"its result reaches {self.peak:.3g}, and so overflows float16, which ends at 65504"


def find_overflows(twin: Twin, values: Mapping[str, Array]) -> list[Overflow]:
    """Looks through the values of a run in float32. A mask at the limit, and what holds it, do not count."""
    masks = {name for name, each in twin.weights.items() if _finite_peak(each.rounded) >= _AT_THE_LIMIT}
    masks |= {
        name for name, each in twin.constants.items() if each.dtype.kind == "f" and _finite_peak(each) >= _AT_THE_LIMIT
    }
    found = []
    for unit in twin.units:
        inputs = unit.wide[0].input
        filled = unit.op == "ConstantOfShape"
        for name in unit.writes:
            # A value that was not graph is in float32, and may carry a mask.
            peak = _finite_peak(values[name]) if name in values else np.inf
            if peak >= _AT_THE_LIMIT and (filled or not masks.isdisjoint(inputs)):
                masks.add(name)
            elif _ROUNDS_TO_INFINITY <= peak < np.inf and twin.sites[name].is_float16:
                found.append(Overflow(unit, name, peak))
    return found


def _finite_peak(array: Array) -> float:
    sizes = np.abs(np.asarray(array, np.float32))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))
