"""Whatever fails, its case shrinks to about the least that shows the fault."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest
from support.cases import everything

from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.conditions import holds, parse_condition
from opconform.conformance.core.interop import case_of
from opconform.conformance.investigate.shrink import shrink
from opconform.conformance.judge.verdict import Outcome, Trial, Verdict
from opconform.conformance.run.batches import Cursor, batches_for
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS


def _refused(case):
    return Trial(case, Outcome(), Verdict("fails", "refused"))


def _smallest(case, condition):
    condition = parse_condition(condition)
    assert holds(condition, case)
    return shrink(_refused(case), _refused, lambda trial: holds(condition, trial.case), 1, 0).case


@pytest.mark.parametrize("name", OPS)
def test_a_fault_that_any_call_shows_shrinks_to_a_few_plain_elements(name):
    op = OPS[name]
    capabilities = everything(op)
    batch = next(iter(batches_for(op, capabilities, Settings(examples=100))))
    cases = (spec.materialize() for _, spec in batch.scan(capabilities.ops[op], Cursor(), Counter()))
    for case in islice((each for each in cases if 20 < each.size < 500 and each.primary.count), 3):
        smallest = _smallest(case, {"elements": {"min": 1}})
        assert not (smallest.violation or smallest.layouts or smallest.prior_calls or smallest.repeat)
        assert smallest.size <= 16


def _random(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("op", "tensors", "params", "condition", "shapes", "left"),
    [
        (
            "max_pool2d",
            [_random(2, 9, 20, 41)],
            {"kernel_size": 5, "stride": 3, "padding": 2, "ceil_mode": True},
            {"shape[-1]": {"min": 33}, "kernel_size[0]": {"min": 2}},
            [(1, 1, 1, 33)],
            {"kernel_size": [2, 1], "dilation": [1, 1], "ceil_mode": False},
        ),
        (
            "grid_sample2d",
            [_random(2, 3, 7, 8), _random(2, 6, 5, 2)],
            {"mode": "bicubic", "align_corners": True},
            {"OW": {"min": 3}, "N": 2, "align_corners": True},
            [(2, 1, 1, 1), (2, 1, 3, 2)],
            {"mode": "bilinear"},
        ),
        (
            "max_unpool2d",
            [_random(2, 3, 4, 5), np.arange(120).reshape(2, 3, 4, 5) % 60],
            {"output_size": [6, 10]},
            {"W": {"min": 2}},
            [(1, 1, 1, 2), (1, 1, 1, 2)],
            {"output_size": [1, 1]},
        ),
        ("matmul", [_random(3, 4, 9, 70), _random(4, 70, 11)], {}, {"K%32": 6, "N": {"min": 2}}, [(6,), (6, 2)], {}),
    ],
)
def test_only_what_the_fault_needs_is_left(op, tensors, params, condition, shapes, left):
    smallest = _smallest(case_of(OPS[op], tensors, params), condition)
    assert [each.shape for each in smallest.inputs.values()] == shapes
    assert left.items() <= smallest.params.items()


def test_the_one_value_that_matters_is_kept_in_any_operand():
    other = _random(30, 7)
    other[17, 3] = np.nan
    smallest = _smallest(case_of(OPS["matmul"], [_random(5, 30), other], {}), {"other.nan": True})
    assert [repr(to_numpy(each).ravel().tolist()) for each in smallest.inputs.values()] == ["[1.0]", "[nan]"]
