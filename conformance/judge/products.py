"""Judges sums of products of two floating operands."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from opconform.conformance.core import products
from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, raw, with_raw
from opconform.conformance.core.contraction import contract
from opconform.conformance.core.weights import NonFinite
from opconform.conformance.judge.answers import Ranges
from opconform.conformance.judge.sums import Screened, Sums, rounding_slack
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import Precision, Tensor, bounds
from opconform.oracle.bounds import Sum, Totals
from opconform.oracle.precision import Roundoffs
from opconform.oracle.product import Product

MOST_EXACT_PRODUCTS = 512  # of a sum that a report works out in fractions, which take a millisecond for a few terms
_USUAL_ADDITIONS = 8  # whose worst case holds the error of a long sum in which the roundings do not conspire


@dataclass(frozen=True)
class Products(Weighted):
    plan: Product

    def add_up(self, u: Roundoffs) -> tuple[Totals, NonFinite | None]:
        return products.totals(self.plan, self.operands, u)

    def typical(self) -> Array:
        is_plain = self.dtype.size < 8 and np.isfinite(self._in_float64).all()
        return self._stored_from_float64 if is_plain else Sums.typical(self)

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        values, ours = numbers(raw(got), self.dtype), numbers(self._stored_from_float64, self.dtype)
        if np.array_equal(values, ours) and np.isfinite(self._in_float64).all():  # as on small integers
            return np.zeros(len(values), bool), 0
        if np.isfinite(values).all():
            return super().check(got, precision)
        narrow = self.held_to(precision).operand_format(self.dtype)
        may_be_nan = products.may_be_nan(self.plan, self.operands, narrow.largest) if narrow else self._may_be_nan
        spoiled = np.isnan(values) & may_be_nan
        spoiled |= ~np.isfinite(values) & self._may_be_wild(self.held_to(precision))
        typical = self.typical()
        right = numbers(typical, self.dtype)
        spoiled &= (values != right) & ~(np.isnan(values) & np.isnan(right))
        wrong, undecided = super().check(with_raw(got, np.where(spoiled, typical, raw(got))), precision)
        return wrong, undecided + int(np.count_nonzero(spoiled))

    def screen(self, got: Array, precision: Precision) -> Screened:
        wrong, doubtful, undecided = Sums.screen(self, got, precision) if len(got) else Screened(np.zeros(0, bool))
        is_ours = (got == numbers(self._stored_from_float64, self.dtype)) & np.isfinite(self._in_float64)
        return Screened(wrong & ~is_ours, [k for k in doubtful if not is_ours[k]], undecided)

    def interval(self, precision: Precision) -> tuple[Array, Array]:
        mid, radius = super().interval(precision)
        return mid, radius + self.transform_radius(self.held_to(precision))

    def element(self, k: int, precision: Precision) -> Sum:
        extra = np.broadcast_to(self.transform_radius(self.held_to(precision)), self.plan.outputs)[k]
        return replace(super().element(k, precision), extra=Fraction(float(extra)))

    def allowed(self, k: int, precision: Precision) -> list[Ranges]:
        if self._is_long_and_tame(k):
            mid, radius = (Fraction(float(each[k])) for each in self.interval(precision))
            ranges = [bounds.stored_range(self.dtype, mid - radius, mid + radius, self.held_to(precision))]
        else:
            (ranges,) = super().allowed(k, precision)
        is_wild = self._may_be_wild(self.held_to(precision))[k]
        return [[*ranges, *((x, x) for x in (np.nan, np.inf, -np.inf) if is_wild)]]

    def bits(self, k: int) -> int:
        return Sums.bits(self, k) if self._is_long_and_tame(k) else super().bits(k)

    def is_wild(self) -> Array:
        return np.asarray(super().is_wild() | self._may_be_nan)

    def may_be_spread_to(self, k: int) -> bool:
        return False  # `allowed` sees to it

    def in_wild_plane(self, overflowing: Array) -> Array:
        return Sums.in_wild_plane(self, overflowing)

    def is_unusual(self, got: Array, precision: Precision) -> Array:
        """The sound radius grows with the number of terms, and real errors with its square root, if at all."""
        precision, totals = self.held_to(precision), self.totals(precision)[0]
        one_signed = np.nan_to_num(abs(totals.mid) / totals.size)  # the larger the partial sums, the larger the errors
        usual = _USUAL_ADDITIONS + 1.5 * np.sqrt(totals.count) * one_signed
        shortened = totals._replace(count=np.minimum(totals.count, usual))
        radius = bounds.radius(shortened, self.scheme, self.dtype, precision, float) + self.transform_radius(precision)
        slack = rounding_slack(self.dtype, got, totals.mid, precision)
        return np.asarray((abs(got - totals.mid) > radius + slack) & (usual < totals.count) & np.isfinite(got))

    def _is_long_and_tame(self, k: int) -> bool:
        return self.plan.terms_per_element > MOST_EXACT_PRODUCTS and not self._wild[k]

    @cached_property
    @np.errstate(all="ignore")
    def _wild(self) -> Array:
        return self.is_wild()

    def _transforms(self, precision: Precision) -> bool:
        return precision.algorithm == "transform" and bool(self.plan.slides)

    def transform_radius(self, precision: Precision) -> Array | float:
        """Returns what a Winograd or FFT transform may add to each element's error."""
        if not self._transforms(precision):
            return 0.0
        sizes = np.where(np.isfinite(self._plane_sizes), self._plane_sizes, self._finite_plane_sizes)
        relative, absolute = bounds.transform_error(self.plan.terms_per_element, self.dtype, precision)
        return np.minimum(relative * sizes + absolute, self.dtype.largest)

    @np.errstate(all="ignore")
    def _may_be_wild(self, precision: Precision) -> Array:
        """Marks the elements that may be any infinity or NaN, by what the kernel has declared."""
        marks = np.zeros(self.plan.outputs, bool)
        if self._transforms(precision):
            limit = bounds.overflow_from(self.scheme, self.dtype, precision) / bounds.TRANSFORM_GAIN
            marks |= ~(self._plane_sizes < limit) | products.reading(self.plan, self.operands, lambda x: abs(x) > limit)
        elif precision.non_finite == "plane":
            marks |= ~np.isfinite(self._plane_sizes) | Sums.is_wild(self)
        if not self.plan.scale:  # A sum may overflow before it is multiplied by 0.
            sizes = contract(self.plan, [abs(each[None]) for each in products.factor_values(self.plan, self.operands)])
            marks |= sizes[0] > bounds.overflow_from(self.scheme, self.dtype, precision)
        if narrow := precision.operand_format(self.dtype):
            marks |= products.reading(self.plan, self.operands, lambda x: np.isfinite(x) & (abs(x) > narrow.largest))
        return marks

    @cached_property
    @np.errstate(all="ignore")
    def _in_float64(self) -> Array:
        return products.in_float64(self.plan, self.operands)

    @cached_property
    def _stored_from_float64(self) -> Array:
        return raw(cast(from_numpy(self._in_float64), self.dtype))

    @cached_property
    def _may_be_nan(self) -> Array:
        return products.may_be_nan(self.plan, self.operands)

    @cached_property
    @np.errstate(all="ignore")
    def _plane_sizes(self) -> Array:
        return products.plane_sizes(self.plan, self.operands)

    @cached_property
    @np.errstate(all="ignore")
    def _finite_plane_sizes(self) -> Array:
        tame = {
            name: with_raw(x, raw(x) * np.isfinite(numbers(raw(x), x.dtype))) for name, x in self.operands.named.items()
        }
        return products.plane_sizes(self.plan, self.operands._replace(named=tame))
