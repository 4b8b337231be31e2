"""Names the cause of a formula's wrong result: the change that gives every failure of a walk away from the smallest."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, raw, real_parts
from opconform.conformance.diagnose.cause import MARKED, Cause, cause_from
from opconform.conformance.diagnose.fault_models.model import FaultModel, outcome_of
from opconform.conformance.diagnose.formulas.changes import nodes_of
from opconform.conformance.diagnose.formulas.constants import constant_edits
from opconform.conformance.diagnose.formulas.counting import MISCOUNTS
from opconform.conformance.diagnose.formulas.edits import Edit, logic_edits, parse_edit, rounding_edits
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.diagnose.registry import CAUSES, FAULT_MODELS
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.formulas import Enclosed

_LEAST_SUPPORT = 3  # failures
_LEAST_IN_PART = 24  # wrong elements
_MOST_FAILURES, _MOST_PASSES = 36, 30
_TAME = 1e6  # the largest value of a case on which a fault can be expected to behave as its model does


class _Fitted(NamedTuple):
    model: FaultModel
    is_whole: bool  # it gives the right elements too, in most failures


def formula_cause(failures: Sequence[Observation], passes: Sequence[Observation]) -> Cause | None:
    """The first of the `failures` is the smallest. Models that say what each element holds come before mere bounds."""
    smallest = failures[0]
    tame = list(filter(_is_tame, failures))
    judged = tame if len(tame) >= _LEAST_SUPPORT and _is_tame(smallest) else list(failures)
    judged = sorted(judged[:: len(judged) // _MOST_FAILURES + 1], key=_cost_of_refuting)
    if len(judged) < _LEAST_SUPPORT:
        return None
    passes = passes[:: len(passes) // _MOST_PASSES + 1]
    in_part: list[FaultModel] = []
    for models in _tiers(smallest, judged):
        fitted = [each for model in models if (each := _fitted(model, judged)) and smallest.explained_by([each.model])]
        if whole := [each.model for each in fitted if each.is_whole]:
            return cause_from(_best(whole, passes), smallest.case, len(judged))
        in_part = in_part or [each.model for each in fitted if not each.model.declaration.get("intermediates")]
    if in_part:
        return cause_from(_best(in_part, passes), smallest.case, len(judged), whole=False)
    bounds = (model for model in CAUSES if model.vague and model.applies(smallest.case.op))
    bound = next((model for model in bounds if _fitted(model, judged) and smallest.explained_by([model])), None)
    return cause_from([bound], smallest.case, len(judged)) if bound else None


def _tiers(smallest: Observation, failures: Sequence[Observation]) -> Iterator[Iterable[FaultModel]]:
    """Yields the listed models, and then each kind of edit. The edits are those of the failure with the most steps."""
    yield (model for model in CAUSES if model.is_exact and model.id not in MARKED and model.applies(smallest.case.op))
    richest = max(failures, key=lambda each: len(nodes_of(each.case))).case

    def models(edits: Iterable[Edit]) -> Iterator[FaultModel]:
        return (edit.model(richest) for edit in dict.fromkeys(edits))

    yield models(chain(logic_edits(smallest.case), logic_edits(richest)))
    widest = sorted(failures, key=lambda each: (-each.case.dtype.precision, -min(each.wrong.sum(), 50), each.case.size))
    yield models(chain.from_iterable(map(constant_edits, widest[:3])))
    yield models(rounding_edits(richest))


def _cost_of_refuting(failure: Observation) -> float:
    """A small case with many wrong elements rules most models out soonest."""
    return float((failure.case.size + 2000) / min(failure.wrong.sum(), 20))


def _is_tame(failure: Observation) -> bool:
    case = failure.case
    return all((np.abs(real_parts(raw(case.inputs[name]), case.dtype)) < _TAME).all() for name in case.data_operands)


def _fitted(model: FaultModel, failures: Sequence[Observation]) -> _Fitted | None:
    """Returns the model with the one variant that gives every wrong element, and sharply in several failures."""
    for variant in model.variants:
        whole = telling = elements = 0
        for failure in failures:
            predicted = outcome_of(variant, failure.case)
            misses = failure.misses_of(predicted) if isinstance(predicted, dict) else None
            if not isinstance(predicted, dict) or misses is None or (misses & failure.wrong).any():
                break
            sharp = int(np.count_nonzero(_is_sharp(predicted, failure, model) & failure.wrong))
            whole, telling, elements = whole + (not misses.any()), telling + (sharp > 0), elements + sharp
        else:
            is_whole = whole == len(failures)
            is_enough = is_whole or (elements >= _LEAST_IN_PART and not model.entire)
            if is_enough and telling >= max(_LEAST_SUPPORT, len(failures) // 4):
                return _Fitted(replace(model, variants=[variant], loose=None), is_whole)
    return None


def _is_sharp(predicted: ExpectedResults, failure: Observation, model: FaultModel) -> Array:
    """Marks the elements whose prediction is far narrower than the error, or for a bound than the value.

    Many an edit gives 0 or NaN in a degenerate call, so those count only for a listed model.
    """
    marks = []
    for name, got in failure.results.items():
        answer, right = predicted[name], expected(failure.case)[name]
        if not isinstance(answer, Enclosed) or answer.shape != right.shape:
            marks.append(np.ones(got.count, bool))
            continue
        values, due = (real_parts(each, got.dtype) for each in (raw(got), right.typical()))
        with np.errstate(all="ignore"):
            size = np.abs(due) if model.vague else np.abs(values - due) / 4
        is_narrow = answer.balls(failure.precision).radius < np.where(np.isfinite(size), size, np.inf)
        marks.append(is_narrow if model.id in FAULT_MODELS else is_narrow & np.isfinite(values) & (values != 0))
    return np.concatenate(marks)


def _best(models: Sequence[FaultModel], passes: Sequence[Observation]) -> list[FaultModel]:
    """Prefers the models that predict the most passes. Of edits that fit alike, it keeps one for each block."""
    models = [each for each in models if each.wholesale] or models
    contradicted = [sum(not each.follows(model) for each in passes) if len(models) > 1 else 0 for model in models]
    best = [model for model, count in zip(models, contradicted, strict=True) if count == min(contradicted)]
    first = parse_edit(best[0].id)
    if first is None:
        return best
    rivals = [each for each in best if (edit := parse_edit(each.id)) and edit._replace(detail=first.detail) == first]
    return rivals if first.kind in MISCOUNTS else best[:1]
