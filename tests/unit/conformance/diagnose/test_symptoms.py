"""An entry with no rule holds a kernel to the symptoms that were measured."""

import numpy as np
import pytest

from opconform.conformance.core.arrays import from_numpy
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.interop import case_of
from opconform.conformance.diagnose.inference.evaluation import marker
from opconform.conformance.diagnose.known.files import check_ops
from opconform.conformance.diagnose.symptoms import fewest, symptoms_of
from opconform.conformance.judge.verdict import Outcome, Standard, tried
from opconform.oracle import OPS
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.precision import DEFAULT_PRECISION


def _symptoms(width, value, with_margin=False):
    """Returns those of a copy of ones in which one element has another value."""
    case = case_of(OPS["replication_pad1d"], [np.ones((1, width), "f")], {"padding": [0, 0]})
    output = np.float32([[1, value, *[1] * (width - 2)]])
    trial = tried(case, Outcome({"output": from_numpy(output)}), Standard())
    return symptoms_of(trial, DEFAULT_PRECISION, with_margin=with_margin)


@pytest.mark.parametrize(
    ("width", "value", "shown"),
    [(8, marker(FLOAT32), {"unwritten", "unwritten_if_large"}), (8, 5, {"unwritten_if_large"}), (300, 5, set())],
)
def test_only_a_marker_counts_as_unwritten_unless_the_result_is_small(width, value, shown):
    assert {each for each in _symptoms(width, value) if each.startswith("unwritten")} == shown


@pytest.mark.parametrize(("value", "is_excused"), [(1.05, True), (1.5, False), (np.nan, False)])
def test_an_error_far_larger_than_the_accepted_one_is_not_excused(value, is_excused):
    (accepted,) = (each for each in fewest(_symptoms(8, 1.02, with_margin=True)) if each.startswith("error"))
    assert (accepted in _symptoms(8, value)) == is_excused


def test_an_entry_for_an_unknown_op_hints_at_a_spec():
    with pytest.raises(UsageError, match="--spec"):
        check_ops(["shift_blur"])
