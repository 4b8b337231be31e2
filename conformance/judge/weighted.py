"""The terms of weighted sums, which a plan gives: along each axis, or at coordinates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import isfinite, prod

import numpy as np

from opconform.conformance.core import sampling, weights
from opconform.conformance.core.arrays import Array, numbers, raw, spacing
from opconform.conformance.core.weights import Layers, NonFinite, real_for
from opconform.conformance.judge.sums import Screened, Sums, rounding_slack
from opconform.oracle import Precision, Tensor, bounds
from opconform.oracle.axes import itself
from opconform.oracle.bounds import Scheme, Term, Totals
from opconform.oracle.evaluate import weighted_bits
from opconform.oracle.filters import Filter
from opconform.oracle.plan import Linear, Operands, Plan, Transposed
from opconform.oracle.precision import Roundoffs, roundoffs
from opconform.oracle.sampling import Sampled, Slopes

_MOST_COORDINATE_ERROR = 8  # elements, by one rounding


@dataclass(frozen=True)
class Weighted(Sums):
    """The sums of a plan whose weights are fixed along each axis. `weighted_sums` also takes one that samples."""

    plan: Linear | Transposed
    operands: Operands
    positions: Sequence[int] | None = None  # the elements that are judged, if not all
    screened: bool = False  # for a fault model the screen is enough, and what it leaves open fits

    def __post_init__(self) -> None:
        vars(self).update(dtype=self.operands.data.dtype, shape=self.plan.output.shape)

    @property
    def scheme(self) -> Scheme:
        return self.plan.scheme

    def held_to(self, precision: Precision) -> Precision:
        precision = super().held_to(precision)
        return precision._replace(store="truncate") if getattr(self.plan, "may_truncate", False) else precision

    def widening(self, precision: Precision) -> Fraction:
        if self.dtype.inexact or not precision.intermediates:
            return Fraction(0)
        values = numbers(raw(self.operands.data), self.dtype)
        return bounds.clipping(self.scheme, self.dtype, precision, int(values.min()), int(values.max()))

    def terms_of(self, k: int, precision: Precision) -> list[Term]:
        return self.plan.terms(self._position(k), self.operands, roundoffs(self.held_to(precision), self.dtype))

    def bits(self, k: int) -> int:
        return weighted_bits(self.plan, self._position(k), self.operands)

    def typical(self) -> Array:
        if self.positions is None:
            return super().typical()
        return raw(Tensor.from_bits(self.dtype, (), list(map(self.bits, range(len(self.positions))))))

    def intervals_off(self, k: int, got: float, precision: Precision) -> float | None:
        """Returns the distance from the legal interval, in widths of it, or None unless both are finite."""
        element = self.element(k, precision)
        low, high = element.legal_range
        finite = all(map(isfinite, (low, high, got))) and all(term.is_finite for term in element.terms)
        if not finite or low == high == 0:
            return None
        last_place = float(spacing(self.dtype, np.abs(np.array([high])))[0]) if self.dtype.inexact else 1
        off = max(low - got, got - high) / max(high - low, last_place)
        return off if isfinite(off) else None

    def is_unbounded(self, precision: Precision) -> bool:
        """Whether the declared coordinates are off by dozens of elements, so that any value is legal."""
        narrow = precision.coordinate(self.dtype)
        return narrow.width < 32 and self.longest_sampled_axis() > _MOST_COORDINATE_ERROR * 2**narrow.precision

    def longest_sampled_axis(self) -> int:
        """Returns the size of the longest input axis along which coordinates are worked out, or 0 if there is none."""
        return max((axis.size for axis in self.plan.axes if isinstance(axis.weighting, Filter)), default=0)

    def screen(self, got: Array, precision: Precision) -> Screened:
        none_wrong = np.zeros(len(got), bool)
        if self.is_unbounded(precision):
            return Screened(none_wrong, undecided=len(got))
        if self.positions is not None:
            return Screened(none_wrong, range(len(got)))
        return Screened(none_wrong) if self._is_plainly_right(got, precision) else super().screen(got, precision)

    def worth_a_ruling(self, doubtful: Sequence[int], wrong: Array) -> Iterator[int]:
        if self.screened or self.assumed:
            return iter(())
        return super().worth_a_ruling(doubtful, wrong) if self.positions is None else iter(doubtful)

    def add_up(self, u: Roundoffs) -> tuple[Totals, NonFinite | None]:
        if not prod(self.shape) or not self.operands.data.count:
            return Totals(*np.zeros((5, prod(self.shape)))), None
        totals = Totals(*self._summed(u, _finite_layers))
        finite = all(np.isfinite(numbers(raw(each), each.dtype)).all() for each in self._factors())
        return totals, None if finite else NonFinite(*self._summed(u, _non_finite_layers))

    def may_be_spread_to(self, k: int) -> bool:
        return self.positions is None and super().may_be_spread_to(k)

    def in_wild_plane(self, overflowing: Array) -> Array:
        mixed = tuple(k for k, axis in enumerate(self.plan.axes) if axis.reads is not itself)
        along = None if self.plan.input.blocked else mixed  # a plan over flat positions has one plane
        wild = overflowing.reshape(self.shape).any(along, keepdims=True)
        for tensor in self._factors():
            wild = wild | ~np.isfinite(numbers(raw(tensor), self.dtype)).reshape(tensor.shape).all(along, keepdims=True)
        return np.broadcast_to(wild, self.shape).ravel()

    def _factors(self) -> list[Tensor]:
        return [self.operands.data]

    def _summed(self, u: Roundoffs, layers: Layers) -> Array:
        return weights.summed(self.plan, self.operands, u, layers)

    def _position(self, k: int) -> int:
        return k if self.positions is None else self.positions[k]

    def _is_plainly_right(self, got: Array, precision: Precision) -> bool:
        """Clears most results at a quick first look, in float64, at a radius without the additions."""
        scheme, dtype = self.scheme, self.dtype
        in_float64 = precision.coordinate(dtype).size == 8
        if not scheme.interpolates or self.assumed or not self.operands.data.count or in_float64:
            return False
        u = roundoffs(precision, dtype, float)
        mid, size, magnitude = self._summed(u, _plain_layers)
        error = np.abs(got - mid)
        # Our own result is a legal one, and has lost far less than this much to rounding.
        room = 0.999 * (magnitude * (1 - 2.0**-40 + 2 * scheme.passes * u.arithmetic) - size)
        unclear = np.flatnonzero(~((error <= room) | (error == 0)))
        if not np.isfinite(magnitude).all() or (len(unclear) and dtype.size >= 4):
            return False
        if not len(unclear):
            return True
        slack = rounding_slack(dtype, got[unclear], mid[unclear], precision)
        return bool((error[unclear] < room[unclear] + slack).all())


class _Samples(Weighted):
    def longest_sampled_axis(self) -> int:
        return max(self.plan.base.input.shape[2:])

    def screen(self, got: Array, precision: Precision) -> Screened:
        screened = super().screen(got, precision)
        if self.is_unbounded(precision) or self.positions is not None or not self.operands.data.count:
            return screened
        u = roundoffs(precision, self.dtype, real_for(self.dtype))
        jumps = sampling.count_at_jumps(self.plan, self.operands, u)
        return screened._replace(undecided=screened.undecided + jumps)

    def _factors(self) -> list[Tensor]:
        image = [self.operands.named[self.plan.image]] if isinstance(self.plan, Slopes) else []
        return [self.operands.data, *image]

    def _summed(self, u: Roundoffs, layers: Layers) -> Array:
        return sampling.summed(self.plan, self.operands, u, layers)

    def _is_plainly_right(self, got: Array, precision: Precision) -> bool:
        return False


def weighted_sums(
    plan: Plan, operands: Operands, positions: Sequence[int] | None = None, screened: bool = False
) -> Weighted:
    assert isinstance(plan, Linear | Transposed)
    kind = _Samples if isinstance(plan.base, Sampled) else Weighted
    return kind(plan, operands, positions, screened)


def _plain_layers(values: Array) -> Array:
    return np.stack([values, sizes := np.abs(values), sizes])


def _finite_layers(values: Array, factors: Array | None = None) -> Array:
    """Returns the layers of `Totals`. Where the values are products, `factors` adds up their factors' sizes."""
    finite = np.isfinite(values)
    values = values if finite.all() else np.where(finite, values, 0)
    layers = np.empty((5, *values.shape), values.dtype)
    layers[0], layers[1:] = values, np.abs(values)
    layers[3] = values != 0
    if factors is not None:
        layers[4] += np.where(finite, factors, 0)
    return layers


def _non_finite_layers(values: Array, factors: Array | None = None) -> Array:
    layers = np.empty((5, *values.shape), values.dtype)
    layers[0], layers[1:] = np.where(np.isinf(values), np.sign(values), 0), ~np.isfinite(values)
    layers[3] = values != values
    return layers
