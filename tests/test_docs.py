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
from conftest import ROOT

from opconform.conformance.cli.grammar import build_parser
from opconform.conformance.cli.ops import specification
from opconform.conformance.tools.equivalents import equivalents
from opconform.reports.html import EQUIVALENTS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def _blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["gate.md", "debug.md", "reports.md"])
def test_commands_and_code(tmp_path, page):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for line in "".join(_blocks(ROOT / "docs" / page, "sh")).splitlines():
        done = subprocess.run(line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == int(line.partition("# exit ")[2] or 0), line + done.stdout + done.stderr
        if page == "debug.md" and line.startswith("opconform run") and done.returncode:
            shown = [each for each in _blocks(ROOT / "README.md", "text")[0].splitlines() if "others" not in each]
            assert [each for each in shown if each not in done.stdout] == []
    if code := _blocks(ROOT / "docs" / page, "python"):
        (tmp_path / "test_page.py").write_text("\n".join([*code, "def test_imported(): assert opconform"]))
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "test_page.py"], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
    for line in "".join(_blocks(page, "(?:sh|console)")).splitlines():
        if line.startswith("opconform "):
            assert build_parser()[0].parse_args(shlex.split(line, comments=True)[1:]).command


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
    assert (
        project.run("--backend", "cuda-emulated", "--op", "max_pool1d", "--examples", 5, env=environment)["summary"][
            "conforms"
        ]
        == 5
    )
    assert "my_kernels.py" in project("init", env=environment)
    own = [ROOT / "examples" / name for name in ("own_op.py", "own_op_kernel.py")]
    said = project("run", "--spec", own[0], "--backend", own[1], "--examples", 30, env=environment, status=1)
    assert "`shift` has the other sign" in said
    assert sum(len(path.read_text().splitlines()) for path in own) < 30
