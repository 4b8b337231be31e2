"""The verdict on one trial."""

import math

import numpy as np
import pytest

from opconform import assert_conforms
from opconform.conformance.core.arrays import from_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.interop import case_of
from opconform.conformance.judge.verdict import Outcome, Standard, judge
from opconform.oracle import OPS

VALID, INVALID = (case_of(OPS["constant_pad_nd"], [np.float32([1])], {"pad": [n, 0]}) for n in (0, -2))
RIGHT, WRONG = ({"output": from_numpy(np.float32([x]))} for x in (1, 2))
STATED = [Case(VALID.op, VALID.params, VALID.inputs, expected=each) for each in (RIGHT, WRONG)]


@pytest.mark.parametrize(
    ("case", "outcome", "required", "verdict"),
    [
        (INVALID, Outcome(error_kind="refused"), (), "conforms"),
        (INVALID, Outcome(), (), "fails accepted"),
        (INVALID, Outcome(error_kind="crash", killer="memory-limit"), (), "unsupported"),
        (INVALID, Outcome(error_kind="crash"), (), "fails crash"),
        (VALID, Outcome(error_kind="crash", killer="memory-limit"), (), "fails crash"),
        (VALID, Outcome(error_kind="skipped"), (), "skipped"),
        (VALID, Outcome(error_kind="refused"), (), "fails refused"),
        (VALID, Outcome(RIGHT, again=RIGHT), ("deterministic",), "conforms"),
        (VALID, Outcome(RIGHT, again=WRONG), (), "fails unrepeatable"),
        (VALID, Outcome(RIGHT, kept_format=False), (), "conforms"),
        (VALID, Outcome(RIGHT, kept_format=True), ("memory-format",), "conforms"),
        (VALID, Outcome(RIGHT, kept_format=False), ("memory-format",), "fails format"),
        (STATED[0], Outcome(RIGHT), (), "conforms"),
        (STATED[1], Outcome(RIGHT), (), "fails expected"),
    ],
)
def test_the_verdict_on_each_outcome(case, outcome, required, verdict):
    found = judge(case, outcome, Standard(required=required))
    assert f"{found.status} {found.kind}".strip() == verdict


def test_a_failure_s_signature_keeps_its_words_and_not_its_figures():
    outcomes = [
        (VALID, Outcome(error_kind="refused", message="size 12 is odd")),
        (INVALID, Outcome()),
        (VALID, Outcome(WRONG)),
    ]
    assert [judge(*each, Standard()).signature for each in outcomes] == [
        "refused: size # is odd",
        "accepted: constant_pad_nd breaks C2",
        "result",
    ]


nan, inf = math.nan, math.inf


@pytest.mark.parametrize(
    ("got", "complaint"),
    [
        (np.float32([0.0, nan, 1]), "-0 becomes"),
        (np.float32([-0.0, 0, 1]), "NaN becomes 0"),
        (np.float32([-0.0, nan, np.nextafter(np.float32(1), 2)]), "no known rule"),
        (np.float64([-0.0, nan, 1]), "float64, not float32"),
        (np.float32([-0.0, nan]), r"shape \[2\]"),
    ],
)
def test_moves_are_exact(got, complaint):
    with pytest.raises(AssertionError, match=complaint):
        assert_conforms("constant_pad_nd", np.float32([-0.0, nan, 1]), result=got, pad=[])


def test_any_nan_matches_any_nan():
    other = np.uint32([0xFF800001]).view(np.float32)
    assert assert_conforms("constant_pad_nd", np.float32([nan]), result=other, pad=[]) is None
