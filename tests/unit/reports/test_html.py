"""The HTML report, as text."""

import copy

from msgspec.structs import replace
from support.paths import ROOT

from opconform.conformance.formats.results import read_results
from opconform.reports.html import html_report
from opconform.reports.results.verdict import with_summary

RESULTS = read_results(ROOT / "tests" / "formats" / "v1" / "results.json")


def test_the_page_is_small_for_a_million_cases_and_many_findings():
    big = copy.deepcopy(RESULTS)
    big.cells = [replace(cell, conforms=10**6) for cell in big.cells] * 300
    big.findings *= 800
    assert len(html_report(with_summary(big)).encode()) < 2 * 10**6


def test_no_finding_loses_its_repro_for_want_of_room():
    many = copy.deepcopy(RESULTS)
    many.findings = [replace(RESULTS.findings[0], script=f"# repro {k}.\n" + "#" * 20_000) for k in range(60)]
    page = html_report(with_summary(many))
    assert [k for k in range(60) if f"# repro {k}." not in page] == []
