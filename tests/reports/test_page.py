"""The report in a real browser, used as its readers use it."""

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from msgspec.structs import replace
from support.paths import ROOT
from support.project import Project

from opconform.conformance.formats.results import read_results
from opconform.oracle import OPS
from opconform.reports.html import html_report
from opconform.reports.results.verdict import with_summary
from opconform.reports.verdict import INTERRUPTED

RELEASED = read_results(ROOT / "tests" / "formats" / "v1" / "results.json")
HOSTILE = "</script><script>alert(1)</script> | ]]> ``` \x1b[31m\x00 [a](b) <img src=x>"
FIRST_TAP = """
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {"invalid": False}
def max_pool2d(input, *, kernel_size, stride):
    (h, w), (kh, kw) = input.shape[-2:], kernel_size
    return input[..., : h - kh + 1 : stride[0], : w - kw + 1 : stride[1]].copy()
"""
POOL_ON_ORT = "#view=op&op=max_pool2d&dtype=float32&backend=onnxruntime"
VIEWS = ["#", POOL_ON_ORT, *(f"#view={name}" for name in ("move", "equivalents", "known", "conventions", "runs"))]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    problems = []

    def opened(path, view="", scheme="light", width=1280):
        options = {"viewport": {"width": width, "height": 800}, "permissions": ["clipboard-read", "clipboard-write"]}
        page = browser.new_context(color_scheme=scheme, **options).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, problems.append)
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or problems.append(request.url))
        page.goto(path.as_uri() + view)
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert problems == []


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of a faulty kernel that is named by an absolute path, beside ONNX Runtime. It samples too little to meet much."""
    pytest.importorskip("onnxruntime")
    project = Project(tmp_path_factory.mktemp("a project"))
    kernel = shutil.copy(ROOT / "examples" / "buggy_pool.py", project.path)
    project.run(
        "--backend",
        kernel,
        "--backend",
        "onnxruntime",
        "--op",
        "max_pool2d",
        "--op",
        "onnx_pad",
        "--examples",
        30,
        status=1,
    )
    return project.path / "out" / "report.html"


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    """Of PyTorch's ops on the oracle, beside LiteRT, whose adapter has only its own ops."""
    pytest.importorskip("ai_edge_litert")
    project = Project(tmp_path_factory.mktemp("ported"))
    ops = "max_pool2d,conv2d,roll,upsample_bilinear2d,tf_max_pool,tf_pad,tf_conv2d"
    project.run("--backend", "oracle", "--backend", "litert", "--op", ops, "--examples", 8)
    return project.path / "out" / "report.html"


def _copied(page, label):
    page.get_by_role("button", name=label).first.press("Enter")
    page.get_by_text("Copied").wait_for()
    return page.evaluate("navigator.clipboard.readText()")


def test_the_first_screen_says_why_the_gate_is_red_and_its_repro_runs(report, open_page):
    page = open_page(report)
    for text in ("FAILED: 1 finding", "NaN is ignored", "opconform accept", "Copy repro"):
        assert page.get_by_text(text).first.bounding_box()["y"] < 780, text
    script = _copied(page, "Copy repro")
    done = subprocess.run([sys.executable, "-c", script], cwd=report.parents[1], capture_output=True, text=True)
    assert "AssertionError: output is [-inf], expected [nan]" in done.stderr


def test_no_page_holds_a_path_of_this_machine(report):
    for name in ("report.html", "report.md", "junit.xml"):
        assert report.parents[2].name not in (report.parent / name).read_text()
    assert report.parents[2].name in (report.parent / "results.json").read_text()


def test_every_known_condition_is_listed_with_an_example_of_that_op_and_dtype(report, open_page):
    page = open_page(report, POOL_ON_ORT)
    assert "except under the 3 conditions below" in page.inner_text("#answer")
    cards = {
        card.inner_text().partition("Recorded as")[2].split()[0]: card.inner_text()
        for card in page.locator(".card").all()
    }
    assert set(cards) == {"pool-nan-only-first", "pool-values-nan", "pool-values-start", "pool-window-too-wide"}
    for text in (text for name, text in cards.items() if name != "pool-window-too-wide"):
        assert ("max_pool2d(float32[" in text, "None is recorded" in text) == (True, False)
    assert "-3.4028235e+38, and should be -inf" in cards["pool-values-start"]
    assert "known bug" in cards["pool-values-start"]
    assert "differs by convention" in cards["pool-values-nan"]
    assert json.loads(_copied(page, "Copy as a case file"))["op"] == "max_pool2d"
    page.select_option("#dtype", "int8")
    assert "NaN" not in "".join(page.locator("#answer, .card").all_inner_texts())


def test_a_view_survives_a_link_a_reload_and_back(report, open_page):
    page = open_page(report)
    rows = page.locator("#matrix .op")
    assert rows.count() == 2
    page.locator("#q").press_sequentially("pool")
    page.select_option("#dtype", "float32")
    page.focus("#state")
    for key in ("Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    question = "Will float32 max_pool2d match on onnxruntime?"
    assert page.inner_text("h2") == question
    address = _copied(page, "Copy link")
    assert open_page(report, address[address.index("#") :]).inner_text("h2") == question
    page.reload()
    assert page.inner_text("h2") == question
    page.go_back()
    assert (page.input_value("#q"), page.input_value("#dtype"), rows.count()) == ("pool", "float32", 1)
    assert page.evaluate("document.activeElement.getAttribute('href')") == POOL_ON_ORT
    page.go_back()
    page.go_back()
    assert (page.input_value("#q"), rows.count()) == ("", 2)


def test_two_backends_side_by_side(report, open_page):
    page = open_page(report, "#view=move&from=onnxruntime&to=buggy_pool.py")
    _, before, after = (cell.inner_text() for cell in page.locator("tbody tr").first.locator("td").all())
    assert ("starts at the lowest finite value" in before, "NaN is ignored" in after) == (True, True)
    assert "Ops that were not tried on buggy_pool.py (1)" in page.inner_text("main")


def test_the_attributes_that_equal_a_bilinear_resize(report, open_page):
    page = open_page(report)
    page.get_by_role("link", name="PyTorch to ONNX").click()
    page.fill("#q", "bilinear")
    call, onnx, tensorflow = (cell.inner_text() for cell in page.locator("tbody tr").first.locator("td").all())
    assert "mode='bilinear', align_corners=False" in call
    assert ("coordinate_transformation_mode='half_pixel'" in onnx, "half_pixel_centers=True" in tensorflow) == (
        True,
        True,
    )
    page.fill("#q", "bicubic")
    assert page.locator("tbody td").nth(2).inner_text().startswith("None of the ops")
    page.select_option("#dialect", "tf")
    page.fill("#q", "DEPTH_TO_SPACE")
    torch = page.locator("tbody td").nth(1).inner_text()
    assert ("The same if the output has one channel" in torch, "channel_shuffle groups=block ** 2" in torch) == (
        True,
        True,
    )


@pytest.mark.parametrize("width", [400, 1280])
def test_a_porter_gets_the_engine_s_own_call_and_how_it_does_on_that(ported, open_page, width):
    page = open_page(ported, width=width)
    page.fill("#q", "MaxPool")
    page.get_by_role("link", name="max_pool2d on litert: known bug, as tf_max_pool and tf_pad").click()
    assert "litert does this work with MAX_POOL_2D and PADV2" in page.inner_text("#answer")
    plain, *_, with_indices = (each.inner_text() for each in page.locator("tbody tr").all())
    assert "The same if there is no padding" in plain
    assert "constant_values=-inf\nthen MAX_POOL_2D" in plain
    assert "padding='SAME' differs" in plain
    assert ("return_indices" in with_indices, "The same" in with_indices) == (True, False)
    assert "still holds its result within the finite range" in page.locator(".card").first.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.select_option("#op", "conv2d")
    assert "CONV_2D weight=weight.transpose(0, 2, 3, 1)" in page.inner_text("tbody")
    page.get_by_role("link", name="Will tf_conv2d match").click()
    assert page.get_by_role("button", name="Copy repro").count() == page.locator(".card").count() > 0


def test_a_rewrite_is_no_answer_for_integers_or_without_cases_of_its_ops(ported, open_page):
    for view in ("op=max_pool2d&dtype=int8", "op=upsample_bilinear2d", "op=roll"):
        answer = open_page(ported, f"#view=op&backend=litert&{view}").inner_text("#answer")
        assert ("Not known" in answer, "The engine itself may have it" in answer) == (True, True)


def test_no_engine_is_said_to_lack_what_its_adapter_leaves_out(ported, open_page):
    page = open_page(ported, "#view=move&from=oracle&to=litert")
    text = page.inner_text("main")
    assert ("has under another name (2)" in text, "not tried on litert (2)" in text, "lack" in text) == (
        True,
        True,
        False,
    )
    assert open_page(ported).locator("#matrix .unsupported").count() == 0
    assert "∅" not in (ported.parent / "report.md").read_text().replace("∅ unsupported", "")


def test_search_knows_the_names_that_people_use(tmp_path, open_page):
    ops = [*OPS, "scaled_dot_product_attention", "layer_norm", "silu"]
    about = next(iter(RELEASED.backends[0].ops.values()))
    backend = replace(RELEASED.backends[0], ops=dict.fromkeys(ops, about))
    results = replace(RELEASED, ops={op: ["float32"] for op in ops}, backends=[backend], findings=[], known=[])
    (tmp_path / "report.html").write_text(html_report(results))
    page = open_page(tmp_path / "report.html")
    for name, (wanted, unwanted) in {
        "MaxPool": ("max_pool2d onnx_max_pool tf_max_pool", "avg_pool2d"),
        "torch.nn.AvgPool2d": ("avg_pool2d onnx_average_pool tf_avg_pool", "avg_pool3d"),
        "F.interpolate(x, 2)": ("upsample_nearest2d onnx_resize tf_resize_bilinear", "roll"),
        "Conv": ("conv1d onnx_conv tf_conv2d", "linear"),
        "Conv2DTranspose": ("conv_transpose2d onnx_conv_transpose tf_transpose_conv", "conv2d"),
        "aten::bmm": ("matmul onnx_matmul", "conv2d"),
        "dense": ("linear onnx_gemm tf_fully_connected", "upsample_linear1d"),
        "unfold": ("im2col", "col2im"),
        "SDPA": ("scaled_dot_product_attention", "matmul"),
        "LayerNorm": ("layer_norm", "silu"),
        "Swish": ("silu", "layer_norm"),
    }.items():
        page.fill("#q", name)
        found = set(page.locator("#matrix .op th").all_inner_texts())
        assert (found >= set(wanted.split()), unwanted in found) == (True, False), name


def test_a_link_to_what_is_not_in_the_report_says_so(report, open_page):
    page = open_page(report, width=400)
    for view, missing in {
        "#view=op&op=roll&backend=onnxruntime": "op roll",
        "#view=op&op=max_pool2d&backend=tvm": "backend tvm",
        "#view=op&op=max_pool2d&dtype=int4": "dtype int4",
        "#view=move&from=onnxruntime&to=tvm": "backend tvm",
        "#view=speed": "view speed",
        "#view=op&op=MaxPool&backend=onnxruntime": "op MaxPool",
    }.items():
        page.goto(report.as_uri() + view)
        assert f"This report has no {missing}." in page.inner_text("main")
        assert page.locator("#answer, #matrix").count() == 0
    page.get_by_role("link", name="max_pool2d", exact=True).click()
    assert page.inner_text("h2") == "Will max_pool2d match on onnxruntime?"


def test_a_known_divergence_has_a_repro_in_the_dtype_that_was_asked_about(report, open_page):
    page = open_page(report, POOL_ON_ORT.replace("float32", "float64"))
    assert page.get_by_role("button", name="Copy repro").count() == page.locator(".card").count() > 2
    script = _copied(page, "Copy repro")
    assert ("np.float64" in script, "opconform" in script) == (True, False)
    assert (
        "AssertionError: output is"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


def test_every_view_fits_a_phone_in_the_dark(report, open_page):
    page = open_page(report, scheme="dark", width=400)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 24)"
    for view in (*VIEWS, "#view=constructor", "#view=op&op=toString&dtype=none&backend=none&state=x"):
        page.goto(report.as_uri() + view)
        assert page.inner_text("#results").strip()
        assert page.evaluate("document.documentElement.scrollWidth") <= 400, view


def test_no_count_exceeds_its_total(report):
    results = read_results(report.parent)
    known = {(each.backend, f"{each.op} {each.dtype}"): each.known for each in results.cells}
    pairs = [(n, known[entry.backend, key]) for entry in results.known for key, n in entry.cells.items()]
    assert pairs
    assert [pair for pair in pairs if pair[0] > pair[1]] == []


def test_a_convention_that_depends_on_the_kernel_s_path_is_said_to_vary(report):
    conventions = read_results(report.parent).backends[1].conventions
    for topic in ("all -inf windows", "ties"):
        assert "values only: varies" in conventions[topic]


def test_results_of_release_1_0_and_an_incomplete_run(tmp_path, open_page):
    stopped = with_summary(replace(RELEASED, runs=[replace(run, stopped=INTERRUPTED) for run in RELEASED.runs]))
    (tmp_path / "report.html").write_text(html_report(stopped))
    page = open_page(tmp_path / "report.html")
    assert f"{RELEASED.runs[0].command} --resume" in page.inner_text(".next")
    page.click("#matrix .fails")
    assert page.locator(".grid .wrong").count() == 2


def test_an_op_with_no_evidence_is_not_answered_with_yes(project, open_page):
    project.backend("if input.size: raise NotImplementedError")
    project.run("--backend", "kernel.py", "--examples", 200, status=5)
    page = open_page(project.path / "out" / "report.html", "#view=op&op=replication_pad1d&backend=kernel.py")
    answer = page.inner_text("#answer")
    assert ("Yes" in answer, "wrong result would have passed" in answer) == (False, True)


def test_the_page_says_that_a_red_shard_is_partial_and_that_time_ran_out(project, open_page):
    project.backend("time.sleep(0.02); output[...] = 1")
    project.run("--backend", "kernel.py", "--shard", "1/2", "--max-time", 2, status=1)
    text = open_page(project.path / "out" / "report.html").inner_text("body")
    assert ("shard 1/2" in text, "--max-time ran out" in text) == (True, True)


def test_the_page_of_verify_leads_with_the_wrong_node_and_copies_its_repro(project, open_page):
    onnx = pytest.importorskip("onnx")
    graph = "g (float[1, 1, 4, 4] x) => (float[1, 1, 2, 2] y) { y = MaxPool <kernel_shape=[2, 2], strides=[2, 2]> (x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), project.path / "model.onnx")
    project.write("kernel.py", FIRST_TAP)
    project("verify", "model.onnx", "model.onnx", "--backend", "kernel.py", "--out", "out", status=1)
    page = open_page(project.path / "out" / "verify.html", scheme="dark", width=400)
    assert page.get_by_text("First wrong node").bounding_box()["y"] < 400
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert str(project.path) not in page.content()
    project.write("repro.py", _copied(page, "Copy repro"))
    done = subprocess.run([sys.executable, "repro.py"], cwd=project.path, capture_output=True, text=True)
    assert "AssertionError: output is" in done.stderr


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
    assert "</script><script>alert(1)" in page.inner_text(".card")
