"""`opconform run`, as a user meets it."""

import json
import os
import subprocess
import sys

import pytest
from support.paths import ROOT
from support.project import SWAPPED

WIDE_IS_WRONG = "if n > 16: output[..., -1] = output[..., 0]"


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


@pytest.mark.parametrize("example", ["numpy_kernel.py", "c_kernel.py", "torch_custom_op.py"])
def test_examples(project, example):
    assert project.run("--backend", ROOT / "examples" / example, "--profile", "quick")["summary"]["conforms"] >= 100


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


def test_configuration_in_pyproject(project):
    (project.path / "opconform.toml").unlink()
    kernel = project.backend()
    project.write("pyproject.toml", f'[tool.opconform]\nbackends = ["{kernel}"]\nexamples = 7\ndtypes = ["FP32"]\n')
    assert project.run()["cells"] == [{"backend": kernel, "op": "replication_pad1d", "dtype": "float32", "conforms": 7}]
    project.write("pyproject.toml", "[tool.opconform]\nexampels = 7\n")
    assert "pyproject.toml: unknown key 'exampels'; did you mean 'examples'" in project("run", status=2)


def test_a_worker_and_the_help_do_without_the_records_library():
    modules = ["cli", "workers.server", "run.execute", "investigate.source", "api.spec", "api.calls"]
    imports = ", ".join(f"opconform.conformance.{name}" for name in modules)
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['msgspec'] = None; import {imports}"], check=True)
