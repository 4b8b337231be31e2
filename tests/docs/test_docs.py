"""The manual's commands and code are run, and its generated parts are current."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.paths import ROOT

from opconform.conformance.backends.reference import BUILT_IN
from opconform.conformance.cli.grammar import build_parser
from opconform.conformance.cli.ops import specification
from opconform.conformance.run.config import load_config
from opconform.conformance.tools.equivalents import equivalents
from opconform.reports.html import EQUIVALENTS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A command that the manual says takes minutes is run on a small part of its work.
SMALL_PART = {
    "opconform score --mutants": "--mutants 2 --jobs 1",
    "opconform run --config": "--backend onnxruntime --backend litert --op onnx_pad,tf_pad --examples 40 --jobs 1",
    "opconform score --suite": "--fault onnx.depth-to-space-as-mode-dcr --no-explain --jobs 1",
}
# This would repeat an explanation that the tests of the command already wait for.
SHORTER = {"opconform score --suite standard --suite randn --fault nan-ignored": " --no-explain --jobs 1"}


def _blocks(page):
    return re.findall(r"^```(.+)\n((?s:.*?))^```", page.read_text(), re.MULTILINE)


def _follow(page, folder, environment=os.environ):
    """Does what a page says, in order. Returns what its commands printed."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copytree(ROOT / "docs", folder / "docs")
    environment = {**environment, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    code, printed = [], ""

    def run(line):
        command, _, comment = line.partition("  # ")
        if comment.startswith("takes"):
            command += " " + SMALL_PART[" ".join(command.split()[:3])]
        command += SHORTER.get(command, "")
        done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == int(comment.partition("exit ")[2] or 0), line + done.stdout + done.stderr
        return done.stdout

    for kind, text in _blocks(page):
        if name := kind.partition(" file=")[2]:
            (folder / name).write_text(text)
        elif kind == "python":
            code.append(text)
        elif kind == "sh":
            commands = [line for line in text.splitlines() if line[:1] not in ("", "#") and "needs a GPU" not in line]
            printed += "".join(map(run, commands))
    if code:
        (folder / "test_page.py").write_text("\n".join([*code, "def test_the_code_ran(): pass"]))
        run("python -m pytest test_page.py")
    return printed


def _lines_missing(page, printed):
    shown = dict(_blocks(page))["text"].splitlines()
    words = " ".join(printed.split())
    # The counts of failing cases depend on the profile.
    return [line for line in shown if " ".join(line.split()) not in words and "others" not in line]


WITH_EXAMPLES = [page for page in PAGES[1:] if {"sh", "python"} & dict(_blocks(page)).keys()]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_commands_and_code(project, page):
    if page.name == "debug.md":  # the page that tells of second opinions, so the one that waits for them
        project.write("opconform.toml", "jobs = 1\n")
    printed = _follow(page, project.path)
    if shows_its_output := {"debug.md": PAGES[0], "verify.md": page}.get(page.name):
        assert _lines_missing(shows_its_output, printed) == []


def _anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.+)", prose)}


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *PAGES[1:]], ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or target.suffix != ".md" or anchor in _anchors(target), f"{path}#{anchor}"
    assert "\\//" not in page.read_text()
    for line in "".join(text for kind, text in _blocks(page) if kind == "sh").splitlines():
        if "needs a GPU" in line:
            assert build_parser()[0].parse_args(shlex.split(line, comments=True)[1:]).command


def test_the_published_report_is_configured_with_every_engine_of_the_cpu():
    configured = load_config(ROOT / "docs" / "compatibility.toml").backends
    assert set(BUILT_IN) ^ set(configured) == {"oracle", "cuda", "torch-cuda", "torch-compile"}


def test_the_specification_is_current():
    assert (ROOT / "docs" / "ops.md").read_text() == specification() + "\n"


def test_the_table_of_equivalents_is_what_the_plans_give():
    assert json.loads(EQUIVALENTS.read_text()) == json.loads(json.dumps(equivalents()))


def test_a_wheel_built_from_the_sdist_runs_outside_the_checkout(project):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", project.path, ROOT],
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(project.path.glob("*.whl"))).extractall(project.path / "site")
    environment = os.environ | {"PYTHONPATH": str(project.path / "site")}
    where = subprocess.check_output(
        [sys.executable, "-c", "import opconform.oracle as o; print(o.__file__)"], env=environment, text=True
    )
    assert where.startswith(str(project.path))
    results = project.run("--backend", "cuda-emulated", "--op", "max_pool1d", "--examples", 5, env=environment)
    assert results["summary"]["conforms"] == 5
    (project.path / "empty").mkdir()
    assert "First wrong node" in _follow(PAGES[0], project.path / "empty", environment)
    own = [ROOT / "examples" / name for name in ("own_op.py", "own_op_kernel.py")]
    said = project("run", "--spec", own[0], "--backend", own[1], "--examples", 30, env=environment, status=1)
    assert "`shift` has the other sign" in said
    assert sum(len(path.read_text().splitlines()) for path in own) < 30
