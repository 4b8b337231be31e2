"""The line that would declare a finding to be meant: a class of cases outside the domain, or a narrower arithmetic."""

import json
from collections.abc import Mapping
from typing import Any

from opconform.conformance.core.conditions import EITHER
from opconform.conformance.diagnose.fault_models.model import narrower
from opconform.conformance.diagnose.registry import FAULT_MODELS
from opconform.conformance.judge.verdict import Trial
from opconform.oracle import DType


def hint(trial: Trial, when: Mapping[str, Any], cause: str) -> str:
    case = trial.case
    if case.weighs and (precision := _declaration(cause, case.dtype)):
        return (
            f"If that is by design, declare it: PRECISION = {json.dumps({case.op.name: {case.dtype.name: precision}})}"
        )
    if trial.case.violation:
        return 'If it trusts its caller, declare that: DOMAIN = {"invalid": False}'
    if trial.verdict.kind != "refused" or not when or EITHER in when:
        return ""
    domain = {trial.case.op.name: _negated(when)}
    return f"If that is by design, declare it: DOMAIN = {domain!r}".replace("'", '"')


def _negated(condition: Mapping[str, Any]) -> dict[str, Any]:
    options = [{name: _opposite(test)} for name, test in condition.items()]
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
    declared = FAULT_MODELS[cause].declaration if cause in FAULT_MODELS else {}
    return {part: value.format(narrower=narrower(dtype)) for part, value in declared.items()}
