"""`opconform verify` and `opconform.record` on convolutions and matrix products."""

import numpy as np
import pytest

import opconform
from opconform.conformance.core import contraction
from opconform.conformance.core.errors import Inexpressible
from opconform.conformance.core.interop import case_of
from opconform.conformance.judge.expected import expected
from opconform.conformance.verify.explain.products import is_plainly_right
from opconform.oracle import OPS, Precision, Tensor

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
from zoo.graphs import faults, normal, parsed  # noqa: E402

X = normal(1, 4, 6, 6)
FLOATING = """(float[1,4,6,6] x) => (float[?,?] y) {
    conv = Conv <pads=[1,0,1,2], group=2> (x, w, b)
    grown = ConvTranspose <strides=[2,1]> (conv, t)
    mixed = MatMul (grown, m)
    flat = Flatten <axis=3> (mixed)
    y = Gemm <transB=1, alpha=0.5> (flat, g, b)
}"""
WEIGHTS = {"w": normal(4, 2, 3, 3), "b": normal(4), "t": normal(4, 3, 2, 1), "m": normal(6, 5), "g": normal(4, 5)}
QUANTIZED = """(uint8[1,4,6,6] x) => (int32[?,?,?,?] sums, int32[?,?,?,?] y) {
    conv = QLinearConv (x, scale, zero, w, scales, zeros, wide, zero)
    mixed = QLinearMatMul (conv, scale, zero, m, scales, zeros, wide, zero)
    sums = ConvInteger (mixed, w, zero, zero)
    y = MatMulInteger (mixed, m, zero, zeros)
}"""


def test_each_floating_product_is_judged(verify_onnx):
    model = parsed(FLOATING, **WEIGHTS)
    result = verify_onnx(model, model, [X])
    assert (result["conforms"], result["judged"], result["measured"]) == (True, 4, 1)


def test_each_quantized_product_is_judged(verify_onnx):
    def as_bytes(*shape):
        return (normal(*shape) * 30 + 128).astype("u1")

    grids = {"scale": 0.02, "wide": 0.1, "scales": [0.01, 0.02, 0.03, 0.04], "zeros": as_bytes(4)}
    model = parsed(QUANTIZED, w=as_bytes(4, 4, 3, 3), m=as_bytes(4, 4), zero=np.uint8(128), **grids)
    result = verify_onnx(model, model, [as_bytes(1, 4, 6, 6)])
    assert (faults(result), result["judged"]) == ([], 4)


def spoil_each_gemm(monkeypatch, factor):
    """The source runs on the same runtime, so only the specification can show the fault."""
    from opconform.conformance.verify.load import onnx_model

    def session(provider, model, fused):
        model = onnx.load(model) if isinstance(model, str) else onnx.ModelProto.FromString(model.SerializeToString())
        for node in (each for each in model.graph.node if each.op_type == "Gemm"):
            next(each for each in node.attribute if each.name == "alpha").f *= factor
        return right(provider, model, fused)

    right = onnx_model._onnxruntime_session
    monkeypatch.setattr(onnx_model, "_onnxruntime_session", session)


def test_a_wrong_kernel_is_found_where_both_models_have_it(verify_onnx, monkeypatch):
    spoil_each_gemm(monkeypatch, 1.02)
    model = parsed(FLOATING, **WEIGHTS)
    first = verify_onnx(model, model, [X])["first"]
    assert (first["node"], first["kind"]) == ("y", "kernel")


def test_narrow_arithmetic_gets_a_note(verify_onnx, monkeypatch):
    spoil_each_gemm(monkeypatch, 1.0001)
    model = parsed(FLOATING, **WEIGHTS)
    result = verify_onnx(model, model, [X])
    assert result["conforms"]
    assert any("only in narrow arithmetic" in note and note.endswith(": y.") for note in result["notes"])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_quick_look_clears_only_what_the_judge_does(dtype):
    case = case_of(OPS["conv2d"], [each.astype(dtype) for each in (X.clip(0), normal(1, 4, 6, 5), normal(1))], {})
    (answer,) = expected(case).values()
    right = answer.typical()
    results = [Tensor(case.dtype, answer.shape, (right + step).tobytes()) for step in range(0, 400, 3)]
    cleared = [each for each in results if is_plainly_right(case, each)]
    assert 0 < len(cleared) < len(results)
    assert not any(answer.check(each, Precision())[0].any() for each in cleared)


@pytest.mark.parametrize("op", ["conv2d", "conv_transpose2d"])
def test_a_large_convolution_is_added_up_in_parts(op, monkeypatch):
    case = case_of(OPS[op], [np.rint(9 * X), np.rint(9 * normal(4, 4, 3, 2))], {"stride": 2, "padding": 1})
    whole = expected(case)["output"].typical()
    monkeypatch.setattr(contraction, "_MOST_GATHERED", 1)
    assert np.array_equal(expected(case)["output"].typical(), whole)


def test_a_zero_point_for_each_row_is_not_judged():
    from opconform.conformance.formats.onnx_nodes import case_from_node

    node = onnx.helper.make_node("MatMulInteger", ["a", "a", "zeros"], ["y"])
    with pytest.raises(Inexpressible, match="differs from row to row"):
        case_from_node(node, {"a": np.ones((2, 2), "u1"), "zeros": np.uint8([1, 2])}, 19)


def test_a_model_s_products_are_recorded_with_their_layers():
    torch = pytest.importorskip("torch")
    layers = torch.nn.Conv1d(2, 4, 3, groups=2), torch.nn.ConvTranspose1d(4, 4, 2, 2, bias=False), torch.nn.Linear(6, 3)
    with opconform.record() as recording:
        torch.nn.Sequential(*layers)(torch.randn(1, 2, 5)).sum().backward()
    assert [(*seen.layers, seen.case.op.name) for seen in recording._valid()] == [
        ("0", "conv1d"),
        ("1", "conv_transpose1d"),
        ("2", "linear"),
        ("2", "matmul"),
        ("2", "matmul"),
        ("1", "conv_transpose1d_backward"),
        ("0", "conv1d_backward"),
    ]


def test_a_saved_layer_does_not_hold_its_weights(tmp_path):
    torch = pytest.importorskip("torch")
    with opconform.record() as recording:
        torch.nn.Linear(512, 512)(torch.randn(1, 512))
    recording.save(tmp_path / "calls.json")
    assert (tmp_path / "calls.json").stat().st_size < 512 * 512
