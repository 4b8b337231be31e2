"""Results as records: their schema, earlier releases and the merge."""

import copy
import json

import pytest
from support.paths import ROOT

from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats.results import read_results
from opconform.reports.results.merge import merge
from opconform.reports.results.schema import results_schema

RESULTS = read_results(ROOT / "tests" / "formats" / "v1" / "results.json")


def test_other_versions_of_a_backend_stand_side_by_side():
    other = copy.deepcopy(RESULTS)
    other.backends[0].versions, other.runs[0].fingerprint = {"numpy": "0.1"}, "other"
    other.runs[0].seed += 1
    merged = merge([RESULTS, other])
    assert [each.name for each in merged.backends] == [
        "buggy_pool.py",
        "numpy_kernel.py",
        "buggy_pool.py (numpy 0.1)",
    ]
    assert merged.summary.cases == 2 * RESULTS.summary.cases


def test_the_published_schema_is_that_of_the_records():
    """To renew it: python -m opconform.reports.results.schema > reports/results.schema.json"""
    assert json.loads((ROOT / "reports" / "results.schema.json").read_text()) == results_schema()


def _keys_lost(before, after):
    if isinstance(before, dict):
        lost = [key for key in before if key not in after]
        return lost or [each for key in before for each in _keys_lost(before[key], after[key])]
    if isinstance(before, list):
        return [each for pair in zip(before, after, strict=True) for each in _keys_lost(*pair)]
    return [] if before == after else [before]


@pytest.mark.parametrize("folder", [".", "release-2.0", "project/report"])
def test_results_of_earlier_releases_are_read_whole(folder):
    path = ROOT / "tests" / "formats" / "v1" / folder / "results.json"
    assert _keys_lost(json.loads(path.read_text()), read_results(path).document()) == []


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"count": "many"}, "findings.0.count must be an integer, got 'many'"),
        ({"region": 3}, "findings.0.region must be a table of keys and values or null, got 3"),
        ({"region": {"confirmed": True}}, "'inside' is missing"),
        ({"repro": "../elsewhere.py"}, "does not match"),
    ],
)
def test_damaged_results_are_refused_with_the_place(tmp_path, change, complaint):
    document = RESULTS.document()
    document["findings"][0] |= change
    (tmp_path / "results.json").write_text(json.dumps(document))
    with pytest.raises(UsageError, match=complaint):
        read_results(tmp_path)
