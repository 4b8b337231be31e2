"""The line that would declare a refused or unchecked class of cases to be outside a backend's domain."""

from collections.abc import Mapping
from typing import Any

from opconform.conformance.workers.subject import Trial


def hint(trial: Trial, when: Mapping[str, Any]) -> str:
    if trial.case.broken:
        return 'If it trusts its caller, declare that: DOMAIN = {"invalid": False}'
    if trial.verdict.kind != "refused" or not when:
        return ""
    fact = min(when, key=lambda name: (name == "route", name == "dtype"))  # those two would leave out the most
    domain = {trial.case.op.name: {fact: _opposite(fact, when[fact])}}
    return f"If that is by design, declare it: DOMAIN = {domain!r}".replace("'", '"')


def _opposite(fact: str, test: Any) -> Any:
    if fact == "layout":
        return "contiguous" if "not" in test else {"not": test}
    match test:
        case bool():
            return not test
        case {"not": default}:
            return default
        case {"min": least}:
            return {"max": least - 1}
        case {"any": _}:  # a negative entry
            return {"min": 0}
    return {"not": {"any": test}}
