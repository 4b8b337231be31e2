import copy
import shutil
from xml.etree import ElementTree

import pytest
from conftest import ROOT
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from opconform.conformance.formats.results import read_results
from opconform.reports.bench import bench_report
from opconform.reports.diff import diff
from opconform.reports.html import html_report
from opconform.reports.merge import merge
from opconform.reports.verdict import summarised

RESULTS = read_results(ROOT / "tests" / "formats" / "v1" / "results.json")
HOSTILE = "</script><script>alert(1)</script> | ]]> ``` \x1b[31m\x00 [a](b) <img src=x>"


@pytest.fixture
def open_page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (browser_path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium on PATH")
    problems = []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=browser_path)

        def opened(path, scheme="light"):
            page = browser.new_context(
                color_scheme=scheme, permissions=["clipboard-read", "clipboard-write"]
            ).new_page()
            for event in ("console", "pageerror", "dialog"):
                page.on(event, problems.append)
            page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
            page.goto(path.as_uri())
            return page

        yield opened
        browser.close()
    assert problems == []


@pytest.mark.parametrize(("scheme", "paper"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(15, 19, 24)")])
def test_the_page_by_keyboard(tmp_path, open_page, scheme, paper):
    (tmp_path / "report.html").write_text(html_report(RESULTS))
    page = open_page(tmp_path / "report.html", scheme)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == paper
    rows = page.locator("#cells tbody tr")
    assert rows.count() == 2
    page.focus("#op")
    page.keyboard.type("pool")
    assert rows.count() == 1
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#title") == "max_pool2d float32 on buggy_pool.py: differs"
    assert page.locator("dialog .grid .wrong").count() == 2
    page.get_by_text("Copy repro").press("Enter")
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == RESULTS["findings"][0]["script"]
    page.keyboard.press("Escape")
    page.select_option("#status", "crashes")
    assert rows.count() == 0


def test_users_text_stays_text(project, open_page):
    name = "<script>|]]>\x1b\n.py"
    project.backend(f"raise ValueError({HOSTILE!r})", name=name)
    said = project("run", "--backend", name, "--examples", 5, "--out", "out", status=1)
    out = project.path / "out"
    assert "\x1b" not in said
    assert "</script><script>alert(1)" in ElementTree.parse(out / "junit.xml").find(".//failure").get("message")
    assert JUnitXml.fromfile(str(out / "junit.xml")).failures == 1
    rendered = MarkdownIt("commonmark").enable("table").render((out / "report.md").read_text())
    assert not any(markup in rendered for markup in ("<script", "<img", "<a ", "\x1b"))
    assert "<th>&lt;script&gt;|]]&gt;" in rendered
    compile(project.results()["findings"][0]["script"], "repro", "exec")
    page = open_page(out / "report.html")
    page.click("#cells td button")
    assert "</script><script>alert(1)" in page.inner_text("dialog")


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
    assert [len(lines) for lines in diff(RESULTS, _mended())] == [0, 1, 0, 0]
    narrower = _mended() | {"cells": [cell for cell in _mended()["cells"] if cell["op"] != "max_pool2d"]}
    assert [len(lines) for lines in diff(RESULTS, narrower)] == [0, 0, 1, 0]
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
