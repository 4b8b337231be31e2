import copy

from conftest import ROOT

from opconform.conformance.formats.results import read_results
from opconform.reports.bench import bench_report
from opconform.reports.diff import diff
from opconform.reports.html import html_report
from opconform.reports.merge import merge
from opconform.reports.verdict import summarised

RESULTS = read_results(ROOT / "tests" / "formats" / "v1" / "results.json")


def test_the_page_is_small_for_a_million_cases_and_many_findings():
    big = copy.deepcopy(RESULTS)
    big["cells"] = [cell | {"conforms": 10**6} for cell in big["cells"]] * 300
    big["findings"] *= 800
    assert len(html_report(summarised(big)).encode()) < 2 * 10**6


def test_a_benchmark_on_an_unsteady_gpu_says_so():
    bench = read_results(ROOT / "tests" / "formats" / "v1" / "bench.json", or_benchmark=True)
    assert "Do not trust" not in bench_report(bench)
    bench["rows"][-1]["bandwidth_after"] = 0.8 * bench["bandwidth"]
    assert "varied by 20%" in bench_report(bench)


def _mended():
    return summarised(RESULTS | {"findings": [], "cells": [cell | {"differs": 0} for cell in RESULTS["cells"]]})


def test_diff(project):
    assert [len(lines) for lines in diff(RESULTS, _mended())] == [0, 1, 0, 0, 0]
    narrower = _mended() | {"cells": [cell for cell in _mended()["cells"] if cell["op"] != "max_pool2d"]}
    assert [len(lines) for lines in diff(RESULTS, narrower)] == [0, 0, 1, 0, 0]
    old, new = project.write("old.json", _mended()), project.write("new.json", RESULTS)
    assert "Broke (1)" in project("diff", old, new, status=1)
    project("diff", new, old)
    assert "not opconform's results" in project("diff", old, project.write("other.json", {"version": 1}), status=2)


def test_other_versions_of_a_backend_stand_side_by_side():
    other = copy.deepcopy(RESULTS)
    other["backends"][0]["versions"], other["runs"][0]["fingerprint"] = {"numpy": "0.1"}, "other"
    other["runs"][0]["seed"] += 1
    merged = merge([RESULTS, other])
    assert [each["name"] for each in merged["backends"]] == [
        "buggy_pool.py",
        "numpy_kernel.py",
        "buggy_pool.py (numpy 0.1)",
    ]
    assert merged["summary"]["cases"] == 2 * RESULTS["summary"]["cases"]
