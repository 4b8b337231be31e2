"""Judges sums. NumPy clears the elements that are plainly right or wrong, and the oracle rules on the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, raw, raw_type, real_parts, spacing
from opconform.oracle import DType, Precision, Shape, Tensor
from opconform.oracle.sums import Ruling, legal_range, rounded_sum, rule_on


@dataclass(frozen=True)
class Sums:
    dtype: DType
    shape: Shape
    count: int  # of the elements that are judged
    targets: Array  # the element that each term belongs to
    terms: Array  # raw
    accumulator: DType | None = None  # assumed by a fault model, in place of the backend's

    def terms_of(self, position: int) -> Array:
        order, bounds = self._grouped
        result: Array = self.terms[order[bounds[position] : bounds[position + 1]]]
        return result

    def bits(self, position: int) -> int:
        """The exact sum, rounded once."""
        terms = self.terms_of(position)
        return rounded_sum(self.dtype, Tensor(self.dtype, terms.shape, terms.tobytes()).bits())

    def rounded(self) -> bytes:
        return Tensor.from_bits(self.dtype, (self.count,), [self.bits(i) for i in range(self.count)]).data

    def typical(self) -> Array:
        """The raw elements of one result that is right, and quick to find: the sums in float64."""
        lanes = self.dtype.size // self.dtype.part.size
        with np.errstate(all="ignore"):
            terms = numbers(self.terms, self.dtype).reshape(-1, lanes)
            totals = np.stack([np.bincount(self.targets, lane, self.count) for lane in terms.T], 1)
            return raw(cast(from_numpy(totals.astype(np.float64)), self.dtype.part)).view(raw_type(self.dtype))

    def allowed(self, k: int, precision: Precision) -> list[list[tuple[float, float]]]:
        part, terms = self.dtype.part, numbers(self.terms_of(k), self.dtype).tolist()
        lanes = self.dtype.size // part.size
        return [[legal_range(part, terms[lane::lanes], precision.accumulator(part))] for lane in range(lanes)]

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        part, accumulator = self.dtype.part, self.accumulator or precision.accumulator(self.dtype)
        lanes = self.dtype.size // part.size  # the parts of a complex sum are sums of their own
        targets = self.targets if lanes == 1 else np.array([2 * self.targets, 2 * self.targets + 1]).ravel("F")
        with np.errstate(all="ignore"):
            terms = numbers(self.terms, self.dtype).astype(np.float64)
            values = numbers(raw(got), self.dtype).astype(np.float64)
            wrong, doubtful = _screen(part, accumulator, targets, terms, values)
            undecided = 0
            for index in doubtful:
                own = numbers(self.terms_of(index // lanes), self.dtype)[index % lanes :: lanes].tolist()
                ruling = rule_on(part, own, float(values[index]), accumulator)
                wrong[index] = ruling is Ruling.WRONG
                undecided += ruling is Ruling.UNDECIDED
        return wrong if lanes == 1 else wrong[::2] | wrong[1::2], undecided

    def interval(self, precision: Precision) -> tuple[Array, Array]:
        """Returns the middle and the radius of each element's finite terms. A complex one goes by its real part."""
        roundoff, terms = 2.0 ** -precision.accumulator(self.dtype).precision, self._finite_terms()
        size = self.absolute_sums()
        whole = np.bincount(self.targets, terms != np.rint(terms), self.count) == 0
        additions = np.maximum(np.bincount(self.targets, terms != 0, self.count) - 1, 0)
        radius = np.where(whole & (size <= 1 / roundoff), 0, additions * roundoff * size)
        return np.bincount(self.targets, terms, self.count), radius

    def absolute_sums(self) -> Array:
        return np.bincount(self.targets, np.abs(self._finite_terms()), self.count)

    def _finite_terms(self) -> Array:
        terms = real_parts(self.terms, self.dtype)
        return np.where(np.isfinite(terms), terms, 0)

    @cached_property
    def _grouped(self) -> tuple[Array, Array]:
        order = np.argsort(self.targets, kind="stable")
        return order, np.searchsorted(self.targets[order], np.arange(self.count + 1))


def _screen(dtype: DType, accumulator: DType, targets: Array, terms: Array, got: Array) -> tuple[Array, list[int]]:
    """Marks the elements that the oracle would surely call wrong, and lists those that need its ruling."""
    count = len(got)
    total: Array = np.bincount(targets, terms, count).astype(np.float64, copy=False)  # integers if there are no terms
    unclear = got != total  # adding in order, in float64, is always legal
    if not np.count_nonzero(unclear):
        return unclear, []
    unclear &= (got == got) | (total == total)
    if not np.count_nonzero(unclear):
        return unclear, []

    magnitude = np.bincount(targets, np.abs(terms), count)
    if dtype.size == 8:
        total = np.zeros(count, np.longdouble)
        np.add.at(total, targets, terms.astype(np.longdouble))
    roundoff = 2.0**-accumulator.precision
    addends = np.bincount(targets, terms != 0, count)
    slack = np.maximum(addends - 1, 0) * roundoff * magnitude
    slack[(magnitude <= 1 / roundoff) & (np.bincount(targets, terms != np.rint(terms), count) == 0)] = 0
    doubt = 4 * float(np.finfo(total.dtype).eps) / roundoff  # how much of the slack `total` may have used itself

    # At a power of two, the neighbour towards zero is the nearer one.
    size, error = np.abs(got), np.abs(got - total)
    near = spacing(dtype, np.nextafter(size, 0))
    unclear &= ~(np.isfinite(magnitude) & (error < slack * max(1 - doubt, 0) + near / 2))
    if not np.count_nonzero(unclear):
        return unclear, []

    overflow = dtype.largest * (1 + 2.0 ** (1 - dtype.precision))
    unclear &= ~((size == np.inf) & (total * np.sign(got) > overflow))
    finite = np.bincount(targets, np.where(np.isfinite(terms), np.abs(terms), 0), count)
    tame = finite * (1 + addends * roundoff) < min(dtype.largest, accumulator.largest) * 0.9
    within = np.isfinite(total) & (error <= slack * (1 + doubt) + spacing(dtype, size) / 2)
    wrong = unclear & tame & ~within
    return wrong, np.flatnonzero(unclear & ~wrong).tolist()
