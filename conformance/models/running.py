"""Runs the model that `opconform audit` is given, on random input, and records its calls."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.user_code import imported
from opconform.conformance.models.recording import Recording
from opconform.oracle import DType, Shape


def record_pytorch(spec: str, shapes: Sequence[Shape], dtype: DType, channels_last: bool) -> Recording:
    source, _, factory = spec.rpartition(":")
    if not source or not shapes:
        raise UsageError("a PyTorch model is given as MODULE:FACTORY, with --input-shape")
    import torch

    from opconform.conformance.models.pytorch import record

    file = Path(source).resolve() if source.endswith(".py") else None
    torch.manual_seed(0)
    model = getattr(imported(file or source, [str(file.parent) if file else os.getcwd()]), factory)()
    inputs = [torch.randn(shape).to(getattr(torch, dtype.name)) for shape in shapes]
    if isinstance(model, torch.nn.Module):
        model = model.eval().to(inputs[0].dtype)
        inputs = [each.to(next(model.parameters(), each).device) for each in inputs]
    if channels_last:
        inputs = [each.movedim(1, -1).contiguous().movedim(-1, 1) for each in inputs]
    with record() as recording:
        returned = torch.utils._pytree.tree_leaves(model(*(each.requires_grad_() for each in inputs)))
        outputs = [each for each in returned if isinstance(each, torch.Tensor) and each.requires_grad]
        torch.autograd.backward(outputs, [torch.randn_like(each) for each in outputs])
    return recording


def record_onnx(path: Path, shapes: Sequence[Shape]) -> Recording:
    """ONNX Runtime computes the activations that reach each of our nodes."""
    import onnx
    import onnxruntime

    from opconform.conformance.formats.onnx_nodes import Inexpressible, case_from_node, is_spatial, opset_of

    model = onnx.load(path)
    graph = model.graph
    values: dict[str, Any] = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    feeds = _random_feeds([each for each in graph.input if each.name not in values], shapes)
    nodes = [node for node in graph.node if is_spatial(node)]
    values |= feeds
    if wanted := sorted({name for node in nodes for name in node.input if name and name not in values}):
        present = {each.name for each in graph.output}
        graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in wanted if name not in present)
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        values |= dict(zip(wanted, session.run(wanted, feeds), strict=True))
    recording = Recording()
    for node in graph.node:
        layer = node.name or node.output[0]
        if any(each.type == onnx.AttributeProto.GRAPH for each in node.attribute):
            recording._passed_over[layer] = f"the branches of {node.op_type} are not looked into"
        elif is_spatial(node):
            try:
                recording._add(case_from_node(node, values, opset_of(model)), layer)
            except Inexpressible as reason:
                recording._passed_over[layer] = str(reason)
    return recording


def _random_feeds(inputs: Sequence[Any], shapes: Sequence[Shape]) -> dict[str, Any]:
    from onnx.helper import tensor_dtype_to_np_dtype

    feeds, random = {}, np.random.default_rng(0)
    for k, each in enumerate(inputs):
        stated = [dim.dim_value or (axis == 0) for axis, dim in enumerate(each.type.tensor_type.shape.dim)]
        if k >= len(shapes) and not all(stated):
            raise UsageError(f"the input {each.name} has sizes that the model leaves open; give --input-shape")
        dtype = tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
        values = np.asarray(random.standard_normal(shapes[k] if k < len(shapes) else [*map(int, stated)]))
        feeds[each.name] = (values if dtype.kind == "f" else np.abs(values)).astype(dtype)
    return feeds
