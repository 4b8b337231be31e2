"""Runs the model that `opconform audit` is given, on random input, and records its calls."""

from collections.abc import Sequence
from pathlib import Path

from opconform.conformance.core.errors import Inexpressible, UsageError
from opconform.conformance.verify.audit.recording import Recording
from opconform.conformance.verify.load.calls import recorded_call
from opconform.conformance.verify.load.sources import built_model, open_export, seeded_inputs
from opconform.oracle import DType, Shape


def record_pytorch(spec: str, shapes: Sequence[Shape], dtype: DType, channels_last: bool) -> Recording:
    if ":" not in spec or not shapes:
        pytorch = "a PyTorch one, as FILE.py:FACTORY with --input-shape"
        raise UsageError(f"a model is an .onnx or a .tflite file; or {pytorch}")
    import torch

    from opconform.conformance.verify.audit.pytorch import record

    model = built_model(spec)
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


def record_file(path: Path, shapes: Sequence[Shape]) -> Recording:
    """Records each of our ops in a file. Its usual runtime computes the node's input and its result's size."""
    export, recording = open_export(path), Recording()
    graph, names = export.graph, [each.name for each in export.declared]
    given = dict(zip(names, seeded_inputs(export.declared, shapes), strict=True))
    computed, failed = export.record(graph.steps, given)
    values = graph.values | given | computed
    for step in graph.steps:
        if step.opaque or step in failed:
            why = f"it is {step.opaque}, and is not looked into" if step.opaque else f"it does not run: {failed[step]}"
            recording._passed_over[step.name] = why
        elif step.call:
            try:
                recording._add(recorded_call(step, values, computed.get(step.outputs[0])), step.name)
            except Inexpressible as reason:
                recording._passed_over[step.name] = str(reason)
    return recording
