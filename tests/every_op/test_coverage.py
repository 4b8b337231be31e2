"""A standard run of each op meets every class of case, and breaks every constraint."""

from collections import Counter
from dataclasses import replace
from itertools import chain, zip_longest

import pytest
from support.cases import everything

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.generate.coverage import classes_met, classes_of, in_words
from opconform.conformance.generate.streams import Stream
from opconform.conformance.run.batches import Batch, Cursor, batches_for
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS


def _scan(op, stream, count, shard=(1, 1), dtypes=None):
    support = replace(Support.of_everything(op, dtypes or ()), takes_out=True)
    specs = Batch(op, stream, 0, count, 5, shard).scan(support, Cursor(), Counter())
    return [(at, spec, spec.materialize()) for at, spec in specs]


@pytest.mark.parametrize("op", OPS.values(), ids=str)
def test_a_standard_run_meets_every_class_but_those_of_deep(op):
    capabilities = everything(op)
    of_deep = {"size: past 2**31", "size: past 2**32", "size: axis past 2**24", "sweep: every small case"}
    missing = {each for each in classes_of(op) if in_words(each) not in of_deep}
    scans = [
        batch.scan(capabilities.ops[op], Cursor(), Counter()) for batch in batches_for(op, capabilities, Settings())
    ]
    # The batches take turns, so that most of their cases need never be made.
    for _, spec in filter(None, chain.from_iterable(zip_longest(*scans))):
        missing.difference_update(classes_met(spec.case, spec))
        if not missing:
            break
    assert set(map(in_words, missing)) == set()


@pytest.mark.parametrize("op", OPS.values(), ids=str)
def test_each_constraint_has_an_invalid_case(op):
    broken = {case.violation.constraint for _, _, case in _scan(op, Stream.INVALID, 3 * len(op.constraints))}
    assert broken == set(op.constraints)
