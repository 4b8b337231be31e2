"""The right answer to a case, in a form that can say which elements of a result are wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from opconform.conformance.core.arrays import Array, is_nan, parts, raw, raw_type, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.sampling import check_coordinates
from opconform.conformance.judge.sums import Sums
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import DType, Plan, Precision, Shape, Tensor
from opconform.oracle.dtypes import INT64
from opconform.oracle.plan import NOWHERE, Linear, Selection, Transposed


class Expected(Protocol):
    """What one result may hold. Elements are counted among those that are judged."""

    @property
    def dtype(self) -> DType: ...

    @property
    def shape(self) -> Shape: ...

    def bits(self, k: int) -> int:
        """The oracle's own answer for one element."""

    def typical(self) -> Array:
        """The raw elements of one result that is right."""

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        """Marks the wrong elements, and counts the undecided ones."""


ExpectedResults = dict[str, Expected]


@dataclass(frozen=True)
class Exact:
    """Elements that must match bit for bit, except that any NaN matches any NaN."""

    dtype: DType
    shape: Shape
    elements: Array  # raw and flat
    free: Array | None = None  # marks the elements on which a fault model is silent

    @classmethod
    def of(cls, tensor: Tensor) -> "Exact":
        return cls(tensor.dtype, tensor.shape, raw(tensor))

    def bits(self, k: int) -> int:
        return int.from_bytes(self.elements[k : k + 1].tobytes(), "little")

    def typical(self) -> Array:
        return self.elements

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        if got.data == self.elements.tobytes():
            return np.zeros(len(self.elements), bool), 0
        part = self.dtype.part
        ours, theirs = parts(self.elements, self.dtype), parts(raw(got), self.dtype)
        wrong = (ours != theirs) & ~(is_nan(ours, part) & is_nan(theirs, part))
        wrong = wrong.reshape(len(self.elements), self.dtype.size // part.size).any(axis=1)
        return wrong if self.free is None else wrong & ~self.free, 0


@dataclass(frozen=True)
class OneOf:
    """Each element is one of those that arrive at it, or zero if none does."""

    dtype: DType
    shape: Shape
    count: int
    targets: Array  # the element that each candidate arrives at
    candidates: Array  # raw

    def options(self, k: int) -> Array:
        arriving: Array = self.candidates[self.targets == k]
        return arriving if len(arriving) else np.zeros(1, arriving.dtype)

    def bits(self, k: int) -> int:
        return int.from_bytes(self.options(k)[-1:].tobytes(), "little")

    def typical(self) -> Array:
        elements = np.zeros(self.count, self.candidates.dtype)
        elements.put(self.targets, self.candidates)
        return elements

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        wrong = Exact(self.dtype, self.shape, self.typical()).check(got, precision)[0]
        at_targets = with_raw(got, raw(got)[self.targets])
        lost = Exact(self.dtype, self.shape, self.candidates).check(at_targets, precision)[0]
        wrong[self.targets[~lost]] = False
        return wrong, len(np.unique(self.targets[lost & ~wrong[self.targets]]))


def expected(case: Case, positions: Sequence[int] | None = None) -> ExpectedResults:
    """The oracle's answers; with `positions`, for those elements of each result alone."""
    if isinstance(case.base, Linear):
        return weighted(case, case.base, positions)
    return following(case, case.base, case.sources) if positions is None else _sampled(case, positions)


def weighted(case: Case, base: Linear, positions: Sequence[int] | None = None) -> ExpectedResults:
    """The results that follow if `base` were the case's."""
    check_coordinates(case)
    first, results = case.plan if base is case.base else base.transposed() if case.transposed else base, {}
    for name in case.op.results:
        plan = case.op.plan_of(name, first)
        assert isinstance(plan, Linear | Transposed)
        results[name] = Weighted(plan, case.operands, positions, screened=base is not case.base)
    return dict(results)


def following(case: Case, base: Plan, sources: Array) -> ExpectedResults:
    """The results that follow if each output of `base` is a copy of the element at `sources`."""
    if not case.transposed:  # NOWHERE is the last element, here the fill
        fill = base.fill.to_bytes(case.dtype.size, "little")
        return _gathered(
            case, base, np.frombuffer(case.primary.data + fill, raw_type(case.dtype)).take(sources), sources
        )
    targets, terms = sources, raw(case.primary)
    if np.count_nonzero(lost := sources == NOWHERE):
        targets, terms = sources[~lost], terms[~lost]
    return _scattered(case, base.input.shape, base.inputs, targets, terms)


def as_tensor(answer: Expected) -> Tensor:
    return Tensor(
        answer.dtype, answer.shape, answer.rounded() if isinstance(answer, Sums) else answer.typical().tobytes()
    )


def _gathered(case: Case, plan: Plan, moved: Array, sources: Array) -> ExpectedResults:
    results: ExpectedResults = {case.op.results[0]: Exact(case.dtype, plan.output.shape, moved)}
    if name := case.op.index_result:
        results[name] = Exact(INT64, plan.output.shape, (sources % plan.plane).view(np.uint64))
    return results


def _scattered(case: Case, shape: Shape, count: int, targets: Array, terms: Array) -> ExpectedResults:
    name, combines = case.op.results[0], case.op.combines
    if combines == "sum":
        return {name: Sums(case.dtype, shape, count, targets, terms)}
    arrivals = OneOf(case.dtype, shape, count, targets, terms)
    return {name: arrivals if combines == "any" else Exact(case.dtype, shape, arrivals.typical())}


def _sampled(case: Case, positions: Sequence[int]) -> ExpectedResults:
    plan, operands = case.plan, case.operands

    def packed(places: Sequence[int]) -> Array:
        bits = [plan.fill if place == NOWHERE else case.primary.at(place) for place in places]
        return raw(Tensor.from_bits(case.dtype, (len(bits),), bits))

    if isinstance(plan, Selection):
        sources = [plan.source(position, operands) for position in positions]
        return _gathered(case, plan, packed(sources), np.array(sources, np.int64))
    reads = [plan.reads(position, operands) for position in positions]
    targets = np.repeat(np.arange(len(reads)), list(map(len, reads)))
    return _scattered(case, plan.output.shape, len(reads), targets, packed([k for each in reads for k in each]))
