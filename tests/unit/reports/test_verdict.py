"""The one rule that turns counts into a verdict and an exit status."""

import pytest

from opconform.reports.verdict import STATUS, conclude


@pytest.mark.parametrize(
    ("failures", "evidence", "doubts", "shortfalls", "state", "status"),
    [
        (0, 1, [], [], "passed", 0),
        (0, 1, [], ["a shard"], "partial", 0),
        (0, 0, [], [], "inconclusive", 5),
        (0, 0, [], ["a shard"], "inconclusive", 5),
        (0, 9, ["an op"], ["a shard"], "inconclusive", 5),
        (1, 9, [], [], "failed", 1),
        (1, 0, ["an op"], ["a shard"], "failed", 1),
    ],
)
def test_a_failure_comes_before_a_doubt_and_a_doubt_before_a_shortfall(
    failures, evidence, doubts, shortfalls, state, status
):
    concluded = conclude(failures=failures, evidence=evidence, doubts=doubts, shortfalls=shortfalls)
    assert (concluded, STATUS[concluded]) == (state, status)
