"""Weighted sums: the bound against exact arithmetic, and what it does and does not allow."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import verdict_on

from opconform import assert_conforms, evaluate
from opconform.conformance.api.strategies import _cases
from opconform.conformance.core.arrays import with_raw
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.interop import case_of
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.oracle import OPS, Precision, bounds
from opconform.oracle.bounds import Ruling

nan, inf = math.nan, math.inf


WEIGHTED = st.sampled_from([name for name, op in OPS.items() if op.weighs and op.has_backward]).flatmap(
    lambda name: _cases(name, None)
)
DECLARED = [
    *[Precision()] * 4,
    Precision(accumulate="storage"),
    Precision(weights="float16", intermediates="storage"),
    Precision(fixed_point=8, store="truncate"),
    Precision(subnormals="flush"),
]


@settings(max_examples=250)
@given(WEIGHTED.filter(lambda case: 0 < case.size < 600), st.sampled_from(DECLARED), st.data())
def test_the_fast_judge_rules_as_exact_fractions_do_at_both_ends_of_an_interval(case, precision, data):
    answer = expected(case)[data.draw(st.sampled_from(case.op.results))]
    right, dtype = as_tensor(answer), case.dtype
    assert not answer.check(right, precision)[0].any()
    if not right.count:
        return
    k = data.draw(st.integers(0, right.count - 1))
    element = answer.element(k, precision)
    ends = [dtype.encode(end) for end in (*element.legal_range, *([inf, -inf, nan] if dtype.inexact else []))]
    for bits in {(end + step) % 2**dtype.width for end in ends for step in (-1, 0, 1)}:
        elements, got = answer.typical().copy(), dtype.decode(bits)
        elements[k] = bits
        wrong = answer.check(with_raw(right, elements), precision)[0][k]
        assert wrong == (element.rule_on(got) is Ruling.WRONG), (got, element.terms)


U = Fraction(1, 2**24)


@pytest.mark.parametrize(
    ("op", "values", "params", "declared", "mid", "radius"),
    [
        # Two additions, and two roundings for the pass.
        ("avg_pool1d", [[1, 2, 6]], {"kernel_size": 3}, {}, 3, 3 * 4 * U),
        ("avg_pool1d", [[1, 0, -4]], {"kernel_size": 3}, {}, -1, Fraction(5, 3) * 3 * U),
        ("avg_pool2d", [[[1, 2], [3, 6]]], {"kernel_size": 2}, {}, 3, 3 * 7 * U),
        ("avg_pool2d", [[[1, 2], [3, 6]]], {"kernel_size": 2}, {"intermediates": "float16"}, 3, 3 * 2**-11),
        ("avg_pool1d", [[1, 2, 6]], {"kernel_size": 3}, {"accumulate": "bfloat16"}, 3, 3 * 4 * 2**-8),
        ("avg_pool1d", [[1, 2, 6]], {"kernel_size": 3}, {"weights": "float16"}, 3, 3 * 2**-11),
        ("avg_pool1d", [[1, 2, 6]], {"kernel_size": 3}, {"fixed_point": 8}, 3, 9 * 2**-8),
        # Exact weights, each with 2u for a lerp.
        ("upsample_linear1d", [[[2, 6]]], {"output_size": 1}, {}, 4, (4 * 3 + 8 * 2) * U),
        # The sample at 2.5 is within 16u, and its weights within 3u more.
        ("upsample_linear1d", [[[0, 0, 2, 6, 0, 0]]], {"output_size": 1}, {}, 4, (4 * 3 + 8 * 19) * U),
    ],
)
def test_the_radius_is_as_the_manual_derives_it(op, values, params, declared, mid, radius):
    answer = expected(case_of(OPS[op], [np.float32(values)], params))["output"]
    precision = Precision(**declared)
    totals = bounds.totals_of(answer.terms_of(0, precision))
    assert totals.mid == mid
    assert bounds.radius(totals, answer.plan.scheme, answer.dtype, precision) == pytest.approx(radius, rel=0.01)


@pytest.mark.parametrize(
    ("dtype", "values", "declared", "right", "wrong"),
    [
        ("float16", [1, 1 + 2**-10], {}, [1, 1 + 2**-10], [1 - 2**-11, 1 + 2**-9]),
        ("float16", [1, 1, 1, 1 + 3 * 2**-10], {}, [1 + 2**-10], [1]),
        ("float16", [1, 1, 1, 1 + 3 * 2**-10], {"store": "truncate"}, [1, 1 + 2**-10], [1 - 2**-11]),
        ("float16", [-1, -1, -1, -1 - 3 * 2**-10], {"store": "truncate"}, [-1, -1 - 2**-10], [2**-11 - 1]),
        ("float16", [6e4, 6e4], {}, [6e4], [inf, nan]),
        ("float16", [6e4, 6e4], {"accumulate": "storage"}, [6e4, inf], [1]),
        ("float32", [3e38, 3e38], {}, [3e38, inf], [1]),
        ("float32", [inf, 1], {}, [inf], [-inf, 1, 0.5]),
        ("float32", [inf, -inf], {}, [nan], [inf, 0]),
        ("float32", [nan, 1], {}, [nan], [0.5, inf]),
        ("float32", [1e-40, 1e-40], {}, [1e-40], [0]),
        ("float32", [1e-40, 1e-40], {"subnormals": "flush"}, [1e-40, 0], [1e-30]),
    ],
)
def test_what_a_mean_may_be(dtype, values, declared, right, wrong):
    case, precision = (
        case_of(OPS["avg_pool1d"], [np.array([values], dtype)], {"kernel_size": len(values)}),
        Precision(**declared),
    )
    answer = expected(case)["output"]
    for got in (*right, *wrong):
        result = np.array([[got]], dtype)
        exact = answer.element(0, precision).rule_on(result.item())
        fast = answer.check(with_raw(case.primary, result, (1, 1)), precision)[0].item()
        assert (fast, exact is Ruling.WRONG) == (got in wrong,) * 2, got


@pytest.mark.parametrize(
    ("values", "declared", "right", "wrong"),
    [
        ([10, 11], {}, [10, 11], [9, 12]),
        ([10, 10, 10, 13], {}, [10], [9, 11]),
        ([10, 11, 12, 13], {"store": "truncate"}, [11, 12], [10, 13]),
    ],
)
def test_an_integer_image_rounds_to_the_nearest_and_its_ties_either_way(values, declared, right, wrong):
    call = {"output_size": [1, 1], "precision": declared}
    for got in right:
        assert_conforms("upsample_bilinear2d", np.uint8([[[values]]]), result=np.uint8([[[[got]]]]), **call)
    for got in wrong:
        with pytest.raises(AssertionError, match="legal arithmetic gives"):
            assert_conforms("upsample_bilinear2d", np.uint8([[[values]]]), result=np.uint8([[[[got]]]]), **call)


def test_a_zero_weight_on_an_infinity_may_spread_only_if_declared_and_within_its_plane():
    x, call = np.float32([[[1, 2, 3, inf], [1, 2, 3, 4]]]), {"output_size": 4, "precision": {"non_finite": "plane"}}
    within, beyond = np.float32([[[nan, 2, 3, inf], x[0, 1]]]), np.float32([[x[0, 0], [nan, 2, 3, 4]]])
    assert verdict_on("upsample_linear1d", x, result=within, output_size=4) == "failed"
    assert verdict_on("upsample_linear1d", x, result=within, **call) == "passed"
    assert verdict_on("upsample_linear1d", x, result=beyond, **call) == "failed"


def test_at_a_kink_the_grid_s_gradient_may_be_either_slope():
    tensors = np.float32([[[[1]]]]), np.float32([[[[0, 1, 5]]]]), np.float32([[[[0, 0]]]])
    spread = np.float32([[[[0, 1, 0]]]])
    for slope in (1, 4):
        result = spread, np.float32([[[[slope, 0]]]])
        assert verdict_on("grid_sample2d_backward", *tensors, result=result, align_corners=True) == "inconclusive"
    with pytest.raises(AssertionError, match=r"grad_grid\[0, 0, 0, 0\] is 9"):
        assert_conforms(
            "grid_sample2d_backward", *tensors, result=(spread, np.float32([[[[9, 0]]]])), align_corners=True
        )


def test_a_declared_precision_excuses_its_rounding_and_no_other_fault():
    x = np.random.default_rng(0).standard_normal((1, 2, 7, 9)).astype(ml_dtypes.bfloat16)
    rows = evaluate("upsample_bilinear2d", x, output_size=[7, 20])
    twice = evaluate("upsample_bilinear2d", rows, output_size=[13, 20])
    call = {"output_size": [13, 20], "precision": {"intermediates": "storage"}}
    assert_conforms("upsample_bilinear2d", x, result=twice, **call)
    with pytest.raises(AssertionError, match="rounded to bfloat16 before the next"):
        assert_conforms("upsample_bilinear2d", x, result=twice, output_size=[13, 20])
    with pytest.raises(AssertionError, match=r"align_corners=True(.|\n)*intervals off"):
        assert_conforms(
            "upsample_bilinear2d",
            x,
            result=evaluate("upsample_bilinear2d", x, output_size=[13, 20], align_corners=True),
            **call,
        )


@pytest.mark.parametrize(
    ("precision", "said"),
    [
        ({"acumulate": "float16"}, "did you mean 'accumulate'"),
        ({"weights": "int8"}, "floating dtype"),
        ({"fixed_point": 0}, "fraction bits"),
    ],
)
def test_a_bad_precision_is_refused(precision, said):
    with pytest.raises(UsageError, match=said):
        assert_conforms("avg_pool1d", np.float32([[1]]), result=np.float32([[1]]), kernel_size=1, precision=precision)


def test_a_result_past_the_dtype_is_infinite_or_if_truncated_the_largest():
    call = {"kernel_size": [1, 2], "divisor_override": 1}
    x, largest = np.float16([[[6e4, 6e4]]]), np.float16([[[65504]]])
    assert_conforms("avg_pool2d", x, result=np.float16([[[inf]]]), **call)
    assert_conforms("avg_pool2d", x, result=largest, precision={"store": "truncate"}, **call)
    with pytest.raises(AssertionError):
        assert_conforms("avg_pool2d", x, result=largest, **call)
