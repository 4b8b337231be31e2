"""Changes to an ONNX node, and a copy of a file with them."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.verify.load.exported import Exported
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
    **{
        ("Resize", name): 11
        for name in ("coordinate_transformation_mode", "nearest_mode", "sizes", "cubic", "exclude_outside")
    },
}


def opset_for(export: Exported, step: Step, changes: Mapping[str, Any]) -> int | None:
    """The opset that the changes need, if the export's is too old for them."""
    op, words = step.op.replace("Upsample", "Resize"), [*changes, *map(str, changes.values())]
    needed = max(_SINCE.get((op, word), 0) for word in words)
    return needed if needed > getattr(export, "opset", needed) else None


def changed_node(node: Any, changes: Mapping[str, Any], opset: int, dtype: Any) -> list[Any]:
    """The node, after a Constant for each input that changes. `dtype` is that of its data."""
    import onnx

    from opconform.conformance.formats.onnx_nodes import OLD_MODES, input_names, is_spatial

    new, constants = onnx.NodeProto(), []
    new.CopyFrom(node)
    inputs = input_names(node, opset) if is_spatial(node) and (node.op_type, opset < 11) != ("Pad", True) else ()
    for name, value in changes.items():
        if name in inputs:
            place, own = inputs.index(name), f"{node.output[0]}/{name}/repaired"
            new.input.extend([""] * (place + 1 - len(new.input)))
            # Until opset 13, Resize needs an empty tensor for an absent input.
            absent = value is None and (opset > 12 or name != "scales")
            new.input[place] = "" if absent else own
            kind = dtype if name == "constant_value" else np.float32 if name in ("scales", "roi") else np.int64
            tensor = onnx.numpy_helper.from_array(np.array([] if value is None else value, kind))
            constants += [] if absent else [onnx.helper.make_node("Constant", [], [own], value=tensor)]
            continue
        name = "value" if name == "constant_value" else name
        kept = [each for each in new.attribute if each.name != name]
        if node.op_type == "GridSample" and opset < 20:
            value = {now: old for old, now in OLD_MODES.items()}.get(value, value)
        plain = int(value) if isinstance(value, bool) else float(value) if name == "value" else value
        stated = value is not None and not (name == "pads" and changes.get("auto_pad", "NOTSET") != "NOTSET")
        del new.attribute[:]
        new.attribute.extend([*kept, onnx.helper.make_attribute(name, plain)] if stated else kept)
    return [*constants, new]


def refuse_to_replace(path: Path) -> None:
    """A model that was made from a repaired one keeps its metadata, so the mark holds a digest of the graph."""
    import onnx

    if not path.exists():
        return
    try:
        model = onnx.load(path, "protobuf", False)
    except Exception:  # it is no model
        raise not_ours(path) from None
    if (_MARK, _signature(model)) not in [(each.key, each.value) for each in model.metadata_props]:
        raise not_ours(path)


def _signature(model: Any) -> str:
    return f"opconform {hashlib.sha256(model.graph.SerializeToString()).hexdigest()}"


def write_repaired(export: Any, mends: Sequence[tuple[Step, Mapping[str, Any]]], path: Path) -> None:
    """If the opset is too old, only that is changed. What is still wrong after it shows on the next pass."""
    import onnx
    import onnx.version_converter

    model = onnx.ModelProto()
    model.CopyFrom(export.model)
    del model.graph.value_info[:]  # a repair may change shapes
    if opset := max(opset_for(export, *each) or 0 for each in mends):
        model = onnx.version_converter.convert_version(model, opset)
        del model.graph.value_info[:]
        model.ir_version = max(model.ir_version, onnx.helper.find_min_ir_version_for(model.opset_import, True))
    else:
        changed = {
            step: changed_node(step.native, changes, export.opset, export.graph.values[step.inputs[0]].dtype)
            for step, changes in mends
        }
        del model.graph.node[:]
        model.graph.node.extend(node for step in export.graph.steps for node in changed.get(step, [step.native]))
    properties = {each.key: each.value for each in model.metadata_props}
    onnx.helper.set_model_props(model, properties | {_MARK: _signature(model)})
    write_output(path, model.SerializeToString())
