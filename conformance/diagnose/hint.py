"""The line that would declare a finding to be meant: a class of cases outside the domain, or a narrower arithmetic."""

import json
from collections.abc import Sequence
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import EITHER, Condition, holds
from opconform.conformance.diagnose.fault_models.model import narrower
from opconform.conformance.diagnose.formulas.edits import parse_edit
from opconform.conformance.diagnose.registry import FAULT_MODELS, fault_model
from opconform.conformance.judge.verdict import Trial
from opconform.oracle import DType


def hint(trial: Trial, region: Condition, cause: str, passes: Sequence[Case]) -> str:
    """Returns the line, or "" if no declaration would cover the finding."""
    case = trial.case
    if (case.weighs or case.rounds or case.op.is_formula) and (precision := _declaration(cause, case.dtype)):
        declared = {case.op.name: {case.dtype.name: precision}}
        return f"If that is by design, declare it: PRECISION = {json.dumps(declared)}"
    if trial.verdict.kind != "refused" and not case.violation:
        return ""
    domain = _domain_without(region, case)
    if domain and all(holds(domain, each) for each in passes):
        return f"If that is by design, declare it: DOMAIN = { {case.op.name: domain}!r}".replace("'", '"')
    by_chance = ", and refuses other invalid calls only by chance" if passes else ""
    return f'If it trusts its caller{by_chance}, declare that: DOMAIN = {{"invalid": False}}' if case.violation else ""


def _domain_without(region: Condition, failure: Case) -> Condition | None:
    if not region or EITHER in region:
        return None
    options = [{name: _opposite(test)} for name, test in region.items()]
    if failure.violation:  # The valid cases all stay.
        options.append({"invalid": False})
    return options[0] if len(options) == 1 else {EITHER: options}


def _opposite(test: Any) -> Any:
    match test:
        case bool():
            return not test
        case {"not": allowed} if len(test) == 1:
            return allowed
        case {"min": int(least)} if len(test) == 1:
            return {"max": least - 1}
        case {"max": int(most)} if len(test) == 1:
            return {"min": most + 1}
    return {"not": test}


def _declaration(cause: str, dtype: DType) -> dict[str, str]:
    declared = fault_model(cause).declaration if cause in FAULT_MODELS or parse_edit(cause) else {}
    return {part: value.format(narrower=narrower(dtype)) for part, value in declared.items()}
