"""The cases that a seed gives, and the verdicts on them, are pinned.

A change to the cases has to raise `GENERATOR`, which results record. A change to the verdicts has to be meant.
"""

import hashlib
import json
from collections import Counter
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from support.cases import everything
from support.paths import ROOT

from opconform.conformance.core import weights
from opconform.conformance.formats.cases import case_to
from opconform.conformance.generate.streams import GENERATOR
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.verdict import Outcome, Standard, judge
from opconform.conformance.run.batches import Cursor, batches_for
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS, Tensor

PINNED = json.loads((ROOT / "tests" / "digests.json").read_text())
EACH_STREAM = (60, 2, 8, 12, 2, 40, 40, 12, 1, 1)


def _cases(op):
    capabilities = everything(op)
    for batch in batches_for(op, capabilities, Settings(profile="deep", seed=3)):
        specs = batch.scan(capabilities.ops[op], Cursor(), Counter()) if batch.stream or not batch.chunk else ()
        yield from (spec.materialize() for _, spec in islice(specs, EACH_STREAM[batch.stream]))


def _verdicts(case):
    """On a right result, and on that result with its bits nudged, and with its elements moved."""
    right = expected(case)
    for change in (lambda x: x, lambda x: x ^ 1, lambda x: x ^ 4, lambda x: np.roll(x, case.dtype.size)):
        results = {
            name: Tensor(each.dtype, each.shape, change(np.frombuffer(each.typical().tobytes(), "u1")).tobytes())
            for name, each in right.items()
        }
        verdict = judge(case, Outcome(results), Standard())
        # The last bit of NumPy's `exp` depends on the processor, and with it the count of a formula's wrong elements.
        yield verdict.status, verdict.kind, verdict.result if case.op.is_formula else verdict.message, verdict.undecided


@patch.multiple(weights, _MOST_DENSE=0, _MOST_CACHED=0, _matrix=weights._matrix.__wrapped__)
def digests(op):
    """Without BLAS, whose order of addition depends on the processor, and moves a right result that is a tie."""
    cases, verdicts = hashlib.sha256(), hashlib.sha256()
    for case in _cases(op):
        described = case_to(case) if case.size < 300 else (case.shape, case.params, case.dtype)
        cases.update(repr(described).encode() + b"".join(each.data for each in case.inputs.values()))
        if not case.violation and case.size < 1000:
            verdicts.update(repr(list(_verdicts(case))).encode())
    return {"cases": cases.hexdigest()[:12], "verdicts": verdicts.hexdigest()[:12]}


@pytest.mark.parametrize("name", OPS)
def test_cases_and_verdicts_are_as_pinned(name):
    assert (GENERATOR, digests(OPS[name])) == (PINNED["generator"], PINNED["ops"][name])
