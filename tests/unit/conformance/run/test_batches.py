"""How a run's cases are cut into batches and shards."""

from collections import Counter

import pytest
from support.cases import everything

from opconform.conformance.run.batches import Cursor, batches_for
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS

OP = OPS["replication_pad1d"]


def _places(**settings):
    """Returns the stream, chunk and number of each case of a run."""
    capabilities = everything(OP)
    return [
        (batch.stream, batch.chunk, at.number)
        for batch in batches_for(OP, capabilities, Settings(**settings))
        for at, _ in batch.scan(capabilities.ops[OP], Cursor(), Counter())
    ]


@pytest.mark.parametrize("examples", [1, 39, 40, 300, 2100])
def test_a_run_has_as_many_distinct_cases_as_were_asked_for(examples):
    places = _places(examples=examples)
    assert len(places) == len(set(places)) == examples


def test_shards_share_out_the_cases_evenly():
    shards = [_places(examples=300, shard=(number, 3)) for number in (1, 2, 3)]
    assert sorted(place for shard in shards for place in shard) == sorted(_places(examples=300))
    assert all(90 < len(shard) < 110 for shard in shards)
