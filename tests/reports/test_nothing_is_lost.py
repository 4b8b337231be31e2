"""No command replaces or deletes a file that the user has edited or returned."""

import shutil

import numpy as np
import pytest
from support.paths import ROOT
from support.project import SWAPPED

from opconform.conformance.formats.results import read_results
from opconform.reports.folder import LEDGER
from opconform.reports.ownership import folder_lock
from opconform.reports.write import write_report

RELEASED = ROOT / "tests" / "formats" / "v1" / "project"
RESULTS = read_results(RELEASED / "report")
NOTES = b"\n# my notes\n"
EXPORT = ("export", "--op", "onnx_pad", "--dtype", "float32", "--examples", 1, "--out", "v")
EVERY_FORMAT = ("--format", "npz", "--format", "onnx", "--format", "c")


def _contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _edit(*paths):
    """Returns what the files then hold."""
    for path in paths:
        path.write_bytes(path.read_bytes() + NOTES)
    return {path.read_bytes() for path in paths}


def test_a_run_says_where_it_has_put_an_edited_repro(project):
    command = ("run", "--backend", project.backend(SWAPPED), "--examples", 3, "--no-replay", "--out", "out")
    project(*command, status=1)
    repro = project.results()["findings"][0]["repro"]
    _edit(project.path / "out" / repro)
    assert f"kept as out/{repro}.edited" in project(*command, status=1)
    assert (project.path / "out" / f"{repro}.edited").read_bytes().endswith(NOTES)


@pytest.mark.parametrize("with_ledger", [True, False])
def test_export_replaces_its_own_files_and_no_others(project, with_ledger):
    onnx, folder = pytest.importorskip("onnx"), project.path / "v"

    def export(seed, status=0):
        if not with_ledger:
            (folder / LEDGER).unlink(missing_ok=True)
        return project(*EXPORT, *EVERY_FORMAT, "--seed", seed, status=status)

    export(0)
    export(1)
    archive, proto = folder / "npz/onnx_pad-0001.npz", folder / "onnx/onnx_pad-0001/test_data_set_0/output_0.pb"
    with np.load(archive) as exported:
        returned = dict(exported) | {"output": np.float32([77])}
    edits = {
        archive: lambda: np.savez(archive, **returned),
        proto: lambda: onnx.save_tensor(onnx.numpy_helper.from_array(returned["output"]), proto),
    }
    if with_ledger:
        edits[folder / "opconform_vectors.h"] = lambda: _edit(folder / "opconform_vectors.h")
    for path, edit in edits.items():
        original = path.read_bytes()
        edit()
        before = _contents(folder)
        assert f"{path.name}: opconform did not write this" in export(1, status=2)
        assert _contents(folder).items() >= {name: each for name, each in before.items() if name != LEDGER}.items()
        path.write_bytes(original)


def test_the_vectors_of_a_released_version_are_replaced(project):
    shutil.copytree(RELEASED / "vectors", project.path / "v")
    before = _contents(project.path / "v")
    project("export", "--op", "max_pool1d", "--examples", 2, "--seed", 5, "--format", "npz", "--out", "v")
    assert not _contents(project.path / "v").items() & before.items()


def test_a_folder_in_use_is_left_to_its_run(project):
    folder = project.path / "out"
    write_report(RESULTS, folder)
    before = _contents(folder)
    with folder_lock(folder):
        for command in (("run", "--backend", project.backend()), ("report", RELEASED / "report")):
            assert "another run is writing here" in project(*command, "--out", "out", status=2)
        project("run", "--backend", "misspelt", "--out", "out", status=2)
    assert _contents(folder) == before


def test_a_journal_that_lost_its_first_line_is_still_ours(project):
    (project.path / "out").mkdir()
    project.write("out/journal.jsonl", '{"backend": "kernel.py", "batch": "replication_pad1d/0", "counts": {}}\n')
    assert project.run("--backend", project.backend(), "--examples", 2)["complete"]
