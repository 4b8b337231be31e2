"""Sums whose weights are all 1: the exact ruling, and the fast judge against it."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import verdict_on

from opconform import assert_conforms
from opconform.conformance.core.arrays import from_numpy, numbers, numpy_type, raw
from opconform.conformance.judge.plain_sums import plain_sums
from opconform.oracle import DTYPES, Precision
from opconform.oracle.ball import ONE
from opconform.oracle.bounds import PLAIN_SUM, Ruling, Sum, Term

nan, inf = math.nan, math.inf


def _declared(storage):
    return Precision(accumulate="storage" if storage else "")


def _ruling(dtype, terms, got, storage):
    return Sum([Term(ONE, value) for value in terms], PLAIN_SUM, dtype, _declared(storage)).rule_on(got)


@pytest.mark.parametrize(
    ("dtype", "terms", "got", "storage", "ruling"),
    [
        ("bfloat16", [1] * 300, 300, False, "right"),
        ("bfloat16", [1] * 300, 256, False, "wrong"),
        ("bfloat16", [1] * 300, 256, True, "right"),
        ("bfloat16", [1] * 200, 199, True, "wrong"),
        ("float32", [1e8, 1, -1e8], 0, False, "right"),
        ("float32", [1000, 1, -1000], 0, False, "wrong"),
        ("float32", [1, -1], -0.0, False, "right"),
        ("float32", [3e38, 3e38, -3e38], inf, False, "undecided"),
        ("float32", [3e38, 3e38, -3e38], -inf, False, "wrong"),
        ("float16", [6e4, 6e4, -6e4], inf, False, "wrong"),
        ("float32", [inf, -inf], nan, False, "right"),
        ("float32", [inf, 1], nan, False, "wrong"),
        ("float8_e4m3fn", [448, 448], nan, False, "undecided"),
    ],
)
def test_rulings_on_sums(dtype, terms, got, storage, ruling):
    own = DTYPES[dtype]
    assert _ruling(own, terms, got, storage).value == ruling


ULP = 2.0**-23


@pytest.mark.parametrize(
    ("dtype", "terms", "storage", "low", "high"),
    [
        # The slack is (n - 1) * u * sum(|term|), and each end is then rounded.
        ("float32", [0.25] * 2 + [0.5] + [0.125] * 4, False, 1.5 - 4 * ULP, 1.5 + 4 * ULP),
        ("float32", [8.5, -7.5], False, 1 - 8 * ULP, 1 + 8 * ULP),
        ("float32", [8.5, 0, 0, -7.5], False, 1 - 8 * ULP, 1 + 8 * ULP),
        ("float32", [8, -7], False, 1, 1),
        ("float32", [2**23, 2 - 2**23, 2], False, 4, 4),
        ("float32", [2**23 + 1, -(2**23)], False, -(2**-24), 2),
        ("float64", [8.5, -7.5], False, 1 - 2.0**-49, 1 + 2.0**-49),
        ("float16", [8.5, -7.5], False, 1, 1),
        ("float16", [8.5, -7.5], True, 1 - 2.0**-7, 1 + 2.0**-7),
    ],
)
def test_a_sum_is_right_up_to_its_bound_and_not_one_ulp_further(dtype, terms, storage, low, high):
    ends = np.array([low, high], dtype)
    beyond = np.nextafter(ends, np.array([-inf, inf], dtype))
    own, (sums, _) = DTYPES[dtype], _sums(DTYPES[dtype], terms)
    for got, wrong in zip([*ends, *beyond], [False, False, True, True], strict=True):
        assert sums.check(from_numpy(np.array([got])), _declared(storage))[0].item() == wrong
        assert (_ruling(own, terms, float(got), storage) is Ruling.WRONG) == wrong


FLOATS = st.sampled_from([dtype for dtype in DTYPES.values() if dtype.kind == "float"])
TERMS = st.lists(st.one_of(st.floats(width=32), st.floats(-4, 4), st.integers(-9, 9)), min_size=1, max_size=12)


def _sums(dtype, values):
    with np.errstate(all="ignore"):
        terms = raw(from_numpy(np.array(values, float).astype(numpy_type(dtype))))
    return plain_sums(dtype, (1,), 1, np.zeros(len(terms), int), terms), numbers(terms, dtype)


@given(FLOATS, TERMS, st.randoms())
def test_every_order_of_addition_is_allowed(dtype, values, random):
    sums, terms = _sums(dtype, values)
    pending = list(terms)
    with np.errstate(all="ignore"):
        while len(pending) > 1:
            random.shuffle(pending)
            pending.append(pending.pop() + pending.pop())
        got = from_numpy(np.array(pending).astype(numpy_type(dtype)))
    assert not sums.check(got, Precision())[0].any()


@given(FLOATS, TERMS, st.integers(-3, 3), st.booleans())
def test_the_screen_rules_as_the_oracle_does(dtype, values, steps, storage):
    sums, terms = _sums(dtype, values)
    for bits in ((sums.bits(0) + steps) % 2**dtype.width, *map(dtype.encode, (nan, inf, -inf, dtype.largest))):
        got = from_numpy(np.array([bits], f"u{dtype.size}").view(numpy_type(dtype)))
        ruling = _ruling(dtype, terms.tolist(), dtype.decode(bits), storage)
        assert sums.check(got, _declared(storage))[0].item() == (ruling is Ruling.WRONG), dtype.decode(bits)


@pytest.mark.parametrize(
    ("dtype", "terms", "got", "wrong"),
    [
        ("float32", [], 0, False),
        ("float32", [], 1, True),
        ("float16", [65504, 65504], np.inf, False),
        ("float16", [65504, 65504], -np.inf, True),
        ("float16", [65504, 8], np.inf, True),
        ("complex64", [1 + 2j, 3 + 4j], 4 + 6j, False),
        ("complex64", [1 + 2j, 3 + 4j], 4 + 5j, True),
        ("complex64", [1 + 2j, 3 + 4j], 6 + 4j, True),
    ],
)
def test_the_screen_at_its_edges(dtype, terms, got, wrong):
    terms = raw(from_numpy(np.array(terms, dtype)))
    sums = plain_sums(DTYPES[dtype], (1,), 1, np.zeros(len(terms), int), terms)
    assert sums.check(from_numpy(np.array([got], dtype)), Precision())[0].tolist() == [wrong]


def test_a_half_accumulator_is_named_unless_declared():
    ones, stalled = np.ones((1, 600), ml_dtypes.bfloat16), np.full((1, 1), 256, ml_dtypes.bfloat16)
    call = {"result": stalled, "input_shape": [1, 1], "padding": [599, 0]}
    assert verdict_on("replication_pad1d_backward", ones, accumulate="storage", **call) == "inconclusive"
    with pytest.raises(AssertionError, match="sums are kept in bfloat16"):
        assert_conforms("replication_pad1d_backward", ones, **call)
