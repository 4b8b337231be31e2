"""The line that would declare a refused or unchecked class of cases to be outside a backend's domain."""

from collections.abc import Mapping
from typing import Any

from opconform.conformance.core.conditions import EITHER
from opconform.conformance.judge.verdict import Trial


def hint(trial: Trial, when: Mapping[str, Any]) -> str:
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
