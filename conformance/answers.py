"""The right answer to a case, in a form that can say which elements of a result are wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from opconform.conformance import bulk
from opconform.conformance.arrays import Array, is_nan, parts, raw, raw_type
from opconform.conformance.case import Case
from opconform.conformance.sums import Sums
from opconform.oracle import DType, Plan, Shape, Tensor
from opconform.oracle.dtypes import INT64
from opconform.oracle.pointwise import Pointwise


@dataclass(frozen=True)
class Moves:
    """Elements that must match bit for bit, except that any NaN matches any NaN."""

    dtype: DType
    shape: Shape
    elements: Array  # raw and flat
    free: Array | None = None  # marks the elements on which a rival rule is silent

    @classmethod
    def of(cls, tensor: Tensor) -> "Moves":
        return cls(tensor.dtype, tensor.shape, raw(tensor))

    @property
    def data(self) -> bytes:
        return self.elements.tobytes()

    def bits(self, position: int) -> int:
        return int.from_bytes(self.elements[position : position + 1].tobytes(), "little")

    def typical(self) -> Array:
        """The raw elements of one result that is right."""
        return self.elements

    def check(self, got: Tensor, storage: bool = False) -> tuple[Array, int]:
        """Marks the wrong elements, and counts the undecided ones."""
        if got.data == self.data:
            return np.zeros(len(self.elements), bool), 0
        part = self.dtype.part
        ours, theirs = parts(self.elements, self.dtype), parts(raw(got), self.dtype)
        wrong = (ours != theirs) & ~(is_nan(ours, part) & is_nan(theirs, part))
        wrong = wrong.reshape(len(self.elements), self.dtype.size // part.size).any(axis=1)
        return wrong if self.free is None else wrong & ~self.free, 0


Answer = Moves | Sums
Answers = dict[str, Answer]


def answers(case: Case, positions: Sequence[int] | None = None) -> Answers:
    """The oracle's answers; with `positions`, for those elements of each result alone."""
    if positions is not None:
        return _sampled(case, positions)
    return following(case, case.plan, case.sources)


def following(case: Case, plan: Plan, sources: Array) -> Answers:
    """The results that follow if each output is a copy of the input element at `sources`."""
    dtype = case.dtype
    if not case.op.forward:  # NOWHERE is the last element, here the fill
        elements = np.frombuffer(case.first.data + plan.fill.to_bytes(dtype.size, "little"), raw_type(dtype))
        return _forward(case, plan, elements.take(sources), sources)
    if case.op.sums:
        targets, terms = sources, raw(case.first)
        if np.count_nonzero(lost := sources == bulk.NOWHERE):
            targets, terms = sources[~lost], terms[~lost]
        return {"grad_input": Sums(dtype, case.shape, prod(case.shape), targets, terms)}
    moved = np.zeros(prod(case.shape) + 1, raw_type(dtype))  # and here a spare one
    moved.put(sources, raw(case.first))
    return {"grad_input": Moves(dtype, case.shape, moved[:-1])}


def as_tensor(answer: Answer) -> Tensor:
    data = answer.data if isinstance(answer, Moves) else answer.rounded()
    return Tensor(answer.dtype, answer.shape, data)


def _forward(case: Case, plan: Plan, moved: Array, sources: Array) -> Answers:
    results: Answers = {"output": Moves(case.dtype, plan.output.shape, moved)}
    if case.op.selects:
        results["indices"] = Moves(INT64, plan.output.shape, (sources % plan.plane).view(np.uint64))
    return results


def _sampled(case: Case, positions: Sequence[int]) -> Answers:
    oracle, dtype, first = Pointwise(case.plan, case.inputs), case.dtype, case.first

    def packed(bits: Sequence[int]) -> Array:
        return raw(Tensor.from_bits(dtype, (len(bits),), bits))

    if not case.op.forward:
        sources = [oracle.source(position) for position in positions]
        moved = packed([case.plan.fill if source == bulk.NOWHERE else first.at(source) for source in sources])
        return _forward(case, case.plan, moved, np.array(sources, np.int64))
    terms = [[first.at(term) for term in oracle.terms(position)] for position in positions]
    if not case.op.sums:
        return {"grad_input": Moves(dtype, case.shape, packed([each[0] if each else 0 for each in terms]))}
    targets = np.repeat(np.arange(len(terms)), [len(each) for each in terms])
    return {"grad_input": Sums(dtype, case.shape, len(terms), targets, packed([t for each in terms for t in each]))}
