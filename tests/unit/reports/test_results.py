import copy
import json
import subprocess
import sys

import pytest
from msgspec.structs import replace
from support.paths import ROOT

from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats.results import read_results, read_results_or_benchmark
from opconform.reports.bench import bench_report
from opconform.reports.html import html_report
from opconform.reports.results.diff import diff
from opconform.reports.results.merge import merge
from opconform.reports.results.schema import results_schema
from opconform.reports.results.verdict import with_summary

RESULTS = read_results(ROOT / "tests" / "formats" / "v1" / "results.json")


def test_the_page_is_small_for_a_million_cases_and_many_findings():
    big = copy.deepcopy(RESULTS)
    big.cells = [replace(cell, conforms=10**6) for cell in big.cells] * 300
    big.findings *= 800
    assert len(html_report(with_summary(big)).encode()) < 2 * 10**6


def test_a_benchmark_on_an_unsteady_gpu_says_so():
    bench = read_results_or_benchmark(ROOT / "tests" / "formats" / "v1" / "bench.json")
    assert "Do not trust" not in bench_report(bench)
    bench["rows"][-1]["bandwidth_after"] = 0.8 * bench["bandwidth"]
    assert "varied by 20%" in bench_report(bench)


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


def test_other_versions_of_a_backend_stand_side_by_side():
    other = copy.deepcopy(RESULTS)
    other.backends[0].versions, other.runs[0].fingerprint = {"numpy": "0.1"}, "other"
    other.runs[0].seed += 1
    merged = merge([RESULTS, other])
    assert [each.name for each in merged.backends] == [
        "buggy_pool.py",
        "numpy_kernel.py",
        "buggy_pool.py (numpy 0.1)",
    ]
    assert merged.summary.cases == 2 * RESULTS.summary.cases


def test_the_published_schema_is_that_of_the_records():
    """To renew it: python -m opconform.reports.results.schema > reports/results.schema.json"""
    assert json.loads((ROOT / "reports" / "results.schema.json").read_text()) == results_schema()


def _keys_lost(before, after):
    if isinstance(before, dict):
        lost = [key for key in before if key not in after]
        return lost or [each for key in before for each in _keys_lost(before[key], after[key])]
    if isinstance(before, list):
        return [each for pair in zip(before, after, strict=True) for each in _keys_lost(*pair)]
    return [] if before == after else [before]


@pytest.mark.parametrize("folder", [".", "release-2.0", "project/report"])
def test_results_of_earlier_releases_are_read_whole(folder):
    path = ROOT / "tests" / "formats" / "v1" / folder / "results.json"
    assert _keys_lost(json.loads(path.read_text()), read_results(path).document()) == []


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"count": "many"}, "findings.0.count must be an integer, got 'many'"),
        ({"region": 3}, "findings.0.region must be a table of keys and values or null, got 3"),
        ({"region": {"confirmed": True}}, "'inside' is missing"),
        ({"repro": "../elsewhere.py"}, "does not match"),
    ],
)
def test_damaged_results_are_refused_with_the_place(tmp_path, change, complaint):
    document = RESULTS.document()
    document["findings"][0] |= change
    (tmp_path / "results.json").write_text(json.dumps(document))
    with pytest.raises(UsageError, match=complaint):
        read_results(tmp_path)


def test_a_worker_and_the_help_do_without_the_records_library():
    modules = ["cli", "workers.server", "run.execute", "investigate.source", "api.spec", "api.calls"]
    imports = ", ".join(f"opconform.conformance.{name}" for name in modules)
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['msgspec'] = None; import {imports}"], check=True)
