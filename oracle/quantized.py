"""Products of quantized integers: an exact sum in 32 bits, which a multiplier may then scale to the output.

The roundings run both on integers and elementwise on the arrays of the fast judge, so they have no `if`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from math import floor, frexp, prod
from typing import Any, NamedTuple

from opconform.oracle.ball import Number, clamp, larger
from opconform.oracle.dtypes import DType, f32
from opconform.oracle.integers import Rounded
from opconform.oracle.op import require
from opconform.oracle.plan import Operands
from opconform.oracle.precision import Rounding
from opconform.oracle.product import Product
from opconform.oracle.tensor import Shape, unravel

FLOAT_ERROR = 2.0**-21  # relative; float32 rounds twice for the multiplier, and then for the sum, the product and more
ZERO_POINTS = "Each zero point is a value of its tensor's dtype."
PER_CHANNEL = "The second operand has one scale and one zero point, or one for each output channel."
MULTIPLIERS = "Each scale is positive, and each multiplier is between `2**-31` and `2**30`."


class PerChannel(NamedTuple):
    """One number for a whole tensor, or one for each position along one of its axes."""

    values: Sequence[Any]
    axis: int = -1

    def at(self, position: int, shape: Shape) -> Any:
        return self.values[unravel(position, shape)[self.axis] if len(self.values) > 1 else 0]


class Rescaling(NamedTuple):
    multipliers: PerChannel  # of the output
    zero_point: int
    rounding: Rounding
    is_exact: bool  # every scale is a power of two, so floating point has nothing to round

    @classmethod
    def of(cls, input: float, weights: PerChannel, output: float, zero_point: int, rounding: Rounding) -> "Rescaling":
        """Takes the scales, which count as float32, and checks MULTIPLIERS as Q3."""
        scales = input, output, *of_weights = [f32(each) for each in (input, output, *weights.values)]
        require(min(scales) > 0, "Q3", min(scales))
        multipliers = [input * each / output for each in of_weights]
        require(all(2.0**-31 <= each <= 2.0**30 for each in multipliers), "Q3", multipliers[:4])
        is_exact = all(frexp(each)[0] == 0.5 for each in scales)
        return cls(PerChannel(multipliers, weights.axis), zero_point, rounding, is_exact)


def fixed_point(multiplier: float) -> tuple[int, int]:
    """Returns a significand of 31 bits and an exponent: the multiplier is `significand * 2**(exponent - 31)`."""
    fraction, exponent = frexp(multiplier)
    significand = floor(fraction * 2**31 + 0.5)
    return (significand // 2, exponent + 1) if significand == 2**31 else (significand, exponent)


def rounded_once(total: Number, significand: Number, exponent: Number) -> Number:
    """Rounds the 64-bit product to the nearest integer. Ties go up."""
    return (total * significand + (1 << (30 - exponent))) >> (31 - exponent)


def rounded_twice(total: Number, significand: Number, exponent: Number) -> Number:
    """Rounds the product to its high 32 bits with ties up, and then shifts it with ties away from zero."""
    high, right = _high_bits(total, significand, exponent), larger(-exponent, 0)
    return (1 - 2 * (high < 0)) * ((abs(high) + ((1 << right) >> 1)) >> right)


def rounded_twice_up(total: Number, significand: Number, exponent: Number) -> Number:
    """As `rounded_twice`, but the ties of the shift go up too."""
    right = larger(-exponent, 0)
    return (_high_bits(total, significand, exponent) + ((1 << right) >> 1)) >> right


def _high_bits(total: Number, significand: Number, exponent: Number) -> Number:
    return rounded_once(clamp(total << larger(exponent, 0), -(2**31), 2**31 - 1), significand, 0)


IN_FIXED_POINT = {"single": rounded_once, "double": rounded_twice, "double-up": rounded_twice_up}


def rounded_away(scaled: Number) -> Number:
    """Rounds to the nearest integer. Ties go away from zero."""
    return (1 - 2 * (scaled < 0)) * (abs(scaled) // 1 + (abs(scaled) % 1 >= 0.5))


def wrapped_to_32_bits(total: Number) -> Number:
    return (total + 2**31) % 2**32 - 2**31


@dataclass(frozen=True, eq=False, kw_only=True)
class QuantizedProduct(Product, Rounded):
    """Each factor counts from its zero point, so the padding stands for that. A result saturates."""

    zero_points: Sequence[PerChannel]  # of each factor
    rescaling: Rescaling | None = None  # without one, the output is the sum

    @classmethod
    def like(cls, plan: Product, zero_points: Sequence[PerChannel], rescaling: Rescaling | None = None) -> Product:
        own = {each.name: getattr(plan, each.name) for each in fields(plan)}
        return cls(**own, zero_points=zero_points, rescaling=rescaling)

    def total(self, position: int, operands: Operands) -> int:
        tensors = [operands.named[each.tensor] for each in self.factors]
        total: float = 0
        for places in self.places(position):
            each = zip(tensors, places, self.zero_points, strict=True)
            total += prod(tensor.value(at) - zeros.at(at, tensor.shape) for tensor, at, zeros in each)
        for plan in self.addends(operands)[1:]:
            total += sum(operands.named["bias"].value(at) for (at,) in plan.places(position))
        return int(wrapped_to_32_bits(int(total)))

    def integer(self, position: int, operands: Operands) -> int:
        total, rescaling, dtype = self.total(position, operands), self.rescaling, operands.data.dtype
        if rescaling is None:
            return total
        multiplier = rescaling.multipliers.at(position, self.output.shape)
        if rescaling.rounding == "float":
            scaled = round(total * Fraction(multiplier))
        elif rescaling.rounding == "float64":
            scaled = rounded_away(total * multiplier)
        else:
            scaled = IN_FIXED_POINT[rescaling.rounding](total, *fixed_point(multiplier))
        return int(clamp(scaled + rescaling.zero_point, dtype.lowest, dtype.largest))


def require_zero_points(dtype: DType, *zero_points: int) -> None:
    """Checks ZERO_POINTS as Q1."""
    require(all(dtype.lowest <= each <= dtype.largest for each in zero_points), "Q1", f"{zero_points[:4]} for {dtype}")


def per_channel(values: Sequence[Any], channels: int, axis: int) -> PerChannel:
    """Checks PER_CHANNEL as Q2."""
    require(len(values) in (1, channels or 1), "Q2", f"{len(values)} for {channels} channels")
    return PerChannel(values, axis)
