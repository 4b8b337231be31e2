"""A report never replaces or deletes a file that the user has edited."""

import shutil

import pytest
from msgspec.structs import replace
from support.paths import ROOT

from opconform.conformance.formats.results import read_results
from opconform.reports.folder import LEDGER, OutputFolder, write_output
from opconform.reports.write import withdraw_report, write_report

RELEASED = ROOT / "tests" / "formats" / "v1" / "project"
RESULTS = read_results(RELEASED / "report")
MENDED = replace(RESULTS, findings=[])
NOTES = b"\n# my notes\n"


def _contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _edit(*paths):
    """Returns what the files then hold."""
    for path in paths:
        path.write_bytes(path.read_bytes() + NOTES)
    return {path.read_bytes() for path in paths}


@pytest.mark.parametrize("results", [RESULTS, MENDED], ids=["fails again", "mended"])
def test_every_edited_file_of_a_report_survives_each_later_run(tmp_path, results):
    edited = set()
    for _ in range(2):
        write_report(RESULTS, tmp_path)
        edited |= _edit(*(tmp_path / name for name in _contents(tmp_path) if name != LEDGER and ".edited" not in name))
        withdraw_report(tmp_path)
        assert not (tmp_path / "report.md").exists()
        write_report(results, tmp_path)
    assert len(edited) == 8
    assert edited <= set(_contents(tmp_path).values())
    assert all((tmp_path / each.repro).read_text() == each.script for each in results.findings)


@pytest.mark.parametrize("released", [False, True])
def test_only_unedited_cases_and_repros_are_cleaned_up(tmp_path, released):
    if released:
        shutil.copytree(RELEASED / "report", tmp_path, dirs_exist_ok=True)
    else:
        write_report(RESULTS, tmp_path)
    kept = RESULTS.findings[0].case
    _edit(tmp_path / kept)
    withdraw_report(tmp_path)
    write_report(MENDED, tmp_path)
    assert set(_contents(tmp_path)) == {kept, LEDGER, "results.json", "report.html", "report.md", "junit.xml"}


def test_a_single_output_is_set_aside_only_once_it_is_edited(tmp_path):
    for text in ("one", "two", "three"):
        write_output(tmp_path / "bench.json", text)
    _edit(tmp_path / "bench.json")
    write_output(tmp_path / "bench.json", "four")
    files = _contents(tmp_path)
    del files[LEDGER]
    assert files == {"bench.json": b"four", "bench.json.edited": b"three" + NOTES}


@pytest.mark.parametrize("ledger", ["", "[1]", '{"a": 1}', "null"])
def test_a_damaged_ledger_vouches_for_nothing(tmp_path, ledger):
    (tmp_path / LEDGER).write_text(ledger)
    (tmp_path / "a").write_text("mine")
    assert OutputFolder(tmp_path, lambda name: False).holds_users_work("a")
