"""Whatever fails, its case can be made smaller."""

from collections import Counter
from itertools import islice

import pytest
from conftest import everything

from opconform.conformance.investigate.shrink import shrink
from opconform.conformance.judge.verdict import Outcome, Trial, Verdict
from opconform.conformance.run.batches import Cursor, batches_for
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS


def _refused(case):
    return Trial(case, Outcome(), Verdict("differs", "refused"))


@pytest.mark.parametrize("name", OPS)
def test_any_case_of_any_op_shrinks(name):
    op = OPS[name]
    capabilities = everything(op)
    batch = next(iter(batches_for(op, capabilities, Settings(examples=100))))
    cases = (spec.materialize() for _, spec in batch.scan(capabilities.ops[op], Cursor(), Counter()))
    shrunk = []
    for case in islice((each for each in cases if 8 < each.size < 500), 15):
        smallest = shrink(_refused(case), _refused, lambda trial: trial.case.size > 0, 10, 0).case
        assert bool(smallest.violation) == bool(case.violation)
        shrunk.append(smallest.size < case.size)
    assert any(shrunk)
