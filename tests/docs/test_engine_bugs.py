"""The scripts in the list of engines' bugs do what their pages say, and the pages agree with the known divergences."""

import json
import platform
import re
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
from support.paths import ROOT

BUGS = ROOT / "docs" / "bugs"
# For each page that needs no GPU: the engine's distribution, and any other that the scripts import.
DISTRIBUTIONS = {
    "pytorch": ["torch"],
    "onnxruntime": ["onnxruntime", "onnx"],
    "onnx-reference": ["onnx"],
    "openvino": ["openvino", "onnx"],
    "litert": ["ai-edge-litert", "tensorflow-cpu"],
    "tensorflow": ["tensorflow-cpu"],
    "jax": ["jax"],
    "opencv": ["opencv-python-headless", "onnx"],
    "tract": ["tract", "onnx"],
    "tinygrad": ["tinygrad", "onnx"],
}
KNOWN_FILES = {
    "pytorch": ["torch", "torch-compile"],
    "pytorch-cuda": ["torch"],
    "opencv": [],
    "tract": [],
    "tinygrad": [],
}


def _skip_unless_installed(name, title):
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the pages tell of x86-64 Linux")
    try:
        installed, *_ = map(metadata.version, DISTRIBUTIONS[name])
    except metadata.PackageNotFoundError as error:
        pytest.skip(f"{error.name} is not installed")
    listed = re.search(r"\d+\.\d+\.\d+", title)[0]
    if not re.match(rf"{re.escape(listed)}\b", installed):
        pytest.skip(f"the page tells of version {listed}, not {installed}")


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_scripts_do_what_the_page_says(name, tmp_path):
    page = (BUGS / f"{name}.md").read_text()
    _skip_unless_installed(name, page.splitlines()[0])
    claims = re.findall(r"```py\n([^`]*)```\n\nIt (prints|dies of|raises)\s`([^`]*)`", page)
    assert len(claims) + page.count("```\n\nOne run ") == page.count("\n## ")
    done = subprocess.run(
        [sys.executable, "-P", ROOT / "tests" / "support" / "script_forks.py"],
        input=json.dumps([script for script, _, _ in claims]),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for (script, verb, stated), (ending, printed, errors) in zip(claims, json.loads(done.stdout), strict=True):
        if verb == "prints":
            assert (ending, printed) == (0, stated), script + errors
        elif verb == "dies of":
            assert ending == stated, script + errors
        else:
            assert ending == 1 and stated in errors, script + errors


@pytest.mark.parametrize("path", sorted(BUGS.glob("*.md")), ids=lambda path: path.stem)
def test_a_page_is_in_the_index_and_names_real_entries_with_their_links(path):
    assert f"(bugs/{path.name})" in (ROOT / "docs" / "engine-bugs.md").read_text()
    known = ROOT / "conformance" / "diagnose" / "known"
    files = [tomllib.loads((known / f"{name}.toml").read_text()) for name in KNOWN_FILES.get(path.stem, [path.stem])]
    entries = {(entry["id"], entry.get("link", "")) for file in files for entry in file["divergence"]}
    listed = re.findall(r"Entry: `(.*?)`\.\s(?:\[Reported\]\((.*?)\)|No report found)", path.read_text())
    assert len(listed) == path.read_text().count("Entry: ")
    assert set(listed) <= entries
