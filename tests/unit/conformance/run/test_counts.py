"""The counts of a run, and the journal that keeps them for `--resume`."""

from collections import Counter

import pytest

from opconform.conformance.core.errors import UsageError
from opconform.conformance.run.counts import MOST_FAILURES, Counts, Failure, Pass, Sighting
from opconform.conformance.run.journal import Journal


def _failure(size, kind):
    return Failure(False, size, 0, 0, size, "", kind, "a message", ["output"], "output", [0])


COUNTS = Counts(
    cells=Counter({("float32", "conforms"): 3}),
    given=Counter({4: 1}),
    sightings={("float32", "an-entry"): Sighting(1, 0, 0, 2, "")},
    failures=[_failure(5, "value")],
    passes=[Pass(1, 0, 0, "fast")],
)


def test_the_smallest_failures_of_each_kind_are_kept():
    counts = Counts(failures=[_failure(10**6, "crash")])
    counts.add(Counts(failures=[_failure(size, "value") for size in range(2 * MOST_FAILURES, 0, -1)]))
    assert [each.size for each in counts.failures] == [*range(1, MOST_FAILURES + 1), 10**6]


def test_rare_reasons_are_lumped_together_and_still_counted():
    counts = Counts()
    counts.add(Counts(unsupported=Counter({f"reason {k}": k for k in range(1, 101)})))
    assert (counts.unsupported.total(), counts.unsupported["reason 100"]) == (5050, 100)
    assert len(counts.unsupported) < 50


@pytest.fixture
def journal(tmp_path):
    """Of a run that finished one batch."""
    journal = Journal(tmp_path, resume=True)
    assert list(journal.begin("a run")) == []
    journal.add("kernel.py", "first", COUNTS)
    return journal


def test_a_torn_last_line_is_dropped_and_the_journal_goes_on(journal):
    journal.path.write_text(journal.path.read_text() + '{"backend": "kern')
    assert list(journal.begin("a run")) == [("kernel.py", "first", COUNTS)]
    journal.add("kernel.py", "second", Counts())
    assert [batch for _, batch, _ in journal.begin("a run")] == ["first", "second"]


def test_without_resume_a_journal_starts_again(journal):
    assert list(Journal(journal.path.parent, resume=False).begin("another run")) == []
    assert list(journal.begin("another run")) == []


def test_the_journal_of_another_run_or_a_damaged_one_is_refused(journal):
    with pytest.raises(UsageError, match="other settings"):
        list(journal.begin("another run"))
    journal.path.write_text(journal.path.read_text() + "[]\n")
    with pytest.raises(UsageError, match="line 3 is damaged"):
        list(journal.begin("a run"))
