"""Judges sums. NumPy clears the elements that are plainly right or wrong, and the oracle rules on the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opconform.conformance.arrays import Array, numbers, raw
from opconform.oracle import DType, Shape, Tensor
from opconform.oracle.sums import Ruling, accumulator_for, rounded_sum, rule_on


@dataclass(frozen=True)
class Sums:
    dtype: DType
    shape: Shape
    count: int  # of the elements that are judged
    targets: Array  # the element that each term belongs to
    terms: Array  # raw
    accumulator: DType | None = None  # set by a rival rule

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

    def accumulator_if(self, storage: bool) -> DType:
        return self.accumulator or (self.dtype.part if storage else accumulator_for(self.dtype))

    def check(self, got: Tensor, storage: bool = False) -> tuple[Array, int]:
        """Marks the wrong elements, and counts the undecided ones. `storage` allows sums in the dtype itself."""
        part, accumulator = self.dtype.part, self.accumulator_if(storage)
        width = self.dtype.size // part.size
        wrong, undecided = np.zeros(self.count, bool), 0
        with np.errstate(all="ignore"):
            terms, results = numbers(self.terms, self.dtype), numbers(raw(got), self.dtype)
            for lane in range(width):
                values = results[lane::width].astype(np.float64)
                right, hopeless = _screen(
                    part, accumulator, self.targets, terms[lane::width].astype(np.float64), values
                )
                wrong |= hopeless
                for position in (~(right | hopeless)).nonzero()[0].tolist():
                    own = numbers(self.terms_of(position), self.dtype)[lane::width].tolist()
                    ruling = rule_on(part, own, float(values[position]), accumulator)
                    wrong[position] |= ruling is Ruling.WRONG
                    undecided += ruling is Ruling.UNDECIDED
        return wrong, undecided

    @cached_property
    def _grouped(self) -> tuple[Array, Array]:
        order = np.argsort(self.targets, kind="stable")
        return order, np.searchsorted(self.targets[order], np.arange(self.count + 1))


def _screen(dtype: DType, accumulator: DType, targets: Array, terms: Array, got: Array) -> tuple[Array, Array]:
    """The elements that the oracle would surely call right, and those that it would surely call wrong."""
    count = len(got)
    total = np.bincount(targets, terms, count).astype(np.float64)
    right = (got == total) | (np.isnan(got) & np.isnan(total))  # adding in order, in float64, is always legal
    if np.count_nonzero(right) == count:
        return right, ~right

    magnitude = np.bincount(targets, np.abs(terms), count)
    if dtype.size == 8:
        total = np.zeros(count, np.longdouble)
        np.add.at(total, targets, terms.astype(np.longdouble))
    roundoff = 2.0**-accumulator.precision
    addends = np.bincount(targets, terms != 0, count)
    slack = np.maximum(addends - 1, 0) * roundoff * magnitude
    slack[(magnitude <= 1 / roundoff) & (np.bincount(targets, terms != np.rint(terms), count) == 0)] = 0
    doubt = 4 * float(np.finfo(total.dtype).eps) / roundoff  # how much of the slack `total` may have used itself

    smallest = 2.0**dtype.least_exponent

    def spacing(size: Array) -> Array:
        exponent = np.frexp(np.maximum(size, smallest))[1]
        return np.asarray(np.maximum(np.ldexp(1.0, exponent - dtype.precision), smallest))

    # At a power of two, the neighbour towards zero is the nearer one.
    error, near, far = np.abs(got - total), spacing(np.nextafter(np.abs(got), 0)), spacing(np.abs(got))
    right |= np.isfinite(magnitude) & (error < slack * max(1 - doubt, 0) + near / 2)
    finite = np.bincount(targets, np.where(np.isfinite(terms), np.abs(terms), 0), count)
    tame = finite * (1 + addends * roundoff) < min(dtype.largest, accumulator.largest) * 0.9
    within = np.isfinite(total) & (error <= slack * (1 + doubt) + far / 2)
    return right, ~right & tame & ~within
