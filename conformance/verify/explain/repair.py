"""Writes a copy of an ONNX file in which the wrong attributes are mended."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import Step
from opconform.reports.folder import write_output
from opconform.reports.ownership import not_ours

_MARK = "repaired_by"
# The first opset in which an operator can say these. Anything else it has always had.
_SINCE: dict[tuple[str, str], int] = {
    ("Resize", "antialias"): 18,
    ("Resize", "half_pixel_symmetric"): 19,
    ("MaxPool", "ceil_mode"): 10,
    ("MaxPool", "dilations"): 10,
    ("AveragePool", "ceil_mode"): 10,
    ("AveragePool", "dilations"): 19,
    ("DepthToSpace", "mode"): 11,
    ("SpaceToDepth", "mode"): 28,
    ("Pad", "wrap"): 19,
    **{("Resize", name): 11 for name in ("coordinate_transformation_mode", "nearest_mode", "sizes", "cubic")},
    ("Resize", "exclude_outside"): 11,
}


def opset_for(export: Export, step: Step, changes: Mapping[str, Any]) -> int | None:
    """Returns the opset that the changes need, if the export's is too old for them."""
    op, words = step.op.replace("Upsample", "Resize"), [*changes, *map(str, changes.values())]
    needed = max(_SINCE.get((op, word), 0) for word in words)
    return needed if needed > getattr(export, "opset", needed) else None


def _mended_nodes(node: Any, changes: Mapping[str, Any], opset: int, dtype: Any) -> list[Any]:
    """Returns a Constant for each input that changes, and then the changed node. `dtype` is that of its data."""
    import onnx

    from opconform.conformance.formats.onnx_nodes import OLD_MODES, input_names, is_spatial
    from opconform.conformance.verify.load.onnx_file import node_with_attributes

    is_old_pad = node.op_type == "Pad" and opset < 11
    inputs = input_names(node, opset) if is_spatial(node) and not is_old_pad else ()
    attributes = {name: value for name, value in changes.items() if name not in inputs}
    if "constant_value" in attributes:
        attributes["value"] = float(attributes.pop("constant_value"))
    if node.op_type == "GridSample" and opset < 20 and (mode := attributes.get("mode")):
        attributes["mode"] = {now: old for old, now in OLD_MODES.items()}.get(mode, mode)
    new, constants = node_with_attributes(node, attributes), []
    for name, value in ((name, value) for name, value in changes.items() if name in inputs):
        place = inputs.index(name)
        new.input.extend([""] * (place + 1 - len(new.input)))
        new.input[place] = ""
        if value is not None or (name == "scales" and opset < 13):  # Until then, Resize needs an empty tensor.
            new.input[place] = f"{node.output[0]}/{name}/repaired"
            kind = {"constant_value": dtype, "scales": np.float32, "roi": np.float32}.get(name, np.int64)
            tensor = onnx.numpy_helper.from_array(np.array([] if value is None else value, kind))
            constants.append(onnx.helper.make_node("Constant", [], [new.input[place]], value=tensor))
    return [*constants, new]


def refuse_to_replace(path: Path) -> None:
    """Allows only a file that `--fix` wrote. A model made from one keeps the mark, so that holds a digest."""
    import onnx

    if not path.exists():
        return
    try:
        model = onnx.load(path, "protobuf", False)
    except Exception:  # It is no model.
        raise not_ours(path) from None
    if (_MARK, _graph_digest(model)) not in [(each.key, each.value) for each in model.metadata_props]:
        raise not_ours(path)


def _graph_digest(model: Any) -> str:
    return f"opconform {hashlib.sha256(model.graph.SerializeToString()).hexdigest()}"


def write_repaired(export: Any, mends: Sequence[tuple[Step, Mapping[str, Any]]], path: Path) -> None:
    """Raises the opset if that is too old, and otherwise mends the nodes. The next pass finds what is left."""
    import onnx
    import onnx.version_converter

    model = onnx.ModelProto()
    model.CopyFrom(export.model)
    del model.graph.value_info[:]  # A repair may change shapes.
    if opset := max(opset_for(export, *each) or 0 for each in mends):
        model = onnx.version_converter.convert_version(model, opset)
        del model.graph.value_info[:]
        model.ir_version = max(model.ir_version, onnx.helper.find_min_ir_version_for(model.opset_import, True))
    else:
        changed = {
            step: _mended_nodes(step.native, changes, export.opset, export.graph.values[step.inputs[0]].dtype)
            for step, changes in mends
        }
        del model.graph.node[:]
        model.graph.node.extend(node for step in export.graph.steps for node in changed.get(step, [step.native]))
    properties = {each.key: each.value for each in model.metadata_props}
    onnx.helper.set_model_props(model, properties | {_MARK: _graph_digest(model)})
    write_output(path, model.SerializeToString())
