"""What a run, a merge and a diff say when something has not been shown."""

import json
import signal
import subprocess
import sys
import time

import pytest
from support.project import SWAPPED

QUICK = ("--backend", "kernel.py", "--examples", 60)
REFLECTION = """
def reflection_pad1d(input, *, padding):
    if {answers}:
        n = input.shape[-1]
        at = np.abs(np.arange(n + sum(padding)) - padding[0])
        return input.take(np.where(at < n, at, 2 * n - 2 - at), -1)
    raise NotImplementedError("not built")
"""
GRID = """
import opconform
ARRAYS, DTYPES = "numpy", ["float32"]
DOMAIN = {{"invalid": False, "elements": {{"max": 40}}, "mode": "bilinear", "nan": False, "infinity": False}}
{declarations}
def grid_sample2d_backward(gradient, input, grid, **modes):
    of_input, of_grid = opconform.evaluate("grid_sample2d_backward", gradient, input, grid, **modes)
    return {returned}
"""


def last_line(said):
    return next(line for line in said.splitlines()[::-1] if "(seed " in line)


@pytest.mark.parametrize("answers", ["False", "input.size == 0", "not input.any()", "not any(padding)"])
def test_an_op_that_answers_only_trivial_cases_is_inconclusive(project, answers):
    project.backend(declarations=REFLECTION.format(answers=answers))
    line = last_line(project("run", "--backend", "kernel.py", "--examples", 300, status=5))
    assert line.startswith("INCONCLUSIVE: reflection_pad1d on kernel.py")
    assert "not built" in line


def test_a_shard_stays_partial_and_its_merge_is_judged(project):
    project.backend(declarations=REFLECTION.format(answers="False"))
    for shard in "12":
        assert project.run(*QUICK, "--shard", f"{shard}/2", out=shard)["verdict"]["state"] == "partial"
    assert "INCONCLUSIVE: reflection_pad1d" in project("report", "1", "2", "--out", "both", status=5)
    assert "INCONCLUSIVE" in project("diff", "both", "both", status=5)
    assert '<error message="INCONCLUSIVE' in (project.path / "both" / "junit.xml").read_text()


def test_pytest_fails_an_op_with_no_evidence_and_skips_a_dtype(project):
    declines = 'if input.dtype == np.int32: raise NotImplementedError("floats only")'
    project.backend(declines, REFLECTION.format(answers="input.size == 0"))
    project.write("test_it.py", 'import opconform\ntest_it = opconform.suite("kernel.py", examples=40)\n')
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project.path, capture_output=True, text=True)
    assert "2 failed, 1 passed, 1 skipped" in done.stdout
    assert "INCONCLUSIVE" in done.stdout


@pytest.mark.parametrize(
    ("declarations", "reason"),
    [
        ('DOMAIN["rank"] = 9', "its domain left out every case, by rank"),
        ('DTYPES = ["quint8"]', "dtypes"),
    ],
)
def test_a_run_of_no_cases_says_why(project, declarations, reason):
    project.backend(declarations=declarations)
    assert reason in last_line(project("run", *QUICK, "--examples", 2, status=5))


@pytest.mark.parametrize(
    ("returned", "declared", "status", "said"),
    [
        ("of_input", [], 5, "grad_grid was not returned"),
        ("of_input, of_grid if grid.size > 4 else None", [], 5, "grad_grid was not returned"),
        ("of_input", ["grad_input"], 0, "not checked, as declared: grad_grid"),
        ("of_grid", ["grad_grid"], 0, "not checked, as declared: grad_input"),
        ("None, of_grid", ["grad_grid"], 0, "not checked, as declared: grad_input"),
        ("-of_grid", ["grad_grid"], 1, "FAILED"),
    ],
)
def test_every_result_is_due_unless_the_file_says_otherwise(project, returned, declared, status, said):
    declarations = f'RESULTS = {{"grid*_backward": {declared}}}' if declared else ""
    project.write("kernel.py", GRID.format(declarations=declarations, returned=returned))
    assert said in last_line(project("run", *QUICK, "--examples", 12, "--max-time", 6, status=status))
    repros = list(project.path.glob("opconform-report/repros/*.py"))
    assert bool(repros) == (status == 1)
    for repro in repros:
        assert "grad_grid is" in subprocess.run([sys.executable, repro], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("declarations", "status", "said"),
    [
        ("def avg_pool2d(input, *, kernel): return input", 2, "avg_pool2d must take the keyword 'kernel_size'"),
        ("import functools; roll = functools.partial(np.roll, axis=0)", 2, "list the kernels in OPS"),
        ("avg_pool2d = None", 2, "avg_pool2d is None"),
        ("from numpy import roll", 0, "the imported roll is taken for a helper"),
        ('OPS = ["replication_pad1d"]\ndef avg_pool2d(windows): return windows', 0, "PASSED"),
        ('OPS = ["replication_pad1d", "avg_pool2d"]', 2, "there is no function avg_pool2d"),
        ('OPS = ["replication_pad1d", "roll"]\nfrom numpy import roll', 2, "roll must take"),
        ('RESULTS = {"max_pool2d": ["index"]}', 2, "did you mean 'indices'"),
    ],
)
def test_a_function_with_the_name_of_an_op_is_that_op(project, declarations, status, said):
    project.backend(declarations=declarations)
    assert said in project("run", *QUICK, status=status)


def test_a_side_effect_is_found_and_accepted_beside_a_wrong_value(project):
    project.backend(
        "if np.isnan(output).any():\n    output[np.isnan(output)] = 0\n    np.nan_to_num(input, copy=False)"
    )
    findings = project.run(*QUICK, "--examples", 150, status=1)["findings"]
    assert sorted(each["kind"] for each in findings) == ["mutated", "value"]
    project("accept", "out")
    project.run(*QUICK, "--examples", 150, "--seed", 9)


def test_a_side_effect_of_a_declined_case_has_a_repro(project):
    project.backend("if n > 3 and input.size:\n    input[...] = 77\n    raise NotImplementedError")
    (finding,) = project.run(*QUICK, status=1)["findings"]
    repro = [sys.executable, project.path / "out" / finding["repro"]]
    assert "has changed" in subprocess.run(repro, capture_output=True, text=True).stderr
    project.backend("if n > 3: raise NotImplementedError")
    assert subprocess.run(repro).returncode == 0


SLOW = f'time.sleep(0.1)\nopen("calls", "a").write("x")\n{SWAPPED}'


def test_max_time_bounds_the_diagnosis_and_says_what_it_cut(project):
    project.backend(SLOW)
    results = project.run(*QUICK, "--examples", 10, "--max-time", 3, status=1)
    assert len((project.path / "calls").read_text()) < 60
    assert {bool(finding["cut"]) for finding in results["findings"]} == {True}
    assert "longer --max-time" in project("accept", "out", status=2)


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_in_diagnosis_has_saved_its_failures(project, sent):
    project.backend(SLOW)
    process = project.start("run", *QUICK, "--examples", 10, "--out", "out")
    assert "saved in the report" in process.stderr.readline()
    assert "replication_pad1d(" in process.stderr.readline()
    time.sleep(0.3)
    process.send_signal(sent)
    process.communicate()
    results = project.results()
    (finding,) = results["findings"]
    assert (results["complete"], finding["cause_id"]) == (False, "undiagnosed")
    assert json.loads((project.path / "out" / finding["case"]).read_text())["op"] == "replication_pad1d"
    repro = [sys.executable, project.path / "out" / finding["repro"]]
    assert "expected" in subprocess.run(repro, cwd=project.path, capture_output=True, text=True).stderr
    project.backend()
    assert subprocess.run(repro, cwd=project.path).returncode == 0


WITHOUT_ML_DTYPES = 'sys.modules["ml_dtypes"] = None\n'


@pytest.mark.parametrize(
    ("declarations", "said"),
    [
        (WITHOUT_ML_DTYPES + 'DTYPES = ["bfloat16"]', "opconform cannot make the bfloat16 tensors"),
        ("np.count_nonzero = None", "opconform's own code fails in the worker of kernel.py"),
    ],
)
def test_our_own_failure_is_not_the_kernels(project, declarations, said):
    project.backend(declarations=declarations)
    assert said in project("run", *QUICK, status=2)


@pytest.mark.parametrize("dtype", ["float64", "float16"])
def test_an_accepted_dtype_hides_no_wrong_value_or_shape(project, dtype):
    arguments, converts = (*QUICK, "--dtype", "float32", "--max-time", 20), "if padding[0] > 1: output = "
    project.backend(f"{converts}output.astype('{dtype}')")
    assert [each["kind"] for each in project.run(*arguments, status=1)["findings"]] == ["dtype"]
    project("accept", "out")
    assert project.run(*arguments)["summary"]["known"]
    for spoiled in (f"np.zeros(output.shape, '{dtype}')", "np.zeros(7, 'int8')"):
        project.backend(converts + spoiled)
        assert [each["kind"] for each in project.run(*arguments, status=1)["findings"]] == ["garbled"]


FIXED_WINDOWS = """
import numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {"invalid": False, "elements": {"max": 2000}}
def adaptive_max_pool1d(input, *, output_size):
    n, (m,) = input.shape[-1], output_size
    taps = np.minimum(np.arange(m)[:, None] * n // m + np.arange(-(-n // m)), n - 1)
    windows = input[..., taps]
    nans = np.isnan(windows)
    winners = np.where(nans.any(-1), taps.shape[1] - 1 - nans[..., ::-1].argmax(-1), windows.argmax(-1))
    indices = taps[np.arange(m), winners]
    return np.take_along_axis(input, indices, -1), indices
"""


def test_a_model_that_gives_only_some_elements_gives_way_to_the_rule_that_gives_all(project):
    project.write("kernel.py", FIXED_WINDOWS)
    (finding,) = project.run(*QUICK, status=1)["findings"]
    assert finding["cause"].startswith("an output's number of taps is in / out;")
