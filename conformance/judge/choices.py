"""Results of which each element may be any of several input elements, where a specification leaves that open."""

from collections.abc import Sequence

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, numbers, raw, raw_element
from opconform.conformance.core.case import Case
from opconform.conformance.judge.answers import ExpectedResults, OneOf
from opconform.oracle import Tensor
from opconform.oracle.dtypes import INT64
from opconform.oracle.plan import Either, Max, Plan, Selection


def leaves_a_choice(plan: Plan) -> bool:
    return isinstance(plan, Either) or (isinstance(plan, Max) and plan.any_winner)


def among_options(
    case: Case, plan: Plan, own: ExpectedResults, sources: Array, positions: Sequence[int] | None = None
) -> ExpectedResults:
    """`own` are the results if each element is a copy of that at `sources`, and stay if there is no other way."""
    assert isinstance(plan, Selection)
    if not len(sources):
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
    if isinstance(plan, Max) and (name := case.op.index_result or ""):
        indices = plan.index(np.concatenate([options, sources])).view(np.uint64)
        results[name] = OneOf(INT64, plan.output.shape, count, np.append(rows, np.arange(count)), indices, has_nan)
    return results


def _options(case: Case, plan: Selection, sources: Array) -> tuple[Array, Array]:
    """The oracle's `options` of every element, each with the element that it is for."""
    taps = vectorized.taps(plan)
    legal = taps >= 0
    if isinstance(plan, Max):
        values = numbers(raw(case.primary), case.dtype)
        best = values[sources, None]
        legal &= (values[taps] == best) | (best != best)
    return np.nonzero(legal)[0], taps[legal]
