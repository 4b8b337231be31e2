"""Judges every kind of sum. NumPy settles the elements that are plainly right or wrong, and the oracle the rest."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, raw, spacing
from opconform.conformance.core.weights import NonFinite, real_for
from opconform.conformance.judge.answers import Expected, Ranges
from opconform.oracle import DType, Precision, Tensor, bounds
from opconform.oracle.bounds import Ruling, Scheme, Sum, Term, Totals
from opconform.oracle.precision import DEFAULT_PRECISION, Roundoffs, roundoffs

_MOST_RULINGS = 8  # once the result is known to be wrong; the elements that are left then count as right
_NEAR = 1e-3  # to a limit, as a share of it: the oracle rules on an element that comes this near


class Screened(NamedTuple):
    wrong: Array  # marks the elements that are surely wrong
    doubtful: Sequence[int] = ()  # those that need the oracle's ruling
    undecided: int = 0


@dataclass(frozen=True, kw_only=True)
class Sums(Expected):
    """A result whose every element is a sum. A subclass says what the terms are."""

    assumed: Precision | None = None  # by a fault model, in place of the backend's
    _totals: dict[Roundoffs, tuple[Totals, NonFinite | None]] = field(default_factory=dict, init=False, repr=False)

    @property
    @abstractmethod
    def scheme(self) -> Scheme: ...

    @abstractmethod
    def terms_of(self, k: int, precision: Precision) -> list[Term]: ...

    @abstractmethod
    def add_up(self, u: Roundoffs) -> tuple[Totals, NonFinite | None]:
        """Returns the sums over each element's finite terms, and those over the others if there are any."""

    def held_to(self, precision: Precision) -> Precision:
        return self.assumed or precision

    def widening(self, precision: Precision) -> Fraction:
        """Returns what every radius needs besides the bound on its rounding."""
        return Fraction(0)

    def element(self, k: int, precision: Precision) -> Sum:
        precision = self.held_to(precision)
        return Sum(self.terms_of(k, precision), self.scheme, self.dtype, precision, self.widening(precision))

    def typical(self) -> Array:
        with np.errstate(all="ignore"):
            totals, non_finite = self.totals(DEFAULT_PRECISION)
            mid = totals.mid
            if non_finite is not None:
                rising, falling = non_finite.infinities()
                mid = np.where(rising, np.inf, mid) - np.where(falling, np.inf, 0)
                mid[(non_finite.nans > 0) & (non_finite.size > 0)] = np.nan
            if not self.dtype.inexact:
                mid = np.clip(np.rint(mid), self.dtype.lowest, self.dtype.largest)
            return raw(cast(from_numpy(mid.astype(np.float64)), self.dtype))

    def allowed(self, k: int, precision: Precision) -> list[Ranges]:
        element = self.element(k, precision)
        values, required, _ = element.special
        if self.held_to(precision).non_finite == "plane" and self.may_be_spread_to(k):
            values = [np.nan, np.inf, -np.inf]
        points = [(x, x) for x in values]
        return [points if required else [element.legal_range, *points]]

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        precision, values = self.held_to(precision), numbers(raw(got), self.dtype)
        with np.errstate(all="ignore"):
            wrong, doubtful, undecided = self.screen(values, precision) if len(values) else Screened(np.zeros(0, bool))
        for k in self.worth_a_ruling(doubtful, wrong):
            ruling = self.element(k, precision).rule_on(values[k].item())
            wrong[k] = ruling is Ruling.WRONG
            undecided += ruling is Ruling.UNDECIDED
        return wrong, undecided

    def worth_a_ruling(self, doubtful: Sequence[int], wrong: Array) -> Iterator[int]:
        """Yields the elements to rule on, while the caller marks those that turn out to be wrong."""
        for done, k in enumerate(doubtful):
            if done >= _MOST_RULINGS and wrong.any():
                return
            yield k

    def totals(self, precision: Precision) -> tuple[Totals, NonFinite | None]:
        u = roundoffs(self.held_to(precision), self.dtype, real_for(self.dtype))
        if u not in self._totals:
            self._totals[u] = self.add_up(u)
        return self._totals[u]

    def interval(self, precision: Precision) -> tuple[Array, Array]:
        """Returns the middle and the radius of each element's finite terms, before the result is stored."""
        totals, precision = self.totals(precision)[0], self.held_to(precision)
        radius = bounds.radius(totals, self.scheme, self.dtype, precision, real_for(self.dtype))
        return totals.mid, radius + float(self.widening(precision))

    def absolute_sums(self) -> Array:
        """Returns the sum of the sizes of each element's finite terms."""
        return np.asarray(self.totals(DEFAULT_PRECISION)[0].size, float)

    def is_unbounded(self, precision: Precision) -> bool:
        """Whether the declared precision makes any value legal."""
        return False

    def is_unusual(self, got: Array, precision: Precision) -> Array:
        """Marks the elements that are off by far more than legal kernels are in practice, even if within bounds."""
        return np.zeros(len(got), bool)

    def is_wild(self) -> Array:
        """Marks the elements that something other than rounding may change: an infinity, NaN or an overflow."""
        reach = self.totals(DEFAULT_PRECISION)[0].reach
        return self.in_wild_plane(reach > bounds.overflow_from(self.scheme, self.dtype, DEFAULT_PRECISION))

    def may_be_spread_to(self, k: int) -> bool:
        return bool(self.is_wild()[k])

    def in_wild_plane(self, overflowing: Array) -> Array:
        """Marks the elements whose plane holds an infinity, a NaN or an overflow. Here each is a plane by itself."""
        non_finite = self.totals(DEFAULT_PRECISION)[1]
        return overflowing if non_finite is None else overflowing | (non_finite.terms > 0)

    def screen(self, got: Array, precision: Precision) -> Screened:
        """Settles in NumPy the elements that are plainly right or plainly wrong."""
        dtype, scheme = self.dtype, self.scheme
        totals, non_finite = self.totals(precision)
        mid, radius = self.interval(precision)
        doubt = _doubt(mid.dtype, precision.accumulator(dtype))
        error = np.abs(got - mid)
        if not dtype.inexact or precision.store == "truncate":  # the result saturates
            error = np.where(got == np.clip(mid, dtype.lowest, dtype.largest), 0, error)
        right = error <= radius * (1 - doubt)
        if non_finite is None and right.all():
            return Screened(~right)
        rounding = rounding_slack(dtype, got, mid, precision)
        right |= error < radius * (1 - doubt) + rounding
        if non_finite is None and right.all():
            return Screened(~right)
        wrong = error > radius * (1 + doubt) + rounding

        # A result that is not finite is right if its interval reaches that far, and undecided if a step may overflow.
        special, outward = ~np.isfinite(got), mid * np.sign(got)
        limit = mid.dtype.type(dtype.largest) * (1 + 2.0**-dtype.precision)
        right |= special & (outward + radius * (1 - doubt) > limit * (1 + 2.0**-dtype.precision))
        reach = totals.reach / bounds.overflow_from(scheme, dtype, precision)
        nears_limit = outward + radius * (1 + doubt) > limit * (1 - _NEAR)
        wrong = np.where(special, (reach < 1 - _NEAR) & ~nears_limit, wrong)
        undecided = special & (reach > 1 + _NEAR) & (not scheme.unweighted)
        if non_finite is not None:
            right, wrong, undecided = _with_non_finite_terms(got, non_finite, scheme, right, wrong, undecided)
        if scheme.unweighted:  # only the terms of one sign can overflow towards it, and NaN takes both
            largest = 2 * bounds.overflow_from(scheme, dtype, precision)
            wrong &= totals.magnitude + radius < 0.9 * min(dtype.largest, largest)
            up, down = ((totals.magnitude + each) / 2 / largest > 1 + _NEAR for each in (mid, -mid))
            overflowed = special & (up | (got < 0)) & (down | (got > 0)) & ~nears_limit & dtype.has_infinity
            undecided |= overflowed if non_finite is None else overflowed & (non_finite.terms == 0)
        if precision.non_finite == "plane" and np.count_nonzero(spread := special & ~right):
            undecided |= spread & self.in_wild_plane(reach > 1 - _NEAR)
        right |= undecided
        return Screened(wrong & ~right, np.flatnonzero(~(right | wrong)).tolist(), int(np.count_nonzero(undecided)))


def _with_non_finite_terms(
    got: Array, non_finite: NonFinite, scheme: Scheme, right: Array, wrong: Array, undecided: Array
) -> tuple[Array, Array, Array]:
    """Revises which elements are right, wrong and undecided, where some of their terms are not finite."""
    special, got_nan = ~np.isfinite(got), np.isnan(got)
    touched, has_nan = non_finite.terms > 0, non_finite.nans > 0
    surely_counts = 2 * non_finite.size > (1 + _NEAR) * non_finite.magnitude
    wrong = np.where(special, wrong & ~touched, wrong | surely_counts)
    right = right & (non_finite.size == 0)
    if scheme.multiplies:
        return right, wrong, (undecided | (special & touched)) & (got_nan | ~has_nan)
    rising, falling = non_finite.infinities()
    must_be_nan = has_nan | (rising & falling & (not scheme.interpolates))
    may_be_nan = touched if scheme.interpolates else must_be_nan
    right |= special & np.where(got_nan, may_be_nan, np.where(got > 0, rising, falling) & ~must_be_nan)
    undecided = (undecided & (got_nan | ~must_be_nan)) | (right & touched & ~has_nan & scheme.interpolates)
    return right, wrong, undecided


def _doubt(working: np.dtype[np.floating], accumulator: DType) -> float:
    """Returns the share of a radius that our own rounding may have used."""
    return 32 * float(np.finfo(working).eps) * 2.0 ** max(accumulator.precision, 24)


def rounding_slack(dtype: DType, got: Array, mid: Array, precision: Precision) -> Array:
    """Returns how far from `got`, on the side of `mid`, a number may lie and be stored as `got`."""
    size = np.abs(got).astype(np.float64)
    outward = (mid * np.sign(got) > size) | (size == 0)
    if not dtype.inexact:
        outward |= mid > got  # a shift truncates an integer downward, and a division toward zero
    step = spacing(dtype, np.where(outward, size, np.nextafter(size, 0))) if dtype.inexact else np.ones(len(got))
    step = step.astype(mid.dtype)  # half of float64's smallest step is too small for float64
    return np.asarray(np.where(outward, step, step / 2) if precision.store == "truncate" else step / 2)
