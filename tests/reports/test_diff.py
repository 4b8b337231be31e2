"""`opconform diff`."""

import pytest
from msgspec.structs import replace
from support.paths import ROOT
from support.project import Project

from opconform.conformance.formats.results import read_results
from opconform.reports.results.diff import diff
from opconform.reports.results.verdict import with_summary

RARE = "if output.shape[-1] == 7: output.reshape(-1)[3::5] += output.dtype.type(3)"
IN_FLOAT32 = ("--backend", "kernel.py", "--dtype", "float32", "--examples", 120)


@pytest.fixture(scope="module")
def rare_fault(tmp_path_factory):
    """The report on a kernel with a fault that no model explains."""
    project = Project(tmp_path_factory.mktemp("old"))
    project.backend(RARE)
    project.run(*IN_FLOAT32, status=1)
    return project.path / "out"


@pytest.mark.parametrize(
    ("fault", "declarations", "run_status", "diff_status", "title"),
    [
        (RARE, "# an edit", 1, 0, "Nothing broke"),
        ("if output.shape[-1] != 7: output = output * 3 + 1", "", 1, 1, "Broke (1)"),
        (RARE.replace("type(3)", "type(5)"), "", 1, 1, "Broke (1)"),
        (RARE, 'DOMAIN["output_shape[-1]"] = {"not": 7}', 0, 0, "No longer covered (1)"),
        ("if output.shape[-1] == 7: raise NotImplementedError", "", 0, 0, "No longer covered (1)"),
        ("", "", 0, 0, "Fixed (1)"),
    ],
)
def test_diff_tells_faults_of_unknown_cause_apart(
    project, rare_fault, fault, declarations, run_status, diff_status, title
):
    project.backend(fault, declarations)
    project.run(*IN_FLOAT32, status=run_status)
    said = project("diff", rare_fault, "out", status=diff_status)
    assert said.startswith(title)
    assert "Fixed" not in said.removeprefix(title)


POOL = """
import opconform
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {{"invalid": False, "elements": {{"max": 200}}}}
def max_pool1d(input, {out}**window):
    values, indices = opconform.evaluate("max_pool1d", input, **window)
    {ending}
"""


@pytest.mark.parametrize(
    ("out", "ending", "why"),
    [
        ("", "return values, indices + 1", "indices is no longer returned"),
        ("out=None, ", "return values if out is None else out.fill(0)", "`out` is no longer tried"),
    ],
)
def test_diff_calls_no_fault_fixed_whose_path_is_gone(project, out, ending, why):
    for name, source, status in (("old", (out, ending), 1), ("new", ("", "return values"), 0)):
        project.write("kernel.py", POOL.format(out=source[0], ending=source[1]))
        project.run("--backend", "kernel.py", "--examples", 100, "--max-time", 8, out=name, status=status)
    said = project("diff", "old", "new")
    assert ("Fixed" in said, why in said) == (False, True)


RESULTS = read_results(ROOT / "tests" / "formats" / "v1" / "results.json")


def _mended():
    return with_summary(replace(RESULTS, findings=[], cells=[replace(cell, differs=0) for cell in RESULTS.cells]))


def test_diff(project):
    assert [len(lines) for lines in diff(RESULTS, _mended())] == [0, 1, 0, 0, 0]
    narrower = replace(_mended(), cells=[cell for cell in _mended().cells if cell.op != "max_pool2d"])
    assert [len(lines) for lines in diff(RESULTS, narrower)] == [0, 0, 1, 0, 0]
    old, new = project.write("old.json", _mended().document()), project.write("new.json", RESULTS.document())
    assert "Broke (1)" in project("diff", old, new, status=1)
    project("diff", new, old)
    assert "not opconform's results" in project("diff", old, project.write("other.json", {"version": 1}), status=2)
