"""Matrix products: exact on small integers, and within an interval on anything else."""

from functools import partial
from math import inf, nan, prod

import ml_dtypes
import numpy as np
import pytest
from support.cases import verdict_on

import opconform


def _units(shape):
    """Returns every tensor of this shape that has a single 1."""
    return [row.reshape(shape) for row in np.eye(prod(shape))]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3,)),
        ((2, 3), (3,)),
        ((3,), (4, 3, 2)),
        ((5, 1, 2, 3), (4, 3, 2)),
        ((2, 0), (0, 3)),
        ((0, 2, 3), (1, 3, 4)),
    ],
)
def test_shapes_and_broadcasting_are_numpy_s(left, right):
    random = np.random.default_rng(0)
    input, other = (random.integers(-5, 6, shape).astype(np.float32) for shape in (left, right))
    result = opconform.evaluate("matmul", input, other)
    assert (result.shape, result.tolist()) == (np.shape(input @ other), (input @ other).tolist())

    # The product is linear in each operand, so a gradient is known from the products of its unit tensors.
    gradient = random.integers(-5, 6, result.shape).astype(np.float32)
    grad_input, grad_other = opconform.evaluate("matmul_backward", gradient, input, other)
    assert grad_input.ravel().tolist() == [(gradient * (unit @ other)).sum() for unit in _units(left)]
    assert grad_other.ravel().tolist() == [(gradient * (input @ unit)).sum() for unit in _units(right)]


def test_the_gradient_of_a_broadcast_operand_adds_up_the_batch():
    gradient, input, other = np.float32([[[1]], [[10]]]), np.float32([[[1, 2]], [[3, 4]]]), np.float32([[5], [6]])
    grad_input, grad_other = opconform.evaluate("matmul_backward", gradient, input, other)
    assert (grad_input.tolist(), grad_other.tolist()) == ([[[5, 6]], [[50, 60]]], [[31], [42]])


@pytest.mark.parametrize(
    ("left", "right", "rule"), [((), (1,), "C1"), ((2, 3), (2, 3), "C2"), ((2, 1, 1), (3, 1, 1), "C3")]
)
def test_a_refusal_names_its_constraint(left, right, rule):
    with pytest.raises(opconform.InvalidCase, match=rule):
        opconform.evaluate("matmul", np.ones(left, np.float32), np.ones(right, np.float32))


def test_on_small_integers_a_long_sum_has_to_be_right_to_the_bit():
    input, other = np.full((1, 50_000), 7, np.float32), np.full((50_000, 1), 5, np.float32)
    right = np.float32([[1_750_000]])
    assert verdict_on("matmul", input, other, result=right) == "passed"
    assert verdict_on("matmul", input, other, result=np.nextafter(right, np.float32(0))) == "failed"


def _in_tf32(array):
    return (array.view(np.uint32) & 0xFFFFE000).view(np.float32)


def _with_truncating_additions(input, other):
    total = np.zeros((len(input), other.shape[1]), np.float32)
    for column, row in zip(input.T, other, strict=True):
        exact = total + np.outer(column.astype(float), row)
        total = exact.astype(np.float32)
        total = np.where(abs(total) > abs(exact), np.nextafter(total, np.float32(0)), total)
    return total


@pytest.mark.parametrize(
    ("kernel", "verdict"),
    [
        (np.matmul, "passed"),
        (lambda a, b: (a.astype(float) @ b).astype(np.float32), "passed"),
        (lambda a, b: a[:, :9] @ b[:9] + a[:, 9:] @ b[9:], "passed"),
        (_with_truncating_additions, "passed"),
        (lambda a, b: _in_tf32(a) @ _in_tf32(b), "failed"),
        (lambda a, b: a[:, :-1] @ b[:-1], "failed"),
    ],
)
def test_any_legal_arithmetic_passes_and_no_other(kernel, verdict):
    random = np.random.default_rng(1)
    input, other = random.random((6, 40), np.float32), random.random((40, 5), np.float32)
    assert verdict_on("matmul", input, other, result=kernel(input, other)) == verdict


def test_a_sum_that_stalls_in_half_precision_fails():
    ones = np.ones((1, 600), ml_dtypes.bfloat16)
    assert verdict_on("matmul", ones, ones.T, result=np.full((1, 1), 256, ml_dtypes.bfloat16)) == "failed"


@pytest.mark.parametrize(
    ("first_row", "got", "verdict"),
    [
        ([nan, 1], [nan, 2], "passed"),
        ([nan, 1], [1, 2], "failed"),
        ([nan, 1], [nan, nan], "failed"),
        ([inf, 1], [nan, 2], "passed"),
        ([inf, 1], [inf, 2], "failed"),
        ([1, -inf], [-inf, 2], "passed"),
        ([1, -inf], [nan, 2], "failed"),
    ],
)
def test_a_nan_is_neither_skipped_with_a_zero_weight_nor_leaks_to_another_row(first_row, got, verdict):
    input, other = np.float32([first_row, [1, 2]]), np.float32([0, 1])
    assert verdict_on("matmul", input, other, result=np.float32(got)) == verdict


def _as(arithmetic, input, other):
    return {"tf32": _in_tf32(input) @ _in_tf32(other), "lost": input[:, 1:] @ other[1:], "right": input @ other}[
        arithmetic
    ]


@pytest.mark.parametrize("terms", [4096, 32_768])
@pytest.mark.parametrize("draw", ["standard_normal", "random"])
def test_a_long_sum_of_random_floats_passes_only_if_it_is_right(terms, draw):
    values = getattr(np.random.default_rng(2), draw)
    input, other = values((6, terms), np.float32), values((terms, 5), np.float32)
    input[:, 0] = other[0] = 0.9
    verdicts = {
        each: verdict_on("matmul", input, other, result=_as(each, input, other)) for each in ("right", "tf32", "lost")
    }
    assert [each for each, verdict in verdicts.items() if verdict == "passed"] == ["right"]


def test_declared_operands_allow_their_rounding_and_no_lost_term():
    random = np.random.default_rng(3)
    input, other = random.random((6, 40), np.float32), random.random((40, 5), np.float32)
    conforms = partial(opconform.assert_conforms, "matmul", input, other, precision={"operands": "tf32"})
    conforms(result=_as("tf32", input, other))
    with pytest.raises(AssertionError, match="elements of output wrong"):
        conforms(result=_as("lost", input, other))


@pytest.mark.parametrize(
    ("got", "verdict"),
    [([2, inf, inf], "passed"), ([nan, inf, inf], "passed"), ([2, nan, inf], "failed"), ([inf, inf, inf], "failed")],
)
def test_an_infinite_weight_may_meet_the_padding_or_not(got, verdict):
    input, weight = np.float32([[1, 2, 3]]), np.float32([[[inf, 2, 0]]])
    assert verdict_on("conv1d", input, weight, padding=1, result=np.float32([got])) == verdict


def test_a_transform_may_be_inexact_on_integers_only_if_it_is_declared():
    input, weight = np.float32([[7, 0, 0, 0, 5]]), np.float32([[[1, 2]]])
    conforms = partial(opconform.assert_conforms, "conv1d", input, weight)
    with pytest.raises(AssertionError, match="Winograd or FFT"):
        conforms(result=np.float32([[7, 1e-6, 0, 10]]))
    conforms(result=np.float32([[7, 1e-6, 0, 10]]), precision={"algorithm": "transform"})
    with pytest.raises(AssertionError, match="elements of output wrong"):
        conforms(result=np.float32([[7, 1, 0, 10]]), precision={"algorithm": "transform"})


def test_an_operand_that_overflows_its_declared_format_may_make_nan_of_the_padding():
    input, weight = np.float32([[1]]), np.float32([[[np.finfo("f").max, 1, 0]]])
    call = {"padding": 1, "result": np.float32([[nan]])}
    assert verdict_on("conv1d", input, weight, **call) == "failed"
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        opconform.assert_conforms("conv1d", input, weight, precision={"operands": "tf32"}, **call)
