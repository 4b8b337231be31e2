"""What `assert_conforms` and `suite` say when they fail."""

import numpy as np
import pytest

import opconform
from opconform.conformance.core.errors import UsageError


def last_line(said):
    return next(line for line in said.splitlines()[::-1] if "(seed " in line)


def test_a_suite_says_that_it_needs_a_file():
    with pytest.raises(UsageError, match="path of its file, and not a function"):
        opconform.suite(last_line)


@pytest.mark.parametrize("result", [None, (None, None), {"output": None}])
def test_a_result_of_none_is_said_to_be_that(result):
    with pytest.raises(AssertionError, match="the result is None"):
        opconform.assert_conforms("max_pool1d", np.ones((1, 2), "f"), result=result, kernel_size=1)
