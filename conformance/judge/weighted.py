"""Judges weighted sums. NumPy clears the elements that are plainly right or wrong, and the oracle rules on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import isfinite, prod

import numpy as np

from opconform.conformance.core import sampling, weights
from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, raw, spacing
from opconform.conformance.core.weights import real_for
from opconform.oracle import DType, Precision, Shape, Tensor, bounds
from opconform.oracle.axes import itself
from opconform.oracle.bounds import Term, Totals
from opconform.oracle.evaluate import weighted_bits
from opconform.oracle.filters import Filter
from opconform.oracle.plan import Linear, Operands, Transposed
from opconform.oracle.precision import DEFAULT_PRECISION, Roundoffs, roundoffs
from opconform.oracle.sums import Ruling

_MOST_RULINGS = 8  # once the result is known to be wrong; the elements that are left then count as right
_MOST_COORDINATE_ERROR = 8  # elements, by one rounding


@dataclass(frozen=True)
class Weighted:
    plan: Linear | Transposed
    operands: Operands
    positions: Sequence[int] | None = None  # the elements that are judged, if not all
    assumed: Precision | None = None  # by a fault model, in place of the backend's
    screened: bool = False  # for a fault model the screen is enough, and what it leaves open fits
    _totals: dict[Roundoffs, tuple[Totals, Array | None]] = field(default_factory=dict, init=False, repr=False)

    @property
    def dtype(self) -> DType:
        return self.operands.data.dtype

    @property
    def shape(self) -> Shape:
        return self.plan.output.shape

    def terms_of(self, k: int, precision: Precision) -> list[Term]:
        return self.plan.terms(self._position(k), self.operands, roundoffs(self._held_to(precision), self.dtype))

    def bits(self, k: int) -> int:
        return weighted_bits(self.plan, self._position(k), self.operands)

    def typical(self) -> Array:
        if self.positions is not None:
            return raw(Tensor.from_bits(self.dtype, (), list(map(self.bits, range(len(self.positions))))))
        with np.errstate(all="ignore"):
            totals, wild = self._summed(DEFAULT_PRECISION)
            mid = totals.mid
            if wild is not None:
                rising, falling = _infinities(wild)
                mid = np.where(rising, np.inf, mid) - np.where(falling, np.inf, 0)
                mid[(wild[3] > 0) & (wild[1] > 0)] = np.nan
            if not self.dtype.inexact:
                mid = np.clip(np.rint(mid), self.dtype.lowest, self.dtype.largest)
            return raw(cast(from_numpy(mid.astype(np.float64)), self.dtype))

    def allowed(self, k: int, precision: Precision) -> list[list[tuple[float, float]]]:
        rules = self.terms_of(k, precision), self.plan.scheme, self.dtype, self._held_to(precision)
        others, required = bounds.not_finite(*rules)
        if self.positions is None and self._held_to(precision).non_finite == "plane" and self.is_wild()[k]:
            others = [np.nan, np.inf, -np.inf]
        return [[bounds.legal_range(*rules, self._clipping(precision))] * (not required) + [(x, x) for x in others]]

    def intervals_off(self, k: int, got: float, precision: Precision) -> float | None:
        """The distance from the legal interval, in widths of it. None unless both are finite."""
        terms, precision = self.terms_of(k, precision), self._held_to(precision)
        low, high = bounds.legal_range(terms, self.plan.scheme, self.dtype, precision, self._clipping(precision))
        if not all(map(isfinite, (low, high, got))) or not all(term.is_finite for term in terms) or not (low or high):
            return None
        last_place = float(spacing(self.dtype, np.abs(np.array([high])))[0]) if self.dtype.inexact else 1
        off = max(low - got, got - high) / max(high - low, last_place)
        return off if isfinite(off) else None

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        precision, values = self._held_to(precision), numbers(raw(got), self.dtype)
        if self.is_unbounded(precision):
            return np.zeros(len(values), bool), len(values)
        if self._is_plainly_right(values, precision):
            return np.zeros(len(values), bool), 0
        if self.positions is not None or not len(values):
            wrong, doubtful, undecided = np.zeros(len(values), bool), list(range(len(values))), 0
        else:
            with np.errstate(all="ignore"):
                wrong, doubtful, undecided = self._screen(values, precision)
            if self.operands.coordinates and self.operands.data.count:
                u = roundoffs(precision, self.dtype, real_for(self.dtype))
                undecided += sampling.at_a_jump(self.plan, self.operands, u)
        for done, k in enumerate(() if self.screened or self.assumed else doubtful):
            if done >= _MOST_RULINGS and self.positions is None and wrong.any():
                break
            rules = self.plan.scheme, self.dtype, precision, self._clipping(precision)
            ruling = bounds.rule_on(self.terms_of(k, precision), values[k].item(), *rules)
            wrong[k] = ruling is Ruling.WRONG
            undecided += ruling is Ruling.UNDECIDED
        return wrong, undecided

    def is_unbounded(self, precision: Precision) -> bool:
        """Whether the declared coordinates are off by dozens of elements, so that any value is legal."""
        coordinates = precision.coordinate(self.dtype)
        return (
            coordinates.width < 32 and self.longest_sampled_axis() > _MOST_COORDINATE_ERROR * 2**coordinates.precision
        )

    def longest_sampled_axis(self) -> int:
        """Returns the size of the longest input axis along which coordinates are worked out, or 0 if there is none."""
        if self.operands.coordinates:
            return max((self.operands.primal or self.plan.base.input).shape[2:])
        return max((axis.size for axis in self.plan.axes if isinstance(axis.weighting, Filter)), default=0)

    def interval(self, precision: Precision) -> tuple[Array, Array]:
        """The middle and the radius of each element's finite terms, before the result is stored."""
        totals, precision = self._summed(precision)[0], self._held_to(precision)
        radius = bounds.radius(totals, self.plan.scheme, self.dtype, precision, real_for(self.dtype))
        return totals.mid, radius + float(self._clipping(precision)) if precision.intermediates else radius

    def _is_plainly_right(self, got: Array, precision: Precision) -> bool:
        """A quick first look, in float64 and at a radius that leaves out the additions, which clears most results."""
        scheme, dtype = self.plan.scheme, self.dtype
        if self.positions is not None or self.operands.coordinates or not scheme.interpolates or not len(got):
            return False
        if self.assumed or not self.operands.data.count or precision.coordinate(dtype).size == 8:
            return False
        with np.errstate(all="ignore"):
            u = roundoffs(precision, dtype, float)
            mid, size, magnitude = weights.summed(self.plan, self.operands, u, _plain_layers)
            error = np.abs(got - mid)
            # Our own result is a legal one, and has lost far less than this much to rounding.
            room = magnitude * (1 - 2.0**-40 + 2 * scheme.passes * u.arithmetic) - size
            unclear = np.flatnonzero(~((error <= room * 0.999) | (error == 0)))
            if dtype.size >= 4 or not len(unclear):
                return not len(unclear) and bool(np.isfinite(magnitude).all())
            rounding = _rounding(dtype, got[unclear], mid[unclear], precision)
            return bool((error[unclear] < room[unclear] * 0.999 + rounding).all() and np.isfinite(magnitude).all())

    def absolute_sums(self) -> Array:
        """Of each element's finite terms."""
        return np.asarray(self._summed(DEFAULT_PRECISION)[0][1], float)

    def is_wild(self) -> Array:
        """Marks the elements that something other than rounding may change: an infinity, NaN or an overflow."""
        reach = self._summed(DEFAULT_PRECISION)[0].reach
        return self._in_wild_plane(reach > bounds.overflow_from(self.plan.scheme, self.dtype, DEFAULT_PRECISION))

    def _held_to(self, precision: Precision) -> Precision:
        precision = self.assumed or precision
        return precision._replace(store="truncate") if getattr(self.plan, "may_truncate", False) else precision

    def _position(self, k: int) -> int:
        return k if self.positions is None else self.positions[k]

    def _clipping(self, precision: Precision) -> Fraction:
        if self.dtype.inexact or not precision.intermediates:
            return Fraction(0)
        values = numbers(raw(self.operands.data), self.dtype)
        return bounds.clipping(self.plan.scheme, self.dtype, precision, int(values.min()), int(values.max()))

    def _summed(self, precision: Precision) -> tuple[Totals, Array | None]:
        """Over the finite terms, and over the others if there are any."""
        u = roundoffs(self._held_to(precision), self.dtype, real_for(self.dtype))
        if u not in self._totals:
            finite = []

            def finite_layers(values: Array, factors: Array | None = None) -> Array:
                finite.append(np.isfinite(values).all())
                layers = _finite_layers(values if finite[0] else np.where(np.isfinite(values), values, 0))
                if factors is not None:
                    layers[4] = np.maximum(layers[4], np.where(np.isfinite(values), factors, 0))
                return layers

            if not prod(self.shape) or not self.operands.data.count:
                return Totals(*np.zeros((5, prod(self.shape)))), None
            summed = sampling.summed if self.operands.coordinates else weights.summed
            totals = Totals(*summed(self.plan, self.operands, u, finite_layers))
            self._totals[u] = totals, None if finite[0] else summed(self.plan, self.operands, u, _wild_layers)
        return self._totals[u]

    def _in_wild_plane(self, overflowing: Array | bool = False) -> Array:
        """Marks the elements whose plane holds an infinity, a NaN or one of the `overflowing` elements."""
        mixed = tuple(k for k, axis in enumerate(self.plan.axes) if axis.reads is not itself)
        along = None if self.plan.input.blocked else mixed  # a plan over flat positions has one plane
        wild = np.broadcast_to(overflowing, prod(self.shape)).reshape(self.shape).any(along, keepdims=True)
        for tensor in (self.operands.data, self.operands.primal)[: 1 + self.plan.scheme.multiplies]:
            assert tensor is not None
            wild = wild | ~np.isfinite(numbers(raw(tensor), self.dtype)).reshape(tensor.shape).all(along, keepdims=True)
        return np.broadcast_to(wild, self.shape).ravel()

    def _screen(self, got: Array, precision: Precision) -> tuple[Array, list[int], int]:
        """Marks the elements that are surely wrong, lists those that need a ruling, and counts the undecided ones."""
        dtype, scheme = self.dtype, self.plan.scheme
        (totals, wild), (mid, radius) = self._summed(precision), self.interval(precision)
        doubt = _doubt(mid.dtype, precision.accumulator(dtype))
        saturates = not dtype.inexact or precision.store == "truncate"
        error = np.abs(got - (np.clip(mid, dtype.lowest, dtype.largest) if saturates else mid))
        if saturates:  # past the end of the dtype, only its end is within the radius of the true value
            error = np.where(error == 0, 0, np.abs(got - mid))
        right = error <= radius * (1 - doubt)
        if wild is None and right.all():
            return ~right, [], 0
        rounding = _rounding(dtype, got, mid, precision)
        right |= error < radius * (1 - doubt) + rounding
        if wild is None and right.all():
            return ~right, [], 0

        wrong = error > radius * (1 + doubt) + rounding
        strange = ~np.isfinite(got)
        # Past this, a result is stored as an infinity.
        limit = mid.dtype.type(dtype.largest) * (1 + 2.0**-dtype.precision)
        right |= strange & (mid * np.sign(got) + radius * (1 - doubt) > limit * (1 + 2.0**-dtype.precision))
        reach = totals.reach / bounds.overflow_from(scheme, dtype, precision)
        wrong = np.where(strange, (reach < 0.999) & ~(mid * np.sign(got) + radius * (1 + doubt) > limit * 0.999), wrong)
        open_ = strange & (reach > 1.001)
        if wild is not None and scheme.multiplies:
            open_ = (open_ | (strange & (wild[4] > 0))) & ((got != got) | (wild[3] == 0))
            right &= wild[1] == 0
            wrong = np.where(strange, wrong & (wild[4] == 0), wrong | (2 * wild[1] > 1.001 * wild[2]))
        elif wild is not None:
            touched, (rising, falling), nans = wild[4] > 0, _infinities(wild), wild[3] > 0
            opposed = rising & falling & (not scheme.interpolates)
            as_nan = touched if scheme.interpolates else nans | opposed
            as_infinity = np.where(got > 0, rising, falling) & ~nans & ~opposed
            right = np.where(strange, np.where(got != got, as_nan, as_infinity), False) | (right & (wild[1] == 0))
            wrong = np.where(strange, wrong & ~touched, wrong | (2 * wild[1] > 1.001 * wild[2]))
            open_ = (open_ & ((got != got) | ~(nans | opposed))) | (right & touched & ~nans & scheme.interpolates)
        if precision.non_finite == "plane" and np.count_nonzero(spread := strange & ~right):
            open_ |= spread & self._in_wild_plane(reach > 0.999)
        right |= open_
        return wrong & ~right, np.flatnonzero(~(right | wrong)).tolist(), int(np.count_nonzero(open_))


def _plain_layers(values: Array) -> Array:
    return np.stack([values, sizes := np.abs(values), sizes])


def _finite_layers(values: Array) -> Array:
    layers = np.empty((5, *values.shape), values.dtype)
    layers[0], layers[1:], layers[3] = values, np.abs(values), values != 0
    return layers


def _wild_layers(values: Array, factors: Array | None = None) -> Array:
    """The signs of the infinities, then marks for all that is not finite, except that the fourth marks only NaN."""
    layers = np.empty((5, *values.shape), values.dtype)
    layers[0], layers[1:] = np.where(np.isinf(values), np.sign(values), 0), ~np.isfinite(values)
    layers[3] = values != values
    return layers


def _infinities(wild: Array) -> tuple[Array, Array]:
    """Marks the elements with a term of +inf, and those with one of -inf. It holds only for those without a NaN."""
    least = wild[1] * 1e-9
    return wild[1] + wild[0] > least, wild[1] - wild[0] > least


def _doubt(working: np.dtype[np.floating], accumulator: DType) -> float:
    """The share of a radius that our own rounding may have used."""
    return 32 * float(np.finfo(working).eps) * 2.0 ** max(accumulator.precision, 24)


def _rounding(dtype: DType, got: Array, mid: Array, precision: Precision) -> Array:
    """How far from `got`, on the side of `mid`, a number may lie and be stored as `got`."""
    size = np.abs(got).astype(np.float64)
    outward = (mid * np.sign(got) > size) | (size == 0)
    if not dtype.inexact:
        outward |= mid > got  # a shift truncates an integer downward, and a division toward zero
    step = spacing(dtype, np.where(outward, size, np.nextafter(size, 0))) if dtype.inexact else np.ones(len(got))
    return np.asarray(np.where(outward, step, step / 2) if precision.store == "truncate" else step / 2)
