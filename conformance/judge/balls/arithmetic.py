"""Arrays of balls, and the arithmetic that a kernel is allowed."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.oracle import DType, Precision
from opconform.oracle.formulas.elementary import ACCURACY
from opconform.oracle.precision import DEFAULT_PRECISION, accumulator_for

_FLUSHED_STEPS = 4  # within one elementary function


@dataclass(frozen=True)
class Balls:
    """A kernel's value of each element lies within `radius` of `mid`, which is the true one.

    Where `mid` is an infinity or NaN, the kernel's is the same. But an element whose radius is infinite is *open*:
    legal kernels differ on it by more than rounding, so it may be anything, NaN included.
    """

    mid: Array
    radius: Array  # of the same shape
    floor: float = -np.inf  # no legal value is lower, as no variance is below 0
    additions: float = 0  # of a sum of products behind it, each of which may round a bias that the sum starts from

    @classmethod
    def exact(cls, mid: Array, floor: float = -np.inf) -> "Balls":
        return cls(mid, np.broadcast_to(mid.dtype.type(0), mid.shape), floor)

    @cached_property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.mid).all())

    @cached_property
    def is_exact(self) -> bool:
        return not self.radius.any()

    @cached_property
    def finite(self) -> Array:
        """The middles, with 0 for each infinity and NaN. Radii are worked out from these."""
        return self.mid if self.is_finite else np.where(np.isfinite(self.mid), self.mid, 0)

    @cached_property
    def size(self) -> Array:
        """No finite value in a ball is larger in size."""
        return np.asarray(np.abs(self.finite) if self.is_exact else np.abs(self.finite) + self.radius)

    @property
    def low(self) -> Array:
        return np.asarray(np.maximum(self.mid - self.radius, self.floor))

    @property
    def high(self) -> Array:
        return np.asarray(self.mid + self.radius)

    @property
    def is_open(self) -> Array:
        return np.asarray(self.radius == np.inf)

    @property
    def may_be_zero(self) -> Array:
        return np.asarray((self.low <= 0) & (self.high >= 0))

    def opened(self, where: Array) -> "Balls":
        return Balls(self.mid, np.where(where, np.inf, self.radius), self.floor) if where.any() else self

    def moved(self, move: Callable[[Array], Array]) -> "Balls":
        mid = move(self.mid)
        return Balls.exact(mid, self.floor) if self.is_exact else Balls(mid, move(self.radius), self.floor)


def any_open(*args: Balls) -> Array:
    return reduce(operator.or_, [each.is_open for each in args if not each.is_exact], np.asarray(False))


def distance(a: Array, b: Array) -> Array:
    """Returns how far apart two arrays are. That is 0 between like infinities, and between NaNs."""
    apart = np.abs(a - b)
    if not np.isnan(apart).any():
        return np.asarray(apart)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(np.isnan(apart), np.inf, apart))


def roundoff(dtype: DType) -> float:
    return 2.0**-dtype.precision


def least_normal(dtype: DType) -> float:
    return 2.0 ** (dtype.least_exponent + dtype.precision - 1)


@dataclass(frozen=True)
class Arithmetic:
    storage: DType
    precision: Precision = DEFAULT_PRECISION
    is_usual: bool = False  # the roundings of a long sum do not conspire; such balls are sharper, but prove no fault
    is_forward: bool = False  # no backward works a value out anew, with other errors

    @cached_property
    def real(self) -> type[np.floating[Any]]:
        """The type that balls are worked out in. It has at least 11 bits more than a kernel's."""
        return np.longdouble if self.storage.size == 8 else np.float64

    @cached_property
    def wide(self) -> DType:
        """The format of the default arithmetic, in whose ulps the elementary functions are measured."""
        return accumulator_for(self.storage)

    @cached_property
    def formats(self) -> list[DType]:
        """The formats that the result of any step may be rounded to."""
        declared = self.precision.accumulator(self.storage), self.precision.intermediate(self.storage)
        return [self.wide, *(each for each in declared if each)]

    @cached_property
    def step(self) -> float:
        """The relative error of storing the result of one step."""
        return max(map(roundoff, self.formats))

    @cached_property
    def addition(self) -> float:
        """The relative error of one addition within a sum."""
        return roundoff(self.precision.accumulator(self.storage))

    @cached_property
    def largest(self) -> float:
        return min(each.largest for each in self.formats)

    @cached_property
    def underflow(self) -> float:
        """The absolute error of one step. The wide format may flush subnormals, as a GPU's fast functions do."""
        flushes = self.precision.subnormals == "flush"
        declared = (least_normal(each) if flushes else 2.0**each.least_exponent for each in self.formats)
        return max(_FLUSHED_STEPS * least_normal(self.wide), *declared)

    def relative_error(self, function: str) -> float:
        return 2 * ACCURACY[function].of_result * roundoff(self.wide) + self.narrow_step

    def absolute_error(self, function: str) -> float:
        of_one = ACCURACY[function].of_one
        return 2 * of_one * roundoff(self.wide) + (self.narrow_step if of_one else 0)

    def growth(self, additions: Any) -> Any:
        """Returns the error of a sum in any order, as a share of its terms' sizes. Its parts may be stored once.

        No term of a higher order is needed, as Jeannerod and Rump have shown.
        """
        return self.counted(additions) * self.addition + 2 * self.narrow_step

    def counted(self, roundings: Any) -> Any:
        """Returns how many of a run of roundings may all err the same way."""
        roundings = np.maximum(roundings, 0)
        return np.minimum(roundings, 64 + 4 * np.sqrt(roundings)) if self.is_usual else roundings

    def loaded(self, values: Array) -> Balls:
        mid = values.astype(self.real)
        if self.precision.subnormals == "flush":
            return Balls(mid, np.where(np.abs(mid) < least_normal(self.storage), np.abs(mid), 0))
        return Balls.exact(mid)

    def rounded(self, mid: Any, carried: Any, error: Any, floor: float = -np.inf, reach: Any = None) -> Balls:
        """Returns the result of a step that has an `error` of its own, besides that `carried` from its arguments.

        It is open where the step may overflow. `reach` is the largest size on the way, if that is not the result's.
        """
        mid = np.asarray(mid)
        radius = carried + error + self.underflow * (error > 0)
        if reach is None:
            reach = np.abs(mid) + carried
            if not np.isfinite(reach).all():
                reach = np.where(np.isfinite(mid), reach, 0)
        is_tame = (reach <= self.real(self.largest) * (1 + self.step / 4)) & (radius == radius)
        radius = radius if np.all(is_tame) else np.where(is_tame, radius, np.inf)
        return Balls(mid, np.broadcast_to(np.asarray(radius, self.real), mid.shape), floor)

    @cached_property
    def narrow_step(self) -> float:
        """Is `step` where a narrow format is declared, and else 0."""
        return self.step if self.step > roundoff(self.wide) else 0


Rule = Callable[..., Balls]  # of the arithmetic, the node, and the balls of its arguments
