"""Faults of any weighted sum, in which terms it adds."""

import numpy as np

from opconform.conformance.core.arrays import Array, numbers
from opconform.conformance.core.buffers import UNWRITTEN
from opconform.conformance.core.case import Case
from opconform.conformance.core.weights import Taps
from opconform.conformance.diagnose.fault_models.model import filled_with
from opconform.conformance.diagnose.fault_models.reweighting import from_interval, keeping, stored
from opconform.conformance.judge.weighted import Weighted


def _last_of_each(keys: Array) -> Array:
    kept = np.zeros(len(keys), bool)
    kept[len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]] = True
    return kept


def _first_of_each(keys: Array) -> Array:
    return _last_of_each(keys[::-1])[::-1]


def _all_but_the_last(taps: Taps) -> Array:
    return ~_last_of_each(taps.outputs) | _first_of_each(taps.outputs)


def _all_but_the_first(taps: Taps) -> Array:
    return ~_first_of_each(taps.outputs) | _last_of_each(taps.outputs)


def _last_for_each_tap(taps: Taps) -> Array:
    """As `total[indices] += terms` does in NumPy, once for each tap of the window."""
    numbers = np.arange(len(taps.outputs)) - np.searchsorted(taps.outputs, taps.outputs)
    return _last_of_each(taps.inputs * (numbers.max(initial=0) + 1) + numbers)


def _onto_garbage(case: Case, answer: Weighted, mid: Array, radius: Array) -> tuple[Array, Array]:
    garbage = float(numbers(filled_with(UNWRITTEN, case.dtype, 1), case.dtype)[0])
    slack = radius + garbage * 2.0 ** (3 - case.dtype.precision)
    return stored(garbage + mid - slack, case.dtype), stored(garbage + mid + slack, case.dtype)


OVERWRITTEN = [keeping(lambda taps: _last_of_each(taps.inputs)), keeping(lambda taps: _first_of_each(taps.inputs))]
OVERWRITTEN.append(keeping(_last_for_each_tap))
NOT_CLEARED = from_interval(_onto_garbage)
TAP_DROPPED = [keeping(_all_but_the_last), keeping(_all_but_the_first)]
