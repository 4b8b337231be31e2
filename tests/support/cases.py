"""Cases and verdicts, in the test's own process."""

from dataclasses import replace

import opconform
from opconform.conformance.backends.capabilities import Capabilities, Support


def everything(op):
    """The capabilities of a backend that has all of one op."""
    return Capabilities({op: replace(Support.of_everything(op), takes_out=True)}, "numpy", "cpu", False, {}, "", 5, 1)


def verdict_on(op, *tensors, **keywords):
    """Returns what `assert_conforms` makes of a result: passed, inconclusive or failed."""
    try:
        opconform.assert_conforms(op, *tensors, **keywords)
    except AssertionError as error:
        return "inconclusive" if str(error).startswith("INCONCLUSIVE") else "failed"
    return "passed"
