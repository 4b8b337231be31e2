"""Models that name no cause. They only mark out the elements that a known divergence may excuse."""

from collections.abc import Callable

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import lowest_windows
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.judge.answers import Exact, ExpectedResults
from opconform.conformance.judge.expected import expected
from opconform.oracle import Op


def _marking(id: str, description: str, marks: Callable[[Case], Array]) -> FaultModel:
    def predict(case: Case) -> ExpectedResults:
        free = marks(case)
        return {name: Exact(each.dtype, each.shape, each.typical(), free) for name, each in expected(case).items()}

    return FaultModel(id, description, [predict], _gathers, nameable=False)


def _gathers(op: Op) -> bool:
    return not (op.is_backward or op.sums or op.index_operand or op.coordinates_operand or op.origin)


def _gives_nan(case: Case) -> Array:
    right = expected(case)[case.op.results[0]]
    return np.isnan(numbers(right.typical(), right.dtype))


def _reads_a_negative(case: Case) -> Array:
    if any(side.blocked for side in (case.plan.input, case.plan.output)):
        raise ValueError("its taps are not in the order of its outputs")
    negative = np.append(numbers(raw(case.primary), case.dtype) < 0, False)
    return np.asarray(negative[vectorized.taps(case.plan)].any(axis=1))


FAULT_MODELS = [
    _marking("nan-results", "only the elements differ that should be NaN", _gives_nan),
    _marking("negative-taps", "only the elements differ that read a negative one", _reads_a_negative),
    _marking("lowest-windows", "only the windows differ that hold nothing but the lowest value", lowest_windows),
    _marking("padding-elements", "only the padding differs", lambda case: case.sources < 0),
]
