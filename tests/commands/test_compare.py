"""The catalogue's score, and the commands that explain: explain, compare, export and audit."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest
from support.paths import ROOT

from opconform import assert_conforms, evaluate
from opconform.conformance.tools.score.catalogue import CATALOGUE

# One fault of each kind that is explained in its own way.
SAMPLE = """nan-ignored-in-vectors fill-through-double pad-unwritten out-strides-ignored result-overwritten crash.empty
weighted.divisor-counts-one-side tf.integer-ties-up""".split()  # noqa: SIM905


def test_the_catalogue_s_size():
    faults = [entry for entry in CATALOGUE.values() if entry.causes]
    assert (len(faults) >= 100, len(CATALOGUE) - len(faults) >= 10) == (True, True)
    assert sum(entry.name.startswith("weighted.") for entry in faults) >= 80
    assert sum(entry.name.startswith(("onnx.", "tf.")) for entry in faults) >= 40
    assert sum(entry.path is not None for entry in faults) >= 140


def test_case_generation_knows_nothing_of_the_catalogue():
    assert not any("catalogue" in path.read_text() for path in (ROOT / "conformance" / "generate").rglob("*.py"))


def test_faults_are_caught_named_and_reproduced(project):
    project("score", "--suite", "standard", "--out", "score", *(f"--fault={name}" for name in SAMPLE))
    kernels = json.loads((project.path / "score" / "score.json").read_text())["kernels"]
    assert set(kernels) == set(SAMPLE)
    for name, kernel in kernels.items():
        assert all(kernel["catches"]["standard"]) == bool(kernel["causes"]), name
        if kernel["causes"]:
            assert set(kernel["explained"]["causes"]) & set(kernel["causes"]), (name, kernel["explained"])
            assert kernel["explained"]["repro_works"], name
            assert kernel["explained"]["accepted_holds"], name


def test_faults_of_every_family_are_caught(project):
    globs = ["*.channels-from-16", "*ceil*", "block-*", "not-the-*", "sums-in-*", "writes-*", "aliases-*", "*.float64"]
    project("score", "--suite", "standard", "--no-explain", "--out", "score", *(f"--fault={each}" for each in globs))
    kernels = json.loads((project.path / "score" / "score.json").read_text())["kernels"]
    assert len(kernels) > 25
    assert [name for name, each in kernels.items() if not all(each["catches"]["standard"])] == []


def test_no_alarm_on_kernels_that_differ_in_legal_ways(project):
    project("score", "--suite", "quick", "--out", "score", "--fault", "correct.*")
    kernels = json.loads((project.path / "score" / "score.json").read_text())["kernels"]
    assert [each["catches"]["quick"] for each in kernels.values()] == [[None]] * 28


def test_a_baseline_misses_what_its_values_never_show(project):
    project("score", "--suite", "randn", "--out", "score", "--fault", "nan-ignored", "--fault", "is-nearest-exact")
    kernels = json.loads((project.path / "score" / "score.json").read_text())["kernels"]
    assert [bool(each["catches"]["randn"][0]) for each in kernels.values()] == [False, True]


def test_explain(project):
    shutil.copy(ROOT / "examples" / "buggy_pool.py", project.path)
    case = {
        "op": "max_pool2d",
        "params": {"kernel_size": 2},
        "inputs": {"input": {"dtype": "float32", "data": [[[1, "nan"], [3, 4]]]}},
    }
    arguments = ("explain", project.write("case.json", case), "--json", "--backend")
    said = json.loads(project(*arguments, "buggy_pool.py", status=1))
    assert (said["conforms"], said["cause"]) == (False, "NaN is ignored")
    assert json.loads(project(*arguments, "oracle"))["conforms"] is True


def test_roundings_that_agree_on_the_smallest_case_are_told_apart(project):
    """From 2 to 55, several ways to the index agree with this one."""
    backend = """
import numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {"invalid": False}
def upsample_nearest_exact2d(input, *, output_size):
    for axis, size in zip((2, 3), output_size):
        n, half = input.shape[axis], np.float32(0.5)
        shifted = (np.arange(size, dtype="f") + half) * np.float64(np.float32(n) / np.float32(size)) - 0.5
        input = input.take(np.minimum((np.maximum(shifted.astype("f"), 0) + half).astype(int), n - 1), axis)
    return input
"""
    input = {"dtype": "float32", "data": [[[[1], [2]]]]}
    case = {"op": "upsample_nearest_exact2d", "params": {"output_size": [55, 1]}, "inputs": {"input": input}}
    arguments = (project.write("case.json", case), "--json", "--backend", project.write("kernel.py", backend))
    said = json.loads(project("explain", *arguments, status=1))
    assert (said["cause_id"], said["alternatives"]) == ("half-pixel-shifted", [])


def test_a_mix_of_zeros_is_named(project):
    """As Inductor has it: the last zero is returned, so +0 beats -0 in one window and loses in the next."""
    backend = """
import numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {"invalid": False, "nan": False}
def max_pool1d(input, *, kernel_size, stride):
    windows = np.lib.stride_tricks.sliding_window_view(input, kernel_size[0], axis=-1)[..., :: stride[0], :]
    last = kernel_size[0] - 1 - windows[..., ::-1].argmax(-1)
    indices = windows.argmax(-1) + stride[0] * np.arange(windows.shape[-2])
    return np.take_along_axis(windows, last[..., None], -1)[..., 0], indices
"""
    findings = project.run("--backend", project.write("kernel.py", backend), "--examples", 200, status=1)["findings"]
    assert [(each["cause_id"], each["alternatives"]) for each in findings] == [("any-zero-wins", [])]


def test_one_result_with_a_mix_of_zeros_is_named():
    input, output = np.float32([[[-0.0, 0.0, -0.0]]]), np.float32([[[0.0, -0.0]]])
    with pytest.raises(AssertionError, match="either zero may be returned"):
        assert_conforms("max_pool1d", input, result=(output, np.int64([[[0, 1]]])), kernel_size=2, stride=1)


def test_a_shortcut_for_equal_sizes_alone_is_named():
    """As torch's CUDA kernel has it: the width is copied, and the doubled height follows its scale."""
    input = np.float32([[[[1, 2], [3, 4]]]])
    with pytest.raises(AssertionError, match="a shortcut for equal or doubled sizes"):
        assert_conforms(
            "upsample_nearest2d", input, result=input[:, :, [0, 0, 0, 1]], output_size=[4, 2], scales=[2.1, 1.1]
        )


X = np.random.default_rng(0).standard_normal((2, 8, 30, 30)).astype("float32")
POOL = {"kernel_size": 3, "stride": 2, "padding": 1}


def _compare(project, *arguments, status=0, params=POOL):
    return json.loads(
        project("compare", "--op", "max_pool2d", "--params", json.dumps(params), "--json", *arguments, status=status)
    )


def test_compare_reads_every_format(project):
    torch, safetensors = pytest.importorskip("torch"), pytest.importorskip("safetensors.numpy")
    tensors = dict(zip(("input", "output", "indices"), (X, *evaluate("max_pool2d", X, **POOL)), strict=True))
    np.savez(project.path / "all.npz", **tensors)
    safetensors.save_file(tensors, project.path / "all.safetensors")
    torch.save({name: torch.tensor(array) for name, array in tensors.items()}, project.path / "all.pt")
    for name in ("all.npz", "all.safetensors", "all.pt"):
        assert _compare(project, "--input", name, "--output", f"{name}:output", "--indices", name)["conforms"]
    for name in ("input", "output"):
        tensors[name].astype(ml_dtypes.bfloat16).view("u2").transpose(0, 2, 3, 1).astype(">u2").tofile(
            project.path / name
        )
    raw = ("--dtype", "bf16", "--shape", "2,30,30,8", "--layout", "nhwc", "--byte-order", "big")
    assert _compare(project, "--input", "input", "--output", "output", *raw)["conforms"]


@pytest.mark.parametrize(
    ("input", "output", "said"),
    [
        (
            X,
            evaluate("max_pool2d", np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 1)]), kernel_size=3, stride=2)[0],
            "padding counts as 0",
        ),
        (X, evaluate("max_pool2d", X, **POOL, ceil_mode=True)[0], "ceil_mode=True"),
        (X.transpose(0, 2, 3, 1), evaluate("max_pool2d", X, **POOL)[0].transpose(0, 2, 3, 1), "--layout nhwc"),
        (X, X[..., ::2, ::2] + 9, "no known rule"),
    ],
)
def test_compare_names_the_cause(project, input, output, said):
    np.save(project.path / "x.npy", input)
    np.save(project.path / "y.npy", output)
    assert said in _compare(project, "--input", "x.npy", "--output", "y.npy", status=1)["cause"]


def test_compare_judges_indices_that_are_beside_the_output_or_says_that_it_did_not(project):
    output, indices = evaluate("max_pool2d", X, **POOL)
    np.savez(project.path / "all.npz", input=X, output=output, indices=indices * 0)
    np.savez(project.path / "values.npz", input=X, output=output)
    assert _compare(project, "--input", "all.npz", "--output", "all.npz", status=1)["kind"] == "index"
    assert _compare(project, "--input", "all.npz", "--output", "values.npz")["not_judged"] == ["indices"]


@pytest.mark.parametrize(("input", "output"), [("int8", "uint8"), ("float32", "bfloat16"), ("float16", "int16")])
def test_compare_takes_no_dtype_for_another(project, input, output):
    for name, dtype in (("x.npy", input), ("y.npy", output)):
        np.save(project.path / name, np.zeros((1, 1, 1), getattr(ml_dtypes, dtype, dtype)))
    said = _compare(project, "--input", "x.npy", "--output", "y.npy", params={"kernel_size": 1}, status=1)
    assert said["message"] == f"output is {output}, not {input}"


@pytest.mark.parametrize("dtype", ["float8_e5m2", "float8_e4m3fn", "bfloat16"])
def test_compare_reads_narrow_floats(project, dtype):
    onnx, x = pytest.importorskip("onnx"), X.astype(getattr(ml_dtypes, dtype))
    output = evaluate("max_pool2d", x, **POOL)[0]
    onnx.save_tensor(onnx.numpy_helper.from_array(x), project.path / "x.pb")
    np.save(project.path / "y.npy", output)
    assert _compare(project, "--input", "x.pb", "--output", "y.npy")["call"].startswith(f"max_pool2d({dtype}")


def test_compare_unpickles_nothing(project):
    class Payload:
        def __reduce__(self):
            return open, (str(project.path / "unpickled"), "w")

    np.save(project.path / "x.npy", np.array([Payload()]))
    pytest.importorskip("torch").save(Payload(), project.path / "x.pt")
    for name in ("x.npy", "x.pt"):
        assert name in project(
            "compare", "--op", "max_pool2d", "--params", json.dumps(POOL), "--input", name, "--output", name, status=2
        )
    assert not (project.path / "unpickled").exists()


def test_exported_vectors_come_back_and_are_judged(project):
    onnx = pytest.importorskip("onnx")
    project(
        "export",
        "--op",
        "max_pool2d",
        "--op",
        "constant_pad_nd",
        "--examples",
        20,
        "--format",
        "npz",
        "--format",
        "onnx",
        "--out",
        "v",
    )
    project("run", "--backend", "oracle", "--cases", "v/cases.json")
    assert "40 cases judged, 0 failed" in project("compare", "v", "--output", "v/npz")
    models = sorted((project.path / "v" / "onnx").glob("*/model.onnx"))
    for path in models:
        onnx.checker.check_model(path)
    assert f"{len(models)} cases judged, 0 failed" in project("compare", "v", "--output", "v/onnx")
    pool = next(path.parent / "test_data_set_0" for path in models if "pool" in path.parent.name)
    case = next(
        each for each in json.loads((project.path / "v/cases.json").read_text()) if each["id"] == pool.parent.name
    )
    dumps = ("--input", pool / "input_0.pb", "--output", pool / "output_0.pb", "--indices", pool / "output_1.pb")
    assert _compare(project, *dumps, params=case["params"])["conforms"]
    (pool / "output_1.pb").unlink()
    assert "1 have no indices" in project("compare", "v", "--output", "v/onnx")
    shutil.rmtree(pool.parent / "test_data_set_0")
    assert "1 have no output" in project("compare", "v", "--output", "v/onnx", status=1)
    victim = project.path / "v" / "npz" / "max_pool2d-0001.npz"
    with np.load(victim) as arrays:
        np.save(victim.with_suffix(".indices.npy"), arrays["indices"] + 1)
    assert "1 failed" in project("compare", "v", "--output", "v/npz", status=1)


def test_onnx_runtime_gives_the_exported_answers(project):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    ops = ("--op", "constant_pad_nd", "--op", "replication_pad2d", "--op", "max_pool2d")
    project("export", *ops, "--dtype", "uint8", "--examples", 15, "--format", "onnx", "--out", "v")
    models = sorted((project.path / "v" / "onnx").glob("*/model.onnx"))
    assert len(models) >= 20
    for path in models:
        tensors = sorted(path.parent.glob("*/*.pb"))
        input, *outputs = (onnx.numpy_helper.to_array(onnx.load_tensor(each)) for each in tensors)
        if not input.ndim:  # its known divergence pad-scalar
            continue
        got = onnxruntime.InferenceSession(path).run(None, {"input": input})
        assert [each.tolist() for each in got] == [each.tolist() for each in outputs], path


def test_audit_finds_the_layers_at_risk_and_saves_them(project):
    model = (f"{ROOT}/examples/models.py:causal_decoder", "--input-shape", "1,4,3,5,5", "--dtype", "bfloat16")
    audit = json.loads(project("audit", *model, "--backend", "torch-cpu", "--save", "calls.json", "--json"))
    risky = {
        (call["layers"][0], call["call"].partition("(")[0])
        for call in audit["calls"]
        if call["backends"]["torch-cpu"]["risks"]
    }
    assert (len(audit["calls"]), risky) == (
        6,
        {("0", "replication_pad3d_backward"), ("3", "replication_pad3d_backward")},
    )
    project.run("--backend", "cuda-emulated", "--cases", "calls.json")


def test_audit_of_an_onnx_file(project):
    pytest.importorskip("onnxruntime")
    case = {
        "op": "max_pool2d",
        "params": {"kernel_size": 2},
        "inputs": {"input": {"dtype": "float32", "shape": [1, 2, 6, 6], "repeat": True, "data": [1]}},
    }
    project("export", "--cases", project.write("case.json", case), "--format", "onnx", "--out", "v")
    said = project(
        "audit", "v/onnx/max_pool2d-0001/model.onnx", "--backend", ROOT / "examples" / "buggy_pool.py", status=1
    )
    assert "AT RISK with NaN and infinities: NaN is ignored" in said


def test_compare_says_when_an_output_is_right_up_to_noise(project):
    noisy = X + np.random.default_rng(1).uniform(-1e-6, 1e-6, X.shape).astype("f")
    output, indices = evaluate("max_pool2d", noisy, **POOL)
    np.savez(project.path / "all.npz", input=X, output=output, indices=indices)
    dumps = ("--input", "all.npz", "--output", "all.npz")
    assert "right up to noise of 1e-06 in the input" in _compare(project, *dumps, status=1)["cause"]
    assert _compare(project, *dumps, "--noise", "2e-6")["conforms"]
    assert not _compare(project, *dumps, "--noise", "5e-7", status=1)["conforms"]


RGB, GROWN = X[:1, :3, :8, :10].copy(), {"output_size": [13, 15]}


@pytest.mark.parametrize(
    ("op", "params", "output", "said"),
    [
        ("max_pool2d", POOL, evaluate("max_pool2d", RGB[:, ::-1], **POOL)[0], "BGR"),
        (
            "max_pool2d",
            POOL,
            evaluate("max_pool2d", RGB.reshape(1, 8, 10, 3).transpose(0, 3, 1, 2), **POOL)[0],
            "the input's memory is NHWC",
        ),
        (
            "max_pool2d",
            POOL,
            evaluate("onnx_max_pool", RGB, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER")[0],
            "SAME",
        ),
        ("upsample_bilinear2d", GROWN, evaluate("upsample_bicubic2d", RGB, **GROWN), "cubic"),
        ("upsample_bilinear2d", GROWN, evaluate("upsample_nearest2d", RGB, **GROWN), "nearest"),
    ],
    ids=range(5),
)
def test_compare_knows_the_usual_slips_even_under_noise(project, op, params, output, said):
    np.savez(project.path / "all.npz", input=RGB + np.float32(1e-6), output=output)
    dumps = ("--input", "all.npz", "--output", "all.npz")
    assert said in project("compare", "--op", op, "--params", json.dumps(params), *dumps, status=1).splitlines()[0]
