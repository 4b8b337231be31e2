"""Which file configures a run, and how its paths are read."""

import pytest

from opconform.conformance.core.errors import UsageError
from opconform.conformance.run.config import load_config, report_folder


@pytest.fixture
def inner(tmp_path, monkeypatch):
    """The working directory, which lies in a folder with a configuration."""
    (tmp_path / "opconform.toml").write_text('seed = 7\nbackends = ["k.py", "oracle"]\nmax-time = 9\n')
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir(tmp_path / "inner")
    return tmp_path / "inner"


def test_a_file_above_is_found_and_its_paths_start_from_its_folder(inner):
    settings = load_config()
    assert (settings.seed, settings.max_time, settings.backends) == (7, 9, ["../k.py", "oracle"])
    assert settings.out.resolve() == inner.parent / "opconform-report"


@pytest.mark.parametrize("root", [".git", "pyproject.toml"])
def test_the_search_ends_at_a_project_s_root(inner, root):
    (inner / root).write_text("")
    assert load_config().seed == 0


def test_two_configurations_in_one_folder_are_refused(inner):
    (inner.parent / "pyproject.toml").write_text("[tool.opconform]\nseed = 8\n")
    with pytest.raises(UsageError, match="keep one"):
        load_config()


def test_the_report_s_folder_is_known_though_the_rest_is_wrong(inner):
    (inner / "opconform.toml").write_text('out = "mine"\nexamples = 0\n')
    with pytest.raises(UsageError, match=r"opconform\.toml: examples"):
        load_config()
    assert report_folder(None).resolve() == inner / "mine"
