"""The terms of plain sums, as when gradients arrive at the elements that were read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, parts, raw, raw_type
from opconform.conformance.core.weights import NonFinite
from opconform.conformance.judge.answers import Ranges
from opconform.conformance.judge.sums import Screened, Sums
from opconform.oracle import DType, Precision, Shape, Tensor
from opconform.oracle.ball import ONE
from opconform.oracle.bounds import PLAIN_SUM, Term, Totals
from opconform.oracle.evaluate import rounded_sum
from opconform.oracle.precision import Roundoffs


@dataclass(frozen=True)
class PlainSums(Sums):
    """Sums of a real dtype. `plain_sums` takes a complex one too."""

    dtype: DType
    shape: Shape
    count: int  # of the elements that are judged
    targets: Array  # the element that each term belongs to
    terms: Array  # raw
    scheme = PLAIN_SUM

    def held_to(self, precision: Precision) -> Precision:
        return Precision(super().held_to(precision).accumulate)  # it has no weights

    def terms_of(self, k: int, precision: Precision) -> list[Term]:
        return [Term(ONE, value) for value in numbers(self._raw_terms_of(k), self.dtype).tolist()]

    def bits(self, k: int) -> int:
        terms = self._raw_terms_of(k)
        return rounded_sum(self.dtype, Tensor(self.dtype, terms.shape, terms.tobytes()).bits())

    def typical(self) -> Array:
        with np.errstate(all="ignore"):
            return raw(cast(from_numpy(self._added(self._values)), self.dtype))

    def add_up(self, u: Roundoffs) -> tuple[Totals, NonFinite | None]:
        finite = np.isfinite(self._values)
        tame = np.where(finite, self._values, 0)
        mid, size = np.zeros((2, self.count), type(u.arithmetic))
        np.add.at(mid, self.targets, tame.astype(mid.dtype))
        np.add.at(size, self.targets, np.abs(tame).astype(mid.dtype))
        totals = Totals(mid, size, size, self._added(tame != 0), size, self._added(tame != np.rint(tame)))
        if finite.all():
            return totals, None
        count, signs = self._added(~finite), np.where(np.isinf(self._values), np.sign(self._values), 0)
        return totals, NonFinite(self._added(signs), count, count, self._added(np.isnan(self._values)), count)

    def screen(self, got: Array, precision: Precision) -> Screened:
        in_order = self._added(self._values)  # adding in order, in float64, is always legal
        right = (got == in_order) | (np.isnan(got) & np.isnan(in_order))
        if right.all():
            return Screened(~right)
        wrong, doubtful, undecided = super().screen(got, precision)
        return Screened(wrong & ~right, [k for k in doubtful if not right[k]], undecided)

    def is_wild(self) -> Array:
        return np.asarray(self.absolute_sums() >= self.dtype.part.largest)

    def worth_a_ruling(self, doubtful: Sequence[int], wrong: Array) -> Iterator[int]:
        return iter(doubtful)  # each is quick

    def _added(self, values: Array) -> Array:
        return np.bincount(self.targets, values, self.count).astype(np.float64, copy=False)

    def _raw_terms_of(self, k: int) -> Array:
        order, starts = self._grouped
        return np.asarray(self.terms[order[starts[k] : starts[k + 1]]])

    @cached_property
    def _values(self) -> Array:
        with np.errstate(invalid="ignore"):
            return numbers(self.terms, self.dtype).astype(np.float64)

    @cached_property
    def _grouped(self) -> tuple[Array, Array]:
        order = np.argsort(self.targets, kind="stable")
        return order, np.searchsorted(self.targets[order], np.arange(self.count + 1))


@dataclass(frozen=True)
class _ComplexSums(PlainSums):
    """The parts of a complex sum are sums of their own. Its totals and its interval are those of its real part."""

    @cached_property
    def _parts(self) -> PlainSums:
        targets = np.add.outer(2 * self.targets, [0, 1]).ravel()
        terms = parts(self.terms, self.dtype)
        return PlainSums(self.dtype.part, (2 * self.count,), 2 * self.count, targets, terms, assumed=self.assumed)

    def typical(self) -> Array:
        return self._parts.typical().view(raw_type(self.dtype))

    def allowed(self, k: int, precision: Precision) -> list[Ranges]:
        return self._parts.allowed(2 * k, precision) + self._parts.allowed(2 * k + 1, precision)

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        wrong, undecided = self._parts.check(Tensor(self.dtype.part, self._parts.shape, got.data), precision)
        return wrong[::2] | wrong[1::2], undecided

    @cached_property
    def _values(self) -> Array:
        return self._parts._values[::2]


def plain_sums(dtype: DType, shape: Shape, count: int, targets: Array, terms: Array) -> PlainSums:
    return (_ComplexSums if dtype.kind == "complex" else PlainSums)(dtype, shape, count, targets, terms)
