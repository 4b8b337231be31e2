"""An audit as text: each call of the model, and where it is at risk."""

from collections.abc import Iterator, Mapping
from typing import Any

from opconform.reports.model import listed, plural
from opconform.reports.text import one_line


def audit_report(audit: Mapping[str, Any]) -> str:
    return "\n".join(map(one_line, _lines(audit)))


def _lines(audit: Mapping[str, Any]) -> Iterator[str]:
    for call in audit["calls"]:
        yield f"{listed(call['layers'])}: {call['call']}"
        for name, result in call["backends"].items():
            if not result["risks"]:
                cases = plural(result["cases"], "case")
                yield f"  {name}: conforms on {cases}" if result["cases"] else f"  {name}: unsupported"
            for risk in result["risks"]:
                values = listed(dict.fromkeys(risk["values"]))
                yield f"  {name}: AT RISK with {values}{' (known)' * risk['known']}: {risk['cause']}"
    yield from (f"{layer}: not checked: {why}" for layer, why in audit["passed_over"].items())
    yield from (f"{name} did not run: {why}" for name, why in audit["not_run"].items())
    risky = {
        layer: None
        for call in audit["calls"]
        if any(each["risks"] for each in call["backends"].values())
        for layer in call["layers"]
    }
    yield ""
    calls, cases = plural(len(audit["calls"]), "distinct call"), plural(audit["cases"], "case")
    yield f"{calls}, {cases} judged; layers at risk: {listed(risky, 12) or 'none'}"
