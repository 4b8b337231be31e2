"""`opconform run`, as a user meets it."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.paths import ROOT
from support.project import SWAPPED

import opconform
from opconform.conformance.formats.results import read_results
from opconform.oracle import OPS
from opconform.reports.overview import conventions

WIDE_IS_WRONG = "if n > 16: output[..., -1] = output[..., 0]"


def test_the_default_gate_is_green_and_says_what_did_not_run(project):
    results = project.run("--examples", 40)
    ran = {backend["name"] for backend in results["backends"]}
    assert ran >= {"torch-cpu", "cuda-emulated"}
    assert ran | set(results["not_run"]) == {"torch-cpu", "torch-cuda", "cuda", "cuda-emulated"}
    assert {cell["op"] for cell in results["cells"] if cell.get("conforms")} == {
        name for name in OPS if not name.startswith(("onnx_", "tf_"))
    }
    assert results["summary"]["known"] > 0
    assert [entry["id"] for entry in results["known"] if entry["stale"]] == []


@pytest.mark.parametrize(
    ("backend", "examples"),
    [
        ("oracle", 6),
        ("onnxruntime", 30),
        ("onnx-reference", 30),
        ("openvino", 6),
        ("litert", 40),
        ("jax", 16),
        ("tensorflow", 30),
        ("torch-compile", 1),
        ("torch:cpu", 4),
    ],
)
def test_each_built_in_backend_is_green_with_no_stale_entry(project, backend, examples):
    modules = {"oracle": "numpy", "onnx-reference": "onnx", "litert": "ai_edge_litert"}
    pytest.importorskip("torch" if backend.startswith("torch") else modules.get(backend, backend))
    ops = ["--op", "constant_pad_nd*"] * backend.startswith("torch")
    results = project.run("--backend", backend, "--examples", examples, *ops)
    assert results["summary"]["conforms"] > 0
    assert [entry["id"] for entry in results["known"] if entry["stale"]] == []
    assert results["backends"][0]["conventions"]
    if backend == "jax":  # it loses a NaN only in a large tensor
        assert results["backends"][0]["conventions"]["NaN in a window"].startswith("varies")
    if backend in ("onnxruntime", "tensorflow", "jax"):
        assert "memory format" not in conventions(read_results(project.path / "out").backends[0])


def test_strict_explains_a_known_divergence_with_a_repro_that_needs_only_torch(project):
    results = project.run(
        "--backend", "torch-cpu", "--op", "upsample_nearest2d_backward", "--examples", 300, "--strict", status=1
    )
    (finding,) = (each for each in results["findings"] if each["cause_id"] == "size-shortcut")
    assert "opconform" not in finding["script"]
    done = subprocess.run([sys.executable, project.path / "out" / finding["repro"]], capture_output=True, text=True)
    assert "AssertionError: grad_input is" in done.stderr


def test_two_causes_are_two_findings_and_each_replays(project):
    kernel = project.backend(
        f"if input.dtype == 'int32': {SWAPPED}\nif input.dtype == 'float32': output = output + np.float32(0)"
    )
    results = project.run("--backend", kernel, "--examples", 400, status=1)
    assert sorted(each["cause_id"] for each in results["findings"]) == ["negative-zero-lost", "pad-sides-swapped"]
    assert sum(each["count"] for each in results["findings"]) == results["summary"]["differs"]
    for finding in results["findings"]:
        again = project.run("--backend", kernel, "--cases", f"out/{finding['case']}", out="again", status=1)
        assert [each["cause_id"] for each in again["findings"]] == [finding["cause_id"]]


def test_a_fault_with_no_rule_is_not_guessed_at(project):
    kernel = project.backend("if n >= 16: output = output * 3 + 1")
    (finding,) = project.run("--backend", kernel, "--examples", 200, status=1)["findings"]
    assert (finding["cause_id"], "W >= 16" in finding["where"]) == ("unknown", True)


def test_a_refused_class_comes_with_the_line_that_declares_it(project):
    refusal = "if min(padding) < 0: raise ValueError(f'{padding} is negative')"
    (finding,) = project.run("--backend", project.backend(refusal), "--examples", 200, status=1)["findings"]
    line = finding["hint"].partition(": ")[2].replace("DOMAIN =", "DOMAIN |=")
    results = project.run("--backend", project.backend(refusal, line), "--examples", 200)
    assert results["summary"]["cases"] == 200
    assert results["backends"][0]["ops"]["replication_pad1d"]["left_out"]["min(padding)"] > 0


def test_checking_nothing_fails(project):
    assert "NOTHING WAS CHECKED" in project("run", "--backend", project.backend("raise NotImplementedError"), status=5)


def test_a_wrong_expected_result_is_a_finding_on_the_oracle(project):
    tensor = {"dtype": "float32", "shape": [1, 2], "data": [1, 2]}
    case = {
        "op": "replication_pad1d",
        "params": {"padding": [1, -1]},
        "inputs": {"input": tensor},
        "expected": {"output": tensor},
    }
    (finding,) = project.run("--backend", "oracle", "--cases", project.write("case.json", case), status=1)["findings"]
    assert finding["kind"] == "expected"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--op", "max_pool2"], "did you mean 'max_pool2d'"),
        (["--dtype", "flaot32"], "did you mean 'float32'"),
        (["--backend", "torch-cpi"], "did you mean 'torch-cpu'"),
        (["--backend", "broken.py"], "ZeroDivisionError: division by zero (line 2)"),
        (["--backend", "misspelt.py"], "did you mean 'max_pool2d'"),
        (["--cases", "broken.py"], "broken.py: line 2, column 3"),
        (["--shard", "3/2"], "I from 1 to N"),
        (["--exampels", "3"], "did you mean '--examples'"),
    ],
)
def test_bad_input_gets_one_line(project, arguments, said):
    project.write("broken.py", "\n1 / 0")
    project.write("misspelt.py", "ARRAYS = 'numpy'\ndef maxpool2d(x): ...")
    (line,) = project("run", *arguments, status=2).splitlines()
    assert said in line


def test_a_run_calls_a_compiling_backend_through_its_wrapper(project):
    """torch-compile's wrapper copies a gradient that is handed back, which would otherwise count as aliasing."""
    backend = """
ARRAYS = "numpy"
def constant_pad_nd(input, pad): return input
def COMPILER(function, *tensors, **params): return lambda *each: function(*each, **params)
def WRAPPER(function, *tensors, **params): return function(*tensors, **params).copy()
"""
    case = {"op": "constant_pad_nd", "params": {"pad": []}, "inputs": {"input": {"dtype": "float32", "data": [1]}}}
    arguments = (project.write("case.json", case), "--json", "--backend", project.write("kernel.py", backend))
    assert json.loads(project("explain", *arguments))["conforms"]


def test_torch_compile_gives_no_case_the_code_of_an_earlier_one(tmp_path, monkeypatch):
    """Inductor is wrong on this gradient only with an offset, and its graph cache takes the two for the same."""
    torch = pytest.importorskip("torch")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    backend = pytest.importorskip("opconform.conformance.backends.adapters.pytorch_compile")
    backward, params = backend.circular_pad1d_backward, {"input_shape": [1, 4], "padding": [1, 2]}
    gradient = torch.arange(8.0)[1:].view(1, 7)
    backend.WRAPPER(backward, gradient, **params)
    assert backend.WRAPPER(backward, gradient.clone(), **params).tolist() == [[8, 10, 4, 6]]


def test_without_a_compiler_emulation_is_left_out_or_an_error(project):
    environment = os.environ | {"CXX": "no-such-compiler"}
    assert (
        "no C++ compiler"
        in project.run("--op", "max_pool1d", "--examples", 5, env=environment)["not_run"]["cuda-emulated"]
    )
    assert "no C++ compiler" in project("run", "--backend", "cuda-emulated", status=2, env=environment)


def test_accepted_failures_stay_accepted_until_the_fault_changes(project):
    kernel = project.backend(SWAPPED)
    project("run", "--backend", kernel, "--examples", 100, status=1)
    project("accept")
    for seed in (1, 2):
        assert project.run("--backend", kernel, "--examples", 300, "--seed", seed)["summary"]["known"] > 0
    project.run("--backend", kernel, "--examples", 50, "--strict", status=1)
    project.run("--backend", project.backend(f"{SWAPPED}\n{WIDE_IS_WRONG}"), "--examples", 200, status=1)
    assert project.run("--backend", project.backend(), "--examples", 20)["summary"]["stale"] == 1
    known = project.path / "opconform-known.toml"
    known.write_text(known.read_text().replace("\nid = ", "\nintermittent = true\nid = "))
    assert project.run("--backend", "kernel.py", "--examples", 20)["summary"]["stale"] == 0


def test_a_new_fault_beside_an_accepted_one_is_one_finding(project):
    unsigned = "output = np.where(output == 0, 0, output).astype(output.dtype)"
    project("run", "--backend", project.backend(unsigned), "--examples", 100, status=1)
    project("accept")
    kernel = project.backend(f"{unsigned}\nif n > 100: output = np.where(output != output, 0, output)")
    findings = project.run("--backend", kernel, "--examples", 600, status=1)["findings"]
    assert [each["cause_id"] for each in findings] == ["nan-becomes-zero"]


def test_strict_finds_pytorch_s_rare_faults_by_design(project):
    ops = ("--op", "constant_pad_nd", "--op", "max_pool1d", "--op", "upsample_nearest_exact2d")
    met = {entry["id"] for entry in project.run("--backend", "torch-cpu", *ops)["known"] if entry["count"]}
    assert met >= {"lone-fill-unchecked", "pool1d-size-wraps", "nearest-second-kernel"}
    findings = project.run("--backend", "torch-cpu", *ops[:2], "--strict", status=1)["findings"]
    unchecked = [set(each["dtypes"]) for each in findings if each["kind"] == "accepted"]
    assert [("float16" in dtypes, "qint8" in dtypes) for dtypes in unchecked].count((True, False)) == 1


def test_a_failure_is_replayed_by_a_run_that_would_miss_it(project):
    kernel = project.backend("if n == 1024: output[...] = 0")
    project("run", "--backend", kernel, status=1)
    project.run("--backend", kernel, "--examples", 1)
    project("run", "--backend", kernel, "--examples", 1, status=1)


def test_traits_fail_only_on_request(project):
    source = (
        (ROOT / "examples" / "numpy_kernel.py")
        .read_text()
        .replace("np.pad(input,", "np.pad(np.ascontiguousarray(input),")
    )
    arguments = ["--backend", project.write("kernel.py", source), "--examples", 200]
    assert project.run(*arguments)["backends"][0]["ops"]["replication_pad2d"]["events"]["format lost"] > 0
    (finding,) = project.run(*arguments, "--require", "memory-format", status=1)["findings"]
    assert finding["cause_id"] == "format-lost"


def test_a_backend_in_another_interpreter_and_from_an_entry_point(project):
    project.backend(name="plugged.py")
    (project.path / "plugged-1.dist-info").mkdir()
    project.write("plugged-1.dist-info/METADATA", "Name: plugged\nVersion: 1\n")
    project.write("plugged-1.dist-info/entry_points.txt", "[opconform.backends]\nmine = plugged\n")
    backends = ("--backend", "mine", "--backend", f"plugged.py@{sys.executable}")
    results = project.run(*backends, "--examples", 10, env=os.environ | {"PYTHONPATH": str(project.path)})
    assert results["summary"]["conforms"] == 20


def test_evaluate_on_a_backend():
    x = np.float32([[[1, 5, 2, 3]]])
    output, indices = opconform.evaluate("max_pool1d", x, kernel_size=2, backend="cuda-emulated")
    assert (output.tolist(), indices.tolist()) == ([[[5, 3]]], [[[1, 3]]])


def test_init_gives_a_green_gate_and_overwrites_nothing(project):
    (project.path / "opconform.toml").unlink()
    project("init")
    assert "PASSED" in project("run", "--profile", "quick")
    project("init", status=2)


@pytest.mark.parametrize("example", ["numpy_kernel.py", "c_kernel.py", "torch_custom_op.py"])
def test_examples(project, example):
    assert project.run("--backend", ROOT / "examples" / example, "--profile", "quick")["summary"]["conforms"] >= 100


def test_the_pytest_suite(project):
    def pytest_says(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "pytest", *arguments], cwd=project.path, capture_output=True, text=True
        ).stdout

    shutil.copytree(ROOT / "examples", project.path / "examples")
    project.backend(f"if input.dtype == 'int32': {SWAPPED}")
    project.write("test_mine.py", "import opconform\ntest_pad = opconform.suite('kernel.py', examples=60)\n")
    said = pytest_says("-n", "2", "--junitxml", "junit.xml", "test_mine.py", "examples/test_kernels.py")
    assert "1 failed, 4 passed" in said
    assert "test_pad[replication_pad1d-int32]" in said
    assert "the two sides of each pad or crop are swapped" in (project.path / "junit.xml").read_text()
    assert "1 failed" in pytest_says("--lf", "-x", "test_mine.py")
    assert "1 passed, 1 deselected" in pytest_says("-k", "float32", "--opconform-seed", "3", "test_mine.py")


def test_the_pytest_suite_in_a_class_with_pytest_s_path_and_root(project):
    for folder in ("src", "tests"):
        (project.path / folder).mkdir()
    project.write("src/helper.py", "")
    project.write("pytest.ini", "[pytest]\npythonpath = src\n")
    project.write("opconform.toml", 'dtypes = ["float32"]\n')
    project.backend("", "import helper", name="tests/kernel.py")
    suite = "import opconform\nclass TestPads:\n    test_pad = opconform.suite('kernel.py', examples=20)\n"
    test = project.path / project.write("tests/test_mine.py", suite)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", test], cwd=project.path.parent, capture_output=True, text=True
    )
    assert " 1 passed" in done.stdout


def test_a_per_shape_plan_keeps_to_its_shapes_and_varies_the_values(project):
    noting = "print(input.dtype, input.shape, input.strides, padding, file=open('shapes', 'a'))"
    results = project.run("--backend", project.backend(noting, "SHAPES = 12"), "--dtype", "int32")
    assert len({line for line in (project.path / "shapes").read_text().splitlines() if "int32" in line}) == 12
    about = results["backends"][0]["ops"]["replication_pad1d"]
    assert (results["summary"]["cases"], "values: extremes" in about["missed"], bool(about["missed"])) == (
        192,
        False,
        True,
    )


def test_help_and_the_plugin_import_nothing_heavy():
    modules = "opconform.conformance.cli, opconform.conformance.api.pytest_plugin"
    code = f"import sys, {modules}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
