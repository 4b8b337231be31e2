"""The right answer to a case."""

from collections.abc import Sequence

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, numbers, raw, raw_element, raw_type
from opconform.conformance.core.case import Case
from opconform.conformance.core.sampling import check_coordinates
from opconform.conformance.judge.answers import Exact, Expected, ExpectedResults, OneOf
from opconform.conformance.judge.finishing import with_fill_or_clamp
from opconform.conformance.judge.formulas import formula_answers
from opconform.conformance.judge.integers import rounded_integers
from opconform.conformance.judge.plain_sums import PlainSums, plain_sums
from opconform.conformance.judge.products import Products
from opconform.conformance.judge.quantized import Rescaled
from opconform.conformance.judge.weighted import Weighted, weighted_sums
from opconform.oracle import Plan, Shape, Tensor
from opconform.oracle.dtypes import INT64
from opconform.oracle.formulas.plan import Formula
from opconform.oracle.integers import Rounded
from opconform.oracle.plan import NOWHERE, Either, Linear, Max, Operands, Selection
from opconform.oracle.product import Product
from opconform.oracle.quantized import QuantizedProduct


def expected(case: Case, positions: Sequence[int] | None = None) -> ExpectedResults:
    """Returns the oracle's answers. With `positions`, they are for those elements of each result alone."""
    if isinstance(case.base, Formula):
        return formula_answers(case.op, case.base, *case.inputs.items())
    if isinstance(case.base, Linear):
        results = expected_sums(case, case.base, positions)
    else:
        results = expected_selection(case, case.base, case.sources) if positions is None else _sampled(case, positions)
    return with_fill_or_clamp(case.base, results, positions)


def expected_selection(case: Case, base: Plan, sources: Array) -> ExpectedResults:
    """Returns `expected_copies`, widened by any choice that the plan leaves open."""
    return _among_options(case, base, expected_copies(case, base, sources), sources)


def expected_sums(case: Case, base: Linear, positions: Sequence[int] | None = None) -> ExpectedResults:
    """Returns the results that follow if the case's weighted plan were `base`."""
    if isinstance(base, QuantizedProduct):
        return {case.op.results[0]: Rescaled(base, case.operands)}
    if isinstance(base, Rounded):
        return {case.op.results[0]: rounded_integers(base, case.operands, positions)}
    check_coordinates(case)
    modelled, operands = base is not case.base, case.operands
    first = case.plan if not modelled else base.transposed() if case.transposed else base
    plans = {name: case.op.plan_of(name, first) for name in case.op.results}
    return {name: sums_of(plan, operands, positions, modelled) for name, plan in plans.items()}


def sums_of(plan: Plan, operands: Operands, positions: Sequence[int] | None = None, screened: bool = False) -> Weighted:
    """Returns the answer of a plan that is judged by an interval."""
    if isinstance(plan, Product):
        return Products(plan, operands, positions, screened)
    return weighted_sums(plan, operands, positions, screened)


def expected_copies(case: Case, base: Plan, sources: Array) -> ExpectedResults:
    """Returns the results that follow if each output of `base` is a copy of the element at `sources`."""
    if not case.transposed:  # NOWHERE is the last element, here the fill
        elements = case.primary.data + base.fill.to_bytes(case.dtype.size, "little")
        return _gathered(case, base, np.frombuffer(elements, raw_type(case.dtype)).take(sources), sources)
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
        return _among_options(case, plan, results, sources, positions)
    reads = [plan.reads(position, operands) for position in positions]
    targets = np.repeat(np.arange(len(reads)), list(map(len, reads)))
    return _scattered(case, plan.output.shape, len(reads), targets, packed([k for each in reads for k in each]))


def _among_options(
    case: Case, plan: Plan, own: ExpectedResults, sources: Array, positions: Sequence[int] | None = None
) -> ExpectedResults:
    """Widens `own`, the results in which each element is a copy of that at `sources`, to every legal choice."""
    if not len(sources) or not (isinstance(plan, Either) or (isinstance(plan, Max) and plan.any_winner)):
        return own
    if positions is None:
        rows, options = _options(case, plan, sources)
        elements = raw(case.primary)[options]
    else:
        lists = [plan.options(position, case.operands) for position in positions]
        rows, options = np.repeat(np.arange(len(lists)), list(map(len, lists))), np.concatenate(lists)
        elements = raw(Tensor.from_bits(case.dtype, (), list(map(case.primary.at, options.tolist()))))
    name, count = case.op.results[0], len(sources)
    others, has_nan = [(rows, elements)], np.zeros(count, bool)
    if isinstance(plan, Max) and case.dtype.inexact:
        values = numbers(elements, case.dtype)
        has_nan = np.bincount(rows, values != values, count) > 0
        lowest = has_nan | ((np.bincount(rows, values > -np.inf, count) == 0) & plan.finite_floor)
        for where, value in ((has_nan, -np.inf), (lowest, case.dtype.lowest)):
            at = np.flatnonzero(where)
            others.append((at, np.repeat(raw_element(case.dtype.encode(value), case.dtype), len(at))))
    if sum(len(at) for at, _ in others) == count:
        return own
    targets, candidates = map(np.concatenate, zip(*others, (np.arange(count), own[name].typical()), strict=True))
    results: ExpectedResults = {name: OneOf(case.dtype, plan.output.shape, count, targets, candidates)}
    if isinstance(plan, Max) and case.op.index_result:
        indices = plan.index(np.concatenate([options, sources])).view(np.uint64)
        targets = np.append(rows, np.arange(count))
        results[case.op.index_result] = OneOf(INT64, plan.output.shape, count, targets, indices, has_nan)
    return results


def _options(case: Case, plan: Selection, sources: Array) -> tuple[Array, Array]:
    """Returns the oracle's `options` of every element, as the elements and the input positions that they may copy."""
    taps = vectorized.taps(plan)
    legal = taps >= 0
    if isinstance(plan, Max):
        values = numbers(raw(case.primary), case.dtype)
        best = values[sources, None]
        legal &= (values[taps] == best) | (best != best)
    return np.nonzero(legal)[0], taps[legal]
