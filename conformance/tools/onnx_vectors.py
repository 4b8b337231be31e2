"""Test vectors in the layout of ONNX's own node tests."""

from dataclasses import replace
from typing import Any

from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.families import spellings
from opconform.conformance.formats.respelling import respelt
from opconform.conformance.judge.expected import as_tensor, expected


def onnx_files(case: Case) -> dict[str, bytes]:
    """Returns the files of a case's folder, or none if ONNX has no node that means the same, on the same tensors."""
    try:
        import onnx

        functions = spellings("onnx")
    except ImportError:
        raise UsageError("--format onnx needs onnx: install the `onnxruntime` extra") from None
    node = _in_onnx_dialect(case)
    if node is None:
        return {}
    call = functions[node.op.name](*map(to_numpy, node.inputs.values()), **node.params)
    model, answers = call["model"], expected(node)
    # Where ONNX leaves a choice that the case's own op does not, the vector holds that op's answer.
    results = (answers | dict(list(expected(case).items())[:1])).values()
    model.producer_name, outputs = "opconform", {}
    for output, result in zip(model.graph.output, results, strict=True):
        outputs[output.name] = to_numpy(as_tensor(result))
        dtype, shape = output.type.tensor_type.elem_type, outputs[output.name].shape
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, dtype, shape))
    if case.op.multiplies and not _has_inferred_shapes(model):
        return {}
    files = {"model.onnx": model.SerializeToString()}
    for kind, arrays in (("input", call["feeds"]), ("output", outputs)):
        for k, (name, array) in enumerate(arrays.items()):
            files[f"test_data_set_0/{kind}_{k}.pb"] = onnx.numpy_helper.from_array(array, name).SerializeToString()
    return files


def _has_inferred_shapes(model: Any) -> bool:
    """ONNX's inference adds a ConvTranspose's output padding to a SAME output, and its checker then refuses a model."""
    import onnx

    try:
        onnx.shape_inference.infer_shapes(model, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def _in_onnx_dialect(case: Case) -> Case | None:
    if case.op.dialect == "onnx":
        return case
    if case.op.channels_last or case.dtype.kind == "complex" or case.dtype.name.startswith(("float8", "bfloat")):
        return None
    found = respelt(replace(case, expected={}), "onnx")
    if found is None or found.case.plan.readings:
        return None
    return found.case if found.case.op.results == case.op.results else None
