"""The oracle's products of quantized integers, in NumPy. Their sums are exact in float64."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, raw
from opconform.conformance.core.contraction import contract
from opconform.conformance.core.products import factor_values
from opconform.conformance.judge.answers import Expected, Ranges
from opconform.oracle import Precision, Shape, Tensor
from opconform.oracle.plan import Operands
from opconform.oracle.precision import Rounding
from opconform.oracle.quantized import (
    FLOAT_ERROR,
    IN_FIXED_POINT,
    PerChannel,
    QuantizedProduct,
    fixed_point,
    rounded_away,
    wrapped_to_32_bits,
)


def spread(each: PerChannel, shape: Shape) -> Array:
    """Returns the number of each element of a tensor, or one for them all."""
    values = np.array(each.values)
    if len(values) == 1:
        return values
    return np.broadcast_to(values.reshape(-1, *[1] * (len(shape) - 1 - each.axis % len(shape))), shape).ravel()


def centred_factors(plan: QuantizedProduct, operands: Operands) -> list[Array]:
    """Returns each factor's elements, less their zero points."""
    factors = zip(factor_values(plan, operands), plan.zero_points, plan.factors, strict=True)
    return [values - spread(zeros, access.shape) for values, zeros, access in factors]


def biases(plan: QuantizedProduct, operands: Operands) -> Array:
    """Returns each element's bias, which is 0 if the call has none."""
    for each in plan.addends(operands)[1:]:
        return np.asarray(contract(each, [factor_values(each, operands)[0][None]])[0])
    return np.zeros(plan.outputs)


@dataclass(frozen=True)
class Rescaled(Expected):
    """Sums in 32 bits, each scaled to the output by the op's rounding, or by one that a kernel has declared."""

    plan: QuantizedProduct
    operands: Operands
    given: Array | None = None  # the sums, as a fault model has them
    assumed: Rounding | None = None  # by a fault model, as the only rounding

    def __post_init__(self) -> None:
        vars(self).update(dtype=self.operands.data.dtype, shape=self.plan.output.shape)

    @cached_property
    def sums(self) -> Array:
        sums = self.given
        if sums is None:
            products = contract(self.plan, [each[None] for each in centred_factors(self.plan, self.operands)])[0]
            sums = products + biases(self.plan, self.operands)
        return np.asarray(wrapped_to_32_bits(sums.astype(np.int64)))

    @cached_property
    def unrounded(self) -> Array:
        """Each sum times its multiplier."""
        rescaling = self.plan.rescaling
        return np.asarray(self.sums * (spread(rescaling.multipliers, self.shape) if rescaling else 1))

    def stored(self, scaled: Array) -> Array:
        """Adds the output's zero point to rounded results, and saturates them."""
        zero_point = self.plan.rescaling.zero_point if self.plan.rescaling else 0
        return np.asarray(np.clip(scaled + zero_point, self.dtype.lowest, self.dtype.largest), np.int64)

    def typical(self) -> Array:
        (rounding,) = self._roundings(Precision())
        values = self.stored(np.rint(self.unrounded)) if rounding == "float" else self._ends(rounding)[0]
        return raw(cast(from_numpy(values), self.dtype))

    def allowed(self, k: int, precision: Precision) -> list[Ranges]:
        return [[(int(low[k]), int(high[k])) for low, high in map(self._ends, self._roundings(precision))]]

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        values = numbers(raw(got), self.dtype)
        within = [(low <= values) & (values <= high) for low, high in map(self._ends, self._roundings(precision))]
        return ~np.logical_or.reduce(within), 0

    def _roundings(self, precision: Precision) -> list[Rounding]:
        own = self.plan.rescaling.rounding if self.plan.rescaling else "float"
        return [self.assumed] if self.assumed else [own, precision.rescale] if precision.rescale else [own]

    def _ends(self, rounding: Rounding) -> tuple[Array, Array]:
        """Returns the least and the greatest result that a rounding may give."""
        rescaling = self.plan.rescaling
        if rescaling is None:
            return self.sums, self.sums
        if rounding == "float":
            is_exact = rescaling.is_exact & (abs(self.sums) <= 2**24)
            radius = np.where(is_exact, 0, FLOAT_ERROR * (abs(self.unrounded) + abs(rescaling.zero_point)))
            return self.stored(np.rint(self.unrounded - radius)), self.stored(np.rint(self.unrounded + radius))
        if rounding == "float64":
            rounded = self.stored(rounded_away(self.unrounded))
            return rounded, rounded
        parts = zip(*map(fixed_point, rescaling.multipliers.values), strict=True)
        significands, exponents = (spread(rescaling.multipliers._replace(values=each), self.shape) for each in parts)
        rounded = self.stored(IN_FIXED_POINT[rounding](self.sums, significands, exponents))
        return rounded, rounded
