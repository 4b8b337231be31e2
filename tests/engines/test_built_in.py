"""The built-in engines, with the divergences that are shipped for them."""

import os
import subprocess
import sys

import numpy as np
import pytest

import opconform
from opconform.conformance.formats.results import read_results
from opconform.oracle import OPS
from opconform.reports.overview import conventions

QUICK = ("--backend", "kernel.py", "--examples", 60)


WITHOUT_ML_DTYPES = 'sys.modules["ml_dtypes"] = None\n'


def test_a_worker_judges_narrow_floats_without_ml_dtypes(project):
    pool = "def avg_pool1d(input, **window): return torch.avg_pool1d(input.float(), **window).to(input.dtype)"
    declarations = 'DTYPES, DOMAIN = ["bfloat16"], {"invalid": False}'
    project.write("kernel.py", f"import sys, torch\n{WITHOUT_ML_DTYPES}{declarations}\n{pool}\n")
    assert project.run(*QUICK)["summary"]["conforms"] == 60


def test_the_terminal_says_which_legal_reading_a_backend_takes(project):
    said = project("run", "--backend", "onnx-reference", "--op", "onnx_average_pool,onnx_grid_sample", "--examples", 5)
    assert "legal reading of ONNX GridSample: nearest, a reflected tie: rounded first" in said
    assert "legal reading of ONNX AveragePool: what ceil_mode adds: " in said
    assert "MaxPool" not in said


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
    judged = {cell["op"] for cell in results["cells"] if cell.get("conforms") or cell.get("known")}
    assert judged == set(results["backends"][0]["ops"])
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


def test_strict_finds_pytorch_s_rare_faults_by_design(project):
    ops = ("--op", "constant_pad_nd", "--op", "max_pool1d", "--op", "upsample_nearest_exact2d")
    met = {entry["id"] for entry in project.run("--backend", "torch-cpu", *ops)["known"] if entry["count"]}
    assert met >= {"lone-fill-unchecked", "pool1d-size-wraps", "nearest-second-kernel"}
    findings = project.run("--backend", "torch-cpu", *ops[:2], "--strict", status=1)["findings"]
    unchecked = [set(each["dtypes"]) for each in findings if each["kind"] == "accepted"]
    assert [("float16" in dtypes, "qint8" in dtypes) for dtypes in unchecked].count((True, False)) == 1


def test_evaluate_on_a_backend():
    x = np.float32([[[1, 5, 2, 3]]])
    output, indices = opconform.evaluate("max_pool1d", x, kernel_size=2, backend="cuda-emulated")
    assert (output.tolist(), indices.tolist()) == ([[[5, 3]]], [[[1, 3]]])


def test_strict_finds_pytorch_s_antialiasing_fault_at_a_width_of_one(project):
    results = project.run(
        "--backend", "torch-cpu", "--strict", "--op", "upsample_bilinear2d_aa", "--dtype", "float32", status=1
    )
    (finding,) = results["findings"]
    assert (finding["cause_id"], finding["smallest"]["params"]["output_size"][1]) == ("first-sample-for-all", 1)


def test_a_repro_has_as_many_threads_as_the_run(project):
    kernel = "import torch\nDTYPES, DOMAIN = ['float32'], {'invalid': False}\nARRAYS = 'torch'\n"
    kernel += "def silu(input):\n    return torch.nn.functional.silu(input) + (torch.get_num_threads() == 1)\n"
    finding = project.run("--backend", project.write("kernel.py", kernel), "--examples", 5, status=1)["findings"][0]
    command, environment = [sys.executable, project.path / "out" / finding["repro"]], {"OMP_NUM_THREADS": "2"}
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert "AssertionError: output is" in done.stderr
