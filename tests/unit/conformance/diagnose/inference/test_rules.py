"""A rule's text, and what `accept` and a known divergence make of it."""

import numpy as np
import pytest

from opconform.conformance.core.arrays import from_numpy
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.interop import case_of
from opconform.conformance.diagnose.inference.rules import parse_rule
from opconform.conformance.diagnose.known import match_known
from opconform.conformance.diagnose.known.files import divergence_from
from opconform.conformance.formats.cases import case_to
from opconform.conformance.judge.verdict import Outcome, Standard, tried
from opconform.oracle import OPS

CASE = case_of(OPS["adaptive_avg_pool1d"], [np.float32([[1, 2, 4, 8, 16]])], {"output_size": [2]})


def _entry(cause):
    fields = {"id": "a", "backends": "*", "ops": "adaptive*", "kinds": "value", "reason": "", "causes": [cause]}
    return divergence_from(fields | {"case": case_to(CASE)})


@pytest.mark.parametrize(
    "text",
    [
        "end[-1] = floor((o + 1) * in / out)",
        "ranges: start = -(o - (before[0] - 1)) % in; checked = 0",
        "i = (a if b else c) if not (x < 0) == 1 else other(i) // (2 * -0.5)",
        "digits: order = (0, 2, 1)",
    ],
)
def test_a_rule_is_written_as_it_was_read(text):
    assert str(parse_rule(text)) == text


@pytest.mark.parametrize(
    "text", ["i = __import__('os')", "i = o.real", "i = o ** 2", "i = min(o)", "i + 1 = o", "i = ", "i = " + "-" * 999]
)
def test_a_known_divergence_with_anything_but_a_formula_is_refused(text):
    with pytest.raises(UsageError):
        _entry(text)


@pytest.mark.parametrize(
    ("cause", "output", "is_excused"),
    [
        ("end = floor((o + 1) * in / out)", [1.5, 28 / 3], True),
        ("end = floor((o + 1) * in / out)", [1.5, 12], False),
        ("end[-3] = 2", [1.5, 28 / 3], False),
        ("end = nothing + 1; i = (1, 2, 3) + (1, 2)", [1.5, 28 / 3], False),
        ("taps = 1e12", [1.5, 28 / 3], False),
    ],
)
def test_a_stored_rule_excuses_what_it_predicts_and_nothing_else(cause, output, is_excused):
    trial = tried(CASE, Outcome({"output": from_numpy(np.float32([output]))}), Standard())
    assert bool(match_known([_entry(cause)], trial, Standard())) == is_excused
