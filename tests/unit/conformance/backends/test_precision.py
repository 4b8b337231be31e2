"""What a backend declares of its precision."""

import pytest

from opconform.conformance.backends.precision import check_precisions, precisions_of
from opconform.oracle import DTYPES, OPS, Precision


@pytest.mark.parametrize("declared", [{"softmax": "unshifted"}, {"softmax": {"softmax": "unshifted"}, "gelu": {}}])
def test_an_op_may_share_its_name_with_a_part_of_a_precision(declared):
    check_precisions(declared)
    found = precisions_of(declared, Precision(), OPS["softmax"], [DTYPES["float32"]])
    assert list(found.values()) == [Precision(softmax="unshifted")]
