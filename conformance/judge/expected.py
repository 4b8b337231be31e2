"""The right answer to a case."""

from collections.abc import Sequence

import numpy as np

from opconform.conformance.core.arrays import Array, raw, raw_type
from opconform.conformance.core.case import Case
from opconform.conformance.core.sampling import check_coordinates
from opconform.conformance.judge.answers import Exact, Expected, ExpectedResults, OneOf
from opconform.conformance.judge.choices import among_options, leaves_a_choice
from opconform.conformance.judge.finishing import with_fill_or_clamp
from opconform.conformance.judge.integers import rounded
from opconform.conformance.judge.plain_sums import PlainSums, plain_sums
from opconform.conformance.judge.weighted import weighted_sums
from opconform.oracle import Plan, Shape, Tensor
from opconform.oracle.dtypes import INT64
from opconform.oracle.integers import Rounded
from opconform.oracle.plan import NOWHERE, Linear, Max, Selection


def expected(case: Case, positions: Sequence[int] | None = None) -> ExpectedResults:
    """The oracle's answers; with `positions`, for those elements of each result alone."""
    if isinstance(case.base, Linear):
        results = expected_sums(case, case.base, positions)
    else:
        results = expected_selection(case, case.base, case.sources) if positions is None else _sampled(case, positions)
    return with_fill_or_clamp(case.base, results, positions)


def expected_selection(case: Case, base: Plan, sources: Array) -> ExpectedResults:
    """As `expected_copies`, with any choice that the plan leaves open."""
    results = expected_copies(case, base, sources)
    return among_options(case, base, results, sources) if leaves_a_choice(base) else results


def expected_sums(case: Case, base: Linear, positions: Sequence[int] | None = None) -> ExpectedResults:
    """The results that follow if `base` were the case's."""
    if isinstance(base, Rounded):
        return {case.op.results[0]: rounded(base, case.operands, positions)}
    check_coordinates(case)
    modelled, operands = base is not case.base, case.operands
    first = case.plan if not modelled else base.transposed() if case.transposed else base
    return {
        name: weighted_sums(case.op.plan_of(name, first), operands, positions, modelled) for name in case.op.results
    }


def expected_copies(case: Case, base: Plan, sources: Array) -> ExpectedResults:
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
    """Returns one result that is right. Each plain sum in it is the exact one, rounded once."""
    if isinstance(answer, PlainSums):
        return Tensor.from_bits(answer.dtype, answer.shape, list(map(answer.bits, range(answer.count))))
    return Tensor(answer.dtype, answer.shape, answer.typical().tobytes())


def _gathered(case: Case, plan: Plan, moved: Array, sources: Array) -> ExpectedResults:
    results: ExpectedResults = {case.op.results[0]: Exact(case.dtype, plan.output.shape, moved)}
    if isinstance(plan, Max) and (name := case.op.index_result):
        results[name] = Exact(INT64, plan.output.shape, plan.index(sources).view(np.uint64))
    return results


def _scattered(case: Case, shape: Shape, count: int, targets: Array, terms: Array) -> ExpectedResults:
    name, combines = case.op.results[0], case.op.combines
    if combines == "sum":
        return {name: plain_sums(case.dtype, shape, count, targets, terms)}
    arrivals = OneOf(case.dtype, shape, count, targets, terms)
    return {name: arrivals if combines == "any" else Exact(case.dtype, shape, arrivals.typical())}


def _sampled(case: Case, positions: Sequence[int]) -> ExpectedResults:
    plan, operands = case.plan, case.operands

    def packed(places: Sequence[int]) -> Array:
        bits = [plan.fill if place == NOWHERE else case.primary.at(place) for place in places]
        return raw(Tensor.from_bits(case.dtype, (len(bits),), bits))

    if isinstance(plan, Selection):
        sources = np.array([plan.source(position, operands) for position in positions], np.int64)
        results = _gathered(case, plan, packed(sources.tolist()), sources)
        return among_options(case, plan, results, sources, positions) if leaves_a_choice(plan) else results
    reads = [plan.reads(position, operands) for position in positions]
    targets = np.repeat(np.arange(len(reads)), list(map(len, reads)))
    return _scattered(case, plan.output.shape, len(reads), targets, packed([k for each in reads for k in each]))
