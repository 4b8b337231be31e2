"""Facts about a pool's windows and its clamp."""

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import Fact, by_role


def _lowest_window(case: Case) -> bool:
    if case.violation or case.giant or case.op.is_backward or not case.op.selects or not case.plan.outputs:
        return False
    return bool(lowest_windows(case).any())


def lowest_windows(case: Case) -> Array:
    """Returns a mask of the windows that hold only -inf, or only the lowest integer."""
    lowest = numbers(raw(case.primary), case.dtype) == (-np.inf if case.dtype.has_infinity else case.dtype.lowest)
    return np.asarray(np.append(lowest, True)[vectorized.taps(case.plan)].all(axis=1))


FACTS = {
    "clamped": Fact(lambda case: by_role(case, "clamp") is not None, bool, "a clamp", "no clamp"),
    "lowest_window": Fact(
        _lowest_window, bool, "a window of only the lowest value", "no window of only the lowest value", of_values=True
    ),
}
