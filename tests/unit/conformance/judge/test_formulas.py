"""The balls of formulas hold the exact results and the legal forms, and nothing that is a finding."""

from collections import Counter
from itertools import islice
from math import inf, nan

import numpy as np
import pytest
from support.cases import verdict_on

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.arrays import numbers, raw
from opconform.conformance.generate.streams import Stream
from opconform.conformance.judge.expected import expected
from opconform.conformance.run.batches import Batch, Cursor
from opconform.oracle import OPS, Precision
from opconform.oracle.evaluate import evaluate

ATTENTION = "scaled_dot_product_attention"


def _normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


@pytest.mark.parametrize("op", [op for op in OPS.values() if op.is_formula], ids=str)
def test_the_middle_of_each_ball_is_the_exact_result(op):
    specs = Batch(op, Stream.REGULAR, 0, 10_000, 4).scan(Support.of_everything(op), Cursor(), Counter())
    for case in islice((spec.materialize() for _, spec in specs if 0 < spec.case.size < 40), 30):
        for name, exact in evaluate(op, case.inputs, case.params).items():
            answer, values = expected(case)[name], numbers(raw(exact), exact.dtype)
            assert not answer.check(exact, Precision())[0].any(), case
            balls = answer.balls(Precision())
            tame = np.isfinite(values) & ~balls.is_open
            ours = numbers(answer.typical(), exact.dtype)[tame]
            step = np.abs(ours) * 2.0 ** (1 - exact.dtype.precision) + 2.0**exact.dtype.least_exponent
            assert (np.abs(values[tame] - ours) <= balls.radius[tame] / 4 + step).all(), case


def _norm(x, variance):
    return ((x - x.mean(-1, keepdims=True)) / np.sqrt(variance + x.dtype.type(1e-5))).astype(x.dtype)


def test_a_variance_in_one_pass_is_a_finding_unless_declared():
    x, row = _normal(4, 7) + 300, {"normalized_shape": [7]}
    one_pass = _norm(x, (x * x).mean(-1, keepdims=True) - x.mean(-1, keepdims=True) ** 2)
    assert verdict_on("layer_norm", x, result=_norm(x, x.var(-1, keepdims=True)), **row) == "passed"
    assert verdict_on("layer_norm", x, result=one_pass, **row) == "failed"
    declared = {"precision": {"variance": "one-pass"}, **row}
    assert verdict_on("layer_norm", x, result=one_pass, **declared) == "passed"
    assert verdict_on("layer_norm", x - 300, result=_norm(x, x.var(-1, ddof=1, keepdims=True)), **declared) == "failed"


@np.errstate(all="ignore")
def test_a_softmax_that_keeps_its_maximum_is_a_finding_unless_declared():
    x = _normal(4, 9) + np.float32([[0], [0], [0], [200]])
    naive = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    assert verdict_on("softmax", x, dim=1, result=naive) == "failed"
    assert verdict_on("softmax", x, dim=1, result=naive, precision={"softmax": "unshifted"}) == "passed"
    assert verdict_on("softmax", x, dim=1, result=naive * 1.001, precision={"softmax": "unshifted"}) == "failed"
    assert verdict_on("softmax", x[3:], dim=1, result=naive[3:], precision={"softmax": "unshifted"}) == "inconclusive"


def test_one_gelu_for_the_other_is_a_finding_unless_declared():
    x = _normal(50) * 2
    by_tanh = x / 2 * (1 + np.tanh(np.float32(0.7978845608) * (x + np.float32(0.044715) * x**3)))
    assert verdict_on("gelu", x, result=by_tanh, approximate="tanh") == "passed"
    assert verdict_on("gelu", x, result=by_tanh) == "failed"
    assert verdict_on("gelu", x, result=by_tanh, precision={"gelu": "either"}) == "passed"
    assert verdict_on("gelu", x, result=x / (1 + np.exp(-1.702 * x)), precision={"gelu": "either"}) == "failed"


def test_a_norm_that_is_too_long_to_judge_is_no_pass():
    x = _normal(2**18) + 100
    assert verdict_on("layer_norm", x, result=np.zeros_like(x), normalized_shape=x.shape) != "passed"


def test_an_error_that_only_the_worst_case_of_a_long_sum_allows_is_no_pass():
    x = np.abs(_normal(2, 2**16))
    right = x.sum(1, dtype=np.float64)
    assert verdict_on("reduce_sum", x, dim=[1], result=right.astype(np.float32)) == "passed"
    assert verdict_on("reduce_sum", x, dim=[1], result=(right * 1.002).astype(np.float32)) == "inconclusive"


def test_a_nan_query_must_reach_its_row_but_a_masked_nan_need_not():
    query, key, value = _normal(4, 2), _normal(3, 2), _normal(3, 5)
    scores = np.exp(query @ key[:2].T / np.float32(2**0.5))
    right = scores / scores.sum(1, keepdims=True) @ value[:2]
    kept = np.ones((4, 3), bool)
    kept[:, 2] = False
    query[0, 0], right[0] = nan, nan
    assert verdict_on(ATTENTION, query, key, value, kept, result=right) == "passed"
    assert verdict_on(ATTENTION, query, key, value, kept, result=np.nan_to_num(right)) == "failed"
    value[2, 0] = nan
    assert verdict_on(ATTENTION, query, key, value, kept, result=right) == "passed"
    assert verdict_on(ATTENTION, query, key, value, kept, result=right * np.float32([1, 1, 1, 1, 1.01])) == "failed"


@pytest.mark.parametrize("hidden", [-inf, np.finfo(np.float32).min])
def test_a_masked_key_counts_for_nothing(hidden):
    query, key, value = _normal(1, 2), _normal(2, 2), _normal(2, 3)
    mask = np.float32([[0, hidden]])
    assert verdict_on(ATTENTION, query, key, value, mask, result=value[:1]) == "passed"
    assert verdict_on(ATTENTION, query, key, value, mask, result=value[:1] + value[1:] / 1000) == "failed"


@pytest.mark.parametrize(("first_key", "verdict"), [(-1e31, "inconclusive"), (-1, "failed")])
def test_a_masked_key_has_no_gradient_unless_its_row_may_overflow(first_key, verdict):
    query, key, value = np.float32([[1, 2]]), np.float32([[first_key, 2], [3, 4]]), _normal(2, 2)
    result = {"grad_value": np.float32([[1, 2], [nan, nan]])}
    assert verdict_on(f"{ATTENTION}_backward", query, query, key, value, result=result, is_causal=True) == verdict
