"""Nodes of old opsets, against ONNX Runtime."""

import numpy as np
import pytest

from opconform import evaluate


def row(op, values, dtype="float32"):
    """As one row of an image with one channel, in the op's own layout."""
    return np.array(values, dtype).reshape((1, 1, -1, 1) if op.startswith("tf") else (1, 1, -1))


@pytest.mark.parametrize(
    ("kind", "opset", "attributes", "scales", "result"),
    [
        ("Upsample", 7, {"scales": [1.0, 1.0, 1.5]}, None, [0, 0, 1, 2, 2, 3]),
        ("Upsample", 9, {"mode": "linear"}, [1, 1, 2], [0, 0.5, 1, 1.5, 2, 2.5, 3, 3]),
        ("Resize", 10, {}, [1, 1, 0.75], [0, 2, 3]),
        ("Pad", 2, {"pads": [0, 0, 1, 0, 0, 0], "value": 7.0}, None, [7, 0, 1, 2, 3]),
    ],
)
def test_an_old_opset_means_what_onnx_runtime_makes_of_it(kind, opset, attributes, scales, result):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    from opconform.conformance.formats.onnx_nodes import case_from_node

    feeds = {"x": row("onnx", range(4))} | ({"scales": np.float32(scales)} if scales else {})
    node = onnx.helper.make_node(kind, list(feeds), ["y"], **attributes)
    described = [[onnx.helper.make_tensor_value_info(name, 1, None) for name in names] for names in (feeds, "y")]
    opsets = [onnx.helper.make_opsetid("", max(opset, 7))]
    model = onnx.helper.make_model(onnx.helper.make_graph([node], "g", *described), opset_imports=opsets, ir_version=7)
    case = case_from_node(node, feeds, opset)
    (theirs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    assert evaluate(case.op.name, feeds["x"], **case.params).ravel().tolist() == theirs.ravel().tolist() == result
