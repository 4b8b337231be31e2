"""Judges and explains results that were computed elsewhere, with no backend to try anything on."""

from collections.abc import Collection, Iterator, Mapping
from math import prod
from typing import Any

from msgspec import UNSET

from opconform.conformance.core.arrays import Array, raw, with_raw
from opconform.conformance.core.buffers import UNWRITTEN
from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.geometry import params_for_shape
from opconform.conformance.diagnose.cause import Cause, cause_from, evident_cause, unknown_cause
from opconform.conformance.diagnose.fault_models.model import FaultModel, most_telling
from opconform.conformance.diagnose.formulas.causes import likeliest_cause
from opconform.conformance.diagnose.observation import Fit, Observation
from opconform.conformance.diagnose.provenance import call_text, provenance
from opconform.conformance.diagnose.registry import CAUSES
from opconform.conformance.judge.evidence import evidence_of
from opconform.conformance.judge.verdict import Outcome, Standard, Trial, tried
from opconform.oracle import Precision, Shape, Tensor
from opconform.oracle.axes import itself
from opconform.oracle.op import INPUT_SHAPE
from opconform.oracle.tensor import unravel
from opconform.reports.results.findings import CallFailure, CallVerdict
from opconform.reports.verdict import conclude

_SMALL = 5000  # elements, up to which every rule is tried on the whole case
_MOST_WEIGHED = 2**22  # elements of a weighted sum, past which each rule that is tried on the whole takes seconds
_LEAST_EVIDENCE = 8  # wrong elements, for a rule that fits only in part
_UNCONFIRMED = "the cause fits this one result; with no kernel to ask, fresh cases have not confirmed it"


def assess(
    case: Case,
    results: Mapping[str, Tensor],
    precision: Precision,
    *,
    source: str = "the given result",
    only: Collection[str] = (),
) -> CallVerdict | CallFailure:
    """Judges a call's results. `only` names those that are due, if the others are left out on purpose."""
    trial = tried(case, Outcome(dict(results)), Standard(precision))
    if not trial.verdict.fails:
        verdict = verdict_from_evidence(trial, precision, only)
        verdict.undecided = trial.verdict.undecided
        return verdict
    cause = evident_cause(trial) or _likeliest_cause(trial, precision)
    elements, grids = provenance(trial, precision)
    return CallFailure(
        op=case.op.name,
        call=call_text(case),
        not_judged=[name for name in case.op.results if name not in results],
        backend=source,
        kind=trial.verdict.kind,
        cause=cause.sentence,
        cause_id=cause.id,
        alternatives=[rule.id for rule in cause.rules[1:]],
        note=_UNCONFIRMED if cause.rules else "",
        message=trial.verdict.message,
        elements=elements,
        grids=grids,
    )


def verdict_from_evidence(
    trial: Trial, precision: Precision, only: Collection[str], noise: Mapping[str, Array] | None = None
) -> CallVerdict:
    """Returns the verdict on results that were not found wrong, with the reason if it is no pass."""
    op, given = trial.case.op, trial.outcome.results
    due = only or [name for name in op.results if name != op.index_result]
    doubts = [f"{name} was not given, so it could be anything" for name in due if name not in given]
    doubts += [str(each) for each in evidence_of(trial, precision, noise) if not each.conclusive]
    state = conclude(failures=0, evidence=len(given), doubts=doubts)
    not_judged = [name for name in op.results if name not in given]
    return CallVerdict(op.name, call_text(trial.case), not_judged, state == "passed", state, "; ".join(doubts) or UNSET)


def _likeliest_cause(trial: Trial, precision: Precision) -> Cause:
    case, verdict = trial.case, trial.verdict
    rules = [rule for rule in CAUSES if rule.applies(case.op)]
    if verdict.kind == "shape":
        named = _best_fit(trial, rules, precision) if case.size <= _SMALL else None
        others = list(_changes_giving_shape(case, trial.outcome.results[verdict.result].shape))
        if named or not others:
            return named or unknown_cause(verdict)
        return Cause("other-parameters", f"{verdict.message}, which is what {' or '.join(others[:4])} would give")
    if case.op.is_formula:
        return likeliest_cause(Observation(case, trial.outcome.results, precision)) or unknown_cause(verdict)
    if case.size <= _SMALL or not _has_planes(case):
        return _best_fit(trial, rules, precision) or unknown_cause(verdict)
    # Rules are sifted on one plane, and only the few that are left are tried on the whole.
    plane = Observation(*_plane_of(trial), precision, loose=False)
    likely = [rule for rule in rules if rule.local and plane.fit(rule)]
    wide = [rule for rule in rules if not rule.local]
    if not _may_be_unwritten(trial):
        costly = case.weighs and case.size > _MOST_WEIGHED
        wide = [] if costly else [rule for rule in wide if not rule.unwritten]
    return _best_fit(trial, likely, precision) or _best_fit(trial, wide, precision) or unknown_cause(verdict)


def _may_be_unwritten(trial: Trial) -> bool:
    """Returns whether the first wrong element is all zeros, or all the marker of fresh memory."""
    if trial.verdict.wrong is None:
        return True
    return set(raw(trial.outcome.results[trial.verdict.result])[trial.verdict.wrong[:1]].tobytes()) <= {0, UNWRITTEN}


def _best_fit(trial: Trial, rules: list[FaultModel], precision: Precision) -> Cause | None:
    seen = Observation(trial.case, trial.outcome.results, precision, loose=False)
    if trial.case.weighs and trial.case.dtype.size < 4 and seen.wrong.sum() < _LEAST_EVIDENCE:
        rules = [rule for rule in rules if rule.vague]  # with so few bits, many models fit by chance
    fits = [(rule, seen.fit(rule)) for rule in rules]
    whole = most_telling([rule for rule, fit in fits if fit is Fit.WHOLE])
    partly = [
        rule
        for rule, fit in fits
        if fit and not rule.vague and (rule.per_element or seen.wrong.sum() >= _LEAST_EVIDENCE)
    ]
    return cause_from(whole or partly, trial.case, whole=bool(whole)) if whole or partly else None


def _has_planes(case: Case) -> bool:
    ranks = {len(case.plan.axes), len(case.result_shape), *(len(each.shape) for each in case.inputs.values())}
    whole_tensor = case.base.plane == case.base.inputs and (case.op.index_result or case.op.index_operand)
    return len(ranks) == 1 and case.op.combines != "sampled" and not whole_tensor


def _plane_of(trial: Trial) -> tuple[Case, dict[str, Tensor]]:
    """Returns the case cut down, along the axes that the op leaves alone, to where its first wrong element is."""
    case, plan, wrong = trial.case, trial.case.plan, trial.verdict.wrong
    spot = unravel(0 if wrong is None else int(wrong[0]), case.result_shape)
    alone = [
        axis.reads is itself and a == b
        for axis, a, b in zip(plan.axes, plan.input.shape, plan.output.shape, strict=True)
    ]
    index = tuple(slice(at, at + 1) if cut else slice(None) for at, cut in zip(spot, alone, strict=True))

    def cut(tensor: Tensor) -> Tensor:
        part = raw(tensor).reshape(tensor.shape)[index]
        return with_raw(tensor, part, part.shape)

    shape = [1 if each else n for n, each in zip(case.shape, alone, strict=True)]
    params = params_for_shape(case.op, case.shape, tuple(shape), case.params)
    if case.op.is_backward:
        params = params | {INPUT_SHAPE.name: shape}
    plane = Case(case.op, params, {name: cut(each) for name, each in case.inputs.items()})
    return plane, {name: cut(each) for name, each in trial.outcome.results.items()}


def _changes_giving_shape(case: Case, shape: Shape) -> Iterator[str]:
    """Yields the changes to one parameter that give a result of this shape. A flat shape is matched by its size."""
    if case.op.is_backward:
        if len(shape) == len(case.shape):
            yield f"{INPUT_SHAPE.name}={list(shape)}"
        return
    for name, value in _other_values(case, shape):
        other = case_without_values(case.op, case.dtype, case.geometry.with_params({name: value}))
        is_valid_change = value != case.params[name] and not other.violation
        if is_valid_change and shape in (other.result_shape, (prod(other.result_shape),)):
            yield f"{name}={value}"


def _other_values(case: Case, shape: Shape) -> Iterator[tuple[str, Any]]:
    """Yields other values that each parameter might have been given, flags first."""
    gaps = {a - b for a, b in zip(shape, case.result_shape, strict=False)}
    for parameter in sorted(case.op.parameters, key=lambda each: each.kind != "flag"):
        given = case.params[parameter.name]
        options: list[Any] = list(range(2, 17) if parameter.kind == "integer" else parameter.options)
        if given is None:
            continue
        if parameter.kind in ("per_axis", "integers"):
            options = [given[::-1], list(shape), *([n] * len(given) for n in range(9)), list(shape[-len(given) :])]
            if len(given) % 2 == 0:
                options.append([n for k in range(len(given), 0, -2) for n in given[k - 2 : k]])
            options += [
                [*given[:k], n, *given[k + 1 :]]
                for k, old in enumerate(given)
                for n in {*range(9), *(old + gap for gap in gaps)}
            ]
        elif parameter.kind == "pairs":
            options = [given[::-1], [[0, 0]] * len(given)]
            options += [
                [*given[:k], [before, n], *given[k + 1 :]] for k, (before, _) in enumerate(given) for n in range(17)
            ]
        for option in {repr(option): option for option in options}.values():
            yield parameter.name, option
