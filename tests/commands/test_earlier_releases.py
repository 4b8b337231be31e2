"""Files that earlier releases wrote still open."""

import shutil

from support.paths import ROOT

from opconform.conformance.diagnose.known.files import read_divergences
from opconform.conformance.formats.cases import case_from, case_to, read_cases
from opconform.conformance.formats.results import read_results
from opconform.conformance.run.config import load_config

V1 = ROOT / "tests" / "formats" / "v1"


def test_version_1_files_open_whole(project):
    cases = read_cases(V1 / "cases.json")
    assert [case_from(case_to(case)).inputs for case in cases] == [case.inputs for case in cases]
    assert (
        cases[0].notes,
        cases[1].primary.data.hex()[:4],
        len(cases[2].prior_calls),
        cases[4].violation.constraint,
    ) == (
        {"source": "the manual"},
        "c17f",
        1,
        "C3",
    )
    assert cases[5].giant
    config = load_config(V1 / "opconform.toml")
    assert (config.seed, config.known[0].id, config.domains["*"][0][1]) == (7, "swapped", {"nan": False})
    assert read_divergences(V1 / "known.toml")[0].causes == ["pad-sides-swapped"]
    assert read_results(V1 / "results.json").findings[0].cause_id == "nan-ignored"
    assert "NaN is ignored" in project("report", V1 / "results.json", V1 / "bench.json", "--out", "out", status=1)


def test_the_keys_that_release_2_0_added_open_whole(project):
    (entry,) = read_divergences(V1 / "release-2.0" / "known.toml")
    assert (entry.may_be, "holds(77)" in entry.symptoms) == (["constant"], True)
    said = project("report", V1 / "release-2.0" / "results.json", "--out", "out", status=5)
    assert "INCONCLUSIVE: reflection_pad1d on kernel.py: it declined every case" in said


def test_a_project_of_release_1_0_runs_as_it_did_after_its_upgrade_step(project):
    """Its backend file has helpers that bear the names of ops, with other signatures."""
    shutil.copytree(V1 / "project", project.path, dirs_exist_ok=True)
    before = project.results("report")
    assert "list the kernels in OPS" in project("run", "--out", "out", status=2)
    project.write("kernels.py", (project.path / "kernels.py").read_text() + 'OPS = ["replication_pad1d"]\n')
    project("run", "--out", "out")
    after = project.results()
    assert {cell["op"] for cell in after["cells"]} == {cell["op"] for cell in before["cells"]}
    assert {entry["id"] for entry in after["known"] if entry["count"]} == {
        entry.id for entry in read_divergences(project.path / "opconform-known.toml")
    }
    assert "nothing broke" in project("diff", "report", "report").lower()
    assert " 0 failed" in project("compare", "vectors", "--output", "vectors/npz")


def test_a_project_of_release_2_0_runs_as_it_did(project):
    """Its entries hold causes in a product and in a formula, an inferred rule, and a fault of unknown cause."""
    shutil.copytree(V1 / "release-2.0" / "project", project.path, dirs_exist_ok=True)
    project("run", "--out", "out")
    entries = read_divergences(project.path / "opconform-known.toml")
    assert {entry["id"] for entry in project.results()["known"] if entry["count"]} == {entry.id for entry in entries}
    assert [each.cause_id for each in read_results(project.path / "report").findings if each.cause_id != "unknown"] == [
        cause for entry in entries for cause in entry.causes
    ]
    assert len([case for path in (project.path / "report" / "cases").iterdir() for case in read_cases(path)]) == 4
    assert " 0 failed" in project("compare", "vectors", "--output", "vectors/npz")
