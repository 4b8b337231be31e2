"""One refusal is one finding whatever varies in its message, and what `accept` writes for it matches."""

import copy
import json

import pytest
from support.paths import ROOT

from opconform.conformance.diagnose.known.files import read_divergences

RESULTS = json.loads((ROOT / "tests/formats/v1/project/report/results.json").read_text())
REFUSAL = next(each for each in RESULTS["findings"] if each["kind"] == "refused")


def test_an_accepted_refusal_is_excused_and_another_is_not(project):
    said = r'"Check failed:  \x1b[1m\t" + os.fsdecode(b"caf\xe9 ") + tempfile.mktemp() + " is odd"'
    kernel = project.backend(f"if n % 2: raise RuntimeError({said})", "import tempfile")
    assert len(project.run("--backend", kernel, "--examples", 30, status=1)["findings"]) == 1
    project("accept", "out")
    assert "STALE" not in project("run", "--backend", kernel, "--examples", 30)
    project.backend(f"if n % 2: raise RuntimeError({said.replace('is odd', 'is lost')})", "import tempfile")
    project.run("--backend", kernel, "--examples", 5, status=1)


def _accept(project, finding, backend="kernels.py", status=0):
    results = copy.deepcopy(RESULTS) | {"findings": [finding]}
    results["backends"][0]["base"] = backend
    return project("accept", project.write("results.json", results), status=status)


ENTRY = "id = 'old', backends = 'k.py', ops = '*', kinds = 'refused', reason = 'r'"
ENTRY += f", case = '{json.dumps(REFUSAL['smallest'])}'"


@pytest.mark.parametrize(
    ("text", "had"),
    [
        ("# mine\nversion = 1\ndivergence = []\n", 0),
        ('"divergence" = [  # mine [sic]\r\n]\r\nversion = 1', 0),
        (f"divergence = [\n  # mine\n  {{{ENTRY}}},\n]\n", 1),
        ("\ufeff# mine", 0),
    ],
)
def test_any_form_of_the_list_is_added_to(project, text, had):
    path = project.path / project.write("opconform-known.toml", text)
    _accept(project, REFUSAL)
    assert len(read_divergences(path)) == had + 1
    assert "# mine" in path.read_text()


def test_a_name_is_stored_as_it_is_or_refused(project):
    path, name = project.path / "opconform-known.toml", "a\x1b\x7f'\"\\ \U0001f600.py"
    _accept(project, REFUSAL, name)
    assert read_divergences(path)[0].backends == [name]
    before = path.read_bytes()
    assert "--to FILE.json" in _accept(project, REFUSAL, "caf\udce9.py", status=2)
    unmatched = REFUSAL | {"narrowest": {"kinds": ["refused"], "message": "something else"}}
    assert "would not match" in _accept(project, unmatched, status=2)
    assert path.read_bytes() == before
