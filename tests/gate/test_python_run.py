"""`opconform.run`, on functions that no worker can import."""

import ctypes
import json
import subprocess
import sys

import numpy as np
import pytest

import opconform

# It is run as a notebook's cell is: in `__main__`, with no file.
CELL = """
import ctypes, json, numpy as np, opconform
LIMIT = 6
def pad(input, *, padding):
    n = input.shape[-1]
    if n > LIMIT:
        ctypes.string_at(0)
    return input[..., np.clip(np.arange(n + sum(padding)) - padding[0], 0, n - 1)]
result = opconform.run({"replication_pad1d": pad}, arrays="numpy", dtypes=[np.float32], shape=(2, 7), examples=2)
(finding,) = result.findings
LIMIT = 99
exec(finding.script, {})
print(json.dumps([result.passed, finding.kind, finding["smallest"]["inputs"]["input"]["shape"][-1], repr(result)]))
"""


def _pad(input, *, padding):
    width = input.shape[-1]
    return input[..., np.clip(np.arange(width + sum(padding)) - padding[0], 0, width - 1)]


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.chdir(project.path)
    return lambda kernel, **keys: opconform.run({"replication_pad1d": kernel}, arrays="numpy", dtypes="float32", **keys)


def test_a_crash_in_a_notebook_is_a_finding_whose_repro_calls_the_function_as_it_is_now(project):
    done = subprocess.run([sys.executable, "-c", CELL], cwd=project.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    passed, kind, width, text = json.loads(done.stdout)
    assert (passed, kind, width) == (False, "crash", 7)
    assert "‼ 2 of 2" in text and "FAILED" in text


def test_a_shape_is_the_only_one_that_a_right_kernel_sees(run, project):
    def kernel(input, *, padding):
        assert input.shape == (2, 3, 500)
        return _pad(input, padding=padding)

    result = run(kernel, shape=(2, 3, 500), examples=20, out="report")
    assert result and result.findings == [] and result.verdict == "PASSED: 20 cases"
    assert project.results("report")["runs"][0]["command"].count("--shape 2,3,500") == 1


def test_a_shape_that_is_declined_or_fits_no_op_is_not_checked(run):
    def kernel(input, *, padding):
        if input.shape[-1] == 9:
            raise NotImplementedError("<b>nine</b>")
        return _pad(input, padding=padding)

    result = run(kernel, shape=[(2, 8), (2, 9), (1, 1, 1, 1)], examples=8)
    assert (result.passed, result.status) == (False, 5)
    assert "shape 2,9 (no case showed" in result.verdict and "shape 1,1,1,1 (no op has" in result.verdict
    html = run(kernel, shape=(2, 9), examples=1)._repr_html_()
    assert "<table>" in html and "&lt;b&gt;nine" in html and "<b>" not in html


def test_a_module_is_judged_with_the_kernels_that_it_has_now(project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.syspath_prepend(project.path)
    project.backend(name="kernels_in_memory.py")
    module = __import__("kernels_in_memory")

    def declining(input, *, padding):
        raise NotImplementedError

    assert opconform.run(module, examples=5).passed
    module.replication_pad1d = declining
    assert opconform.run(module, examples=5).status == 5


def test_bad_arguments_are_named(run):
    library = ctypes.CDLL(None)
    with pytest.raises(ValueError, match="cannot be sent to a worker"):
        run(lambda input, *, padding: library.pad(input))
    with pytest.raises(ValueError, match="'examples'"):
        run(_pad, exampels=3)
    with pytest.raises(ValueError, match="did you mean 'max_pool2d'"):
        opconform.run({"maxpool2d": _pad})
    with pytest.raises(ValueError, match="not a function"):
        opconform.run(_pad)
