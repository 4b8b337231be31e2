"""Names the cause of a formula's wrong results: the plainest change that gives them all."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from math import prod
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, raw, real_parts
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.cause import MARKED, Cause, cause_from
from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor, outcome_of
from opconform.conformance.diagnose.formulas.changes import nodes_of
from opconform.conformance.diagnose.formulas.constants import constant_edits
from opconform.conformance.diagnose.formulas.counting import MISCOUNTS
from opconform.conformance.diagnose.formulas.edits import Edit, clamping_edits, logic_edits, parse_edit, rounding_edits
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.diagnose.registry import CAUSES, FAULT_MODELS
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.formulas import Enclosed
from opconform.oracle.precision import STORAGE

_LEAST_SUPPORT = 3  # failures
_LEAST_IN_PART, _LEAST_ALONE = 24, 6  # wrong elements, for a model that gives only those, or only one result
_LARGEST_EDITED, _LARGEST_LONE = 5000, 70_000  # elements of a lone result that edits, or any models, are tried on
_MOST_ALIKE, _MOST_PASSES = 10, 30  # failures of a call that has one already, and passes
_NEARLY = 0.9
_TAME = 1e6  # the largest value of a case on which a fault can be expected to behave as its model does


class _Fit(NamedTuple):
    is_whole: bool  # the model gives the right elements too
    sharp: int  # wrong elements that it gives sharply


class _Fitted(NamedTuple):
    model: FaultModel
    is_whole: bool
    sharp: int


def formula_cause(failures: Sequence[Observation], passes: Sequence[Observation]) -> Cause | None:
    """The first of the `failures` is the smallest. Those with wild values are left out, if enough others are known."""
    smallest, tame = failures[0], list(filter(_is_tame, failures))
    judged = tame if len(tame) >= _LEAST_SUPPORT and _is_tame(smallest) else list(failures)
    each_call = {each.case.specialization: each for each in sorted(judged, key=lambda each: each.wrong.sum())}
    others = [each for each in judged if each not in each_call.values()][:_MOST_ALIKE]
    judged = sorted(dict.fromkeys([smallest, *each_call.values(), *others]), key=_cost_of_refuting)
    if len(judged) < _LEAST_SUPPORT:
        return None
    return _cause(_tiers(smallest.case, judged), judged, passes)


def likeliest_cause(failure: Observation) -> Cause | None:
    """Returns the change that gives a lone result, where there is no kernel to ask."""
    size = max(prod(node.shape) for node in nodes_of(failure.case))
    if size > _LARGEST_LONE:
        return None
    cause = _cause(islice(_tiers(failure.case, [failure]), None if size <= _LARGEST_EDITED else 1), [failure], [])
    # On one result, half precision's bounds hold many a fault of logic too.
    is_loose = cause and cause.rules[0].vague and STORAGE in cause.rules[0].declaration.values()
    return cause._replace(confirmations=0) if cause and cause.whole and not is_loose else None


def _cause(
    tiers: Iterable[Iterable[FaultModel]], failures: Sequence[Observation], passes: Sequence[Observation]
) -> Cause | None:
    """A model that gives every element comes first, then one that gives the wrong ones, and then a mere bound."""
    case, in_part = failures[0].case, list[_Fitted]()
    failing_calls = {each.case.specialization for each in failures}
    on_the_path = [each for each in passes if each.case.specialization in failing_calls]
    passes = passes[:: len(passes) // _MOST_PASSES + 1]
    for models in tiers:
        fitted = [each for model in models if (each := _fitted(model, failures)) and _holds_on_path(each, on_the_path)]
        if whole := [each for each in fitted if each.is_whole]:
            return cause_from(_best(whole, passes), case, len(failures))
        in_part = in_part or [each for each in fitted if not each.model.declaration.get("intermediates")]
    if in_part:
        return cause_from(_best(in_part, passes), case, len(failures), whole=False)
    bounds = (model for model in CAUSES if model.vague and model.applies(case.op))
    bound = next((model for model in bounds if _fitted(model, failures)), None)
    return cause_from([bound], case, len(failures)) if bound else None


def _tiers(smallest: Case, failures: Sequence[Observation]) -> Iterator[Iterable[FaultModel]]:
    """Yields the listed models, and then each kind of edit. The edits are those of the failure with the most steps."""
    yield (model for model in CAUSES if model.is_exact and model.id not in MARKED and model.applies(smallest.op))
    richest = max(failures, key=lambda each: len(nodes_of(each.case))).case

    def models(edits: Iterable[Edit]) -> Iterator[FaultModel]:
        return (edit.model(richest) for edit in dict.fromkeys(edits))

    yield models(chain(logic_edits(smallest), logic_edits(richest)))
    widest = sorted(failures, key=lambda each: (-each.case.dtype.precision, -min(each.wrong.sum(), 50), each.case.size))
    yield models(chain.from_iterable(map(constant_edits, widest[:3])))
    yield models(rounding_edits(richest))
    yield models(clamping_edits(richest))


def _cost_of_refuting(failure: Observation) -> float:
    """A small case with many wrong elements rules most models out soonest."""
    return float((failure.case.size + 2000) / min(failure.wrong.sum(), 20))


def _is_tame(failure: Observation) -> bool:
    case = failure.case
    return all((np.abs(real_parts(raw(case.inputs[name]), case.dtype)) < _TAME).all() for name in case.data_operands)


def _fitted(model: FaultModel, failures: Sequence[Observation]) -> _Fitted | None:
    """Returns the model with the one variant that gives every wrong element, and sharply in several failures."""
    for variant in model.variants:
        fits = _fits(model, variant, failures)
        if len(fits) < len(failures):
            continue
        is_whole, elements = all(each.is_whole for each in fits), sum(each.sharp for each in fits)
        if len(failures) == 1:
            is_telling = elements >= _LEAST_ALONE
        else:
            is_telling = sum(each.sharp > 0 for each in fits) >= max(_LEAST_SUPPORT, len(failures) // 4)
        if is_telling and (is_whole or (elements >= _LEAST_IN_PART and not model.entire)):
            return _Fitted(replace(model, variants=[variant], loose=None), is_whole, elements)
    return None


def _holds_on_path(fitted: _Fitted, passes: Sequence[Observation]) -> bool:
    """A call that fails, and on other values passes, takes the same path both times. So a cause has to predict both."""
    contradicted = sum(not each.follows(fitted.model) for each in passes) if fitted.is_whole else 0
    return contradicted <= max(len(passes) // 3, 1)


def _fits(model: FaultModel, variant: Predictor, failures: Sequence[Observation]) -> list[_Fit]:
    """Stops at the first failure that the variant does not give, or once it is plain that an edit says nothing."""
    fits: list[_Fit] = []
    for failure in failures:
        predicted = outcome_of(variant, failure.case)
        misses = failure.misses_of(predicted) if isinstance(predicted, dict) else None
        if not isinstance(predicted, dict) or misses is None or (misses & failure.wrong).any():
            break
        fits.append(_Fit(not misses.any(), int(np.count_nonzero(_is_sharp(predicted, failure, model) & failure.wrong))))
        if len(fits) == _LEAST_SUPPORT and model.id not in FAULT_MODELS and not any(each.sharp for each in fits):
            break
    return fits


def _is_sharp(predicted: ExpectedResults, failure: Observation, model: FaultModel) -> Array:
    """Marks the elements whose prediction is far narrower than the error, or for a bound than the value.

    Many an edit gives 0 or NaN in a degenerate call, so those count only for a listed model.
    """
    marks = []
    for name, got in failure.results.items():
        answer, right = predicted[name], failure.right[name]
        if not isinstance(answer, Enclosed) or answer.shape != right.shape:
            marks.append(np.full(got.count, failure.case.primary.count > 0))
            continue
        values, due = (real_parts(each, got.dtype) for each in (raw(got), right.typical()))
        with np.errstate(all="ignore"):
            size = np.abs(due) if model.vague else np.abs(values - due) / 4
        is_narrow = answer.balls(failure.precision).radius < np.where(np.isfinite(size), size, np.inf)
        marks.append(is_narrow if model.id in FAULT_MODELS else is_narrow & np.isfinite(values) & (values != 0))
    return np.concatenate(marks)


def _best(fitted: Sequence[_Fitted], passes: Sequence[Observation]) -> list[FaultModel]:
    """Prefers the sharpest models, and then those that predict the most passes.

    Of edits that fit alike, it keeps one for each length of a block.
    """
    models = [each.model for each in fitted if each.sharp >= _NEARLY * max(other.sharp for other in fitted)]
    models = [each for each in models if each.wholesale] or models
    contradicted = [sum(not each.follows(model) for each in passes) if len(models) > 1 else 0 for model in models]
    best = [model for model, count in zip(models, contradicted, strict=True) if count == min(contradicted)]
    best.sort(key=lambda model: model.id.count(" & "))  # an edit of fewer steps comes first
    first = parse_edit(best[0].id)
    if first is None:
        return best
    rivals = [each for each in best if (edit := parse_edit(each.id)) and edit._replace(detail=first.detail) == first]
    return rivals if first.kind in MISCOUNTS else best[:1]
