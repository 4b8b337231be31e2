"""A standard run of each op meets every class of case, and breaks every constraint."""

from collections import Counter
from dataclasses import replace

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
    batches = batches_for(op, capabilities, Settings())
    specs = [spec for batch in batches for _, spec in batch.scan(capabilities.ops[op], Cursor(), Counter())]
    met = {each for spec in specs for each in classes_met(spec.case, spec)}
    of_deep = {"size: past 2**31", "size: past 2**32", "size: axis past 2**24", "sweep: every small case"}
    assert set(map(in_words, set(classes_of(op)) - met)) - of_deep == set()


@pytest.mark.parametrize("op", OPS.values(), ids=str)
def test_each_constraint_has_an_invalid_case(op):
    broken = {case.violation.constraint for _, _, case in _scan(op, Stream.INVALID, 3 * len(op.constraints))}
    assert broken == set(op.constraints)
