"""Faults that the built-in engines have in their products."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from opconform.conformance.core.arrays import Array, is_subnormal, raw, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.contraction import contract
from opconform.conformance.core.facts import by_role
from opconform.conformance.diagnose.fault_models.marks import marking
from opconform.conformance.diagnose.fault_models.model import Predictor, defined_by
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.expected import expected, expected_sums
from opconform.conformance.judge.finishing import with_fill_or_clamp
from opconform.conformance.judge.quantized import Rescaled, biases, centred_factors
from opconform.oracle import Op
from opconform.oracle.ops.onnx.conv import onnx_conv, onnx_conv_transpose
from opconform.oracle.precision import Rounding
from opconform.oracle.product import Product
from opconform.oracle.quantized import QuantizedProduct

_NEAR_A_TIE = 2.0**-7  # of a step


@dataclass(frozen=True)
class _EitherWayNearTies(Rescaled):
    def _ends(self, rounding: Rounding) -> tuple[Array, Array]:
        low, high = (self.stored(np.rint(self.unrounded + each)) for each in (-_NEAR_A_TIE, _NEAR_A_TIE))
        return low, high


@dataclass(frozen=True)
class _ZeroPointFirst(Rescaled):
    def _ends(self, rounding: Rounding) -> tuple[Array, Array]:
        zero_point = self.plan.rescaling.zero_point if self.plan.rescaling else 0
        rounded = self.stored(np.rint(self.unrounded + zero_point) - zero_point)
        return rounded, rounded

    def typical(self) -> Array:
        return self._ends("float")[0].astype(self.dtype.name).view(np.uint8)


def _rescaled_by(kind: type[Rescaled], rounding: Rounding | None = None) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        if not isinstance(plan := case.plan, QuantizedProduct) or not plan.rescaling:
            return None
        return with_fill_or_clamp(plan, {case.op.results[0]: kind(plan, case.operands, assumed=rounding)})

    return predict


def _with_the_first_group_s_bias(case: Case) -> Case:
    bias, groups = case.inputs.get("bias"), by_role(case, "groups", 1)
    if bias is None or groups == 1:
        return case
    return case.with_inputs({"bias": with_raw(bias, np.tile(raw(bias)[: bias.count // groups], groups))})


def _first_group_s_bias(case: Case) -> ExpectedResults | None:
    other = _with_the_first_group_s_bias(case)
    return None if other is case else expected(other)


def _padded_by(start_of: Callable[[Case, int], int]) -> list[Predictor]:
    """`start_of` shares out the total padding of an axis, where ConvTranspose works that out from the output's size."""

    def predict(case: Case) -> ExpectedResults | None:
        plan, params = case.plan, case.params
        if not isinstance(plan, Product) or not (params["output_shape"] or params["auto_pad"].startswith("SAME")):
            return None
        indices = list(plan.result.indices)
        for axis, extra in enumerate(params["output_padding"] or [0] * len(plan.slides), 2):
            covered = 1 + sum((plan.loops[loop] - 1) * step for loop, step in indices[axis].steps.items())
            indices[axis] = indices[axis]._replace(offset=-start_of(case, covered + extra - plan.result.shape[axis]))
        if indices == plan.result.indices:
            return None
        return expected_sums(case, plan.with_accesses(plan.result._replace(indices=indices), *plan.factors))

    return [predict, lambda case: predict(_with_the_first_group_s_bias(case))]


def _half_of(case: Case, total: int) -> int:
    return total // 2 if case.params["auto_pad"] == "SAME_UPPER" else total - total // 2


def _flushed_factors(case: Case) -> ExpectedResults | None:
    if not case.dtype.inexact or not any(is_subnormal(raw(each), each.dtype).any() for each in case.inputs.values()):
        return None
    kept = {name: with_raw(x, raw(x) * ~is_subnormal(raw(x), x.dtype)) for name, x in case.inputs.items()}
    return expected(case.with_inputs(kept))


def _halved_weights(case: Case) -> ExpectedResults | None:
    if not isinstance(plan := case.plan, QuantizedProduct) or not plan.rescaling:
        return None
    input, weights = centred_factors(plan, case.operands)
    sums = contract(plan, [input[None], 2 * np.rint(weights[None] / 2)])[0] + biases(plan, case.operands)
    return with_fill_or_clamp(plan, {case.op.results[0]: _EitherWayNearTies(plan, case.operands, sums)})


def _reads_only_padding(case: Case) -> Array:
    plan = case.plan
    assert isinstance(plan, Product)
    ones = [np.ones((1, prod(each.shape))) for each in plan.factors]
    return np.asarray(contract(plan, ones).ravel() == 0)


def _rescales(op: Op) -> bool:
    return op.multiplies and op.parameter("quantum") is not None


FAULT_MODELS = Table()
add = FAULT_MODELS.adder(_rescales)
_ROUNDINGS: dict[Rounding, str] = {
    "single": "once in fixed point, with ties up",
    "double": "twice in fixed point, the second time with ties away from zero",
    "double-up": "twice in fixed point, both times with ties up",
    "float": "once in float32, with ties to even",
    "float64": "once in floating point, with ties away from zero",
}
for _name, _how in _ROUNDINGS.items():
    add(
        f"rescale-{_name}",
        f"the scaled sum is rounded {_how}",
        _rescaled_by(Rescaled, _name),
        declaration={"rescale": _name},
    )
add("zero-point-before-rounding", "the output's zero point is added before the rounding", _rescaled_by(_ZeroPointFirst))
add("weights-halved", "the weights are halved and rounded, and so lose their lowest bit", _halved_weights)
add("near-ties-either-way", "a result near a tie is rounded either way", _rescaled_by(_EitherWayNearTies), vague=True)
add = FAULT_MODELS.adder(lambda op: op.multiplies and op.parameter("groups") is not None)
add("first-group-s-bias", "every group adds the bias of the first", _first_group_s_bias)
add = FAULT_MODELS.adder(defined_by(onnx_conv_transpose))
add("output-cut-at-the-end", "all that is cut off to reach the output's size is at the end", *_padded_by(lambda *_: 0))
add("spare-outputs-at-both-ends", "the outputs that no window reaches lie at both ends", *_padded_by(_half_of))
add = FAULT_MODELS.adder(lambda op: op.multiplies, declaration={"subnormals": "flush"})
add("factors-flushed", "subnormal operands count as zero", _flushed_factors)
_ONLY_PADDING = "only the outputs differ whose windows lie wholly in the padding"
FAULT_MODELS.append(marking("windows-in-the-padding", _ONLY_PADDING, _reads_only_padding, defined_by(onnx_conv)))
