"""Models that only mark out the elements on which a built-in engine has a known divergence."""

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.marks import marked, marking
from opconform.conformance.diagnose.fault_models.model import FaultModel, defined_in
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.balls.arithmetic import least_normal
from opconform.conformance.judge.expected import expected
from opconform.oracle.ops.torch.reduction import reduce_var


def _sizes(case: Case, name: str) -> Array:
    tensor = case.inputs[name]
    return np.abs(numbers(raw(tensor), tensor.dtype).astype(np.longdouble)).reshape(tensor.shape)


def _sizes_due(case: Case) -> Array:
    right = expected(case)[case.op.results[0]]
    return np.abs(numbers(right.typical(), right.dtype).astype(np.longdouble))


def _is_near_underflow(case: Case) -> Array:
    return np.asarray(_sizes_due(case) < 16 * least_normal(case.dtype))


def _products_may_overflow(case: Case) -> Array:
    """The chain rule multiplies the gradient by the input before the factor that is near 0."""
    return np.ravel(_sizes(case, "grad_output") * _sizes(case, "input") > case.dtype.largest)


def _deviations_may_overflow(case: Case) -> Array:
    sums = _sizes_due(case).reshape(case.shape).sum(tuple(case.params["dim"]) or None, keepdims=True)
    return np.broadcast_to(sums > case.dtype.largest, case.shape).ravel()


def _keys_beside_an_overflow(case: Case) -> ExpectedResults | None:
    """Marks the gradient of the keys, if that of a probability can overflow."""
    sums = _sizes(case, "grad_output").max(initial=0) * _sizes(case, "value").sum(-1)
    if not (sums > case.dtype.largest).any():
        return None
    right = expected(case)
    return right | {"grad_key": marked(right["grad_key"], np.asarray(True))}


FAULT_MODELS = [
    marking(
        "shares-near-underflow",
        "only the shares differ that are less than 16 times the least normal number",
        _is_near_underflow,
        defined_in("torch.softmax", backward=False),
    ),
    marking(
        "infinite-gradients",
        "only the gradients differ that should be infinite",
        lambda case: np.isinf(_sizes_due(case)),
        defined_in("torch.softmax", backward=True),
    ),
    marking(
        "chain-rule-overflows",
        "only the elements differ where the gradient times the input overflows",
        _products_may_overflow,
        defined_in("torch.activation", backward=True),
    ),
    marking(
        "mean-s-gradient-overflows",
        "only the rows differ whose gradients overflow when they are added up",
        _deviations_may_overflow,
        lambda op: op.definition is reduce_var and op.is_backward,
    ),
    FaultModel(
        "keys-beside-an-overflow",
        "only the gradient of the keys differs, in a call where that of a probability can overflow",
        [_keys_beside_an_overflow],
        defined_in("torch.attention", backward=True),
        nameable=False,
    ),
]
