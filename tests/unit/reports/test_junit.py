"""The JUnit file, as a CI server's parser reads it."""

from junitparser import JUnitXml
from msgspec.structs import replace
from support.paths import V1

from opconform.conformance.formats.results import read_results
from opconform.reports.junit import junit_report
from opconform.reports.results.verdict import with_summary
from opconform.reports.verdict import INTERRUPTED

RESULTS = read_results(V1 / "results.json")


def _outcomes(results):
    suites = JUnitXml.fromstring(junit_report(results).encode())
    return {
        (suite.name, test.name): [type(each).__name__ for each in test.result] for suite in suites for test in suite
    }


def test_each_op_of_each_backend_is_a_test_and_only_a_faulty_one_fails():
    passing = {(backend.name, op): [] for backend in RESULTS.backends for op in backend.ops}
    assert _outcomes(RESULTS) == passing | {("buggy_pool.py", "max_pool2d"): ["Failure"]}


def test_failures_that_were_not_investigated_still_fail():
    assert _outcomes(replace(RESULTS, findings=[]))["buggy_pool.py", "max_pool2d"] == ["Failure"]


def test_an_incomplete_run_is_an_error_of_its_own():
    stopped = with_summary(replace(RESULTS, runs=[replace(run, stopped=INTERRUPTED) for run in RESULTS.runs]))
    assert _outcomes(stopped)["opconform", "run"] == ["Error"]
