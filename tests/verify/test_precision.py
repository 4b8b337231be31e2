"""What `verify` says of exports in float16 and int8, held against converting them again as it advises."""

import re

import numpy as np
import pytest

torch, onnx, onnxruntime = map(pytest.importorskip, ("torch", "onnx", "onnxruntime"))

from onnx.reference import ReferenceEvaluator  # noqa: E402
from onnxruntime.quantization import QuantFormat, QuantType  # noqa: E402
from zoo import models as z  # noqa: E402
from zoo.command import command  # noqa: E402
from zoo.exports import BREAKS, built, exported, inputs_of  # noqa: E402
from zoo.graphs import faults, halved, normal, parsed, quantized, verdict  # noqa: E402

X, A, B = normal(4, 16), normal(16, 16) / 4, normal(16, 16, seed=1) / 4
ONE = "(float[4,16] x) => (float[4,16] y) "
LAYERS = ONE + "{ h = MatMul(x, A) r = Relu(h) g = MatMul(r, B) s = Tanh(g) y = MatMul(s, C) }"
CAREFUL = {"per_channel": True, "reduce_range": True}
FORMS = {
    "QDQ": CAREFUL,
    "QOperator": CAREFUL | {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8},
}


@pytest.fixture
def int8(tmp_path):
    return lambda model, feeds=({"x": X},), **options: quantized(model, feeds, tmp_path / "int8.onnx", **options)


def run(model):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})[0]


def relative(got, right):
    return np.linalg.norm(got - right) / np.linalg.norm(right)


@pytest.mark.parametrize("form", FORMS)
def test_a_range_that_boxes_and_scores_share(verify_onnx, int8, form):
    source = parsed(
        "(float[4,16] x) => (float[4,32] y) { a = MatMul(x, A) s = Sigmoid(a) boxes = Mul(s, k) b = MatMul(x, B)"
        " scores = Sigmoid(b) y = Concat<axis=1>(boxes, scores) }",
        A=A,
        B=B,
        k=640.0,
    )
    result = verify_onnx(source, int8(source, **FORMS[form]), [X])
    assert (result["keep_in_float32"], result["ranking"][0]["kind"]) == (["y"], "shared range")
    again = int8(source, nodes_to_exclude=["y"], **FORMS[form])
    assert relative(run(again)[:, 16:], run(source)[:, 16:]) < 0.05
    assert verify_onnx(source, again, [X])["conforms"]


@pytest.mark.parametrize(("factor", "said"), [(60, "calibrated too wide"), (0.2, "saturates")])
def test_a_calibration_that_does_not_fit(verify_onnx, int8, factor, said):
    source = parsed(LAYERS, A=A, B=B, C=A)
    ((_, cause),) = faults(verify_onnx(source, int8(source, [{"x": X * factor}], **CAREFUL), [X]))
    assert re.search(f"the calibration does not fit these inputs.*{said}", cause)


def test_nodes_are_ranked_by_the_outputs_and_not_by_their_own_error(verify_onnx, int8):
    spiky = A.copy()
    spiky[0, 0] = 60
    text = (
        ONE + "{ loud = MatMul(x, S) muted = Mul(loud, k) h = MatMul(x, W) g = Mul(h, first_off)"
        " a = MatMul(g, B) y = Add(a, muted) }"
    )
    source = parsed(text, S=spiky, W=np.where(spiky > 50, 40, B), B=B, k=1e-5, first_off=np.sign(np.arange(16.0)))
    model = int8(source, (), reduce_range=True)
    result = verify_onnx(source, model, [X])
    assert (result["keep_in_float32"], result["ranking"][-1]["node"]) == (["h"], "loud")
    assert "its weights share a range" in result["first"]["cause"]
    assert result["outputs"][0]["error"] == pytest.approx(relative(run(model), run(source)), rel=0.2)
    again = int8(source, (), reduce_range=True, nodes_to_exclude=["h"])
    assert relative(run(again), run(source)) == pytest.approx(result["keeping"]["error"], rel=0.2)


EMBEDDED = (
    "(int64[4,8] ids) => (float[4,16,8] y) { e = Gather(table, ids) h = MatMul(e, A) s = Mul(h, k) a = Add(s, e)"
    " t = Transpose<perm=[0,2,1]>(a) g = MatMul(a, B) u = Transpose<perm=[0,2,1]>(g) y = Add(t, u) }"
)


@pytest.mark.parametrize("form", ["dynamic", "QOperator"])
def test_integers_that_are_gathered_or_moved_before_they_are_read(verify_onnx, int8, form):
    ids = np.arange(32).reshape(4, 8)
    source, broken = (parsed(EMBEDDED, table=normal(32, 16), A=A, B=B, k=k) for k in (0.25, 0.24))
    feeds, options = ((), CAREFUL) if form == "dynamic" else ([{"ids": ids}], FORMS[form])
    model = int8(source, feeds, **options)
    assert verify_onnx(source, model, [ids])["conforms"]
    tight = verify_onnx(source, model, [ids], max_error=1e-4)
    again = int8(source, feeds, nodes_to_exclude=tight["keep_in_float32"], **options)
    assert ("e" in tight["keep_in_float32"], verify_onnx(source, again, [ids], max_error=1e-4)["conforms"]) == (
        True,
        True,
    )
    ((node, cause),) = faults(verify_onnx(source, int8(broken, feeds, **options), [ids]))
    assert (node.removesuffix("_quant"), "0.24" in cause) == ("s", True)


def test_a_scale_for_each_channel_in_an_old_opset(verify_onnx, int8):
    source = parsed(LAYERS, A=A, B=B, C=A)
    model = int8(source, (), **CAREFUL)
    model.opset_import[0].version = 11
    assert verify_onnx(source, model, [X])["conforms"]
    assert sorted(verify_onnx(source, model, [X], max_error=1e-4)["keep_in_float32"]) == ["g", "h", "y"]


def test_work_on_constants_is_folded_in_the_twin_as_in_the_file(verify_onnx, int8):
    """ONNX Runtime would refuse this cubic Resize if it moved the Transposes through it."""
    text = (
        "(float[1,16,16,32] x) => (float[1,16,16,32] y) { first = Transpose<perm=[0,3,1,2]>(table)"
        ' big = Resize<mode="cubic">(first, , , sizes) last = Transpose<perm=[0,2,3,1]>(big)'
        " h = Add(x, last) y = MatMul(h, W) }"
    )
    source = parsed(text, table=normal(1, 20, 20, 32), sizes=[1, 32, 16, 16], W=normal(32, 32))
    model = int8(source, (), op_types_to_quantize=["MatMul"], **CAREFUL)
    assert verify_onnx(source, model, [normal(1, 16, 16, 32)], max_error=1e-3)["keep_in_float32"] == ["y"]


def test_the_budget_decides_and_a_pass_has_no_list(verify_onnx, int8):
    source = parsed(LAYERS, A=A, B=B, C=A)
    model = int8(source, **CAREFUL)
    error = relative(run(model), run(source))
    passed, failed = (verify_onnx(source, model, [X], max_error=error * each) for each in (1.2, 0.8))
    assert (verdict(passed), "keep_in_float32" in passed) == ("passed", False)
    again = int8(source, nodes_to_exclude=failed["keep_in_float32"], **CAREFUL)
    assert relative(run(again), run(source)) < 0.8 * error


def test_random_inputs_cannot_pass_a_calibrated_model_but_can_fail_a_wrong_one(verify_onnx, int8):
    source = parsed(LAYERS, A=A, B=B, C=A)
    assert "give real ones" in verify_onnx(source, int8(source, **CAREFUL), ())["inconclusive"][0]
    assert verify_onnx(source, int8(source, (), **CAREFUL), ())["conforms"]
    wrong = verify_onnx(source, int8(parsed(LAYERS, A=A, B=A, C=A), **CAREFUL), ())
    assert ([node for node, _ in faults(wrong)], "keep_in_float32" in wrong) == (["g"], False)


def test_a_wrong_scale_is_not_taken_for_rounding(verify_onnx, int8):
    source = parsed(LAYERS, A=A, B=B, C=A)
    model = int8(source, **CAREFUL)
    node = next(
        each for each in model.graph.node if each.op_type == "DequantizeLinear" and each.input[0].startswith("g")
    )
    scale = next(onnx.numpy_helper.to_array(each) for each in model.graph.initializer if each.name == node.input[1])
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(scale * 2), "doubled"))
    node.input[1] = "doubled"
    result = verify_onnx(source, model, [X])
    assert (verdict(result), "keep_in_float32" in result) == ("failed", False)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("factory", [z.resnet, z.mobilenet, z.unet], ids=lambda each: each.__name__)
def test_a_healthy_int8_export_has_no_wrong_node(verify_onnx, int8, factory, form):
    model, inputs = exported(factory), inputs_of(factory)
    model = int8(model, [{model.graph.input[0].name: inputs[0]}], **FORMS[form])
    result = verify_onnx(built(factory), model, inputs, max_error=1e-4)
    assert (result["first"]["kind"], result["later"], result["keeping"]["error"] < 1e-4) == ("precision", [], True)


@pytest.mark.parametrize("broken", [BREAKS[k] for k in (2, 8, 26)], ids=str)
def test_a_wrong_node_is_found_under_the_noise_of_int8(verify_onnx, int8, broken):
    name, inputs = broken.applied(model := exported(broken.factory)), inputs_of(broken.factory)
    model = int8(model, [{model.graph.input[0].name: inputs[0]}], **CAREFUL)
    ((node, cause),) = faults(verify_onnx(built(broken.factory), model, inputs, max_error=5))
    assert (node, bool(re.search(broken.said, cause))) == (name, True)


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_an_overflow_that_the_cpu_hides(verify_onnx, keep_io_types):
    source = parsed(
        ONE + "{ h = MatMul(x, A) big = Mul(h, k) o = MatMul(big, B) y = Div(o, k) }", A=A * 300, B=B, k=300.0
    )
    result = verify_onnx(source, halved(source, keep_io_types=keep_io_types), [X], max_error=1)
    ((node, cause),) = faults(result)
    assert (node, "overflows float16" in cause, result["outputs"][0]["error"] < 0.01) == ("big", True, True)
    again = halved(source, result["keep_in_float32"])
    assert relative(ReferenceEvaluator(again).run(None, {"x": X})[0], run(source)) < 0.01
    assert verify_onnx(source, again, [X])["conforms"]


def test_an_overflow_fails_only_if_it_changes_the_outputs(verify_onnx):
    text = ONE + "{ h = Mul(x, k) cube = Pow(h, three) %s y = Mul(t, x) }"
    ends = ("t = Tanh(cube)", "r = Reciprocal(cube) s = Mul(r, k) t = Mul(s, k)")
    x = np.sign(X) * (1 + abs(X) / 2)
    harmless, harmful = (parsed(text % each, k=25.0, three=3.0) for each in ends)
    result = verify_onnx(harmless, halved(harmless), [x])
    assert (verdict(result), "cube: its result reaches" in result["notes"][1]) == ("passed", True)
    assert "overflows float16" in faults(verify_onnx(harmful, halved(harmful), [x], max_error=1))[0][1]


def test_a_mask_is_no_overflow_and_hides_none(verify_onnx):
    text = ONE + "{ h = MatMul(x, A) big = Mul(h, k) small = Div(big, k) s = Add(small, mask) y = Softmax(s) }"
    mask = np.where(np.arange(16) > 11, np.finfo("f").min, 0)
    healthy, overflowing = (parsed(text, A=A * 3, k=k, mask=mask) for k in (2.0, 3e4))
    assert verify_onnx(healthy, halved(healthy), [X])["conforms"]
    assert faults(verify_onnx(overflowing, halved(overflowing), [X]))[0][0] == "big"


def test_roundings_that_the_cpu_skips_do_not_pass(verify_onnx):
    source = parsed(ONE + "{ up = Add(x, k) y = Sub(up, k) }", k=1024.0)
    result = verify_onnx(source, halved(source), [X])
    assert (verdict(result), result["keep_in_float32"]) == ("inconclusive", ["up", "y"])


def test_the_report_and_the_page_give_the_list(project, int8):
    source = parsed(LAYERS, A=A, B=B, C=A)
    source.graph.node[0].name = "<b>h</b>"
    onnx.save(source, project.path / "source.onnx")
    onnx.save(int8(source, [{"x": X * 60}], **CAREFUL), project.path / "narrow.onnx")
    np.save(project.path / "x.npy", X)
    said = command(project, "verify", "source.onnx", "narrow.onnx", "--input", "x.npy", "--out", "out", status=1)
    assert re.search(r'y +error 0\.\d+ +budget 0.15 +OFF(?s:.*)nodes_to_exclude=\[.*"<b>h</b>"', said)
    page = (project.path / "out" / "verify.html").read_text()
    assert ("that each node causes" in page, "<b>h</b>" in page) == (True, False)
    assert (
        command(project, "verify", "source.onnx", "narrow.onnx", status=5).splitlines()[-1].startswith("INCONCLUSIVE")
    )
