"""The verdict of `verify` on an export's outputs: their error, their binding, and the samples that it rests on."""

import json
from typing import NamedTuple

import numpy as np
import pytest

import opconform
from opconform.conformance.core.errors import UsageError
from opconform.conformance.verify.outputs.error import Expected, output_error

torch, onnx, _ = map(pytest.importorskip, ("torch", "onnx", "onnxruntime"))

from zoo.command import command  # noqa: E402
from zoo.exports import export  # noqa: E402
from zoo.graphs import faults, halved, normal, parsed, verdict  # noqa: E402

X, A, B = normal(4, 16), normal(16, 16) / 4, normal(16, 16, seed=1) / 4
ONE = "(float[4,16] x) => (float[4,16] y) "


@pytest.fixture
def verify(verify_onnx):
    return lambda source, model, inputs=(X,), **options: verify_onnx(source, model, inputs, **options)


def error(got, right, **options):
    return output_error(np.asarray(got), Expected(np.asarray(right), **options)).error


def test_the_error_of_even_noise_is_near_that_of_the_whole():
    right, noise = normal(8, 64, 32), normal(8, 64, 32, seed=1) / 100
    assert error(right * 1.25, right) == pytest.approx(0.25)
    assert 0.01 <= error(right + noise, right, channel_axes=[-1]) < 0.012


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_scores_do_not_hide_behind_boxes(axis):
    right = np.moveaxis(np.concatenate([640 * abs(normal(4, 3, 9)), abs(normal(2, 3, 9)) / 3]), 0, axis)
    assert error(np.where(right < 1, 0, right), right) > 0.9


def test_one_wrong_channel_of_many_counts():
    right = normal(1, 400, 8, 8)
    got = right.copy()
    got[0, 7] = 0
    assert error(got, right, channel_axes=[1]) > 0.8


def test_a_lone_score_counts_if_it_was_concatenated():
    right, parts = np.array([[320, 200, 80, 90, 0.9]]), np.array([[0, 0, 0, 0, 1]])
    assert error(right * [1, 1, 1, 1, 0], right, parts=parts) == pytest.approx(1)


def test_a_tiny_part_or_a_value_near_zero_does_not_decide():
    probabilities = np.exp(-np.arange(1000.0) / 2)[None] * 0.39
    assert error(np.round(probabilities * 255) / 255, probabilities) < 0.02
    logits = normal(1, 1000)
    logits[0, 3] = 1e-7
    assert error(logits + 0.01, logits) < 0.02


@pytest.mark.parametrize("mask", [-1e9, -1e4, -1e3, 1e9, -np.inf, np.finfo("f").min])
def test_a_mask_hides_nothing_and_has_to_be_there(mask):
    masked = np.tril(np.ones((16, 16), bool), -1)
    right = np.where(masked, mask, A)
    assert error(right, right) == 0
    assert error(np.where(masked, mask, B), right) > 1
    assert error(A, right) >= 0.99


def test_a_mask_may_be_clamped_to_float16_but_a_value_may_not_overflow():
    assert error([1, 2, 3, -65504], [1, 2, 3, -1e9]) == error([1, 2, 3, -np.inf], [1, 2, 3, -1e9]) == 0
    assert error([-np.inf, -6e4, -5e4], [-7e4, -6e4, -5e4]) == error([1, np.nan], [1.0, 2]) == np.inf


def test_labels_are_right_or_wrong():
    assert error([900, 901, 5, 7], [901, 901, 5, 7]) == 0.25


def test_a_single_value_near_zero_is_set_against_its_usual_size(verify):
    text = "(float[1,16] x) => (float[1,1] y) { y = MatMul(x, w) }"
    w = A[:, :1]
    x = X[:1] - (X[:1] @ w - 1e-5) * w.T / (w.T @ w)
    assert verdict(verify(parsed(text, w=w), halved(parsed(text, w=w)), [x])) == "passed"
    assert verdict(verify(parsed(text, w=w), halved(parsed(text, w=B[:, :1])), [x])) == "failed"


TWO = "(float[4,16] x) => (float[4,16] start, float[4,16] end) { start = MatMul(x, S) end = MatMul(x, E) }"


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (parsed(TWO, S=B, E=A), "the output start holds the source's end"),
        (parsed(TWO, S=A, E=A), "the output end holds the source's start"),
        (parsed("(float[4,16] x) => (float[4,16] start) { start = MatMul(x, S) }", S=A), "the export lacks end"),
        (
            parsed(
                TWO.replace("end = MatMul(x, E)", "e = MatMul(x, E) end = Transpose(e)").replace(
                    "[4,16] end", "[16,4] end"
                ),
                S=A,
                E=B,
            ),
            "the output end is the source's, but transposed",
        ),
    ],
    ids=["swapped", "repeated", "missing", "transposed"],
)
def test_outputs_that_are_out_of_place_fail(verify, model, said):
    assert said in faults(verify(parsed(TWO, S=A, E=B), model))[0][1]


def test_outputs_and_inputs_go_by_name_and_otherwise_by_position(verify):
    body = "{ a = MatMul(left, A) b = MatMul(right, B) }"
    source = parsed("(float[4,16] left, float[4,16] right) => (float[4,16] a, float[4,16] b)" + body, A=A, B=B)
    text = "(float[4,16] right, float[4,16] left) => (float[4,16] b, float[4,16] a)" + body
    inputs = [X, normal(4, 16, seed=1)]
    result = verify(source, parsed(text, A=A, B=B), inputs)
    assert (verdict(result), [each["name"] for each in result["outputs"]]) == ("passed", ["a", "b"])
    result = verify(source, parsed(text.replace("left", "u").replace("right", "v"), A=A, B=B), inputs)
    assert verdict(result) == "failed"
    assert "Inputs are bound by position, since their names differ: left to v, right to u." in result["notes"]


def test_an_output_that_only_the_export_has_is_named(verify):
    result = verify(parsed("(float[4,16] x) => (float[4,16] end) { end = MatMul(x, E) }", E=B), parsed(TWO, S=A, E=B))
    assert (verdict(result), "no such output: start" in result["notes"][0]) == ("passed", True)


class Result(NamedTuple):
    logits: torch.Tensor
    hidden: torch.Tensor


class Keywords(torch.nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.wrap = wrap

    def forward(self, input_ids=None, past=None, attention_mask=None, **others):
        hidden = torch.from_numpy(A)[input_ids]
        return self.wrap(logits=hidden * attention_mask[..., None], hidden=hidden)


@pytest.mark.parametrize("wrap", [dict, Result])
def test_keyword_inputs_and_named_outputs(verify, wrap):
    model = parsed(
        "(int64[2,5] attention_mask, int64[2,5] input_ids) => (float[2,5,16] hidden, float[2,5,16] logits) {"
        " hidden = Gather(A, input_ids) m = Cast<to=1>(attention_mask)"
        " u = Unsqueeze(m, last) logits = Mul(hidden, u) }",
        A=A,
        last=[2],
    )
    ids = np.arange(10).reshape(2, 5)
    sample = {"attention_mask": (ids < 8).astype(np.int64), "input_ids": ids}
    for inputs in (sample, [sample, sample], [ids, sample["attention_mask"]], ()):
        result = verify(Keywords(wrap), model, inputs)
        assert (verdict(result), result["outputs"][0]["name"]) == ("passed", "logits")
    assert result["outputs"][0]["top_1"] == {"agree": 30, "of": 30}
    with pytest.raises(UsageError, match="does not give input_ids"):
        verify(Keywords(wrap), model, {"attention_mask": ids})


def test_a_program_keeps_its_arguments_that_are_not_tensors(verify):
    class Flagged(torch.nn.Module):
        def forward(self, x, double, *, y):
            return {"sum": x * (2 if double else 1) + y}

    program = torch.export.export(Flagged(), (torch.ones(4, 16), True), {"y": torch.ones(4, 16)})
    text = "(float[4,16] y, float[4,16] x) => (float[4,16] sum) { d = Mul(x, k) sum = Add(d, y) }"
    assert [verdict(verify(program, parsed(text, k=k), ())) for k in (2.0, 1.0)] == ["passed", "failed"]


@pytest.mark.parametrize("coordinates", [False, True])
def test_sparse_weights(verify, coordinates):
    weights = np.where(A > 0, A, 0)
    model, places = (
        parsed(ONE + "{ y = MatMul(x, W) }"),
        np.argwhere(weights) if coordinates else np.flatnonzero(weights),
    )
    tensors = onnx.numpy_helper.from_array(weights[weights > 0], "W"), onnx.numpy_helper.from_array(places)
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*tensors, weights.shape))
    assert verify(parsed(ONE + "{ y = MatMul(x, W) }", W=weights), model)["conforms"]


def test_the_worst_sample_decides_and_is_searched(verify):
    source, model = parsed(ONE + "{ y = Relu(x) }"), parsed(ONE + "{ y = Clip(x, low, high) }", low=0.0, high=6.0)
    assert verdict(verify(source, model, [[X], [X / 2]])) == "passed"
    result = verify(source, model, [[X], [X * 9], [X / 2]])
    assert (result["outputs"][0]["sample"], faults(result)[0][0]) == ("sample 2", "y")


@pytest.mark.parametrize("axis", [0, 1])
def test_a_dynamic_axis_is_tried_at_other_sizes(verify, axis):
    ends, axes = "(float[n,t] x) => (float[n,t] y) ", np.array([axis])
    source = parsed(ends + "{ m = ReduceMean(x, axes) y = Sub(x, m) }", axes=axes)
    traced = parsed(ends + "{ s = ReduceSum(x, axes) m = Div(s, n) y = Sub(x, m) }", axes=axes, n=float(X.shape[axis]))
    healthy = verify(source, source)
    assert verdict(healthy) == "passed"
    assert "also tried at a larger size, [5, 32]; and at a smaller size, [1, 8]." in healthy["notes"][0]
    assert verdict(verify(source, traced)) == verdict(verify(source, halved(traced))) == "failed"


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("y = ReduceMean(x, one)", "cut = Slice(x, zero, four, one) y = ReduceMean(cut, one)"),
        (
            "s = Shape<start=2>(x) n = Cast<to=1>(s) y = Div(x, n)",
            "s = Shape<start=1, end=2>(x) n = Cast<to=1>(s) y = Div(x, n)",
        ),
        ("m = ReduceMax(x, both) y = Div(x, m)", "m = ReduceMax(x) y = Div(x, m)"),
    ],
    ids=["a fixed length", "one axis for another", "across the batch"],
)
def test_faults_that_only_a_larger_or_an_uneven_size_shows(verify, right, wrong, count):
    constants = {"zero": [0], "one": [1], "four": [4], "both": [1, 2]}
    source, model = (
        parsed("(float[n,h,w] x) => (float[?,?,?] y) {" + each + "}", **constants) for each in (right, wrong)
    )
    result = verify(source, model, [[normal(1, 4, 4, seed=seed)] for seed in range(count)])
    assert (verdict(result), result["outputs"][0]["sample"]) == ("failed", "a larger size, [2, 8, 12]")


@pytest.mark.parametrize("row", [[1, 0, 0, 0], [0, 0, 0, 1]], ids=["padded after", "padded before"])
def test_a_mask_of_another_size_keeps_its_padding_at_one_end(verify, row):
    seen = []

    class Watching(torch.nn.Module):
        def forward(self, x):
            seen.append(x.numpy())
            return x.relu()

    verify(Watching(), parsed("(float[n,t] x) => (float[n,t] y) { y = Relu(x) }"), [np.float32([row, [1] * 4])])
    assert {each.shape for each in seen} == {(2, 4), (3, 8), (1, 2)}
    assert all(each.any(1).all() and np.count_nonzero(np.diff(each), axis=1).max() == 1 for each in seen)


def test_ties_in_a_top_k_decide_nothing_and_excuse_nothing(verify):
    class Saturated(torch.nn.Module):
        def forward(self, x):
            return x.clamp(max=0).topk(12)

    text = "(float[4,64] x) => (float[4,12] v, int64[4,12] i) { s = Min(x, top) v, i = TopK(s, k) }"
    x = normal(4, 64)
    assert "orders equal scores" in verify(Saturated(), parsed(text, top=0.0, k=[12]), [x])["inconclusive"][0]
    assert verdict(verify(Saturated(), parsed(text, top=0.5, k=[12]), [x])) == "failed"


def test_an_output_far_from_zero_passes_only_on_a_budget_that_was_chosen(verify):
    text = ONE + "{ y = Add(x, k) }"
    models = parsed(text, k=4000.0), halved(parsed(text, k=4000.0), keep_io_types=False)
    assert "y lies far from zero" in verify(*models)["inconclusive"][0]
    chosen = verify(*models, max_error=0.01)
    assert chosen["conforms"] and any("y lies far from zero" in each for each in chosen["notes"])


def test_an_input_that_the_exporter_dropped(verify):
    class Unmasked(torch.nn.Module):
        def forward(self, mask, x, past=None):
            return x.relu()

    model = parsed(ONE + "{ y = Relu(x) }")
    for inputs in ([A, X], {"mask": A, "x": X, "past": None}):
        result = verify(Unmasked(), model, inputs)
        assert (verdict(result), result["notes"][0]) == ("passed", "The export does not take the source's input mask.")


def test_outputs_that_hold_nothing_decide_nothing(verify):
    model = parsed(ONE + "{ y = Relu(x) }")
    assert "holds nothing to compare" in verify(model, model, [-abs(X)])["inconclusive"][0]


def test_a_wrong_node_fails_within_the_budget(verify):
    text = ONE + "{ h = MatMul(x, W) r = Relu(h) y = MatMul(r, B) }"
    result = verify(parsed(text, W=A, B=B), parsed(text, W=A + B / 100, B=B), max_error=0.5)
    assert (result["outputs"][0]["error"] < 0.05, faults(result)[0][0]) == (True, "h")


def test_a_scale_that_has_moved_to_a_later_node_is_no_fault(verify):
    text = ONE + "{ h = MatMul(x, A) r = Relu(h) y = MatMul(r, B) }"
    assert verify(parsed(text, A=A, B=B), parsed(text, A=A * 4, B=B / 4))["conforms"]
    assert not verify(parsed(text, A=A, B=B), parsed(text, A=A * 4, B=B / 3))["conforms"]


def test_nodes_that_are_random_at_run_time(verify):
    source, dropout = parsed(ONE + "{ y = Relu(x) }"), ONE + "{ r = Relu(x) y = Dropout(r, p, training) }"
    assert "training_mode=true" in faults(verify(source, parsed(dropout, p=0.1, training=True)))[0][1]
    assert verify(source, parsed(dropout, p=0.1, training=False))["conforms"]
    noisy = ONE + "{ r = Relu(x) n = RandomNormalLike<scale=%g>(x) y = Add(r, n) }"
    assert faults(verify(source, parsed(noisy % 0.5)))[0][0] == "n"
    assert verdict(verify(source, parsed(noisy % 0.00025))) == "inconclusive"
    assert verdict(verify(parsed(noisy % 0.5), parsed(noisy % 0.5))) == "inconclusive"


def test_the_source_runs_without_tf32(verify):
    seen = []

    class Watching(torch.nn.Module):
        def forward(self, x):
            seen.append(torch.backends.cudnn.conv.fp32_precision)
            return x.relu()

    before = torch.backends.cudnn.conv.fp32_precision
    verify(Watching(), export(torch.nn.ReLU(), [X]))
    assert (before, set(seen), torch.backends.cudnn.conv.fp32_precision) == ("tf32", {"ieee"}, "tf32")


def test_the_command_reads_names_and_folders_and_keeps_its_source(project):
    text = "(float[4,16] a, float[4,16] b) => (float[4,16] y) { y = Sub(a, b) }"
    onnx.save(parsed(text), project.path / "source.onnx")
    onnx.save(halved(parsed(text)), project.path / "half.onnx")
    (project.path / "samples").mkdir()
    for number in range(2):
        np.savez(project.path / "samples" / f"{number}.npz", b=X * number)
    np.save(project.path / "a.npy", A[:4])
    arguments = ("verify", "source.onnx", "half.onnx", "--input", "samples", "--input", "a=a.npy")
    result = json.loads(command(project, *arguments, "--json", "--max-error", "0.02"))
    assert (result["samples"], result["outputs"][0]["budget"]) == (["0.npz", "1.npz"], 0.02)
    assert "would overwrite the source" in command(project, *arguments, "--fix", "./source.onnx", status=2)
    assert "unknown input 'c'" in command(project, *arguments[:-1], "c=a.npy", status=2)


def test_a_text_file_is_refused_without_naming_options_that_verify_lacks(verify, tmp_path):
    np.savetxt(tmp_path / "x.csv", X, delimiter=",")
    with pytest.raises(UsageError, match=r"save it with np\.save"):
        verify(model := parsed(ONE + "{ y = Relu(x) }"), model, tmp_path / "x.csv")


def test_every_signature_of_a_tflite_file_counts(tmp_path):
    pytest.importorskip("ai_edge_litert")
    tf = pytest.importorskip("tensorflow")
    module, spec, path = tf.Module(), [tf.TensorSpec(X.shape)], tmp_path / "model.tflite"
    module.right, module.wrong = (
        tf.function(each, input_signature=spec) for each in (lambda x: tf.nn.relu(x), lambda x: abs(x))
    )
    tf.saved_model.save(module, tmp_path, {"debug": module.wrong, "serving_default": module.right})
    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert())
    results = [
        opconform.verify(torch.nn.ReLU(), path, [X], signature=each) for each in ("", "debug", "serving_default")
    ]
    assert list(map(verdict, results)) == ["inconclusive", "failed", "passed"]
    assert "its signature debug" in results[0]["inconclusive"][0]
