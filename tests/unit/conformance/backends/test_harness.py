"""One call of a backend: what it returned, and what else it did."""

import numpy as np
import pytest
from support.backends import loaded

from opconform.conformance.backends.harness import attempt
from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.interop import case_of
from opconform.oracle import OPS

CASE = case_of(OPS["roll"], [np.float32([1, 2, 3])], {"shifts": 1})


def _outcome(folder, body, keywords="**params"):
    return attempt(loaded(folder, f"def roll(input, {keywords}):\n    {body}"), CASE)


def test_a_result_is_read_from_what_is_returned_or_from_out(tmp_path):
    returned = _outcome(tmp_path, "return np.roll(input, 1)")
    written = _outcome(tmp_path, "out[...] = np.roll(input, 1)", "out, **params")
    for outcome in (returned, written):
        assert (to_numpy(outcome.results["output"]).tolist(), outcome.side_effects) == ([3, 1, 2], {})


@pytest.mark.parametrize(
    ("body", "keywords", "side_effect"),
    [
        ("input[0] = 9; return input.copy()", "**params", "mutated"),
        ("return input[::-1]", "**params", "aliased"),
        ("ctypes.memset(out.ctypes.data + out.nbytes, 0, 1)", "out, **params", "overrun"),
        ("ctypes.memset(out.ctypes.data - 1, 0, 1); raise NotImplementedError", "out, **params", "overrun"),
    ],
)
def test_a_side_effect_is_seen(tmp_path, body, keywords, side_effect):
    assert list(_outcome(tmp_path, body, keywords).side_effects) == [side_effect]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("raise NotImplementedError", "unsupported"),
        ("raise ValueError", "refused"),
        ("raise SystemExit", "crash"),
        ("return None", "malformed"),
        ("return input.copy(), input.copy()", "malformed"),
    ],
)
def test_each_way_to_give_no_result_has_its_kind(tmp_path, body, kind):
    assert _outcome(tmp_path, body).error_kind == kind


def test_a_backend_cannot_change_the_case_s_parameters(tmp_path):
    _outcome(tmp_path, "params['shifts'].clear()")
    assert CASE.params["shifts"] == [1]
