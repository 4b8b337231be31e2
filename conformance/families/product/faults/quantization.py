"""Faults of a quantized product: in its zero points, its scales, its sum and the way that it stores a result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.contraction import contract
from opconform.conformance.diagnose.fault_models.model import Predictor
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.families.product.faults.computation import Computation, editing_the_forward
from opconform.conformance.judge.answers import Expected
from opconform.conformance.judge.quantized import Rescaled, spread
from opconform.oracle.precision import Rounding
from opconform.oracle.quantized import FLOAT_ERROR, PerChannel, QuantizedProduct

Relist = Callable[[list[Any], QuantizedProduct], list[Any]]  # changes a list that has an entry for each channel
QuantizedEdit = Callable[[Computation, QuantizedProduct], Computation | Expected | None]


def _quantized(*edits: QuantizedEdit) -> list[Predictor]:
    def on_integers(edit: QuantizedEdit, of: Computation) -> Computation | Expected | None:
        return edit(of, of.plan) if isinstance(of.plan, QuantizedProduct) else None

    return editing_the_forward(*(partial(on_integers, each) for each in edits))


def _zero_points(k: int, change: Relist, of: Computation, plan: QuantizedProduct) -> Computation | None:
    given = plan.zero_points[k]
    changed = given._replace(values=change(list(given.values), plan))
    if list(changed.values) == list(given.values):
        return None
    shape = plan.factors[k].shape
    return of.with_factor(k, of.factors[k] + spread(given, shape) - spread(changed, shape))


def _both_zero_points(sign: int, of: Computation, plan: QuantizedProduct) -> Computation | None:
    zeros = [spread(each, access.shape) for each, access in zip(plan.zero_points, plan.factors, strict=True)]
    factors = [values + (1 - sign) * own for values, own in zip(of.factors, zeros, strict=True)]
    return replace(of, factors=factors) if any(each.any() for each in zeros) else None


def _centred_in_a_byte(which: tuple[int, ...], of: Computation, plan: QuantizedProduct) -> Computation | None:
    lowest = [of.case.inputs[access.tensor].dtype.lowest for access in plan.factors]
    factors = [(x - lowest[k]) % 256 + lowest[k] if k in which else x for k, x in enumerate(of.factors)]
    return None if all(map(np.array_equal, factors, of.factors)) else replace(of, factors=factors)


def _multipliers(change: Relist, of: Computation, plan: QuantizedProduct) -> Computation | None:
    if (
        not plan.rescaling
        or (values := change(list(plan.rescaling.multipliers.values), plan)) == plan.rescaling.multipliers.values
    ):
        return None
    rescaling = plan.rescaling._replace(multipliers=PerChannel(values, plan.rescaling.multipliers.axis))
    return replace(of, plan=replace(plan, rescaling=rescaling))


def _of_the_first(values: list[Any], plan: QuantizedProduct) -> list[Any]:
    return values[:1] * len(values)


def _within_the_group(values: list[Any], plan: QuantizedProduct) -> list[Any]:
    return [values[k % plan.loops.get("filter", len(values))] for k in range(len(values))]


def _of_the_group(values: list[Any], plan: QuantizedProduct) -> list[Any]:
    return [values[k // plan.loops.get("filter", 1)] for k in range(len(values))]


def _padded_with_zero(of: Computation, plan: QuantizedProduct) -> Computation | None:
    (zero_point,), weights = plan.zero_points[0].values, of.factors[1][None]
    if not zero_point or not plan.slides:
        return None
    outside = contract(plan.reach_of(plan.factors[1]), [weights]) - contract(
        plan, [np.ones((1, len(of.factors[0]))), weights]
    )
    return replace(of, bias=of.bias - zero_point * outside[0]) if outside.any() else None


def _with_other_sign(k: int, of: Computation, plan: QuantizedProduct) -> Computation | None:
    """Reads an int8 operand as uint8, or the other way round."""
    values = of.factors[k] + spread(plan.zero_points[k], plan.factors[k].shape)
    change = 256.0 * (values < 0) - 256.0 * (values > 127)
    return of.with_factor(k, of.factors[k] + change) if change.any() else None


def _in_16_bits(values: Array) -> Array:
    return np.asarray((values + 2**15) % 2**16 - 2**15)


def _sums(change: Callable[[Array, Computation], Array], of: Computation, plan: QuantizedProduct) -> Expected | None:
    changed = change(sums := of.sums(), of)
    return None if np.array_equal(changed, sums) else Rescaled(plan, of.case.operands, changed)


@dataclass(frozen=True)
class _RoundedBy(Rescaled):
    """Rounds another way, after a multiplication that may be in float32 or in fixed point."""

    rounding: Callable[[Array], Array] = np.trunc

    def _ends(self, rounding: Rounding) -> tuple[Array, Array]:
        low, high = (self.unrounded + sign * FLOAT_ERROR * abs(self.unrounded) for sign in (-1, 1))
        return self.stored(self.rounding(low)), self.stored(self.rounding(high))


def _rounded_by(rounding: Callable[[Array], Array], of: Computation, plan: QuantizedProduct) -> Expected | None:
    return _RoundedBy(plan, of.case.operands, assumed="single", rounding=rounding) if plan.rescaling else None


@dataclass(frozen=True)
class _Wrapping(Rescaled):
    def stored(self, scaled: Array) -> Array:
        assert self.plan.rescaling is not None
        return np.asarray(
            (scaled + self.plan.rescaling.zero_point - self.dtype.lowest) % 256 + self.dtype.lowest, np.int64
        )


def _output_zero_point(factor: int, of: Computation, plan: QuantizedProduct) -> Computation | None:
    if not plan.rescaling or not plan.rescaling.zero_point:
        return None
    return replace(
        of, plan=replace(plan, rescaling=plan.rescaling._replace(zero_point=factor * plan.rescaling.zero_point))
    )


FAULT_MODELS = Table()
add = FAULT_MODELS.adder(lambda op: op.multiplies and op.parameter("zero_point") is not None)
for _k, _operand in enumerate(("input", "weight")):
    _lost, _negated = (
        partial(_zero_points, _k, partial(lambda sign, values, _: [sign * n for n in values], sign)) for sign in (0, -1)
    )
    add(f"{_operand}-zero-point-ignored", f"the {_operand}'s zero point is taken as 0", *_quantized(_lost))
    add(f"{_operand}-zero-point-added", f"the {_operand}'s zero point is added, not subtracted", *_quantized(_negated))
    _said = f"the {_operand} is read with the other signedness: int8 as uint8, or uint8 as int8"
    add(f"{_operand}-signedness", _said, *_quantized(partial(_with_other_sign, _k)))
add("zero-points-ignored", "both operands' zero points are taken as 0", *_quantized(partial(_both_zero_points, 0)))
add(
    "zero-points-added",
    "both operands' zero points are added, not subtracted",
    *_quantized(partial(_both_zero_points, -1)),
)
_in_a_byte = _quantized(*(partial(_centred_in_a_byte, which) for which in ((0, 1), (0,), (1,))))
add("centred-in-a-byte", "a zero point is subtracted in 8 bits, where the difference wraps", *_in_a_byte)
add("output-zero-point-ignored", "the output's zero point is not added", *_quantized(partial(_output_zero_point, 0)))
add(
    "padding-is-stored-zero",
    "the padding holds a stored 0, and not the input's zero point",
    *_quantized(_padded_with_zero),
)
_CHANNELS = {
    "first": (_of_the_first, "the first channel"),
    "place-in-group": (_within_the_group, "its place within its group"),
    "group": (_of_the_group, "its group's number"),
}
for _id, (_change, _which) in _CHANNELS.items():
    add(
        f"zero-point-of-{_id}",
        f"each channel takes the zero point of {_which}",
        *_quantized(partial(_zero_points, 1, _change)),
    )
    add(f"scale-of-{_id}", f"each channel takes the scale of {_which}", *_quantized(partial(_multipliers, _change)))
add(
    "sum-wraps-in-16-bits",
    "the sum is held in 16 bits, and wraps",
    *_quantized(partial(_sums, lambda sums, of: _in_16_bits(sums))),
)
_saturated = partial(_sums, lambda sums, of: sums.clip(-(2**15), 2**15 - 1))
add("sum-saturates-in-16-bits", "the sum saturates in 16 bits", *_quantized(_saturated))
_narrow_bias = partial(_sums, lambda sums, of: sums - of.bias + _in_16_bits(of.bias))
add("bias-in-16-bits", "the bias is held in 16 bits, and wraps", *_quantized(_narrow_bias))
add(
    "sum-in-float32",
    "the sum passes through float32",
    *_quantized(partial(_sums, lambda sums, of: sums.astype(np.float32) * np.float64(1))),
)
add(
    "rescale-truncates",
    "the scaled sum is truncated towards zero, not rounded",
    *_quantized(partial(_rounded_by, np.trunc)),
)
add("rescale-floors", "the scaled sum is rounded down, as by a shift", *_quantized(partial(_rounded_by, np.floor)))
_wrapping = _quantized(lambda of, plan: _Wrapping(plan, of.case.operands) if plan.rescaling else None)
add("result-wraps", "a result outside the dtype's range wraps, and does not saturate", *_wrapping)
